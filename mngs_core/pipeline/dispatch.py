"""Cutting the unread files into shards, and sending them to the workers."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mngs_core.images.sources import ENTRIES, is_sequential
from mngs_core.pipeline import shards
from mngs_core.pipeline.crew import Crew
from mngs_core.pipeline.run import Run
from mngs_core.pipeline.shards import SHARD_FILES, Recipe
from mngs_core.store.files import (
    source_name,
)

MIN_SHARD_FILES = 128
SHARD_BYTES = 512 << 20
# Roughly what an image costs one core: its views, and decoding its bytes.
SECONDS_PER_FILE, SECONDS_PER_BYTE = 1.5e-3, 1.5e-8


def read_pending(run: Run, crew: Crew, pending: pa.Table) -> int:
    """Have a shard stored for each of these files. Returns how many were decoded."""
    recipe = Recipe(run.workspace, run.footing.views, not run.settings.paper, run.scratch["known"])
    size = int(np.clip(len(pending) // (4 * crew.size), MIN_SHARD_FILES, SHARD_FILES))
    jobs = []
    for source in run.sources:
        mine = pending.filter(pc.equal(pending["source"], source_name(source.location)))
        mine = mine.select([*ENTRIES.names, "address"]).drop_columns(["metadata", "modified"])
        mine = mine.sort_by([(name, "ascending") for name in ("container", "position", "path")])
        # Taken, not sliced: a slice would carry the whole table's buffers to the worker.
        jobs += [(recipe, source.root, mine.take(rows)) for rows in _split(mine, size)]
    seconds = len(pending) * SECONDS_PER_FILE + pc.sum(pending["size"]).as_py() * SECONDS_PER_BYTE
    crew.exits.callback(shards.decoder().close)
    sizes = [len(entries) for _, _, entries in jobs]
    decoded = crew.map(
        "extract", shards.extract_files, jobs, sizes=sizes, unit="images", seconds=seconds
    )
    return sum(decoded)


def _split(entries: pa.Table, size: int) -> Iterator[np.ndarray]:
    """The rows of each task. An archive that can only be read from its start is never split."""
    containers, start = entries["container"], 0
    totals = np.cumsum(entries["size"].to_numpy())
    runs = pc.run_end_encode(containers.combine_chunks())
    ends = runs.run_ends.to_numpy()
    whole = [name is not None and is_sequential(name) for name in runs.values.to_pylist()]
    while start < len(entries):
        budget = SHARD_BYTES + (totals[start - 1] if start else 0)
        stop = int(np.clip(totals.searchsorted(budget, "right"), start + 1, start + size))
        stop = min(stop, len(entries))
        last = ends.searchsorted(stop)
        stop = int(ends[last]) if whole[last] else stop
        yield np.arange(start, stop)
        start = stop
