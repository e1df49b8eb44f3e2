"""The mix and merge stages, as the estimator and the pipeline both run them."""

from functools import partial

import numpy as np

from mngs_core.models.mngs import directions
from mngs_core.models.mngs.components import ComponentGraph, fit_components
from mngs_core.models.mngs.defaults import choose_sizes
from mngs_core.models.mngs.mixture import Mixture, fit_gaussians
from mngs_core.models.mngs.spectral import merge_components
from mngs_core.models.mngs.tree import ClusterTree, best_score, build_tree
from mngs_core.settings import Settings

CLEAR_SCORE = 0.5
"""Below this score of the best cut, broad trends may hide the subjects, so whitening is strong."""
TRIAL_IMAGES = 2500
"""The whitening is chosen on so many images."""
# Near copies are most of a collection if counting them once leaves less than this share of it.
_MOSTLY_COPIES = 0.5


def mix(
    codes: np.ndarray, basis: np.ndarray, settings: Settings
) -> tuple[Mixture, ComponentGraph | None]:
    """Fit the Gaussians to the fit set's codes (N, D), given B. The paper's have no graph."""
    if settings.paper:
        components = choose_sizes(len(codes), settings).components
        return fit_gaussians(codes, components, np.random.default_rng(settings.seed)), None
    fit = partial(fit_components, codes, basis, settings)
    mixture, graph = fit(directions.MILD_WHITENING, limit=TRIAL_IMAGES)
    score = best_score(graph)
    if not score and graph.masses.sum() < _MOSTLY_COPIES * mixture.counts.sum():
        # The bursts do not group into subjects, so they are the subjects.
        return fit(directions.MILD_WHITENING, count_copies=True)
    if score < CLEAR_SCORE:
        return fit(directions.STRONG_WHITENING)
    return fit(directions.MILD_WHITENING) if len(codes) > TRIAL_IMAGES else (mixture, graph)


def merge(
    mixture: Mixture, graph: ComponentGraph | None, settings: Settings
) -> tuple[np.ndarray, ClusterTree | None]:
    """Return each component's cluster (K,), and the tree that it is a cut of, if there is one."""
    if graph is None:
        return merge_components(mixture, settings), None
    tree = build_tree(graph, mixture.counts, settings.clusters)
    return tree.groups(tree.level), tree
