"""Randomised PCA and eigendecomposition, for every model and for the search index."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# Random vectors beyond the wanted ones. They make up for a spectrum that falls slowly.
_PCA_OVERSAMPLING, _EIGEN_OVERSAMPLING = 64, 8
_MAX_ROUNDS = 30
_MAX_DEGREE = 60
# More growth in one filter would drown the last wanted vectors in the rounding of the first.
_MAX_GROWTH = 1e6
_RESIDUAL_TOLERANCE = 1e-5


def principal_axes(rows: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return the leading axes (d, count) of uncentred rows (n, d), by randomised PCA.

    They are orthonormal, largest first. Those beyond the rank of the rows are 0.
    """
    start = rows.T @ rng.standard_normal((len(rows), count + _PCA_OVERSAMPLING), np.float32)
    basis = orthonormalize(rows.T @ (rows @ orthonormalize(start)))
    inside = rows @ basis
    axes = basis @ np.linalg.eigh(inside.T @ inside)[1][:, ::-1][:, :count]
    return np.pad(axes, ((0, 0), (0, count - axes.shape[1])))


def inverse_root(matrix: np.ndarray, floor: float) -> np.ndarray:
    """Return R with R R' the inverse of `matrix`, less eigenvalues below `floor` of the largest."""
    values, vectors = np.linalg.eigh(matrix)
    kept = values > floor * values.max(initial=0)
    return vectors[:, kept] / np.sqrt(values[kept])


def leading_eigenvectors(matrix: csr_array, count: int, seed: int) -> np.ndarray:
    """Return the top eigenvectors (n, count), largest last, for a symmetric spectrum in [-1, 1].

    This is subspace iteration with a Chebyshev filter. A neighbour graph falls into pieces, and
    Lanczos misses copies of the eigenvalue that they repeat; shift-and-invert finds them, but its
    LU factors fill in until they are nearly dense.
    """
    n = matrix.shape[0]
    block = np.random.default_rng(seed).standard_normal((n, min(n, count + _EIGEN_OVERSAMPLING)))
    for _ in range(_MAX_ROUNDS):
        basis = np.linalg.qr(block)[0]
        product = matrix @ basis
        values, rotation = np.linalg.eigh(basis.T @ product)
        vectors = basis @ rotation
        residuals = np.linalg.norm(product @ rotation - vectors * values, axis=0)
        if residuals[-count:].max() < _RESIDUAL_TOLERANCE:
            break
        block = _damp_below(matrix, vectors, float(np.clip(values[0], -0.9, 1 - 1e-4)))
    return vectors[:, -count:]


def unit_rows(points: np.ndarray) -> np.ndarray:
    """Scale rows to length 1. Those of length 0 stay as they are."""
    return points / np.maximum(np.linalg.norm(points, axis=-1, keepdims=True), 1e-30)


def orthonormalize(block: np.ndarray) -> np.ndarray:
    """Return a basis for the columns. The Gram matrix is several times faster than a QR."""
    wide = block.astype(np.float64)
    return (wide @ inverse_root(wide.T @ wide, 1e-13)).astype(block.dtype)


def _damp_below(matrix: csr_array, block: np.ndarray, cut: float) -> np.ndarray:
    """Apply a Chebyshev polynomial that is small on [-1, cut] and grows fast above it."""
    from scipy.sparse import diags_array

    middle, radius = (cut - 1) / 2, (cut + 1) / 2
    doubled = ((matrix - diags_array(np.full(len(block), middle))) * (2 / radius)).tocsr()
    degree = min(_MAX_DEGREE, int(np.arccosh(_MAX_GROWTH) / np.arccosh((1 - middle) / radius)))
    previous, current = block, doubled @ block / 2
    for _ in range(degree - 1):
        previous, current = current, doubled @ current - previous
    return current
