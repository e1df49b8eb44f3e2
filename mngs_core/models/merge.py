"""Merging the Gaussian components into clusters (eq. 29), and section 3.4's order for a query."""

import numpy as np

from mngs_core.models.embedding import unit_rows
from mngs_core.models.kmeans import kmeans
from mngs_core.models.mixture import Mixture
from mngs_core.settings import Settings

# The widest scale, in nats a dimension, when clusters are counted. Without a limit, groups that
# are all equally far apart would count as one.
_APART = 3.5


def merge_components(mixture: Mixture, settings: Settings) -> np.ndarray:
    """Each component's cluster, (K,). Clusters are numbered by falling size; none is empty.

    There are fewer than ``settings.clusters`` only if the images are too much alike to fill them.
    """
    k = len(mixture.counts)
    if k <= (settings.clusters or 1):
        labels = np.arange(k)
    else:
        distances = component_distances(mixture)
        clusters = settings.clusters or _count_clusters(distances, mixture)
        rng = np.random.default_rng(settings.seed)
        if settings.paper:
            laplacian = np.diag(distances.sum(axis=1)) - distances
            labels = kmeans(np.linalg.eigh(laplacian)[1][:, 1:3], clusters, rng, starts=10)
        else:
            points = unit_rows(_walk_spectrum(distances, mixture.weights)[1][:, :clusters])
            labels = kmeans(points, clusters, rng, weights=mixture.weights, starts=10)
    by_size = np.argsort(-np.bincount(labels, mixture.counts), kind="stable")
    return np.argsort(by_size)[labels].astype(np.int32)


def component_distances(mixture: Mixture) -> np.ndarray:
    """Eq. 29, (K, K): half the harmonic mean of the two divergences; 0 for equal components."""
    forward = mixture.divergences()
    both = forward + forward.T
    return np.divide(forward * forward.T, both, out=np.zeros_like(both), where=both > 0)


def _count_clusters(distances: np.ndarray, mixture: Mixture) -> int:
    """C from the eigenvalues of a random walk over the components.

    An eigenvalue is about the chance that a step stays within the group that its vector marks.
    Groups that are nearly closed, with a wide gap to the next, are taken as they are. Photographs
    seldom show such a gap; then every group counts that keeps 60% of its steps.
    """
    eigenvalues = _walk_spectrum(distances, mixture.weights, _APART * mixture.means.shape[1])[0]
    closed = np.count_nonzero(eigenvalues > 0.9)
    if 2 < closed < len(eigenvalues) and eigenvalues[closed - 1] - eigenvalues[closed] > 0.2:
        return int(closed)
    return int(np.count_nonzero(eigenvalues > 0.6))


def _walk_spectrum(
    distances: np.ndarray, weights: np.ndarray, widest: float = np.inf
) -> tuple[np.ndarray, np.ndarray]:
    """Eigenvalues and vectors, largest first, of the normalised affinity between components."""
    k = len(weights)
    reach = np.sort(distances, axis=1)[:, np.clip(k // 6, 1, 3)] + 1e-12
    # Wholly local scales would cut up tight groups; one global scale would strand loose ones.
    scales = np.minimum(np.sqrt(reach * np.median(reach)), widest)
    closeness = np.exp(-np.square(distances) / np.outer(scales, scales))
    # Summed over the components' images. The constant ties a few stray images to the rest, where
    # they would otherwise claim a cluster.
    affinity = (closeness + 0.05 / k) * np.outer(weights, weights)
    roots = np.sqrt(affinity.sum(axis=1))
    values, vectors = np.linalg.eigh(affinity / np.outer(roots, roots))
    return values[::-1], vectors[:, ::-1]


def cluster_order(log_densities: np.ndarray, cluster_of: np.ndarray) -> np.ndarray:
    """The clusters, by their best component's density at the query (section 3.4, step 3).

    ``log_densities`` (K,) are the query's, and ``cluster_of`` (K,) is each component's cluster.
    """
    best = np.full(cluster_of.max() + 1, -np.inf)
    np.maximum.at(best, cluster_of, log_densities)
    return np.argsort(-best, kind="stable")


def component_order(log_densities: np.ndarray, cluster_of: np.ndarray) -> np.ndarray:
    """The components, by their cluster's place and then by density at the query (steps 3, 2)."""
    places = np.argsort(cluster_order(log_densities, cluster_of))
    return np.lexsort((-log_densities, places[cluster_of]))


def paper_order(
    log_densities: np.ndarray,
    cluster_of: np.ndarray,
    image_components: np.ndarray,
    image_log_densities: np.ndarray,
) -> np.ndarray:
    """All images, best first: by `component_order`, then by their own density (step 1)."""
    places = np.argsort(component_order(log_densities, cluster_of))
    return np.lexsort((-image_log_densities, places[image_components]))
