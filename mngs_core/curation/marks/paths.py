"""From the names that a user gives to the indexed files that they stand for."""

import os
import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mngs_core import s3
from mngs_core.errors import MngsError
from mngs_core.search.collection import MIN_ID_DIGITS, Collection
from mngs_core.store.arrow_ops import index_in, to_mask

_ID = re.compile(rf"[0-9a-f]{{{MIN_ID_DIGITS},32}}")


def find_files(collection: Collection, names: Sequence[str]) -> list[list[int]]:
    """Return the positions of the files that each name stands for.

    A name is a file, a folder or an id. A relative path starts here, or else at a source.
    """
    found: list[list[int]] = [[] for _ in names]
    roots = [source.root for source in collection.manifest.sources]
    spellings = {at: _spellings(name, roots) for at, name in enumerate(names) if name}
    paths = [(at, path) for at, some in spellings.items() for path in some]
    wanted = pa.array([os.fsencode(path) for _, path in paths], pa.large_binary())
    for (at, _), file in zip(paths, index_in(wanted, collection.addresses).tolist(), strict=True):
        if file >= 0 and not found[at]:
            found[at] = [file]
    for at, name in enumerate(names):
        found[at] = found[at] or _folder_or_id(collection, name, spellings.get(at, []))
    return found


def _spellings(name: str, roots: list[str]) -> list[str]:
    if s3.is_s3(name):
        return [name]
    path = os.path.abspath(name if os.path.lexists(name) else os.path.expanduser(name))
    if not os.path.lexists(path):
        return [path, *(f"{root.rstrip('/')}/{name}" for root in roots)]
    # The user and the index may reach one folder through different links.
    real = os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
    relatives = ((root, os.path.relpath(real, os.path.realpath(root))) for root in roots)
    return [path, *(os.path.normpath(f"{root}/{rest}") for root, rest in relatives)]


def _folder_or_id(collection: Collection, name: str, spellings: list[str]) -> list[int]:
    for path in spellings:
        inside = pc.starts_with(collection.addresses, os.fsencode(path.rstrip("/") + "/"))
        if files := np.flatnonzero(to_mask(inside)).tolist():
            return files
    if _ID.fullmatch(name) and (row := collection.find_row(name)) is not None:
        return collection.files_of(row).tolist()
    hint = "; if it is new or was moved, run `mngs index` first" if os.path.lexists(name) else ""
    raise MngsError(f"{name!r} is no image of the index, so nothing was marked{hint}")
