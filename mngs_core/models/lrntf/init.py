"""Initialise LRNTF with codes that mark the spectral clusters of the neighbour graph."""

import numpy as np
from scipy.linalg import qr
from scipy.sparse import csr_array, diags_array

from mngs_core.models.linalg import leading_eigenvectors

# A multiplicative update cannot move an entry away from zero.
_NOISE = 0.1


def spectral_codes(graph: csr_array, n_clusters: int, rank: int, seed: int) -> np.ndarray:
    """Return (n_images, rank): a pattern for each cluster, one-hot if possible, plus noise."""
    rng = np.random.default_rng(seed)
    if rank >= n_clusters:
        patterns = (np.arange(rank) % n_clusters == np.arange(n_clusters)[:, None]).astype(float)
    else:
        patterns = rng.dirichlet(np.full(rank, 0.5), n_clusters)
    codes = patterns[spectral_clusters(graph, n_clusters, seed)]
    return (codes + _NOISE * (1 - rng.random(codes.shape))).astype(np.float32)


def spectral_clusters(graph: csr_array, n_clusters: int, seed: int) -> np.ndarray:
    """Label the normalised cut by a pivoted QR (Damle, Minden and Ying 2019)."""
    if n_clusters == 1:
        return np.zeros(graph.shape[0], np.int64)
    scale = diags_array(np.maximum(graph.sum(1, dtype=np.float64), 1e-12) ** -0.5)
    points = scale @ leading_eigenvectors(scale @ graph @ scale, n_clusters, seed)
    pivots = qr(points.T, mode="r", pivoting=True)[1][:n_clusters]
    left, _, right = np.linalg.svd(points[pivots].T)
    return np.abs(points @ left @ right).argmax(1)
