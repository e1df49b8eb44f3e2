"""Every file that an index's sources hold now, whether or not it is indexed."""

import os
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mngs_core.curation.duplicates.file_state import check_not_relocated
from mngs_core.errors import TransientError
from mngs_core.images import sources
from mngs_core.images.sources.entries import member_stamp, to_table, without_change
from mngs_core.images.sources.folder import DANGLING
from mngs_core.images.sources.names import QUARANTINE_JOURNAL
from mngs_core.search.collection import Collection
from mngs_core.store.arrow_ops import (
    binary_paths,
    index_in,
    is_first,
    same_rows,
    set_where,
    take_or_null,
    texts,
    to_mask,
)
from mngs_core.store.files import FILES, is_status, read_files, source_name, with_addresses
from mngs_core.store.manifest import Source

NEW, ARCHIVE, UNREACHABLE = "new", "archive", "unreachable"
_OUTCOME = ("id", "status")


def current_files(collection: Collection) -> pa.Table:
    """List the sources afresh, and return a files table sorted by address.

    A file that is as the index saw it has its ``id`` and ``status``; any other image is ``new``.
    What the index saw in a place that is now out of reach is ``unreachable``.
    """
    check_not_relocated(collection)
    # Whatever is dropped is hashed first, so a new change time alone makes no file new.
    known = without_change(read_files(collection.storage, collection.manifest))
    tables: list[pa.Table] = []
    for source in collection.manifest.sources:
        tables += _list(
            source, known.filter(pc.equal(known["source"], source_name(source.location)))
        )
    files = pa.concat_tables(tables).combine_chunks()
    files = files.filter(is_first(files["address"]))
    rows = index_in(files["address"], known["address"])
    unchanged = same_rows(files, known, rows, ("size", "stamp"))
    outcomes = take_or_null(known.select(_OUTCOME), rows)
    is_archive = is_status(files, "container")
    files = set_where(files, unchanged, {name: outcomes[name] for name in _OUTCOME})
    files = set_where(files, is_status(files, "image"), {"status": NEW})
    return set_where(files, is_archive, {"status": ARCHIVE}).sort_by("address")


def _list(source: Source, known: pa.Table) -> Iterator[pa.Table]:
    try:
        listing = sources.list_source(source.location)
    except FileNotFoundError:
        listing = sources.Listing(source.root, to_table([]))
    entries = _as_files(without_change(listing.entries), source)
    mounts = set(map(bytes.fromhex, source.mounts)) - set(listing.mounts)
    # An empty folder may be the mount point of a drive that is not attached.
    unreachable = {*listing.unreachable, *mounts} if len(entries) else {b""}
    dead_links = {path for path, reason in listing.unreachable.items() if reason == DANGLING}

    # A scan gives one row to a folder that it does not enter, and none to an index.
    unentered = is_status(entries, "skipped") & to_mask(pc.equal(entries["stamp"], ""))
    folders = [path for path in texts(entries["address"].filter(unentered)) if _is_folder(path)]
    yield entries.filter(index_in(entries["address"], binary_paths(folders)) < 0)
    yield from _members(source, entries.filter(is_status(entries, "container")), known)
    if unreachable:
        paths = known["path"].to_pylist()
        hidden = [path not in dead_links and _is_under(path, unreachable) for path in paths]
        yield _out_of_reach(known.filter(pa.array(hidden, pa.bool_())))
    if source.location == source.root:
        yield _skipped([path for top in (source.root, *folders) for path in _walk(top)], source)
    else:
        own = [source.location] if os.path.isfile(source.location) else []
        yield _skipped([*own, *(path for top in folders for path in _walk(top))], source)


def _members(source: Source, containers: pa.Table, known: pa.Table) -> Iterator[pa.Table]:
    """Yield the archives' members. Only an archive that has changed is opened."""
    listed = containers.to_pylist()
    stamps = pa.array([member_stamp(one["size"], one["stamp"]) for one in listed], pa.string())
    homes = index_in(known["container"], containers["path"])
    current = to_mask(pc.equal(known["stamp"], stamps.take(pa.array(homes, mask=homes < 0))))
    yield known.filter(current)
    for number in np.setdiff1d(np.arange(len(listed)), homes[current]):
        try:
            yield _as_files(sources.expand(source.root, listed[number]), source)
        except OSError, TransientError:
            yield _out_of_reach(known.filter(homes == number))


def _is_under(path: bytes, places: set[bytes]) -> bool:
    while path not in places and path:
        path = path.rpartition(b"/")[0]
    return path in places


def _out_of_reach(known: pa.Table) -> pa.Table:
    unchecked = {"id": None, "stamp": None, "status": UNREACHABLE}
    return set_where(known, np.ones(len(known), bool), unchecked)


def _is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def _walk(top: str) -> Iterator[str]:
    for folder, inner, names in os.walk(top):
        if QUARANTINE_JOURNAL in names:
            inner.clear()
            continue
        with_links = [*names, *(name for name in inner if os.path.islink(f"{folder}/{name}"))]
        paths = (os.path.join(folder, name) for name in with_links)
        yield from filter(os.path.exists, paths)


def _skipped(paths: list[str], source: Source) -> pa.Table:
    addresses = binary_paths(paths)
    table = _as_files(pa.table({"path": addresses}), source)
    return set_where(table, np.ones(len(table), bool), {"address": addresses, "status": "skipped"})


def _as_files(entries: pa.Table, source: Source) -> pa.Table:
    given = dict(zip(entries.column_names, entries.columns, strict=True))
    given["source"] = pa.repeat(source_name(source.location), len(entries))
    columns = {name: given.get(name, pa.nulls(len(entries))) for name in FILES.names}
    return with_addresses(pa.table(columns).cast(FILES), [source])
