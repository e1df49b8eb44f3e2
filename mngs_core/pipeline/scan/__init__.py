"""The scan stage: list the sources, and note which files have to be read."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from mngs_core.pipeline.checks import check_fit, check_losses, check_not_empty
from mngs_core.pipeline.execution.executor import Executor
from mngs_core.pipeline.scan.baseline import earlier_files, find_baseline, read_stored_contents
from mngs_core.pipeline.scan.change_detection import PENDING, ChangeDetector
from mngs_core.pipeline.scan.summary import is_unchanged, with_counts
from mngs_core.pipeline.state import RunState
from mngs_core.store.files import count_status, is_status
from mngs_core.store.runs import open_workspace
from mngs_core.store.segments import id_array


def scan(run: RunState, executor: Executor) -> RunState:
    """Nothing is written unless something has changed."""
    run, earlier, stored_contents, files = look(run, executor)
    baseline, request = run.baseline, run.request
    if not is_status(files, PENDING).any() and is_unchanged(run, earlier, files):
        return replace(with_counts(run, earlier, files), finished=True)
    needed = baseline.base.bundles() if baseline.base else ()
    workspace = open_workspace(run.storage, [one.location for one in run.sources], needed)
    workspace = replace(workspace, skip_verify=not request.repair)
    ids = id_array(stored_contents["id"])
    ids = ids[np.argsort(ids[:, 0])]
    scratch = {
        "scanned": workspace.scratch({"files": files}),
        "known": workspace.scratch({"ids": np.ascontiguousarray(ids.T)}),
    }
    if request.scheduler:
        executor.check(request.index, [source.root for source in run.sources])
    return replace(run, workspace=workspace, scratch=scratch)


def look(run: RunState, executor: Executor) -> tuple[RunState, pa.Table, pa.Table, pa.Table]:
    """The run with its footing and sources; the earlier files, the stock and the files now."""
    storage = run.storage
    baseline = find_baseline(storage, run.request, executor.observer)
    earlier, stored_contents = (
        earlier_files(storage, baseline),
        read_stored_contents(storage, baseline),
    )
    survey = ChangeDetector(run.request, baseline, earlier, stored_contents, executor).survey()
    run = replace(
        run,
        baseline=baseline,
        sources=survey.sources,
        vanished=survey.vanished,
        out_of_reach=survey.out_of_reach,
    )
    unread = count_status(survey.files, PENDING)
    check_losses(run, earlier, survey.files, unread)
    if not unread:
        check_not_empty(run, survey.files)
    if run.request.refit or not baseline.model_is_current:
        check_fit(run, unread + count_status(survey.files, "indexed"))
    return run, earlier, stored_contents, survey.files
