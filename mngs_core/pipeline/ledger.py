"""A run's account of its files: what is there, what changed, and whether anything did."""

from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from mngs_core.pipeline.request import Failure
from mngs_core.pipeline.run import Run
from mngs_core.store.changes import compare_files
from mngs_core.store.files import count_status, find, having, same_rows, texts
from mngs_core.store.manifest import Counts

# A file that was only touched is not a change: its size and time are left out here.
MEANING = ("source", "id", "status", "reason", "metadata")


def is_unchanged(run: Run, earlier: pa.Table, files: pa.Table) -> bool:
    """Whether a new version would say the same as the last one."""
    footing = run.footing
    base = footing.base
    return (
        base is not None
        and footing.model_serves
        and not (footing.damaged or run.request.refit)
        and (base.sources, base.exclude) == (run.sources, footing.exclude)
        and len(earlier) == len(files)
        and bool(
            same_rows(files, earlier, find(files["address"], earlier["address"]), MEANING).all()
        )
    )


def with_tally(run: Run, earlier: pa.Table, files: pa.Table) -> Run:
    """The run with its counts and failures."""
    failed = having(files, "failed")
    counts = Counts(
        images=count_status(files, "indexed"),
        contents=pc.count_distinct(files["id"]).as_py(),
        skipped=count_status(files, "skipped"),
        failed=len(failed),
        **compare_files(earlier, files).counts(),
    )
    failures = map(Failure, texts(failed["address"]), failed["reason"].to_pylist())
    return replace(run, counts=counts, failed=tuple(failures))
