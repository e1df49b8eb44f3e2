"""The files table: one row for everything that a scan saw, indexed or not."""

import os
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any, Final, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mngs_core.addresses import address
from mngs_core.store.arrow_ops import index_in, joined_keys, rows_where, same_rows, to_mask
from mngs_core.store.bundle import Bundle
from mngs_core.store.manifest import Files, Manifest, Source
from mngs_core.store.storage.base import Storage

ID = pa.binary(16)

# A stored row has one of the last three. An archive is a "container" until its members are listed.
Status = Literal["container", "image", "indexed", "skipped", "failed"]
PENDING: Final = "image"
"""The status of a file until `extract` has read it."""

FILES = pa.schema(
    {
        "source": pa.string(),
        "path": pa.large_binary(),
        "container": pa.large_binary(),
        "position": pa.int64(),
        "size": pa.int64(),
        "stamp": pa.string(),
        "modified": pa.timestamp("ms"),
        "metadata": pa.large_string(),
        "status": pa.string(),
        "reason": pa.string(),
        "retry": pa.bool_(),
        "id": ID,
    }
)

# A delta is rewritten by every update, so it is folded into the base once it is this large.
MAX_DELTA_SHARE = 0.1


def read_files(
    storage: Storage, manifest: Manifest, columns: Sequence[str] | None = None
) -> pa.Table:
    """Return a version's files, with an ``address`` column added."""
    wanted = None if columns is None else list(dict.fromkeys(("source", "path", *columns)))
    table = manifest.files.base.table(storage, "files", wanted)
    if delta := manifest.files.delta:
        kept = np.ones(len(table), bool)
        kept[delta.table(storage, "dropped")["row"].to_numpy()] = False
        table = pa.concat_tables([rows_where(table, kept), delta.table(storage, "files", wanted)])
    return with_addresses(table.combine_chunks(), manifest.sources)


def write_files(
    storage: Storage,
    write: Callable[[Mapping[str, Any]], Bundle],
    table: pa.Table,
    earlier: Files | None,
) -> Files:
    """Store a files table, as its difference from an earlier one where that is small."""
    table = table.select(FILES.names)
    if earlier:
        base = earlier.base.table(storage, "files")
        rows = index_in(_keys(table), _keys(base))
        same = same_rows(table, base, rows, FILES.names)
        dropped = np.ones(len(base), bool)
        dropped[rows[same]] = False
        small = np.count_nonzero(~same) + np.count_nonzero(dropped) <= MAX_DELTA_SHARE * len(base)
        # The base must not keep the name or the id of a file that has left.
        if small and np.count_nonzero(same_rows(table, base, rows, ("id",))) == len(base):
            gone = pa.table({"row": np.flatnonzero(dropped)})
            delta = write({"files": table.filter(~same), "dropped": gone})
            return Files(base=earlier.base, delta=delta)
    return Files(base=write({"files": table}))


def with_addresses(table: pa.Table, sources: Sequence[Source]) -> pa.Table:
    """Add each file's full name, which identifies it whatever source found it."""
    roots = [source.root.rstrip("/").encode(errors="surrogateescape") for source in sources]
    names = pa.array([source_name(source.location) for source in sources], pa.string())
    numbers, paths = pc.index_in(table["source"], names), table["path"]
    runs = pc.run_end_encode(numbers.combine_chunks())
    # A source's rows lie together, and one prefix for all of them is several times as fast.
    bounds = pairwise([0, *runs.run_ends.to_pylist()])
    pieces = [
        pc.binary_replace_slice(paths[start:stop], 0, 0, roots[number] + b"/")
        for number, (start, stop) in zip(runs.values.to_pylist(), bounds, strict=True)
    ]
    joined = pa.chunked_array([chunk for piece in pieces for chunk in piece.chunks], paths.type)
    # A source that is its own root is a folder, whose paths never lead out of it.
    if any(source.location != source.root for source in sources):
        prefixes = pa.array(roots, pa.large_binary()).take(numbers)
        whole = pc.or_(pc.starts_with(paths, "/"), pc.match_substring(paths, "://"))
        joined = _resolve_parents(pc.if_else(whole, paths, joined), paths, prefixes)
    return table.append_column("address", joined)


def _resolve_parents(
    joined: pa.ChunkedArray, paths: pa.ChunkedArray, roots: pa.ChunkedArray
) -> pa.ChunkedArray:
    """Take the leading ``../`` of paths off their roots, one depth and root at a time."""
    steps = b"../"
    while (rising := to_mask(pc.starts_with(paths, steps))).any():
        rest = pc.binary_slice(paths, len(steps))
        for root in roots.filter(rising).unique().to_pylist():
            above = os.fsencode(address(os.fsdecode(root) or "/", steps + b"_")[:-1])
            resolved = pc.binary_replace_slice(rest, 0, 0, above)
            joined = pc.if_else(rising & to_mask(pc.equal(roots, root)), resolved, joined)
        steps += b"../"
    return joined


def source_name(location: str) -> str:
    """Return a location as the ``source`` column holds it: Parquet's strings must be UTF-8."""
    return location.encode(errors="backslashreplace").decode()


def having(table: pa.Table, status: Status) -> pa.Table:
    return rows_where(table, is_status(table, status))


def is_status(table: pa.Table, status: Status) -> np.ndarray:
    return to_mask(pc.equal(table["status"], status))


def count_status(table: pa.Table, status: Status) -> int:
    return int(np.count_nonzero(is_status(table, status)))


def _keys(table: pa.Table) -> pa.ChunkedArray:
    return joined_keys(table, ("source", "path"))
