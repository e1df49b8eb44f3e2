"""Heat kernels on each view, fused into the similarity S and the graph W (eq. 8 to 10, 30).

Features are one matrix of shape (n, sum(widths)), with the views side by side.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from mngs_core.errors import UsageError
from mngs_core.models.threads import one_thread

MEDIAN_ROWS = 2000
# Half a million pairs fix a median to a fraction of a percent.
_PAIRED_ROWS = 1000
# A squared distance below this share of the two squared norms is float32 rounding.
_ROUNDING = 1e-5
# Products want large tiles; the passes over their results want bands that fit the L2 cache.
_TILE = 2048
_BAND = 64 * 1024


@dataclass(frozen=True, eq=False)
class Kernel:
    """The parameters of eq. 8 and 9, which compare any two images."""

    widths: tuple[int, ...]
    bandwidths: np.ndarray
    """Lambda of each view, (n_views,)."""
    weights: np.ndarray
    """Each view's share of S, (n_views,); they sum to 1."""
    mean: np.ndarray
    """Subtracted before products, so that float32 keeps the digits of small distances."""

    @cached_property
    def columns(self) -> list[slice]:
        """The columns of each view."""
        return _columns(self.widths)

    def offsets(self, features: np.ndarray) -> np.ndarray:
        """Return the rows' offsets from the mean, in units of each view's bandwidth."""
        offsets = widen(features)
        offsets -= self.mean
        offsets *= self._inverse_bandwidths
        return offsets

    @cached_property
    def _inverse_bandwidths(self) -> np.ndarray:
        return np.repeat(np.reciprocal(self.bandwidths), self.widths).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Prepared:
    """Features laid out so that one matrix product gives a view's exponents in eq. 8."""

    views: tuple[np.ndarray, ...]
    """Each (n, width + 2): the centred view over its bandwidth, -|x|²/2, and 1."""

    def __len__(self) -> int:
        return len(self.views[0])


@dataclass(frozen=True, eq=False)
class SimilarityBlock:
    """A block of S, with the sums of each view's own unweighted kernel over it."""

    values: np.ndarray
    row_sums: np.ndarray
    """(views, rows), float64."""
    column_sums: np.ndarray
    """(views, columns), float64."""

    @property
    def squared_norm(self) -> float:
        return float(np.vecdot(self.values, self.values).sum(dtype=np.float64))


