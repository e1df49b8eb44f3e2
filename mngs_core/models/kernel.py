"""Heat kernels on each view, fused into the similarity S and the graph W (eq. 8 to 10, 30).

Features are one matrix of shape (n, sum(widths)), with the views side by side.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from mngs_core.errors import UsageError

MEDIAN_ROWS = 2000
# A squared distance below this share of the two squared norms is float32 rounding.
_ROUNDING = 1e-5
_TILE = 512


@dataclass(frozen=True, eq=False)
class Kernel:
    """What eq. 8 and 9 need to compare any two images."""

    widths: tuple[int, ...]
    bandwidths: tuple[float, ...]
    """Lambda of each view."""
    weights: tuple[float, ...]
    """Each view's share of S; they sum to 1."""
    mean: np.ndarray
    """Subtracted before products, so that float32 keeps the digits of small distances."""

    @property
    def slices(self) -> list[slice]:
        """The columns of each view."""
        return _slices(self.widths)


@dataclass(frozen=True, eq=False)
class Prepared:
    """Features made ready for products. Prepare once what takes part in many blocks."""

    views: tuple[np.ndarray, ...]
    """Each (n, width + 2): the centred view over its bandwidth, -|x|²/2, and 1."""

    def __len__(self) -> int:
        return len(self.views[0])


@dataclass(frozen=True, eq=False)
class Block:
    """A block of S, with the sums of each view's own unweighted kernel over it."""

    values: np.ndarray
    row_sums: np.ndarray
    """(views, rows), float64."""
    column_sums: np.ndarray
    """(views, columns), float64."""


def fit_kernel(
    sample: np.ndarray, widths: Sequence[int], seed: int, weights: Sequence[float] | None = None
) -> Kernel:
    """Take each view's median distance as its bandwidth, from at most `MEDIAN_ROWS` rows.

    Pairs at distance 0 are left out, so that copies cannot shrink a bandwidth to nothing.
    """
    shares = normalize_weights(weights, len(widths))
    if len(sample) > MEDIAN_ROWS:
        rows = np.random.default_rng(seed).choice(len(sample), MEDIAN_ROWS, replace=False)
        sample = sample[np.sort(rows)]
    sample = np.asarray(sample, np.float32)
    mean = sample.mean(axis=0, dtype=np.float64).astype(np.float32)
    bandwidths = tuple(_median_distance(sample[:, part] - mean[part]) for part in _slices(widths))
    return Kernel(tuple(int(width) for width in widths), bandwidths, shares, mean)


def normalize_weights(weights: Sequence[float] | None, n_views: int) -> tuple[float, ...]:
    """View weights that sum to 1; equal ones for ``None``."""
    shares = np.ones(n_views) if weights is None else np.asarray(weights, np.float64)
    if shares.shape != (n_views,):
        raise UsageError(f"view weights: give one for each of the {n_views} views")
    if not (np.isfinite(shares).all() and shares.min() >= 0 and shares.max() > 0):
        raise UsageError("view weights must be finite, not negative, and not all 0")
    return tuple((shares / shares.sum()).tolist())


def prepare(kernel: Kernel, features: np.ndarray | Prepared) -> Prepared:
    """Convert, centre and scale features, and append their norms."""
    if isinstance(features, Prepared):
        return features
    views = []
    for part, bandwidth in zip(kernel.slices, kernel.bandwidths, strict=True):
        view = np.empty((len(features), part.stop - part.start + 2), np.float32)
        x = view[:, :-2]
        x[:] = features[:, part]
        x -= kernel.mean[part]
        x *= np.float32(1 / bandwidth)
        view[:, -2] = -0.5 * np.vecdot(x, x)
        view[:, -1] = 1
        views.append(view)
    return Prepared(tuple(views))


def similarity(
    kernel: Kernel, left: np.ndarray | Prepared, right: np.ndarray | Prepared | None = None
) -> np.ndarray:
    """Eq. 9 and 30 between two sets of rows, or within ``left`` at about half the cost."""
    return _fuse(kernel, left, right, kernel.weights, with_sums=False).values


def similarity_block(
    kernel: Kernel, left: np.ndarray | Prepared, right: np.ndarray | Prepared | None = None
) -> Block:
    """`similarity`, with the sums from which `graph_weights` and `graph_degrees` follow."""
    return _fuse(kernel, left, right, kernel.weights, with_sums=True)


