"""A run's account of its files: what is there, what changed, and whether anything did."""

from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from mngs_core.pipeline.request import Failure
from mngs_core.pipeline.state import RunState
from mngs_core.store.arrow_ops import index_in, same_rows, texts
from mngs_core.store.changes import compare_files
from mngs_core.store.files import count_status, having
from mngs_core.store.manifest import Counts

# A file that was only touched is not a change: its size and time are left out here.
COMPARED_COLUMNS = ("source", "id", "status", "reason", "metadata")


def is_unchanged(run: RunState, earlier: pa.Table, files: pa.Table) -> bool:
    """Whether a new version would say the same as the last one."""
    baseline = run.baseline
    base = baseline.base
    return (
        base is not None
        and baseline.model_is_current
        and not (baseline.damaged or run.request.refit)
        and (base.sources, base.exclude) == (run.sources, baseline.exclude)
        and len(earlier) == len(files)
        and bool(
            same_rows(
                files, earlier, index_in(files["address"], earlier["address"]), COMPARED_COLUMNS
            ).all()
        )
    )


def with_counts(run: RunState, earlier: pa.Table, files: pa.Table) -> RunState:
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
