"""Compact the parts, so that an update rewrites little and a search visits few.

A part or segment that holds a removed content is always rewritten. So a version holds nothing of
an image that it does not name, and pruning the older versions erases the image.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa

from mngs_core.pipeline.execution.executor import Executor
from mngs_core.pipeline.state import Modelled
from mngs_core.store.arrow_ops import index_in
from mngs_core.store.bundle import Bundle
from mngs_core.store.manifest import Part, Segment
from mngs_core.store.packing import Packing
from mngs_core.store.parts import read_parts
from mngs_core.store.runs import Workspace
from mngs_core.store.segments import SegmentReader, id_array, places_of, write_segment
from mngs_core.store.storage.base import Storage

MAX_PART_ROWS = 1 << 18
# A part absorbs those after it until it is this many times their size. So there are about
# log(n) parts, and a row is rewritten about log(n) times.
GROWTH = 4
# A part that loses more than this share at once gets its neighbours found again.
MAX_REMOVED_SHARE = 0.2
SMALL_SEGMENT_ROWS = 128
MERGED_SEGMENT_ROWS = 512


def compact_parts(
    run: Modelled,
    executor: Executor,
    kept: Sequence[Part],
    fresh: Sequence[Part],
    live_ids: pa.ChunkedArray,
) -> tuple[Part, ...]:
    """Return the earlier parts that can stay, and the rest merged with the fresh ones."""
    live: dict[str, np.ndarray] = {one.bundle.folder: np.ones(one.rows, bool) for one in fresh}
    if kept:
        flags = index_in(read_parts(run.storage, kept, ("id",))["id"], live_ids) >= 0
        pieces = np.split(flags, np.cumsum([part.rows for part in kept])[:-1])
        live |= {part.bundle.folder: piece for part, piece in zip(kept, pieces, strict=True)}

    def size(part: Part) -> int:
        return int(np.count_nonzero(live[part.bundle.folder]))

    staying = [part for part in kept if size(part) >= (1 - MAX_REMOVED_SHARE) * part.rows]
    moving = [part for part in kept if part not in staying and size(part)] + list(fresh)
    staying.sort(key=size, reverse=True)
    total = sum(map(size, moving))
    while staying and size(staying[-1]) < min(GROWTH * total, MAX_PART_ROWS // 2):
        total += size(staying[-1])
        moving.insert(0, staying.pop())

    groups: list[list[tuple[Part, np.ndarray]]] = []
    room = 0
    for part in moving:
        if size(part) > room:
            groups.append([])
            room = MAX_PART_ROWS
        groups[-1].append((part.model_copy(update={"graph": None}), live[part.bundle.folder]))
        room -= size(part)
    # A content that two shards decoded also lies, unused, in a segment of some other part.
    removed = any(size(part) < part.rows for part in kept)
    suspects = [*kept, *fresh] if removed else fresh if run.may_hold_removed else []
    stale = _stale_segments(run.storage, suspects, live_ids)
    purged = [
        part
        for part in staying
        if size(part) < part.rows or any(one.bundle.folder in stale for one in part.segments)
    ]
    groups += [[(part, live[part.bundle.folder])] for part in purged]
    jobs = [(group, sorted(stale), run.baseline.packing) for group in groups]
    merged = executor.map_checkpointed("encode", run.workspace, _merge, jobs, unit=None)
    return (*(part for part in staying if part not in purged), *merged)


def _stale_segments(storage: Storage, parts: Sequence[Part], live_ids: pa.ChunkedArray) -> set[str]:
    """Return the folders of the parts' segments that hold a content which no file has."""
    if not parts:
        return set()
    segments = [segment for part in parts for segment in part.segments]
    table = read_parts(storage, parts, ("id", "segment"))
    numbers = table["segment"].to_numpy()[index_in(table["id"], live_ids) >= 0]
    used = np.bincount(numbers, minlength=len(segments))
    partial = [segment for segment, n in zip(segments, used, strict=True) if n < segment.rows]
    if not partial:
        return set()
    with ThreadPoolExecutor(8) as pool:
        tables = pool.map(lambda one: one.bundle.table(storage, "contents", ("id",)), partial)
        gone = index_in(pa.concat_tables(tables)["id"], live_ids) < 0
    owners = np.repeat(np.arange(len(partial)), [segment.rows for segment in partial])
    return {partial[number].bundle.folder for number in np.unique(owners[gone])}


