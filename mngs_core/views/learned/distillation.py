"""Predicting a large model's vectors from a small one's, by kernel ridge regression.

With x the student's features as unit vectors about the sample's mean, X those of the sample, T the
teacher's vectors of the sample and m their mean:

    k(x, y) = exp(SHARPNESS (<x, y> - 1))
    prediction(x) = m + k(x, X) (k(X, X) + RIDGE I)^-1 (T - m)

Predictions are not scaled to length 1. An image that is unlike all of the sample stays near m, so
that its neighbours are decided by the student's own view and not by a confident mistake.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

# Chosen for precision at 10 on CIFAR-100 and Caltech-101, which is flat from half to twice these.
SHARPNESS, RIDGE = 1.0, 0.05


@dataclass(frozen=True, eq=False)
class Distillation:
    """What the teacher said of a sample, and the regression that was fitted to it."""

    inputs: np.ndarray
    """The student's features of the sample, float16 (n, student width)."""
    targets: np.ndarray
    """The teacher's vectors of the sample, float16 (n, teacher width)."""
    coefficients: np.ndarray
    """Float32 (n, teacher width)."""

    def predict(self, features: np.ndarray) -> np.ndarray:
        """Return the teacher's likely vectors for rows of the student's features.

        The sums are in float64, so a row that is rounded for storage is the same in any batch.
        """
        centre, anchors, coefficients, mean = self._prepared
        return _kernel(_directions(features, centre), anchors) @ coefficients + mean

    @cached_property
    def _prepared(self) -> tuple[np.ndarray, ...]:
        centre, mean = _mean(self.inputs), _mean(self.targets)
        return centre, _directions(self.inputs, centre), self.coefficients.astype(np.float64), mean


def distil(inputs: np.ndarray, targets: np.ndarray) -> Distillation:
    """Fit the regression from the student's `inputs` to the teacher's `targets`, row for row."""
    from scipy.linalg import solve

    anchors = _directions(inputs, _mean(inputs))
    gram = _kernel(anchors, anchors)
    gram[np.diag_indices_from(gram)] += RIDGE
    coefficients = solve(gram, targets - _mean(targets), assume_a="pos", overwrite_a=True)
    return Distillation(inputs, targets, np.ascontiguousarray(coefficients, np.float32))


def _mean(rows: np.ndarray) -> np.ndarray:
    return rows.mean(axis=0, dtype=np.float64)


def _directions(features: np.ndarray, centre: np.ndarray) -> np.ndarray:
    offsets = features - centre
    offsets /= np.sqrt(np.maximum(np.vecdot(offsets, offsets), 1e-24))[:, None]
    return offsets


def _kernel(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    exponents = left @ right.T
    exponents -= 1
    exponents *= SHARPNESS
    return np.exp(exponents, out=exponents)
