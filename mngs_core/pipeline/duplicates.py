"""A temporary index, to search for copies against images that have none yet."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from mngs_core import s3
from mngs_core.index import Index
from mngs_core.pipeline.events import Notice
from mngs_core.pipeline.execution.executor import Executor
from mngs_core.store.storage import open_storage
from mngs_core.store.versions import MARKER

FAILURES_TOLD = 20
# No view is compared, so a temporary index gets the cheapest one and a tiny model.
_TEMPORARY = {"views": "color", "fit_size": 64}


@contextmanager
def opened_or_indexed(location: str | os.PathLike[str], executor: Executor) -> Iterator[Index]:
    """Open the index at this location, or index any other source for the length of the block."""
    if _is_index(os.fspath(location)):
        yield Index.open(location)
        return
    from mngs_core.pipeline.request import Request
    from mngs_core.pipeline.stages import run_stages

    with tempfile.TemporaryDirectory(prefix="mngs-against-") as folder:
        request = Request.checked(index=folder, sources=[location], settings=_TEMPORARY)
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
