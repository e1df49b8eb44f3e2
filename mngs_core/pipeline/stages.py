"""The pipeline: its stages, what each depends on, and when a run starts over."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from mngs_core.errors import ConflictError, CorruptionError
from mngs_core.pipeline.encode import encode
from mngs_core.pipeline.events import Notice
from mngs_core.pipeline.execution.executor import Executor
from mngs_core.pipeline.extract import extract
from mngs_core.pipeline.fit import factorize, merge, mix
from mngs_core.pipeline.fit.fit_set import fuse
from mngs_core.pipeline.publish import publish
from mngs_core.pipeline.request import Report, Request
from mngs_core.pipeline.scan import scan
from mngs_core.pipeline.state import Extracted, Finished, RunState, Scanned
from mngs_core.store.outcomes import record_outcome
from mngs_core.store.runs import read_leases
from mngs_core.store.versions import newest_version

MAX_ATTEMPTS = 8


@dataclass(frozen=True)
class Stage:
    work: Callable[[Any, Executor], RunState]
    """It takes the result of the stage before it; see `state`."""
    purpose: str

    @property
    def name(self) -> str:
        return self.work.__name__

    def __call__(self, run: RunState, executor: Executor) -> RunState:
        """Safe to call again after a failure: it picks up the tasks that had finished."""
        started = time.perf_counter()
        try:
            after = run if isinstance(run, Finished) else self.work(run, executor)
        except (ConflictError, CorruptionError) as error:
            if isinstance(run, Scanned) and _has_write_conflict(run):
                raise ConflictError("another writer has published a version meanwhile") from error
            raise
        return replace(after, seconds={**run.seconds, self.name: time.perf_counter() - started})


# Each stage depends on the one before it.
STAGES = (
    Stage(scan, "list the files, and see which have changed"),
    Stage(extract, "decode new images, and store their views"),
    Stage(fuse, "build the fit set's similarity matrix, block by block"),
    Stage(factorize, "factorise it into a basis and codes"),
    Stage(mix, "fit a Gaussian mixture to the codes"),
    Stage(merge, "merge its components into clusters"),
    Stage(encode, "give every image its code, cluster and IVF entry"),
    Stage(publish, "make the next version visible"),
)


def run_stages(
    request: Request,
    executor: Executor,
    call: Callable[[Stage, RunState, Executor], RunState] = Stage.__call__,
) -> Report:
    """Run every stage through `call`.

    After a write conflict the run starts over on the new version, and after corruption as a
    repair. Neither decodes anything twice. The outcome is recorded with the index.
    """
    extracted = 0
    for attempt in range(1, MAX_ATTEMPTS + 1):
        run = RunState(request)
        try:
            for stage in STAGES:
                run = call(stage, run, executor)
            break
        except Exception as error:
            damaged = isinstance(error, CorruptionError)
            curable = isinstance(error, ConflictError) or (damaged and not request.repair)
            if attempt == MAX_ATTEMPTS or not curable:
                _record(run, str(error) or type(error).__name__)
                raise
            extracted += run.summary.extracted if isinstance(run, Extracted) else 0
            request = request.model_copy(update={"repair": request.repair or damaged})
            executor.observer(Notice(f"starting over: {str(error).partition(';')[0]}"))
    assert isinstance(run, Finished)
    _record(run, None)
    return _report(run, extracted)


def _record(run: RunState, error: str | None) -> None:
    files = None
    if isinstance(run, Extracted | Finished):
        files = [(one.path, "unreachable", one.reason) for one in run.summary.out_of_reach]
        files += [(one.path, "failed", one.reason) for one in run.summary.failed if error]
    record_outcome(run.storage, "update", error, files)
    if run.request.repair and not error:  # it has verified every object
        record_outcome(run.storage, "maintenance")


def _has_write_conflict(run: Scanned) -> bool:
    if newest_version(run.storage) < run.baseline.version:
        return False
    if run.workspace.run not in read_leases(run.storage):
        run.workspace.discard()
    return True


def _report(run: Finished, extracted_before: int) -> Report:
    manifest, summary, counts = run.manifest, run.summary, run.summary.counts
    return Report(
        version=manifest.version,
        published=run.published,
        seen=counts.images + counts.skipped + counts.failed,
        **counts.model_dump(exclude={"contents", "failed"}),
        extracted=extracted_before + summary.extracted,
        unsupported=summary.unsupported,
        failed=summary.failed + summary.out_of_reach,
        kept=len(summary.out_of_reach),
        refitted=run.refitted,
        model=manifest.model.facts,
        recall=manifest.tuning.recall,
        seconds={name: round(seconds, 3) for name, seconds in run.seconds.items()},
    )
