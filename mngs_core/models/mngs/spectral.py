"""The paper's merge of the Gaussian components (eq. 29), and section 3.4's order for a query."""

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
    return number_by_size(labels, mixture.counts)


def number_by_size(labels: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Renumber the groups of components 0, 1, ... from the one with the most images down."""
    labels = np.unique(labels, return_inverse=True)[1]
    by_size = np.argsort(-np.bincount(labels, counts), kind="stable")
    return np.argsort(by_size)[labels].astype(np.int32)


def component_distances(mixture: Mixture) -> np.ndarray:
    """Return eq. 29, (K, K): half the harmonic mean of the two divergences."""
    forward = mixture.divergences()
    both = forward + forward.T
    return np.divide(forward * forward.T, both, out=np.zeros_like(both), where=both > 0)


def _merge(mixture: Mixture, settings: Settings) -> np.ndarray:
    distances, rng = component_distances(mixture), np.random.default_rng(settings.seed)
    clusters = settings.clusters or _count_clusters(mixture, distances, rng)
    laplacian = np.diag(distances.sum(axis=1)) - distances
    return kmeans(np.linalg.eigh(laplacian)[1][:, 1:3], clusters, rng, starts=10)


def _count_clusters(mixture: Mixture, distances: np.ndarray, rng: np.random.Generator) -> int:
    """Choose C. Groups that are nearly closed, with a gap to the next, are taken as they are.

    Photographs seldom show such a gap; then every group counts that keeps enough of its steps.
    """
    affinity = _affinity(distances, mixture.weights, _APART * mixture.means.shape[1])
    values, vectors = walk_spectrum(affinity)
    closed = np.count_nonzero(values > _CLOSED)
    if closed < len(values) and values[closed - 1] - values[closed] > _GAP:
        points = unit_rows(vectors[:, :closed])
        groups = kmeans(points, int(closed), rng, weights=mixture.weights, starts=10)
        # A few small, closed groups are no reason to leave one large group whole.
        if np.bincount(groups, mixture.weights).max() < 2 / 3:
            return int(closed)
    return int(np.count_nonzero(values > _KEEPS))


def _affinity(distances: np.ndarray, weights: np.ndarray, widest: float) -> np.ndarray:
    """Return a heat kernel on eq. 29, summed over the components' images."""
    k = len(weights)
    reach = np.sort(distances, axis=1)[:, np.clip(k // 6, 1, 3)] + 1e-12
    # Wholly local scales would cut up tight groups; one global scale would strand loose ones.
    scales = np.minimum(np.sqrt(reach * np.median(reach)), widest)
    closeness = np.exp(-np.square(distances) / np.outer(scales, scales))
    # The constant ties a few stray images to the rest, where they would otherwise claim a cluster.
    return (closeness + 0.05 / k) * np.outer(weights, weights)


def walk_spectrum(affinity: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the eigenvalues and vectors of the normalised affinity, largest first."""
    roots = np.sqrt(affinity.sum(axis=1))
    values, vectors = np.linalg.eigh(affinity / np.outer(roots, roots))
    return values[::-1], vectors[:, ::-1]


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
