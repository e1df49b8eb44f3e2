"""Listing objects on S3."""

import contextlib
import itertools
import os
import posixpath
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, cast

from mngs_core import s3
from mngs_core.errors import MngsError, TransientError
from mngs_core.images.sources.entries import (
    CONTAINER,
    FAILED,
    SKIPPED,
    FileStat,
    Listing,
    loose_row,
    to_table,
)
from mngs_core.images.sources.names import INDEX_MARKER
from mngs_core.images.sources.s3.reader import REQUESTS_IN_FLIGHT, concurrently, file_stat
from mngs_core.images.sources.selection import FileSelection, FlatTree

if TYPE_CHECKING:
    from obstore import ObjectMeta

ODD_KEY = "the key has a control character or an empty part, and cannot be read; rename it"
_PAGE = 1000


def _pages(location: str, page_size: int = _PAGE) -> Iterator[Sequence[ObjectMeta]]:
    name, prefix = s3.split(location)
    return s3.open_bucket(name).pages(prefix, page_size)


def stat_object(location: str) -> FileStat | None:
    """Return the size and stamp of an object, or None if there is none."""
    name, key = s3.split(location)
    with contextlib.suppress(FileNotFoundError):
        return file_stat(s3.open_bucket(name).request(location, lambda store: store.head(key)))
    return None


def exists(location: str) -> bool:
    """Return whether this is a key or a prefix, taken literally."""
    try:
        return any(_pages(location, 1)) or stat_object(location) is not None
    except s3.OddKeyError:
        return True


def _objects(root: str) -> Iterator[tuple[str, FileStat]]:
    """Yield every key under a prefix, some perhaps twice."""
    with contextlib.suppress(s3.OddKeyError):
        for page in _pages(root):
            yield from ((one["path"], file_stat(one)) for one in page)
        return

    # One odd key, such as macOS's "Icon\r", makes the faster client drop its page and stop.
    name, prefix = s3.split(root)
    for entry in s3.open_bucket(name).list_any_keys(prefix):
        key, size = entry["Key"], entry["Size"]
        if s3.is_addressable(key):
            meta = {
                "size": size,
                "last_modified": entry["LastModified"],
                "e_tag": entry.get("ETag"),
            }
            yield key, file_stat(cast("ObjectMeta", meta))
        elif size or not key.endswith("/"):  # consoles mark a folder with an empty object
            yield key, FileStat(size)


def list_prefix(root: str, rules: FileSelection, ignore: Sequence[str]) -> Listing:
    prefix = os.fsencode(s3.split(root)[1])
    start = len(prefix) + 1 if prefix else 0
    found: dict[bytes, FileStat] = {}
    unreachable = {}
    try:
        found.update((os.fsencode(key)[start:], info) for key, info in _objects(root))
    except TransientError as error:
        unreachable[b""] = str(error)
    found.pop(b"", None)

    marker = os.fsencode(INDEX_MARKER)
    indexes = [p.removesuffix(marker) for p in found if p.rpartition(b"/")[2] == marker]
    below = (f"{place.rstrip('/')}/" for place in ignore)
    indexes += [os.fsencode(p[len(root) + 1 :]) for p in below if p.startswith(root + "/")]
    hidden = tuple(indexes)
    folders = set()
    for path in found:
        while (path := path.rpartition(b"/")[0]) and path not in folders:
            folders.add(path)

    tree, rows = FlatTree(rules), []
    for path, info in found.items():
        # Consoles mark a folder with an empty object.
        if (path + b"/").startswith(hidden) or (path in folders and not info.size):
            continue
        if verdict := tree.classify(path, info.size):
            if verdict[0] == CONTAINER and path in folders:
                verdict = SKIPPED, "a folder of the same name is listed instead"
            elif verdict[0] != SKIPPED and not info.stamp:
                verdict = FAILED, ODD_KEY
            rows.append(loose_row(path, info, verdict))
    rows += [
        loose_row(path, FileStat(), (SKIPPED, reason))
        for path, reason in tree.skipped_folders.items()
        if path not in found or not found[path].size
    ]
    return Listing(root, to_table(rows), unreachable)


def stat_many(locations: Iterable[str]) -> dict[str, FileStat | Exception | None]:
    """Return the size and stamp of scattered objects: by listing, or by HEAD if quicker."""
    known: dict[str, FileStat | Exception | None] = {}
    for name, group in itertools.groupby(sorted(locations), lambda place: s3.split(place)[0]):
        wanted, base = set(group), f"{s3.SCHEME}{name}/"
        shared = base + posixpath.commonpath([posixpath.dirname(s3.split(p)[1]) for p in wanted])
        # The right to read objects does not bring the right to list them.
        with contextlib.suppress(OSError, MngsError):
            for page in itertools.islice(_pages(shared), len(wanted) // REQUESTS_IN_FLIGHT):
                known |= {
                    base + m["path"]: file_stat(m) for m in page if base + m["path"] in wanted
                }
        rest = sorted(wanted - known.keys())
        heads = concurrently((partial(stat_object, place), 0) for place in rest)
        known.update(zip(rest, heads, strict=True))
    return known
