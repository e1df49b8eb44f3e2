"""The scan stage: list the sources, and find the files that have to be read."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mngs_core.addresses import address
from mngs_core.pipeline.checks import check_losses, check_not_empty
from mngs_core.pipeline.execution.executor import SAMPLE_FILES, Executor
from mngs_core.pipeline.fit.backends import check_fit
from mngs_core.pipeline.fit.view_weights import view_weights
from mngs_core.pipeline.scan.auto import choose_views
from mngs_core.pipeline.scan.baseline import earlier_files, find_baseline, read_stored_contents
from mngs_core.pipeline.scan.change_detection import detect_changes, with_earlier_ids
from mngs_core.pipeline.scan.privacy import restrict_index
from mngs_core.pipeline.scan.properties import (
    is_complete,
    lacks_any,
    oldest_patch_level,
    with_retries,
)
from mngs_core.pipeline.scan.stamps import save_stamps
from mngs_core.pipeline.scan.summary import kept_model, summarize, unchanged_base
from mngs_core.pipeline.state import Finished, Listed, RunState, Scanned
from mngs_core.store.files import PENDING, count_status, having, is_status, source_name
from mngs_core.store.manifest import Source
from mngs_core.store.runs import open_workspace
from mngs_core.store.segments import id_array


def scan(start: RunState, executor: Executor) -> Scanned | Finished:
    """Nothing is written unless something has changed."""
    run, earlier, stored, files = list_files(start, executor)
    base, request = run.baseline.base, run.request
    if not count_status(files, PENDING) and (current := unchanged_base(run, earlier, files)):
        save_stamps(run.storage, current, earlier, files)
        return Finished(request, current, summarize(run, earlier, files))
    needed = base.bundles() if base else ()
    workspace = open_workspace(run.storage, [one.location for one in run.sources], needed)
    restrict_index(run, executor.observer)
    workspace = replace(workspace, skip_verify=not request.repair)
    ids = id_array(stored["id"])
    complete = is_complete(run.storage, run.baseline, stored["id"])
    listing = workspace.scratch({"files": files})
    known_ids = workspace.scratch(
        {
            "complete": _sorted(ids[complete]),
            "lacking": _sorted(ids[~complete]),
            "patch_level": np.array([oldest_patch_level(run.baseline)]),
        }
    )
    if request.scheduler:
        executor.check(request.index, [_sample_files(one, files) for one in run.sources])
    return Scanned(**vars(run), workspace=workspace, listing=listing, known_ids=known_ids)


def list_files(start: RunState, executor: Executor) -> tuple[Listed, pa.Table, pa.Table, pa.Table]:
    """Return the run, the base's files, its stored contents, and the files as they are now."""
    storage, request = start.storage, start.request
    baseline = find_baseline(storage, request, executor.observer)
    earlier, stored = earlier_files(storage, baseline), read_stored_contents(storage, baseline)
    if lacks_any(baseline):
        complete = stored.filter(is_complete(storage, baseline, stored["id"]))
        run, files = detect_changes(
            request, baseline, with_retries(baseline, earlier), complete, executor
        )
        files = with_earlier_ids(files, earlier, stored)
    else:
        run, files = detect_changes(request, baseline, earlier, stored, executor)
    unread = count_status(files, PENDING)
    check_losses(run, earlier, files, unread)
    if not unread:
        check_not_empty(run, files)
    n_images = unread + count_status(files, "indexed")
    if request.refit or not baseline.model_is_current:
        check_fit(run, n_images)
    # Which unread files are new shows only once they are read, so this may foresee a refit early.
    gone = max(count_status(earlier, "indexed") - n_images, 0)
    if not kept_model(run, having(files, PENDING)["id"].null_count + gone):
        run = replace(run, baseline=choose_views(run, n_images, executor.observer))
        if len(stored) and run.baseline.views != baseline.views:  # every file is read again
            stored = stored.slice(0, 0)
            run, files = detect_changes(request, run.baseline, earlier, stored, executor)
    view_weights(run.baseline.views, run.settings)  # refuses impossible ones before any long work
    return run, earlier, stored, files


def _sample_files(source: Source, files: pa.Table) -> list[str]:
    """Return some of a source's files or archives, if any of them has to be read."""
    own = files.select(["path", "container", "status"])
    own = own.filter(pc.equal(files["source"], source_name(source.location)))
    if not count_status(own, PENDING):
        return []
    own = own.filter(is_status(own, PENDING) | is_status(own, "indexed"))
    own = own.take(np.arange(0, len(own), len(own) // SAMPLE_FILES + 1))
    return [address(source.root, row["container"] or row["path"]) for row in own.to_pylist()]


def _sorted(ids: np.ndarray) -> np.ndarray:
    """Return (n, 2) ids as two rows of integers, sorted by the first."""
    return np.ascontiguousarray(ids[np.argsort(ids[:, 0])].T)
