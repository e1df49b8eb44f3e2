"""The fuse stage: choose the fit set, measure the bandwidths, and compare it with itself."""

from bisect import bisect_left
from dataclasses import replace
from itertools import pairwise

import numpy as np

from mngs_core.models.mngs import kernel
from mngs_core.models.mngs.fusion import fit_fusion
from mngs_core.pipeline.execution.block_matrix import block_bounds
from mngs_core.pipeline.execution.executor import Executor
from mngs_core.pipeline.fit.backends import BACKENDS, fit_count
from mngs_core.pipeline.fit.erasure import erase_removed
from mngs_core.pipeline.fit.sampling import HashSampler, gather
from mngs_core.pipeline.fit.view_weights import Labelled, draw_labelled, fit_weights, view_weights
from mngs_core.pipeline.state import Extracted, Modelled
from mngs_core.settings import Settings
from mngs_core.store.bundle import Bundle, Record, fields_of
from mngs_core.store.manifest import Model, View
from mngs_core.store.runs import Workspace
from mngs_core.store.samples import sample_features
from mngs_core.store.segments import SegmentReader


class Pieces(Record):
    pieces: dict[str, Bundle]


def fuse(extracted: Extracted, executor: Executor) -> Modelled:
    if model := extracted.kept_model:
        if kept := erase_removed(Modelled(**vars(extracted), model=model)):
            return kept
        extracted = replace(extracted, kept_model=None)
    run = Modelled(**vars(extracted), model=_start_model(extracted, executor))
    return replace(run, backend=BACKENDS[run.settings.model].fuse(run, executor))


def _start_model(run: Extracted, executor: Executor) -> Model:
    workspace, sampler = run.workspace, HashSampler(run)
    labelled = draw_labelled(run, sampler)
    count = fit_count(run.settings, len(sampler))
    jobs = [(*sampler.draw(slice(*span)), True) for span in pairwise(block_bounds(count))]
    fit_set = tuple(executor.map_checkpointed("fuse", workspace, gather, jobs, unit=None))
    head = fit_set[: bisect_left(block_bounds(count), kernel.MEDIAN_ROWS)]
    job = (head, run.baseline.views, run.settings, labelled)
    [measured] = executor.map_checkpointed("fuse", workspace, _measure, [job], unit=None)
    return Model(
        fit_set=fit_set, pieces=measured.pieces, facts={"fitted": count}, population=len(sampler)
    )


def _measure(
    workspace: Workspace,
    blocks: tuple[Bundle, ...],
    views: tuple[View, ...],
    settings: Settings,
    labelled: Labelled | None,
) -> Pieces:
    """Fit the bandwidths of eq. 8 and the centre for ranking, from the head of the fit set."""
    sample = np.vstack([sample_features(workspace.storage, block) for block in blocks])
    sample = sample[: kernel.MEDIAN_ROWS].astype(np.float32)
    widths, weights = tuple(view.width for view in views), view_weights(views, settings)
    fitted = kernel.fit_kernel(sample, widths, settings.seed)
    bandwidths = np.array(fitted.bandwidths, np.float32)
    fusion = fit_fusion(sample, widths, bandwidths, weights, centred=not settings.paper)
    if labelled:
        labels, segments, places, packing = labelled
        features = SegmentReader(workspace.storage, segments, packing).features(places)
        fusion = replace(fusion, weights=fit_weights(fusion, features, labels))
    shares = kernel.normalize_weights(fusion.weights.tolist(), len(views))
    learned = {"kernel": replace(fitted, weights=shares), "fusion": fusion}
    return Pieces(
        pieces={name: workspace.write("models", fields_of(one)) for name, one in learned.items()}
    )
