"""The search for copies, spread over workers, and against images that have no index yet."""

import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from mngs_core import s3
from mngs_core.curation.duplicates import Group, find_duplicates
from mngs_core.index import Index
from mngs_core.pipeline.events import Notice, Progress
from mngs_core.pipeline.execution.executor import Executor, Job
from mngs_core.store.storage import open_storage
from mngs_core.store.versions import MARKER

SECONDS_A_PICTURE = 0.0006
JOBS_A_WORKER = 16
FAILURES_TOLD = 20
# Only thumbnails are compared, so a passing index gets the cheapest view and a token model.
_PASSING = {"views": "color", "fit_size": 64}


def spread_duplicates(
    index: Index,
    executor: Executor,
    *,
    similar: bool = False,
    companions: bool = False,
    against: Index | None = None,
) -> list[Group]:
    """What `find_duplicates` gives, with the decoding and comparing done by a crew."""
    indexes = [index] if against is None else [index, against]
    for one in indexes:
        executor.check(one.location)
    seconds = SECONDS_A_PICTURE * sum(one.manifest.counts.contents for one in indexes)

    def spread(task: Callable[..., Any], jobs: Sequence[Job]) -> list[Any]:
        return executor.map("duplicates", task, jobs, unit=None, seconds=seconds)

    def progress(step: str, done: int, total: int) -> None:
        unit = "pictures" if step in ("describe", "shortlist") else "pairs"
        executor.observer(Progress(step, done, total, unit))

    wave = JOBS_A_WORKER * executor.size if executor.is_distributed(seconds) else 1
    options = {"similar": similar, "companions": companions}
    return find_duplicates(
        index, against=against, progress=progress, spread=spread, wave=wave, **options
    )


@contextmanager
def opened_or_indexed(location: str | os.PathLike[str], executor: Executor) -> Iterator[Index]:
    """The index at this location; or, for any source, an index of it that lasts for the block."""
    if _is_index(os.fspath(location)):
        yield Index.open(location)
        return
    from mngs_core.pipeline.request import Request
    from mngs_core.pipeline.stages import run_stages

    with tempfile.TemporaryDirectory(prefix="mngs-against-") as folder:
        request = Request.checked(index=folder, sources=[location], settings=_PASSING)
        failed = run_stages(request, executor).failed
        for failure in failed[:FAILURES_TOLD]:
            executor.observer(Notice(f"not compared: {failure.path}: {failure.reason}"))
        if len(failed) > FAILURES_TOLD:
            executor.observer(
                Notice(f"and {len(failed) - FAILURES_TOLD:,} more that could not be read")
            )
        yield Index.open(folder)


def _is_index(location: str) -> bool:
    if s3.is_s3(location):
        return MARKER in open_storage(location).names()
    return os.path.exists(os.path.join(os.path.expanduser(location), MARKER))