def write_part(
    write: Callable[[Mapping[str, Any]], Bundle],
    table: pa.Table,
    arrays: dict[str, np.ndarray],
    segments: Sequence[Segment],
    n_lists: int,
) -> Part:
    """Store rows in the order of ``arrays["cells"]``, so that each IVF list is contiguous."""
    order = np.argsort(arrays["cells"], kind="stable")
    items = {name: values[order] for name, values in arrays.items()}
    items["codes"] = items["codes"].astype(np.float16)
    starts = np.searchsorted(items.pop("cells"), np.arange(n_lists + 1))
    bundle = write({"contents": table.take(order), "cell_starts": starts, **items})
    return Part(bundle=bundle, rows=len(table), segments=tuple(segments))


def _merge(
    workspace: Workspace, group: list[tuple[Part, np.ndarray]], stale: list[str], packing: Packing
) -> Part:
    """Store the parts' live rows as one part. A lone part that has a graph keeps it."""
    storage, parts = workspace.storage, [part for part, _ in group]
    live = np.concatenate([flags for _, flags in group])
    stored = [part.bundle.arrays(storage) for part in parts]
    n_lists = len(stored[0]["cell_starts"]) - 1
    for one in stored:
        one["cells"] = np.repeat(np.arange(n_lists), np.diff(one.pop("cell_starts")))
    arrays = {name: np.concatenate([one[name] for one in stored])[live] for name in stored[0]}
    segments = [segment for part in parts for segment in part.segments]
    whole = read_parts(storage, parts)
    table, segments = _compact(workspace, whole.filter(live), segments, set(stale), packing)
    write = functools.partial(workspace.write, "parts")
    part = write_part(write, table, arrays, segments, n_lists)
    if not parts[0].graph:
        return part
    from mngs_core.search.ann.knn_graph import keys_of

    keys, lists = keys_of(id_array(whole["id"])), parts[0].graph.array(storage, "neighbours")[live]
    lists = np.where(np.isin(lists, keys[~live]), keys[live, None], lists)
    return part.model_copy(update={"graph": write({"neighbours": lists})})


def _compact(
    workspace: Workspace,
    table: pa.Table,
    segments: list[Segment],
    stale: set[str],
    packing: Packing,
) -> tuple[pa.Table, list[Segment]]:
    """Rewrite the stale, the small and the mostly unused segments as few full ones."""
    places = places_of(table)
    used = np.bincount(places["segment"], minlength=len(segments))
    small = (used > 0) & (used < SMALL_SEGMENT_ROWS)
    rewritten = 2 * used < [segment.rows for segment in segments]
    rewritten |= [segment.bundle.folder in stale for segment in segments]
    rewritten |= small if np.count_nonzero(small) > 1 else False
    kept = [segment for segment, gone in zip(segments, rewritten, strict=True) if not gone]
    columns = {name: table[name].to_numpy().copy() for name in ("row", "thumbnail_start")}
    columns["segment"] = (np.cumsum(~rewritten, dtype=np.int32) - 1)[places["segment"]]

    reader = SegmentReader(workspace.storage, segments, packing)
    write = functools.partial(workspace.write, "segments")
    moving = np.flatnonzero(rewritten[places["segment"]])
    moving = moving[np.lexsort((places["row"][moving], places["segment"][moving]))]
    for start in range(0, len(moving), MERGED_SEGMENT_ROWS):
        rows = moving[start : start + MERGED_SEGMENT_ROWS]
        contents = table.take(rows)
        sizes = contents["thumbnail_size"].to_numpy()
        columns["segment"][rows], columns["row"][rows] = len(kept), np.arange(len(rows))
        columns["thumbnail_start"][rows] = np.cumsum(sizes) - sizes
        packed, thumbnails = reader.packed(places[rows]), reader.thumbnails(contents)
        kept.append(write_segment(write, contents, packing, packed, thumbnails))
    for name, values in columns.items():
        table = table.set_column(table.schema.get_field_index(name), name, pa.array(values))
    return table, kept
