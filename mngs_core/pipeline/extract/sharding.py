"""Cut the unread files into shards, and send them to the workers."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mngs_core import s3
from mngs_core.images.sources import ENTRIES, is_sequential
from mngs_core.pipeline.events import Notice
from mngs_core.pipeline.execution.executor import Executor
from mngs_core.pipeline.extract.reuse import add_earlier, add_vectors, left_to_compute
from mngs_core.pipeline.extract.task import SHARD_FILES, ExtractConfig, decoder, extract_files
from mngs_core.pipeline.state import Scanned
from mngs_core.settings import LIGHT_VIEWS
from mngs_core.store.arrow_ops import rows_where, to_mask
from mngs_core.store.files import source_name
from mngs_core.views import is_learned

MIN_SHARD_FILES, MIN_MODEL_SHARD_FILES = 128, 32
WORTH_A_GPU = 256
MAX_SHARDS_PER_TASK, MIN_TASKS_PER_CORE = 4, 16
SHARD_BYTES = 512 << 20
# Roughly what an image costs one core: its views, and decoding its bytes.
SECONDS_PER_FILE, SECONDS_PER_BYTE = 1.5e-3, 1.5e-8
SECONDS_PER_RESIZE = 3e-3


def read_pending(run: Scanned, executor: Executor, pending: pa.Table) -> int:
    """Store a shard for each of these files, and return how many were decoded."""
    baseline = run.baseline
    entries = pending.select([*ENTRIES.names, "address", "source"])
    entries, previous = add_earlier(run.storage, baseline.base, baseline.views, entries)
    entries = add_vectors(run, entries)
    # A pending file that has an id is read only for its properties.
    computed = left_to_compute(baseline.views, previous.views) if pending["id"].null_count else ()
    models = [view for view in computed if is_learned(view.name)]
    n_resized = sum(view.name not in LIGHT_VIEWS for view in models)
    least = MIN_MODEL_SHARD_FILES if models else MIN_SHARD_FILES
    # A task waits for its first answer and its last write, which on S3 are worth sharing out.
    remote = any(map(s3.is_s3, (run.request.index, *(source.root for source in run.sources))))
    # So is what a task costs the client, once there are enough to keep every worker busy.
    n_shards = len(pending) // (SHARD_FILES * MIN_TASKS_PER_CORE * executor.size)
    n_shards = MAX_SHARDS_PER_TASK if remote and not models else n_shards
    most = SHARD_FILES * np.clip(n_shards, 1, MAX_SHARDS_PER_TASK)
    size = int(np.clip(len(pending) // (4 * executor.size), least, most))
    tasks = split_by_source(run, entries, size)
    seconds = len(pending) * SECONDS_PER_FILE + pc.sum(pending["size"]).as_py() * SECONDS_PER_BYTE
    seconds += len(pending) * n_resized * SECONDS_PER_RESIZE
    # A model uses every core from here, or else its share of the workers' cores.
    threads = executor.size
    if executor.is_distributed(seconds if len(tasks) > 1 else 0):
        threads = 1 if run.request.scheduler else max(1, executor.size // len(tasks))
    root, bulk = not run.settings.paper, len(pending) >= WORTH_A_GPU
    config = ExtractConfig(
        run.workspace,
        baseline.views,
        baseline.packing,
        root,
        run.known_ids,
        previous,
        threads,
        bulk,
    )
    if not run.request.scheduler:  # compile once, with every core, and fail before any work
        for text in config.extractor(tuple(models)).load():
            executor.observer(Notice(text))
    jobs = [
        (replace(config, previous=previous.for_entries(one)), place, one) for place, one in tasks
    ]
    executor.exits.callback(decoder().close)
    sizes = [len(entries) for _, _, entries in jobs]
    decoded = executor.map(
        "extract", extract_files, jobs, sizes=sizes, unit="images", seconds=seconds
    )
    return sum(decoded)


def split_by_source(run: Scanned, entries: pa.Table, size: int) -> list[tuple[str, pa.Table]]:
    """Return tasks of about `size` files, each with its source's root, in the order of reading."""
    tasks = []
    for source in run.sources:
        own = to_mask(pc.equal(entries["source"], source_name(source.location)))
        mine = rows_where(entries.drop_columns(["metadata", "modified", "source"]), own)
        mine = mine.combine_chunks()
        order = _reading_order(mine)
        spans = _split(mine.select(("container", "size")).take(order), size)
        # Taken, not sliced: a slice would carry the whole table's buffers to the worker.
        tasks += [(source.root, mine.take(order[span])) for span in spans]
    return tasks


def _reading_order(entries: pa.Table) -> np.ndarray:
    """Sort by container, position and path. Containers are compared by their rank."""
    containers = entries["container"].combine_chunks().dictionary_encode()
    ranks = pc.rank(containers.dictionary).take(containers.indices)
    keys = pa.table({"rank": ranks, "position": entries["position"], "path": entries["path"]})
    return pc.sort_indices(keys, [(name, "ascending") for name in keys.column_names]).to_numpy()


def _split(entries: pa.Table, size: int) -> Iterator[slice]:
    """Yield the rows of each task. An archive that is read from its start is never split."""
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
        yield slice(start, stop)
        start = stop
