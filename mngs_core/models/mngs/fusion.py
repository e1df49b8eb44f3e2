"""The score of the `fused` ranking: eq. 30, with each view's kernel centred and normalised.

In a view's kernel space, images lie in a narrow cone around the collection's mean. The score
is the cosine between two images as seen from a point inside that cone, ``c * phi(mean)``:

    (k(x, y) - c e(x) - c e(y) + c^2) / (n(x) n(y))
    e(x) = k(x, mean),    n(x)^2 = 1 - 2 c e(x) + c^2

An image scores 1 with itself and at most 1 with any other, the views' scores add up under any
weights, and c = 0 gives eq. 30 itself.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mngs_core.models.mngs.kernel import Kernel

# Keeps n(x) away from 0 where every image is alike.
MAX_CENTRING = 0.9


@dataclass(frozen=True, eq=False)
class Fusion(Kernel):
    """The kernel of eq. 30, with the point from which it is centred."""

    centring: np.ndarray
    """c, (n_views,)."""

    @cached_property
    def bounds(self) -> np.ndarray:
        """The column at which each view starts, and the one after the last."""
        return np.cumsum((0, *self.widths))

    @cached_property
    def constants(self) -> np.ndarray:
        """Each view's bandwidth, c and weight, (n_views, 3), for compiled code."""
        return np.stack([self.bandwidths, self.centring, self.weights], axis=1, dtype=np.float64)

    def place(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows' `offsets`, and their e(x), (n, n_views)."""
        offsets = self.offsets(features)
        squares = [np.vecdot(offsets[:, view], offsets[:, view]) for view in self.columns]
        return offsets, np.exp(-0.5 * np.stack(squares, axis=1))

    def lengths(self, closeness: np.ndarray) -> np.ndarray:
        """Return n(x) from e(x)."""
        return np.sqrt(1 + self.centring * (self.centring - 2 * closeness))

    def scores(
        self, queries: np.ndarray, features: np.ndarray, weights: np.ndarray | None = None
    ) -> np.ndarray:
        """Return every query's score with every row, (n_queries, n_rows)."""
        return self.placed_scores(self.place(queries), self.place(features), weights)

    def placed_scores(
        self,
        queries: tuple[np.ndarray, np.ndarray],
        rows: tuple[np.ndarray, np.ndarray],
        weights: np.ndarray | None = None,
    ) -> np.ndarray:
        """Return the `scores` of rows that went through `place`."""
        weights = self.weights if weights is None else weights
        (left, left_closeness), (right, right_closeness) = queries, rows
        left_scale = (weights / self.lengths(left_closeness)).astype(np.float32)
        right_scale = (1 / self.lengths(right_closeness)).astype(np.float32)
        # With t = <x, y>, the numerator is k(x, y) - e(x) e(y) + (e(x) - c)(e(y) - c).
        total = np.hstack(
            [left_scale * (left_closeness - self.centring), -left_scale * left_closeness]
        ) @ np.hstack(
            [right_scale * (right_closeness - self.centring), right_scale * right_closeness]
        ).T  # fmt: skip
        for number, view in enumerate(self.columns):
            if weights[number]:
                x, y = left[:, view], right[:, view]
                exponent = x @ y.T
                exponent += (np.log(left_scale[:, number]) - 0.5 * np.vecdot(x, x))[:, None]
                exponent += np.log(right_scale[:, number]) - 0.5 * np.vecdot(y, y)
                total += np.exp(exponent, out=exponent)
        return total

    def linearise(self, offsets: np.ndarray, closeness: np.ndarray) -> np.ndarray:
        """Return rows whose inner products are the fused scores to first order in <x, y>.

        The columns are the features' and then one for each view.
        """
        scale = np.sqrt(self.weights) / self.lengths(closeness)
        rows = np.empty((len(offsets), offsets.shape[1] + len(self.widths)), np.float32)
        factors = (scale * closeness).astype(np.float32)
        for number, view in enumerate(self.columns):
            np.multiply(offsets[:, view], factors[:, number, None], out=rows[:, view])
        rows[:, offsets.shape[1] :] = scale * (closeness - self.centring)
        return rows


def fit_fusion(
    sample: np.ndarray,
    widths: tuple[int, ...],
    bandwidths: np.ndarray,
    weights: np.ndarray,
    *,
    centred: bool = True,
) -> Fusion:
    """Centre each view at the multiple of phi(mean) that is nearest to the sample's mean."""
    mean = sample.mean(axis=0, dtype=np.float64).astype(np.float32)
    plain = Fusion(widths, bandwidths, weights, mean, np.zeros(len(widths), np.float32))
    if not centred:
        return plain
    centring = np.minimum(plain.place(sample)[1].mean(axis=0), MAX_CENTRING)
    return replace(plain, centring=centring.astype(np.float32))
