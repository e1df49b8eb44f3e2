"""Merging the Gaussian components into clusters (eq. 29), and section 3.4's order for a query."""

import numpy as np

from mngs_core.models.kmeans import kmeans
from mngs_core.models.linalg import unit_rows
from mngs_core.models.mngs.mixture import Mixture
from mngs_core.settings import Settings

# An eigenvalue of a random walk is about the chance that a step stays within the group that its
# vector marks. A group that keeps `_KEEPS` of its steps counts as a cluster.
_KEEPS = 0.6
_CLOSED = 0.9
_GAP = 0.12
# The widest scale, in nats a dimension, when clusters are counted. Without a limit, groups that
# are all equally far apart would count as one.
_APART = 3.5


def merge_components(mixture: Mixture, settings: Settings) -> np.ndarray:
    """Return each component's cluster, (K,). Clusters fall in size, and none is empty.

    There are fewer than ``settings.clusters`` only if the images are too much alike to fill them.
    """
    labels = np.arange(len(mixture.counts))
    if len(labels) > (settings.clusters or 1):
        labels = _merge(mixture, settings)
    by_size = np.argsort(-np.bincount(labels, mixture.counts), kind="stable")
    return np.argsort(by_size)[labels].astype(np.int32)


def component_distances(mixture: Mixture) -> np.ndarray:
    """Return eq. 29, (K, K): half the harmonic mean of the two divergences."""
    forward = mixture.divergences()
    both = forward + forward.T
    return np.divide(forward * forward.T, both, out=np.zeros_like(both), where=both > 0)


def _merge(mixture: Mixture, settings: Settings) -> np.ndarray:
    distances, weights = component_distances(mixture), mixture.weights
    rng, ties = np.random.default_rng(settings.seed), mixture.ties(mixture.posteriors)
    clusters = settings.clusters or _count_clusters(mixture, distances, ties, rng)
    if settings.paper:
        laplacian = np.diag(distances.sum(axis=1)) - distances
        return kmeans(np.linalg.eigh(laplacian)[1][:, 1:3], clusters, rng, starts=10)
    affinity = _affinity(distances, weights)
    values, vectors = _walk_spectrum(affinity, ties)
    if values[clusters - 1] < _KEEPS:  # where clusters overlap, ties only blur the divergences
        vectors = _walk_spectrum(affinity)[1]
    return _split(vectors[:, :clusters], weights, rng)


def _count_clusters(
    mixture: Mixture, distances: np.ndarray, ties: np.ndarray | None, rng: np.random.Generator
) -> int:
    """C. Groups that are nearly closed, with a gap to the next, are taken as they are.

    Photographs seldom show such a gap; then every group counts that keeps enough of its steps.
    """
    affinity = _affinity(distances, mixture.weights, _APART * mixture.means.shape[1])
    values, vectors = _walk_spectrum(affinity, ties)
    closed = np.count_nonzero(values > _CLOSED)
    if closed < len(values) and values[closed - 1] - values[closed] > _GAP:
        islands = _split(vectors[:, :closed], mixture.weights, rng)
        # A few islands off one mainland are no reason to leave the mainland whole.
        if np.bincount(islands, mixture.weights).max() < 2 / 3:
            return int(closed)
    return int(np.count_nonzero(_walk_spectrum(affinity)[0] > _KEEPS))


def _affinity(distances: np.ndarray, weights: np.ndarray, widest: float = np.inf) -> np.ndarray:
    """A heat kernel on eq. 29, summed over the components' images."""
    k = len(weights)
    reach = np.sort(distances, axis=1)[:, np.clip(k // 6, 1, 3)] + 1e-12
    # Wholly local scales would cut up tight groups; one global scale would strand loose ones.
    scales = np.minimum(np.sqrt(reach * np.median(reach)), widest)
    closeness = np.exp(-np.square(distances) / np.outer(scales, scales))
    # The constant ties a few stray images to the rest, where they would otherwise claim a cluster.
    return (closeness + 0.05 / k) * np.outer(weights, weights)


def _walk_spectrum(
    affinity: np.ndarray, ties: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Eigenvalues and vectors of the normalised affinity, largest first.

    A divergence is as large between the ends of one long group as between two groups. ``ties``
    tell these apart, and are given half the steps.
    """
    if ties is not None:
        affinity = affinity / affinity.sum() + ties / (ties.sum() + 1e-9)
    roots = np.sqrt(affinity.sum(axis=1))
    values, vectors = np.linalg.eigh(affinity / np.outer(roots, roots))
    return values[::-1], vectors[:, ::-1]


def _split(vectors: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """As many groups as there are eigenvectors."""
    return kmeans(unit_rows(vectors), vectors.shape[1], rng, weights=weights, starts=10)


def cluster_order(log_densities: np.ndarray, cluster_of: np.ndarray) -> np.ndarray:
    """Order the clusters by their best component's density at the query (section 3.4, step 3).

    ``log_densities`` (K,) are the query's, and ``cluster_of`` (K,) is each component's cluster.
    """
    best = np.full(cluster_of.max() + 1, -np.inf)
    np.maximum.at(best, cluster_of, log_densities)
    return np.argsort(-best, kind="stable")


def component_order(log_densities: np.ndarray, cluster_of: np.ndarray) -> np.ndarray:
    """Order the components by their cluster's rank, then by density at the query (steps 3, 2)."""
    ranks = np.argsort(cluster_order(log_densities, cluster_of))
    return np.lexsort((-log_densities, ranks[cluster_of]))


def paper_order(
    log_densities: np.ndarray,
    cluster_of: np.ndarray,
    image_components: np.ndarray,
    image_log_densities: np.ndarray,
    count: int | None = None,
) -> np.ndarray:
    """Return the best `count` images, or all: by `component_order`, then by density (step 1)."""
    ranks = np.argsort(component_order(log_densities, cluster_of))[image_components]
    last = np.bincount(ranks).cumsum().searchsorted(count or len(ranks))
    leading = np.flatnonzero(ranks <= last)
    return leading[np.lexsort((-image_log_densities[leading], ranks[leading]))][:count]
