"""The fuse stage: choose the fit set, measure the bandwidths, and compare it with itself."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from mngs_core.models import kernel
from mngs_core.models.fusion import fit_fusion
from mngs_core.pipeline import fit_lrntf, fit_mngs
from mngs_core.pipeline.crew import Crew
from mngs_core.pipeline.guard import fit_count
from mngs_core.pipeline.matrices import block_bounds
from mngs_core.pipeline.run import Run
from mngs_core.pipeline.samples import Lottery, gather
from mngs_core.settings import Settings
from mngs_core.store.bundle import Bundle, Record, fields_of
from mngs_core.store.manifest import Model, View
from mngs_core.store.runs import Workspace


class Pieces(Record):
    pieces: dict[str, Bundle]


def fuse(run: Run, crew: Crew) -> Run:
    if not run.refit:
        return run
    workspace, lottery = run.workspace, Lottery(run)
    count = fit_count(run.settings, len(lottery))
    jobs = [lottery.draw(slice(*span)) for span in pairwise(block_bounds(count))]
    fit_set = tuple(one.bundle for one in crew.map_once("fuse", workspace, gather, jobs, unit=None))
    job = (fit_set[:2], run.footing.views, run.settings)
    [measured] = crew.map_once("fuse", workspace, _measure, [job], unit=None)
    model = Model(
        fit_set=fit_set, pieces=measured.pieces, facts={"fitted": count}, population=len(lottery)
    )
    compare = fit_lrntf.link if run.settings.model == "lrntf" else fit_mngs.compare
    return compare(replace(run, model=model), crew)


def view_weights(views: tuple[View, ...], settings: Settings) -> list[float]:
    """Equal, but for a view that is only there because the model needs it."""
    return [float(view.name in settings.views) for view in views]


def _measure(
    workspace: Workspace, blocks: tuple[Bundle, ...], views: tuple[View, ...], settings: Settings
) -> Pieces:
    """The bandwidths of eq. 8 and the centre for ranking, from the head of the fit set."""
    sample = np.vstack([block.array(workspace.storage, "features") for block in blocks])
    sample = sample[: kernel.MEDIAN_ROWS].astype(np.float32)
    widths = tuple(view.width for view in views)
    fitted = kernel.fit_kernel(sample, widths, settings.seed, view_weights(views, settings))
    bandwidths, weights = np.float32(fitted.bandwidths), np.float32(fitted.weights)
    fusion = fit_fusion(sample, widths, bandwidths, weights, centred=not settings.paper)  # type: ignore[arg-type]
    learned = {"kernel": fitted, "fusion": fusion}
    return Pieces(
        pieces={name: workspace.write("models", fields_of(one)) for name, one in learned.items()}
    )
