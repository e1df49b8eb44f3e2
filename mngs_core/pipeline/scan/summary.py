"""Count a run's files, and tell whether any of them changed."""

import numpy as np
import pyarrow as pa

from mngs_core.images.formats import UNSUPPORTED
from mngs_core.pipeline.request import Failure
from mngs_core.pipeline.scan.change_detection import is_unsupported
from mngs_core.pipeline.state import FileSummary, Listed
from mngs_core.store.arrow_ops import index_in, is_first, same_rows, texts
from mngs_core.store.changes import compare_files
from mngs_core.store.files import count_status, having
from mngs_core.store.manifest import Counts, Manifest, Model

# A file that was only touched is not a change: its size and time are left out here.
COMPARED_COLUMNS = ("source", "id", "status", "reason", "metadata")
# The model is refitted once this share of the contents that it knew has come or gone.
REFIT_DRIFT = 0.3


def kept_model(run: Listed, n_changed: int) -> Model | None:
    """Return the base's model, if it still serves once this many more contents come or go."""
    base = run.baseline.base
    if not base or not run.baseline.model_is_current or run.request.refit:
        return None
    model = base.model.model_copy(update={"drift": base.model.drift + n_changed})
    return model if model.drift <= REFIT_DRIFT * model.population else None


def unchanged_base(run: Listed, earlier: pa.Table, files: pa.Table) -> Manifest | None:
    """Return the last version, if a new one would say the same."""
    baseline, base = run.baseline, run.baseline.base
    if not base or not baseline.model_is_current or baseline.damaged or run.request.refit:
        return None
    # An index that was moved alone has other paths to its sources, and says the same.
    before, now = (
        [source.model_copy(update={"relative": None}) for source in sources]
        for sources in (base.sources, run.sources)
    )
    if (before, base.exclude, len(earlier)) != (now, baseline.exclude, len(files)):
        return None
    rows = index_in(files["address"], earlier["address"])
    return base if same_rows(files, earlier, rows, COMPARED_COLUMNS).all() else None


def summarize(run: Listed, earlier: pa.Table, files: pa.Table, extracted: int = 0) -> FileSummary:
    failed = having(files, "failed")
    counts = Counts(
        images=count_status(files, "indexed"),
        contents=int(np.count_nonzero(is_first(files["id"]))),
        skipped=count_status(files, "skipped"),
        failed=len(failed),
        **compare_files(earlier, files).counts(),
    )
    failures = map(Failure, texts(failed["address"]), failed["reason"].to_pylist(), strict=True)
    reasons = files["reason"].filter(is_unsupported(files)).value_counts().to_pylist()
    unsupported = {one["values"].removeprefix(UNSUPPORTED): one["counts"] for one in reasons}
    return FileSummary(counts, unsupported, tuple(failures), run.out_of_reach, extracted)
