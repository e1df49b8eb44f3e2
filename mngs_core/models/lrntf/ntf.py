"""Nonnegative factorisation of a stack of images, with a neighbour graph as a penalty.

    J = ||X - C P'||² + lambda tr(C' L C)

X is (n_images, n_pixels), each row a flattened image. Column r of P is the outer product of
column r of every basis, and there is one basis for each axis of the image. Four methods differ
only in their arguments:

    ===================  ========  ============
    image shape          no graph  with a graph
    ===================  ========  ============
    (h, w) or (h, w, c)  NTF       LRNTF
    (h * w,)             NMF       GNMF
    ===================  ========  ============
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import DTypeLike

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# Entries decay geometrically, and subnormal products are many times slower. Each step minimises a
# bound that is convex and separable, so holding its result at a floor cannot raise J.
FLOOR = 1e-10


class ImageTensor(Protocol):
    """X, known only by its products ``X @ P`` and ``X.T @ C``. An array will do."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def T(self) -> Any: ...

    def __matmul__(self, other: np.ndarray, /) -> np.ndarray: ...


@dataclass(frozen=True)
class TensorFactors:
    """The state of the solver. Its arithmetic is done in these arrays' type."""

    bases: tuple[np.ndarray, ...]
    """A, B, ...: (length of the axis, rank) each."""
    codes: np.ndarray
    """C: (n_images, rank)."""


def random_start(
    n_images: int, shape: Sequence[int], rank: int, seed: int, dtype: DTypeLike = np.float32
) -> TensorFactors:
    """Draw uniform factors, with basis columns of unit length."""
    rng = np.random.default_rng(seed)
    codes, *bases = (1 - rng.random((size, rank)).astype(dtype) for size in (n_images, *shape))
    return normalize(TensorFactors(tuple(bases), codes))


def normalize(factors: TensorFactors) -> TensorFactors:
    """Scale basis columns to unit length. This keeps the product, and changes the penalty."""
    lengths = [np.linalg.norm(basis, axis=0) for basis in factors.bases]
    bases = tuple(basis / length for basis, length in zip(factors.bases, lengths, strict=True))
    return TensorFactors(bases, factors.codes * math.prod(lengths))


def basis_images(bases: Sequence[np.ndarray]) -> np.ndarray:
    """Return P, (n_pixels, rank): the Khatri-Rao product of the bases."""
    return reduce(lambda P, basis: (P[:, None] * basis).reshape(-1, basis.shape[1]), bases)


def gram(factors: Sequence[np.ndarray]) -> np.ndarray:
    """Return P'P for the Khatri-Rao product of these factors, without forming it."""
    return reduce(np.multiply, (factor.T @ factor for factor in factors))


def objective(X: np.ndarray, factors: TensorFactors, penalty: csr_array | None = None) -> float:
    """Return J, for images in memory. `penalty` is lambda W."""
    C = factors.codes.astype(np.float64)
    P = basis_images([basis.astype(np.float64) for basis in factors.bases])
    value = np.square(X - C @ P.T).sum()
    return float(value) + _roughness(C, penalty)


def _roughness(C: np.ndarray, penalty: csr_array | None) -> float:
    """Return lambda tr(C' L C)."""
    if penalty is None:
        return 0.0
    W = penalty.astype(np.float64)
    return float(np.vdot(C, W.sum(1)[:, None] * C - W @ C))


def rescale(factor: np.ndarray, gain: np.ndarray, loss: np.ndarray) -> np.ndarray:
    """Apply a multiplicative update, from the negative and the positive part of the gradient."""
    updated = factor * (gain / np.maximum(loss, FLOOR**3))
    return np.maximum(updated, FLOOR).astype(factor.dtype, copy=False)


def _step(
    X: ImageTensor, factors: TensorFactors, penalty: csr_array | None
) -> tuple[TensorFactors, np.ndarray]:
    """Update C, then each basis; also give X'C. X is read twice, however many axes it has."""
    bases, C = list(factors.bases), factors.codes
    gain, loss = _product(X, basis_images(bases)), C @ gram(bases)
    if penalty is not None:
        gain, loss = gain + penalty @ C, loss + penalty.sum(1)[:, None] * C
    C = rescale(C, gain, loss)

    # T_r = sum_n C_nr X_n holds all that the bases need to know of the images.
    T = _product(X.T, C).reshape(*(len(basis) for basis in bases), -1)
    rank_axis, overlap = len(bases), C.T @ C
    for axis, basis in enumerate(bases):
        operands: list[Any] = [T, range(rank_axis + 1)]
        others = overlap
        for other_axis, other in enumerate(bases):
            if other_axis != axis:
                operands += [other, [other_axis, rank_axis]]
                others = others * (other.T @ other)
        bases[axis] = rescale(basis, np.einsum(*operands, [axis, rank_axis]), basis @ others)
    return TensorFactors(tuple(bases), C), T


def _product(X: ImageTensor, thin: np.ndarray) -> np.ndarray:
    if isinstance(X, np.ndarray) and X.dtype == np.float32:
        # In single precision, OpenBLAS is a sixth faster with the thin factor on the left.
        return (thin.T @ X.T).T
    return X @ thin


def factorize(
    X: ImageTensor, start: TensorFactors, n_steps: int, penalty: csr_array | None = None
) -> TensorFactors:
    """Take `n_steps` steps, none of which raises J. `penalty` is lambda W, sparse and symmetric."""
    factors = start
    for _ in range(n_steps):
        factors, _ = _step(X, factors, penalty)
    return factors


def descend(
    X: ImageTensor, start: TensorFactors, squared_norm: float, penalty: csr_array | None = None
) -> Iterator[tuple[TensorFactors, float]]:
    """Step without end, yielding the factors and J. Given |X|², J costs no further pass over X."""
    factors = start
    while True:
        factors, T = _step(X, factors, penalty)
        C, *bases = (factor.astype(np.float64) for factor in (factors.codes, *factors.bases))
        error = squared_norm - 2 * np.vdot(T, basis_images(bases)) + gram([C, *bases]).sum()
        yield factors, float(error) + _roughness(C, penalty)
