"""The mix and merge stages, as the estimator and the pipeline both run them."""

from dataclasses import replace

import numpy as np

from mngs_core.models.mngs import directions
from mngs_core.models.mngs.components import ComponentGraph, Sample, fit_components
from mngs_core.models.mngs.defaults import choose_sizes
from mngs_core.models.mngs.mixture import Mixture, fit_gaussians
from mngs_core.models.mngs.spectral import merge_components
from mngs_core.models.mngs.tree import ClusterTree, build_tree, clarity
from mngs_core.settings import Settings

MAX_IMAGES = 10_000
"""The graph costs their square. Further images are assigned like those outside the fit set."""
CLEAR = 0.5
"""Below this `clarity`, broad trends may hide the subjects, so whitening is strong."""
TRIAL_IMAGES = 2500
"""The whitening is chosen on so many images."""
# Near copies are most of a collection if counting them once leaves less than this share of it.
_MOSTLY_COPIES = 0.5


def mix(
    codes: np.ndarray, basis: np.ndarray, settings: Settings
) -> tuple[Mixture, ComponentGraph | None]:
    """Fit the Gaussians to the fit set's codes (N, D), given B. The paper's have no graph."""
    k, rng = choose_sizes(len(codes), settings).components, np.random.default_rng(settings.seed)
    if settings.paper:
        return fit_gaussians(codes, k, rng), None
    origin = codes.mean(axis=0, dtype=np.float64)
    raw, mild, strong = (
        directions.kernel_axes(codes - origin, basis, whitening)
        for whitening in (0, directions.MILD_WHITENING, directions.STRONG_WHITENING)
    )
    offsets = codes[rng.permutation(len(codes))[:MAX_IMAGES]] - origin
    sample = in_full = Sample(origin, offsets, np.ones(len(offsets), np.float32), raw, strong)
    sample = replace(sample, masses=directions.image_masses(sample.directions(strong)))

    trial = sample.head(TRIAL_IMAGES)
    usual = Settings(seed=settings.seed)
    trial_k = choose_sizes(len(trial.masses), usual).components
    found = clarity(fit_components(trial, trial_k, usual, mild, mild)[1])
    if not found and sample.masses.mean() < _MOSTLY_COPIES:
        # The bursts do not group into subjects, so they are the subjects.
        return fit_components(in_full, k, settings, mild, mild)
    if found < CLEAR:
        return fit_components(sample, k, settings, strong, mild)
    sharp = mild @ directions.neighbourhood_whitening(trial.directions(mild), trial.masses)
    return fit_components(sample, k, settings, sharp, sharp)


def merge(
    mixture: Mixture, graph: ComponentGraph | None, settings: Settings
) -> tuple[np.ndarray, ClusterTree | None]:
    """Return each component's cluster (K,), and the tree that it is a cut of, if there is one."""
    if graph is None:
        return merge_components(mixture, settings), None
    tree = build_tree(graph, mixture.counts, settings.clusters)
    return tree.groups(tree.level), tree