def encode(
    kernel: Kernel, features: np.ndarray, fit_set: np.ndarray | Prepared, projection: np.ndarray
) -> np.ndarray:
    """Eq. 30 and 32: the codes (n, D) of any rows, in memory that does not grow with n x N."""
    fit_set = prepare(kernel, fit_set)
    codes = np.empty((len(features), len(projection)), np.float32)
    for top in range(0, len(features), _TILE):
        rows = slice(top, top + _TILE)
        codes[rows] = similarity(kernel, features[rows], fit_set) @ projection.T
    return codes


def graph_weights(kernel: Kernel, row_sums: np.ndarray) -> np.ndarray:
    """Each view's factor in eq. 10, from its row sums (views, N) over the whole of S."""
    totals = (row_sums - 1).sum(axis=1)
    return np.divide(kernel.weights, totals, out=np.zeros(len(totals)), where=totals > 0)


def graph_degrees(kernel: Kernel, row_sums: np.ndarray) -> np.ndarray:
    """W's row sums, without W."""
    return np.maximum(graph_weights(kernel, row_sums) @ (row_sums - 1), 0)


def graph_block(
    kernel: Kernel,
    weights: np.ndarray,
    left: np.ndarray | Prepared,
    right: np.ndarray | Prepared | None = None,
) -> np.ndarray:
    """A block of W, given `graph_weights`. Without ``right``, one on the diagonal."""
    values = _fuse(kernel, left, right, weights.tolist(), with_sums=False).values
    if right is None:
        np.fill_diagonal(values, 0)
    return values


def _fuse(
    kernel: Kernel,
    left: np.ndarray | Prepared,
    right: np.ndarray | Prepared | None,
    weights: Sequence[float],
    with_sums: bool,
) -> Block:
    symmetric = right is None
    rows = prepare(kernel, left)
    columns = rows if right is None else prepare(kernel, right)
    values = np.zeros((len(rows), len(columns)), np.float32)
    row_sums = np.zeros((len(weights), len(rows)))
    column_sums = row_sums if symmetric else np.zeros((len(weights), len(columns)))
    ones = np.ones(_TILE, np.float32)
    for top in range(0, len(rows), _TILE):
        down = slice(top, top + _TILE)
        # With its last two columns swapped, a row's product with another is -|x - y|²/2.
        strips = [view[down].copy() for view in rows.views]
        for strip in strips:
            strip[:, -2:] = strip[:, :-3:-1]
        for start in range(top if symmetric else 0, len(columns), _TILE):
            across = slice(start, start + _TILE)
            diagonal = symmetric and start == top
            fused = values[down, across]
            for v, (strip, view) in enumerate(zip(strips, columns.views, strict=True)):
                tile = _own_exponents(view[down]) if diagonal else strip @ view[across].T
                np.exp(np.minimum(tile, 0, out=tile), out=tile)
                if with_sums:
                    row_sums[v, down] += tile @ ones[: tile.shape[1]]
                    if not diagonal:
                        column_sums[v, across] += ones[: len(tile)] @ tile
                tile *= weights[v]
                fused += tile
            if symmetric and not diagonal:
                values[across, down] = fused.T
    return Block(values, row_sums, column_sums)


def _own_exponents(view: np.ndarray) -> np.ndarray:
    """-|x - y|²/2 within prepared rows: exactly symmetric, and 0 on the diagonal."""
    x, half_norms = view[:, :-2], view[:, -2].copy()
    exponents = x @ x.T  # NumPy calls syrk for this
    exponents += half_norms[:, None] + half_norms
    np.fill_diagonal(exponents, 0)
    return exponents


def _median_distance(centred: np.ndarray) -> float:
    scale = float(np.abs(centred).max())
    if scale == 0:
        return 1.0
    x = centred / scale  # keeps the squares within float32's range
    products = x @ x.T
    norms = products.diagonal().copy()
    upper = ~np.tri(len(x), dtype=bool)
    both = (norms[:, None] + norms)[upper]
    squares = both - 2 * products[upper]
    squares = squares[squares > _ROUNDING * both]
    return scale * float(np.median(np.sqrt(squares))) if len(squares) else 1.0


def _slices(widths: Sequence[int]) -> list[slice]:
    return [slice(start, stop) for start, stop in pairwise(accumulate(widths, initial=0))]
