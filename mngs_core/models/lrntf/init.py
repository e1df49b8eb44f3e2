"""LRNTF's start: codes that mark the spectral clusters of the neighbour graph."""

import numpy as np
from scipy.linalg import qr
from scipy.sparse import csr_array, diags_array

_SPARE_VECTORS = 8
_MAX_ROUNDS = 30
_MAX_DEGREE = 60
_MAX_GROWTH = 1e6
_TOLERANCE = 1e-5
# A multiplicative update cannot move an entry away from zero.
_NOISE = 0.1


def spectral_codes(graph: csr_array, n_clusters: int, rank: int, seed: int) -> np.ndarray:
    """(n_images, rank): a pattern for each cluster, one-hot if the rank allows, plus noise."""
    rng = np.random.default_rng(seed)
    if rank >= n_clusters:
        patterns = (np.arange(rank) % n_clusters == np.arange(n_clusters)[:, None]).astype(float)
    else:
        patterns = rng.dirichlet(np.full(rank, 0.5), n_clusters)
    codes = patterns[spectral_clusters(graph, n_clusters, seed)]
    return (codes + _NOISE * (1 - rng.random(codes.shape))).astype(np.float32)


def spectral_clusters(graph: csr_array, n_clusters: int, seed: int) -> np.ndarray:
    """The normalised cut, with labels from a pivoted QR (Damle, Minden and Ying 2019)."""
    if n_clusters == 1:
        return np.zeros(graph.shape[0], np.int64)
    scale = diags_array(np.maximum(graph.sum(1, dtype=np.float64), 1e-12) ** -0.5)
    points = scale @ leading_eigenvectors(scale @ graph @ scale, n_clusters, seed)
    pivots = qr(points.T, mode="r", pivoting=True)[1][:n_clusters]
    left, _, right = np.linalg.svd(points[pivots].T)
    return np.abs(points @ left @ right).argmax(1)


def leading_eigenvectors(matrix: csr_array, count: int, seed: int) -> np.ndarray:
    """Eigenvectors of the largest eigenvalues of a symmetric matrix with a spectrum in [-1, 1].

    This is subspace iteration with a Chebyshev filter. A neighbour graph falls into pieces, and
    Lanczos misses copies of the eigenvalue that they repeat; shift-and-invert finds them, but its
    LU factors fill in until they are nearly dense.
    """
    n = matrix.shape[0]
    block = np.random.default_rng(seed).standard_normal((n, min(n, count + _SPARE_VECTORS)))
    for _ in range(_MAX_ROUNDS):
        basis = np.linalg.qr(block)[0]
        image = matrix @ basis
        values, rotation = np.linalg.eigh(basis.T @ image)
        vectors = basis @ rotation
        residuals = np.linalg.norm(image @ rotation - vectors * values, axis=0)
        if residuals[-count:].max() < _TOLERANCE:
            break
        block = _damp_below(matrix, vectors, float(np.clip(values[0], -0.9, 1 - 1e-4)))
    return vectors[:, -count:]


def _damp_below(matrix: csr_array, block: np.ndarray, cut: float) -> np.ndarray:
    """Apply a Chebyshev polynomial that is small on [-1, cut] and grows fast above it."""
    middle, radius = (cut - 1) / 2, (cut + 1) / 2
    doubled = ((matrix - diags_array(np.full(len(block), middle))) * (2 / radius)).tocsr()
    # More growth than this would drown the last wanted vectors in the rounding of the first.
    degree = min(_MAX_DEGREE, int(np.arccosh(_MAX_GROWTH) / np.arccosh((1 - middle) / radius)))
    previous, current = block, doubled @ block / 2
    for _ in range(degree - 1):
        previous, current = current, doubled @ current - previous
    return current