@one_thread()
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
    paired = sample[:: -(-len(sample) // _PAIRED_ROWS)]
    bandwidths = [_median_distance(paired[:, part] - mean[part]) for part in _columns(widths)]
    return Kernel(tuple(int(width) for width in widths), np.array(bandwidths), shares, mean)


def normalize_weights(weights: Sequence[float] | None, n_views: int) -> np.ndarray:
    """Return view weights that sum to 1; equal ones for ``None``."""
    shares = np.ones(n_views) if weights is None else np.asarray(weights, np.float64)
    if shares.shape != (n_views,):
        raise UsageError(f"view weights: give one for each of the {n_views} views")
    if not (np.isfinite(shares).all() and shares.min() >= 0 and shares.max() > 0):
        raise UsageError("view weights must be finite, not negative, and not all 0")
    return shares / shares.sum()


def prepare(kernel: Kernel, features: np.ndarray | Prepared) -> Prepared:
    """Convert, centre and scale features, and append their norms."""
    if isinstance(features, Prepared):
        return features
    views = tuple(np.empty((len(features), width + 2), np.float32) for width in kernel.widths)
    step = max(_BAND // features.shape[1], 1)
    for top in range(0, len(features), step):
        rows = slice(top, top + step)
        offsets = kernel.offsets(features[rows])
        for view, part in zip(views, kernel.columns, strict=True):
            view[rows, :-2] = x = offsets[:, part]
            view[rows, -2] = -0.5 * np.vecdot(x, x)
            view[rows, -1] = 1
    return Prepared(views)


def similarity(
    kernel: Kernel, left: np.ndarray | Prepared, right: np.ndarray | Prepared | None = None
) -> np.ndarray:
    """Compute eq. 9 and 30 between two sets of rows, or within ``left`` at about half the cost."""
    return _fuse(kernel, left, right, kernel.weights).values


def similarity_block(
    kernel: Kernel, left: np.ndarray | Prepared, right: np.ndarray | Prepared | None = None
) -> SimilarityBlock:
    """Return `similarity` with the sums from which `graph_weights` and `graph_degrees` follow."""
    return _fuse(kernel, left, right, kernel.weights)


def encode(
    kernel: Kernel,
    features: np.ndarray,
    fit_blocks: Sequence[np.ndarray | Prepared],
    projection: np.ndarray,
) -> np.ndarray:
    """Return the codes (n, D) of any rows by eq. 30 and 32, a block of the fit set at a time."""
    codes = np.zeros((len(features), len(projection)), np.float32)
    columns = _columns([len(block) for block in fit_blocks])
    for top in range(0, len(features), _TILE):
        rows = prepare(kernel, features[top : top + _TILE])
        for block, part in zip(fit_blocks, columns, strict=True):
            codes[top : top + _TILE] += similarity(kernel, rows, block) @ projection[:, part].T
    return codes


def graph_weights(kernel: Kernel, row_sums: np.ndarray) -> np.ndarray:
    """Return each view's factor in eq. 10, from its row sums (views, N) over the whole of S."""
    totals = (row_sums - 1).sum(axis=1)
    return np.divide(kernel.weights, totals, out=np.zeros(len(totals)), where=totals > 0)


def graph_degrees(kernel: Kernel, row_sums: np.ndarray) -> np.ndarray:
    """Return W's row sums, without building W."""
    return np.maximum(graph_weights(kernel, row_sums) @ (row_sums - 1), 0)


def graph_block(
    kernel: Kernel,
    weights: np.ndarray,
    left: np.ndarray | Prepared,
    right: np.ndarray | Prepared | None = None,
) -> np.ndarray:
    """Return a block of W, given `graph_weights`. Without ``right``, it lies on the diagonal."""
    values = _fuse(kernel, left, right, weights).values
    if right is None:
        np.fill_diagonal(values, 0)
    return values


def _fuse(
    kernel: Kernel,
    left: np.ndarray | Prepared,
    right: np.ndarray | Prepared | None,
    weights: np.ndarray,
) -> SimilarityBlock:
    symmetric = right is None
    rows = prepare(kernel, left)
    columns = rows if right is None else prepare(kernel, right)
    values = np.zeros((len(rows), len(columns)), np.float32)
    row_sums = np.zeros((len(weights), len(rows)))
    column_sums = row_sums if symmetric else np.zeros((len(weights), len(columns)))
    scratch = np.empty(min(len(rows), _TILE) * min(len(columns), _TILE), np.float32)
    # Tiles on the diagonal are kept small, since NumPy mirrors syrk's triangle slowly.
    height = _TILE // 4 if symmetric else _TILE
    for top in range(0, len(rows), height):
        down = slice(top, top + height)
        # With its last two columns swapped, a row's product with another is -|x - y|²/2.
        strips = [np.hstack([view[down, :-2], view[down, :-3:-1]]) for view in rows.views]
        starts = range(down.stop if symmetric else 0, len(columns), _TILE)
        for across in [down] * symmetric + [slice(start, start + _TILE) for start in starts]:
            diagonal = across is down
            fused = values[down, across]
            tile = scratch[: fused.size].reshape(fused.shape)
            for v, (strip, view) in enumerate(zip(strips, columns.views, strict=True)):
                if diagonal:
                    _own_exponents(view[down], tile)
                else:
                    np.matmul(strip, view[across].T, out=tile)
                sums = _add_exponentials(fused, tile, float(weights[v]))
                row_sums[v, down] += sums[0]
                if not diagonal:
                    column_sums[v, across] += sums[1]
            if symmetric and not diagonal:
                values[across, down] = fused.T
    return SimilarityBlock(values, row_sums, column_sums)


def widen(values: np.ndarray) -> np.ndarray:
    """Return a float32 copy of finite values. NumPy's own cast takes float16s one at a time."""
    if values.dtype != np.float16:
        return values.astype(np.float32)
    bits = values.view(np.int16).astype(np.int32)
    bits <<= 13
    bits &= ~0x7000_0000  # leaves the sign, and an exponent whose bias is 112 too small
    return bits.view(np.float32) * np.float32(2.0**112)


def _own_exponents(view: np.ndarray, out: np.ndarray) -> None:
    """Write -|x - y|²/2 within prepared rows: exactly symmetric, and 0 on the diagonal."""
    x, half_norms = view[:, :-2], view[:, -2].copy()
    np.matmul(x, x.T, out=out)  # NumPy calls syrk for this
    out += half_norms[:, None] + half_norms
    np.fill_diagonal(out, 0)


def _add_exponentials(
    fused: np.ndarray, exponents: np.ndarray, weight: float
) -> tuple[np.ndarray, np.ndarray]:
    """Add ``weight * exp(exponents)`` to ``fused``; return the unweighted row and column sums."""
    height, width = exponents.shape
    row_sums, column_sums = np.empty(height), np.zeros(width)
    ones = np.ones(max(height, width), np.float32)
    step = _BAND // width
    for top in range(0, height, step):
        rows = slice(top, top + step)
        band = exponents[rows]
        if band.max() > 0:  # by rounding, between copies
            np.minimum(band, 0, out=band)
        np.exp(band, out=band)
        row_sums[rows] = band @ ones[:width]
        column_sums += ones[: len(band)] @ band
        band *= weight
        fused[rows] += band
    return row_sums, column_sums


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


def _columns(widths: Sequence[int]) -> list[slice]:
    return [slice(start, stop) for start, stop in pairwise(accumulate(widths, initial=0))]
