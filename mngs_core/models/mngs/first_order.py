"""The heat kernel to first order, which spares a large fit set the matrix S.

With x and y in units of the bandwidth about the mean, and e(x) = exp(-|x|²/2), a view's kernel is

    e(x) e(y) exp(<x, y>)  ≈  e(x) e(y) (1 + <x, y>)

The right side is an inner product of *expanded* rows e(x) [x, 1]. So S ≈ F F', with F (N, width),
and eq. 30 and 32 together are one matrix (width, D), whatever N is. In wide views <x, y> is small
for nearly all pairs.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from mngs_core.models.mngs import nmf
from mngs_core.models.mngs.defaults import choose_sizes
from mngs_core.models.mngs.kernel import Kernel, graph_degrees, widen
from mngs_core.settings import Settings

MAX_EXACT_IMAGES = 2048
"""Up to here S itself is cheap."""
MIN_WIDTH = 256
"""Views that are narrower in all have too few terms of first order to fill a code."""
MIN_SELF_SIMILARITY = 0.7
"""Far from the mean an expanded row would vanish, and all such images be alike. It is scaled up."""
# These rows stay in the cache from their conversion to their product.
_ROWS = 128


class Matrix(nmf.Operator, Protocol):
    """A matrix that is known only by its products, and those of its transpose."""

    @property
    def T(self) -> nmf.Operator: ...


@dataclass(frozen=True, eq=False)
class Similarity:
    """S as F F', given the fit set's expanded rows F."""

    rows: Matrix

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.shape[0], self.rows.shape[0]

    def __matmul__(self, other: np.ndarray) -> np.ndarray:
        return self.rows @ (self.rows.T @ other)

    def degrees(self, kernel: Kernel) -> np.ndarray:
        """Return W's row sums."""
        totals = self.rows.T @ np.ones((self.shape[0], 1), np.float32)
        by_view = np.zeros((len(totals), len(kernel.widths)), np.float32)
        for view, columns in _columns(kernel).items():
            by_view[columns, view] = totals[columns, 0] / kernel.weights[view]
        return graph_degrees(kernel, (self.rows @ by_view).T.astype(np.float64))


def applies(width: int, n_fitted: int, settings: Settings) -> bool:
    """Say whether a fit takes the kernel to first order, given the `expanded_width`."""
    return n_fitted > MAX_EXACT_IMAGES and width >= MIN_WIDTH and not nmf.needs_graph(settings)


def expanded_width(kernel: Kernel) -> int:
    return max(columns.stop for columns in _columns(kernel).values())


def expand(kernel: Kernel, features: np.ndarray) -> np.ndarray:
    """Return the expanded rows (n, width). A view of weight 0 has no columns."""
    spans = _columns(kernel)
    rows = np.empty((len(features), expanded_width(kernel)), np.float32)
    for top in range(0, len(features), _ROWS):
        band = slice(top, top + _ROWS)
        for view, columns in spans.items():
            part, scale = kernel.columns[view], np.float32(1 / kernel.bandwidths[view])
            x = widen(features[band, part])
            x -= kernel.mean[part]
            x *= scale
            squares = np.vecdot(x, x)
            e_squared = np.maximum(np.exp(-squares), MIN_SELF_SIMILARITY / (1 + squares))
            e = np.sqrt(e_squared * np.float32(kernel.weights[view]))
            np.multiply(x, e[:, None], out=rows[band, columns.start : columns.stop - 1])
            rows[band, columns.stop - 1] = e
    return rows


def fit_factors(
    kernel: Kernel, rows: Matrix, settings: Settings, progress: nmf.Progress | None = None
) -> tuple[nmf.FittedFactors, np.ndarray]:
    """Run the factorize stage on the fit set's expanded rows. Return the map for `encode` too."""
    S, rank = Similarity(rows), choose_sizes(rows.shape[0], settings).rank
    factors = nmf.factorize(S, S.degrees(kernel), rank, settings, progress=progress)
    projection = nmf.projection(factors.basis)
    code_map = rows.T @ np.ascontiguousarray(projection.T)
    return nmf.FittedFactors(
        **vars(factors), projection=projection, codes=rows @ code_map
    ), code_map


def encode(kernel: Kernel, features: np.ndarray, code_map: np.ndarray) -> np.ndarray:
    """Return the codes (n, D) of any rows, by eq. 30 and 32."""
    codes = np.empty((len(features), code_map.shape[1]), np.float32)
    for top in range(0, len(features), 4 * _ROWS):
        rows = slice(top, top + 4 * _ROWS)
        np.matmul(expand(kernel, features[rows]), code_map, out=codes[rows])
    return codes


def _columns(kernel: Kernel) -> dict[int, slice]:
    """Return the expanded columns of each view that has weight."""
    used = np.flatnonzero(kernel.weights).tolist()
    ends = np.cumsum([kernel.widths[view] + 1 for view in used]).tolist()
    return {v: slice(end - kernel.widths[v] - 1, end) for v, end in zip(used, ends, strict=True)}
