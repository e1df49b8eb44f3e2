"""The extract stage: spread the unread files over workers, then settle every file's fate."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pyarrow as pa

from mngs_core.errors import CorruptionError, MngsError
from mngs_core.pipeline.checks import check_fit, check_losses, check_not_empty
from mngs_core.pipeline.events import Notice
from mngs_core.pipeline.execution.executor import Executor
from mngs_core.pipeline.extract.sharding import read_pending
from mngs_core.pipeline.extract.task import ShardCheckpoint
from mngs_core.pipeline.request import Failure
from mngs_core.pipeline.scan.baseline import STORED_CONTENTS, earlier_files, read_stored_contents
from mngs_core.pipeline.scan.change_detection import PENDING, take_outcomes
from mngs_core.pipeline.scan.summary import is_unchanged, with_counts
from mngs_core.pipeline.state import RunState
from mngs_core.store.arrow_ops import index_in, is_first, set_where, take_or_null, texts, to_mask
from mngs_core.store.files import FILES, count_status, having, is_status
from mngs_core.store.manifest import Segment

# The model is refitted once this share of the contents that it knew has come or gone.
REFIT_DRIFT = 0.3


def extract(run: RunState, executor: Executor) -> RunState:
    storage, baseline = run.storage, run.baseline
    files = run.scratch["scanned"].table(storage, "files")
    earlier, stored_contents = (
        earlier_files(storage, baseline),
        read_stored_contents(storage, baseline),
    )
    done = _Finished(run, stored_contents)
    unread = count_status(files, PENDING)
    files = done.settle(files, final=False)
    pending = having(files, PENDING)
    if len(pending) < unread:
        executor.observer(Notice(f"{unread - len(pending):,} files were read by an earlier run"))
    extracted = read_pending(run, executor, pending) if len(pending) else 0
    files = done.settle(files, final=True)
    if is_status(files, PENDING).any():
        raise CorruptionError(f"the notes of this run have been removed from {run.request.index}")

    files, kept = _keep_unreadable(run, earlier, files, done.stored_contents)
    run = replace(run, out_of_reach=run.out_of_reach + kept, extracted=extracted)
    check_losses(run, earlier, files)
    check_not_empty(run, files)
    run = with_counts(run, earlier, files)
    if is_unchanged(run, earlier, files):
        # Notes on touched files stay, so that the next run need not read them again.
        if not done.holds_news:
            run.workspace.discard()
        return replace(run, finished=True)

    contents = done.stored_contents.filter(
        is_first(done.stored_contents["id"])
        & (index_in(done.stored_contents["id"], files["id"]) >= 0)
    )
    run = _decide_refit(run, earlier, contents)
    bundle = run.workspace.scratch({"files": files, "contents": contents})
    segments = (*baseline.segments, *done.segments)
    return replace(run, segments=segments, scratch={**run.scratch, "settled": bundle})


class _Finished:
    """The shards that this run, and the unfinished runs before it, have stored."""

    def __init__(self, run: RunState, stored_contents: pa.Table) -> None:
        self._run, self._seen = run, set[str]()
        self.stored_contents = stored_contents
        self.segments: list[Segment] = []
        self.holds_news = False

    def settle(self, files: pa.Table, *, final: bool) -> pa.Table:
        """Apply the shards that are new since the last call. Only `final` accepts any failure."""
        keys = [
            key
            for key in self._run.workspace.checkpoints("shards").values()
            if key not in self._seen
        ]
        if final:
            keys = [key for key in keys if key.startswith(f"runs/{self._run.workspace.run}/")]
        self._seen.update(keys)
        with ThreadPoolExecutor(8) as pool:
            loaded = [found for found in pool.map(self._load, keys) if found]
        if not loaded:
            return files
        tables = [self.stored_contents]
        for shard, _, contents in loaded:
            if shard.segment and contents is not None:
                number = len(self._run.baseline.segments) + len(self.segments)
                columns = [*contents.columns, np.full(len(contents), number), range(len(contents))]
                tables.append(pa.table(columns, schema=STORED_CONTENTS))
                self.segments.append(shard.segment)
        self.stored_contents = pa.concat_tables(tables).combine_chunks()
        outcomes = pa.concat_tables([outcomes for _, outcomes, _ in loaded])
        usable = index_in(outcomes["id"], self.stored_contents["id"]) >= 0
        lasting = ~is_status(outcomes, "indexed") & ~to_mask(outcomes["retry"])
        self.holds_news |= final and bool(usable.any() or lasting.any())
        usable |= lasting & (final or not self._run.request.retry_failed)
        # The newest note on a file counts, but a success beats a failure that may pass.
        order = np.flatnonzero(usable)[::-1]
        if final:
            order = np.concatenate([order, np.flatnonzero(to_mask(outcomes["retry"]))])
        return take_outcomes(files, outcomes.take(order), "address")

    def _load(self, key: str) -> tuple[ShardCheckpoint, pa.Table, pa.Table | None] | None:
        workspace = self._run.workspace
        shard = workspace.load_checkpoint(key, ShardCheckpoint)
        if shard is None or shard.views != self._run.baseline.views:
            return None
        try:
            contents = None
            if shard.segment:
                bundle = shard.segment.bundle
                contents = bundle.table(workspace.storage, "contents", ("id", "checksum"))
                for name in () if workspace.skip_verify else bundle.objects:
                    bundle.bytes(workspace.storage, name)
            return shard, shard.outcomes.table(workspace.storage, "files"), contents
        except CorruptionError:
            return None


def _keep_unreadable(
    run: RunState, earlier: pa.Table, files: pa.Table, stored_contents: pa.Table
) -> tuple[pa.Table, tuple[Failure, ...]]:
    """A file that cannot be read for the moment keeps its earlier entry, and is tried again."""
    passing = to_mask(files["retry"]) & ~is_status(files, "indexed")
    failures: tuple[Failure, ...] = ()
    if passing.any() and not run.request.allow_removal:
        before = having(earlier, "indexed")
        rows = index_in(files["address"], before["address"])
        kept = passing & (rows >= 0)
        reasons = files["reason"].filter(kept).to_pylist()
        failures = tuple(map(Failure, texts(files["address"].filter(kept)), reasons))
        names = [name for name in FILES.names if name not in ("source", "path", "container")]
        old = take_or_null(before, rows)
        files = set_where(files, kept, {name: old[name] for name in names})
    bare = is_status(files, "indexed") & (index_in(files["id"], stored_contents["id"]) < 0)
    if bare.any():
        raise MngsError(
            f"{np.count_nonzero(bare):,} indexed files need to be read again and are out of reach, "
            f"such as {texts(files['address'].filter(bare)[:1])[0]}; nothing was changed. "
            "To drop them, pass --allow-removal"
        )
    return files, failures


def _decide_refit(run: RunState, earlier: pa.Table, contents: pa.Table) -> RunState:
    baseline = run.baseline
    if baseline.base and baseline.model_is_current:
        model = baseline.base.model
        stayed = np.count_nonzero(index_in(contents["id"], earlier["id"]) >= 0)
        drift = model.drift + len(contents) + baseline.base.counts.contents - 2 * stayed
        if not run.request.refit and drift <= REFIT_DRIFT * model.population:
            return replace(run, model=model.model_copy(update={"drift": int(drift)}))
    check_fit(run, len(contents))
    return replace(run, refit=True)
