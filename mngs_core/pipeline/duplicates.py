"""The search for copies, spread over workers, and against images that have no index yet."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from mngs_core import s3
from mngs_core.curation.duplicates import Group, find_duplicates
from mngs_core.index import Index
from mngs_core.pipeline.events import Notice
from mngs_core.pipeline.execution.executor import Executor
from mngs_core.store.storage import open_storage
from mngs_core.store.versions import MARKER

SECONDS_AN_IMAGE = 0.0006
SECONDS_A_PIXEL = 5e-9  # for comparing the sources, if one image in ten has a copy
FAILURES_TOLD = 20
# No view is compared, so a temporary index gets the cheapest one and a tiny model.
_TEMPORARY = {"views": "color", "fit_size": 64}


def spread_duplicates(
    index: Index, executor: Executor, *, against: Index | None = None, **options: Any
) -> list[Group]:
    """Run `find_duplicates` on workers, if the collection is large enough to repay them."""
    prepare_workers(executor, *([index] if against is None else [index, against]))
    return find_duplicates(index, against=against, executor=executor, **options)


def prepare_workers(executor: Executor, *indexes: Index) -> None:
    """Tell the executor of a coming search for copies in these indexes."""
    for one in indexes:
        executor.check(one.location)
    tables = [one.collection.contents for one in indexes]
    pixels = sum(
        np.dot(table["width"].to_numpy().astype(float), table["height"]) for table in tables
    )
    images = sum(one.manifest.counts.contents for one in indexes)
    executor.expect(SECONDS_AN_IMAGE * images + SECONDS_A_PIXEL * pixels)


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
