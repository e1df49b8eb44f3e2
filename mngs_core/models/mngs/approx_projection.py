"""Eq. 30 and 32 at a fraction of their cost, for the images outside a large fit set.

A view's kernel is e(x) e(y) exp(<x, y>), with e(x) = exp(-|x|²/2). Split <x, y> into t, its part
along a few principal axes, and the small rest u. Then exp(t + u) is close to exp(t) + u. The first
term needs short products only. The second is linear in x, so one matrix holds its whole sum.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from mngs_core.models.linalg import principal_axes
from mngs_core.models.mngs.kernel import Kernel, Prepared, prepare

AXES = (64, 192)
"""The numbers of axes a view that are tried, in turn."""
AGREEMENT = 0.98
"""The share of the checked images that must keep their Gaussian component, hence their cluster."""
# A tile of exponents stays in the L2 cache between its product, its exp and its sum.
_ROWS, _COLUMNS = 256, 384


@dataclass(frozen=True, eq=False)
class ApproxProjection:
    axes: np.ndarray
    """(n_features, r), orthonormal or 0 within each view."""
    fit_set: np.ndarray
    """(n_views, N, r + 2): each y along the axes, 1, and ln(e(y) * the view's weight)."""
    linear: np.ndarray
    """(n_features, D), the sum of the terms in u."""

    def encode(self, kernel: Kernel, features: np.ndarray, projection: np.ndarray) -> np.ndarray:
        """Return the codes of `kernel.encode`, to about 1%."""
        codes = np.empty((len(features), len(projection)), np.float32)
        for top in range(0, len(features), _ROWS):
            rows = slice(top, top + _ROWS)
            codes[rows] = self._encode(kernel, prepare(kernel, features[rows]), projection)
        return codes

    def _encode(self, kernel: Kernel, rows: Prepared, projection: np.ndarray) -> np.ndarray:
        codes, pairs = np.zeros((len(rows), len(projection)), np.float32), []
        for v in np.flatnonzero(kernel.weights):
            view, part = rows.views[v], kernel.columns[v]
            codes += np.exp(view[:, -2:-1]) * (view[:, :-2] @ self.linear[part])
            pairs.append((np.hstack([view[:, :-2] @ self.axes[part], view[:, -2:]]), v))
        for start in range(0, projection.shape[1], _COLUMNS):
            columns = slice(start, start + _COLUMNS)
            fused, *others = (short @ self.fit_set[v, columns].T for short, v in pairs)
            np.exp(fused, out=fused)
            for tile in others:
                fused += np.exp(tile, out=tile)
            codes += fused @ projection[:, columns].T
        return codes


def find_approx_projection(
    kernel: Kernel,
    blocks: Sequence[np.ndarray],
    projection: np.ndarray,
    codes: np.ndarray,
    components_of: Callable[[np.ndarray], np.ndarray],
) -> tuple[ApproxProjection, float] | None:
    """Return the cheapest approximation that reaches `AGREEMENT`, with its agreement, or ``None``.

    ``blocks`` are the fit set's features, in random order, and ``codes`` their exact codes.
    The axes come from the first block, and the check is made on the last.
    """
    exact = components_of(codes[-len(blocks[-1]) :])
    for n_axes in AXES:
        if 2 * n_axes * len(kernel.widths) > sum(kernel.widths):
            break  # it would save too little
        approximation = fit_approx_projection(kernel, blocks, projection, n_axes)
        found = components_of(approximation.encode(kernel, blocks[-1], projection))
        if (agreement := float(np.mean(found == exact))) >= AGREEMENT:
            return approximation, agreement
    return None


def fit_approx_projection(
    kernel: Kernel, blocks: Sequence[np.ndarray], projection: np.ndarray, n_axes: int
) -> ApproxProjection:
    """Fit the approximation with ``n_axes`` axes a view, reading a block at a time."""
    sample, rng = kernel.offsets(blocks[0]), np.random.default_rng(0)
    axes = np.vstack([principal_axes(sample[:, part], n_axes, rng) for part in kernel.columns])
    fit_set = np.ones((len(kernel.widths), projection.shape[1], n_axes + 2), np.float32)
    linear, start = np.zeros((len(axes), len(projection)), np.float32), 0
    for block in blocks:
        rows, views = slice(start, start + len(block)), prepare(kernel, block).views
        for v in np.flatnonzero(kernel.weights):
            y, part = views[v][:, :-2], kernel.columns[v]
            fit_set[v, rows, :-2] = y @ axes[part]
            fit_set[v, rows, -1] = views[v][:, -2] + np.log(kernel.weights[v])
            linear[part] += y.T @ (np.exp(fit_set[v, rows, -1]) * projection[:, rows]).T
        start = rows.stop
    for part in kernel.columns:
        linear[part] -= axes[part] @ (axes[part].T @ linear[part])
    return ApproxProjection(axes, fit_set, linear)
