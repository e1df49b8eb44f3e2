"""A dry run: what a request would do, with estimates measured on a few of its own files."""

import time
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mngs_core.encoding.features import FeatureExtractor
from mngs_core.images import sources
from mngs_core.images.decode import Decoded
from mngs_core.images.isolation import IsolatedDecoder
from mngs_core.models.mngs import first_order
from mngs_core.models.mngs.defaults import choose_sizes
from mngs_core.pipeline.encode.calibration import N_QUERIES
from mngs_core.pipeline.execution.executor import Executor
from mngs_core.pipeline.extract.distil import TEACHER, TEACHER_SAMPLE
from mngs_core.pipeline.extract.reuse import left_to_compute
from mngs_core.pipeline.fit.backends import BACKENDS, fit_count
from mngs_core.pipeline.request import Request
from mngs_core.pipeline.scan import list_files
from mngs_core.pipeline.scan.summary import kept_model
from mngs_core.pipeline.state import Listed, RunState
from mngs_core.settings import LIGHT
from mngs_core.store.arrow_ops import index_in
from mngs_core.store.files import PENDING, count_status, having, source_name
from mngs_core.store.manifest import View
from mngs_core.store.packing import FEATURE_TYPE

SAMPLE_FILES = 24
# A content's codes and rows in the tables.
OTHER_BYTES = 580
# A fitted image's rows of the NMF's factors, and a feature's rows of the PCA and the code map.
FACTOR_BYTES, COLUMN_BYTES = 2048, 1024
# Starting workers, the mixture and the IVF index.
FIXED_SECONDS = 4.0


@dataclass(frozen=True)
class DryRunEstimate:
    """Files to `read` may turn out to be moves or copies, so the costs are upper estimates."""

    seen: int
    unchanged: int
    read: int
    skipped: int
    failed: int
    gone: int
    refit: bool
    seconds: float
    stored_bytes: int
    scratch_bytes: int


def estimate_run(request: Request) -> DryRunEstimate:
    """Raises whatever the run itself would refuse before extracting. Writes nothing."""
    with Executor(scheduler=request.scheduler) as executor:
        run, earlier, _, files = list_files(RunState(request), executor)
        cores = request.workers or executor.size
    baseline, pending = run.baseline, having(files, PENDING)
    unchanged = count_status(files, "indexed")
    before = having(earlier, "indexed")["address"]
    gone = int(np.count_nonzero(index_in(before, files["address"]) < 0))
    new = pending["id"].null_count  # the others are read for their properties
    total, model = unchanged + len(pending), kept_model(run, new + gone)
    refit = model is None
    fitted = int(model.facts["fitted"]) if model else fit_count(run.settings, total)
    pairs = fitted * (total - fitted / 2) if refit else fitted * new
    if first_order.applies(baseline.width, fitted, run.settings):
        pairs = choose_sizes(fitted, run.settings).rank * (total if refit else new)
    base = baseline.base
    left = left_to_compute(
        baseline.views, base.views if base and base.views != baseline.views else ()
    )
    per_file, thumbnail = _measure(run, pending, left)
    work = len(pending) * per_file / cores + 2 * pairs * baseline.width / _product_rate()
    if refit and any(view.name == LIGHT for view in baseline.views):
        unseen = min(TEACHER_SAMPLE, total) * len(pending) / max(total, 1)
        work += unseen * _measure(run, pending, (TEACHER,))[0] / cores
    model_bytes = fitted * (baseline.packing.size + FACTOR_BYTES) + baseline.width * COLUMN_BYTES
    model_bytes += min(total, N_QUERIES) * baseline.width * FEATURE_TYPE.itemsize
    derived = model_bytes + total * OTHER_BYTES if refit else new * OTHER_BYTES
    scratch = BACKENDS[run.settings.model].scratch_bytes(run.settings, fitted, baseline.width)
    return DryRunEstimate(
        seen=len(files),
        unchanged=unchanged,
        read=len(pending),
        skipped=count_status(files, "skipped"),
        failed=count_status(files, "failed"),
        gone=gone,
        refit=refit,
        seconds=round(work + (FIXED_SECONDS if refit else 1), 1),
        stored_bytes=round(new * (baseline.packing.size + thumbnail) + derived),
        scratch_bytes=scratch * refit,
    )


def _measure(run: Listed, pending: pa.Table, views: tuple[View, ...]) -> tuple[float, float]:
    """The seconds and the thumbnail bytes of an average file."""
    if not len(pending):
        return 0, 0
    rows = np.unique(np.linspace(0, len(pending) - 1, SAMPLE_FILES).astype(int))
    if (name := pending["container"][0].as_py()) and sources.is_sequential(name):
        rows = np.arange(len(rows))
    sample = pending.take(rows).sort_by([("container", "ascending"), ("position", "ascending")])
    blobs = [
        data
        for source in run.sources
        for data in sources.read(
            source.root, sample.filter(pc.equal(sample["source"], source_name(source.location)))
        )
        if isinstance(data, bytes)
    ]
    extractor = FeatureExtractor(views, root=not run.settings.paper)
    with IsolatedDecoder() as decoder:
        for some in (blobs[:1], blobs):  # the first round loads the libraries
            started = time.perf_counter()
            results = decoder.decode_many(some, extractor.preprocessors)
            images = [one for one in results if isinstance(one, Decoded)]
            if images:
                extractor.describe(images, views)
            seconds = time.perf_counter() - started
    return seconds / len(rows), sum(len(one.thumbnail) for one in images) / len(rows)


def _product_rate() -> float:
    """Float32 operations a second, on all of this machine's cores."""
    matrix = np.ones((1024, 1024), np.float32)
    other, started = matrix.copy(), time.perf_counter()
    for _ in range(3):
        matrix @ other
    return 3 * 2 * 1024**3 / (time.perf_counter() - started)
