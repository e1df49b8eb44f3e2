"""The extract stage: read the pending files on the workers, and give every file its status."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from mngs_core.errors import CorruptionError, MngsError
from mngs_core.pipeline.checks import check_losses, check_not_empty
from mngs_core.pipeline.events import Notice
from mngs_core.pipeline.execution.executor import Executor
from mngs_core.pipeline.extract.checkpoints import FinishedShards
from mngs_core.pipeline.extract.distil import distil_light
from mngs_core.pipeline.extract.sharding import read_pending
from mngs_core.pipeline.fit.backends import check_fit
from mngs_core.pipeline.request import Failure
from mngs_core.pipeline.scan.baseline import earlier_files, read_stored_contents
from mngs_core.pipeline.scan.stamps import save_stamps
from mngs_core.pipeline.scan.summary import kept_model, summarize, unchanged_base
from mngs_core.pipeline.state import Extracted, Finished, Scanned
from mngs_core.store.arrow_ops import (
    index_in,
    is_first,
    rows_where,
    set_where,
    take_or_null,
    texts,
    to_mask,
)
from mngs_core.store.files import FILES, PENDING, count_status, having, is_status
from mngs_core.store.properties import plan_properties, write_properties


def extract(run: Scanned, executor: Executor) -> Extracted | Finished:
    storage, baseline = run.storage, run.baseline
    files, earlier = run.listing.table(storage, "files"), earlier_files(storage, baseline)
    shards = FinishedShards(run, executor, read_stored_contents(storage, baseline))
    unread = count_status(files, PENDING)
    files = shards.settle(files, final=False)
    pending = having(files, PENDING)
    if len(pending) < unread:
        executor.observer(Notice(f"{unread - len(pending):,} files were read by an earlier run"))
    if lacking := shards.count_lacking(pending["id"]):
        executor.observer(Notice(f"reading {lacking:,} files for properties that the index lacks"))
    extracted = read_pending(run, executor, pending) if len(pending) else 0
    files = shards.settle(files, final=True)
    if count_status(files, PENDING):
        raise CorruptionError(f"this run's checkpoints have been removed from {run.request.index}")

    files, kept = _keep_unreadable(run, earlier, files, shards.contents)
    run = replace(run, out_of_reach=run.out_of_reach + kept)
    check_losses(run, earlier, files)
    check_not_empty(run, files)
    summary = summarize(run, earlier, files, extracted)
    if (current := unchanged_base(run, earlier, files)) and not shards.fills_in(files["id"]):
        save_stamps(storage, current, earlier, files)
        run.workspace.discard()
        return Finished(run.request, current, summary)

    if shards.replaces_features:  # the model and the parts rest on the old ones
        run = replace(run, request=run.request.model_copy(update={"refit": True}))
    ids = shards.contents["id"]
    is_live = index_in(ids, files["id"]) >= 0
    contents = rows_where(shards.contents, is_first(ids) & is_live)
    stayed = int(np.count_nonzero(index_in(contents["id"], earlier["id"]) >= 0))
    before = baseline.base.counts.contents if baseline.base else 0
    if not (model := kept_model(run, len(contents) + before - 2 * stayed)):
        check_fit(run, len(contents))
    tables = run.workspace.scratch({"files": files, "contents": contents})
    segments = (*baseline.segments, *shards.segments)
    properties, new = plan_properties(
        storage, baseline.properties, shards.properties, contents["id"]
    )
    jobs = [(run.workspace, rows) for rows in new]
    properties += executor.map("extract", write_properties, jobs, unit=None)
    result = Extracted(
        **vars(run),
        tables=tables,
        segments=segments,
        properties=tuple(properties),
        may_hold_removed=bool(baseline.segments) or not is_live.all(),
        summary=summary,
        kept_model=model,
    )
    return distil_light(result, executor)


def _keep_unreadable(
    run: Scanned, earlier: pa.Table, files: pa.Table, stored: pa.Table
) -> tuple[pa.Table, tuple[Failure, ...]]:
    """A file that cannot be read for the moment keeps its earlier entry, and is tried again."""
    transient = to_mask(files["retry"]) & ~is_status(files, "indexed")
    failures: tuple[Failure, ...] = ()
    if transient.any() and not run.request.allow_removal:
        before = having(earlier, "indexed")
        rows = index_in(files["address"], before["address"])
        kept = transient & (rows >= 0)
        reasons = files["reason"].filter(kept).to_pylist()
        failures = tuple(map(Failure, texts(files["address"].filter(kept)), reasons, strict=True))
        current = ("source", "path", "container", "metadata")
        names = [name for name in FILES.names if name not in current]
        old = take_or_null(before, rows)
        files = set_where(files, kept, {name: old[name] for name in names})
    bare = is_status(files, "indexed") & (index_in(files["id"], stored["id"]) < 0)
    if bare.any():
        raise MngsError(
            f"{np.count_nonzero(bare):,} indexed files need to be read again and are out of reach, "
            f"such as {texts(files['address'].filter(bare)[:1])[0]}; nothing was changed. "
            "To drop them, pass --allow-removal"
        )
    return files, failures
