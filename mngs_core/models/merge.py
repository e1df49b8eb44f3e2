"""Merging the Gaussian components into clusters (eq. 29), and section 3.4's order for a query."""

import numpy as np

from mngs_core.models.kmeans import kmeans
from mngs_core.models.mixture import Mixture
from mngs_core.settings import Settings


def merge_components(mixture: Mixture, settings: Settings) -> np.ndarray:
    """Each component's cluster, (K,). Clusters are numbered by falling size; none is empty.

    There are fewer than ``settings.clusters`` only if the images are too much alike to fill them.
    """
    k = len(mixture.counts)
    distances = component_distances(mixture)
    rng = np.random.default_rng(settings.seed)
    clusters = settings.clusters or max(1, round(k / 4))
    if clusters >= k:
        labels = np.arange(k)
    elif settings.paper:
        laplacian = np.diag(distances.sum(axis=1)) - distances
        labels = kmeans(np.linalg.eigh(laplacian)[1][:, 1:3], clusters, rng, starts=10)
    else:
        scales = np.sort(distances, axis=1)[:, min(3, k - 1)] + 1e-12
        affinity = np.exp(-distances / np.sqrt(np.outer(scales, scales)))
        roots = np.sqrt(affinity.sum(axis=1))
        points = np.linalg.eigh(affinity / np.outer(roots, roots))[1][:, -clusters:]
        points /= np.linalg.norm(points, axis=1, keepdims=True) + 1e-12
        labels = kmeans(points, clusters, rng, weights=mixture.weights, starts=10)
    by_size = np.argsort(-np.bincount(labels, mixture.counts), kind="stable")
    return np.argsort(by_size)[labels].astype(np.int32)


def component_distances(mixture: Mixture) -> np.ndarray:
    """Eq. 29, (K, K): half the harmonic mean of the two divergences; 0 for equal components."""
    forward = mixture.divergences()
    both = forward + forward.T
    return np.divide(forward * forward.T, both, out=np.zeros_like(both), where=both > 0)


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
