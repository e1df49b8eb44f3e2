"""From the names that a user gives to the indexed files that they stand for."""

import os
import re
from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from mngs_core import s3
from mngs_core.errors import MngsError
from mngs_core.search.collection import MIN_ID_DIGITS, Collection
from mngs_core.store.arrow_ops import binary_paths, index_in, to_mask

_ID = re.compile(rf"[0-9a-f]{{{MIN_ID_DIGITS},32}}")


def find_files(collection: Collection, names: Sequence[str]) -> list[list[int]]:
    """Return the positions of the files that each name stands for.

    A name is a file, a folder or an id. A relative path starts here, or else at a source.
    """
    exact = index_in(binary_paths(names), collection.addresses).tolist()
    found = [
        [file] if file >= 0 else _files_of_id(collection, names[at])
        for at, file in enumerate(exact)
    ]
    roots = [source.root for source in collection.manifest.sources]
    spellings = {at: _spellings(name, roots) for at, name in enumerate(names) if not found[at]}
    paths = [(at, path) for at, some in spellings.items() for path in some]
    files = index_in(binary_paths(path for _, path in paths), collection.addresses)
    for (at, _), file in zip(paths, files.tolist(), strict=True):
        if file >= 0 and not found[at]:
            found[at] = [file]
    for at, some in spellings.items():
        found[at] = found[at] or _files_in_folder(collection, names[at], some)
    return found


def _files_of_id(collection: Collection, name: str) -> list[int]:
    row = collection.find_row(name) if _ID.fullmatch(name) and not os.path.lexists(name) else None
    return [] if row is None else collection.files_of(row).tolist()


def _spellings(name: str, roots: list[str]) -> list[str]:
    if not name or s3.is_s3(name):
        return [name] if name else []
    path = os.path.abspath(name if os.path.lexists(name) else os.path.expanduser(name))
    if not os.path.lexists(path):
        return [path, *(f"{root.rstrip('/')}/{name}" for root in roots)]
    # The user and the index may reach one folder through different links.
    real = os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
    relatives = ((root, os.path.relpath(real, os.path.realpath(root))) for root in roots)
    return [path, *(os.path.normpath(f"{root}/{rest}") for root, rest in relatives)]


def _files_in_folder(collection: Collection, name: str, spellings: list[str]) -> list[int]:
    for path in spellings:
        inside = pc.starts_with(collection.addresses, os.fsencode(path.rstrip("/") + "/"))
        if files := np.flatnonzero(to_mask(inside)).tolist():
            return files
    hint = "; if it is new or was moved, run `mngs index` first" if os.path.lexists(name) else ""
    raise MngsError(f"{name!r} is no image of the index, so nothing was marked{hint}")
