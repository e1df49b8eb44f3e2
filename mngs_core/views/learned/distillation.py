"""The `light` view: a large model's vector, predicted from a small one's, beside the small one's.

With x the student's features as unit vectors about the sample's mean, X those of the sample, and T
the teacher's vectors of the sample, centred and smoothed, kernel ridge regression gives

    k(x, y) = exp(SHARPNESS (<x, y> - 1))
    prediction(x) = k(x, X) (k(X, X) + RIDGE I)^-1 T

The prediction tells subjects apart. It is not scaled to length 1: an image that is unlike all of
the sample stays near 0, and is not drawn to a wrong subject. The student's features follow it,
whitened, and tell one object from another of its kind.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

# All were chosen for precision at 10 on CIFAR and Caltech-101, under the condition that missed
# subjects and single objects are found as well as by the student alone.
SHARPNESS, RIDGE = 1.0, 0.05
# Each target moves this far towards the weighted mean of its nearest, itself among them. That
# removes what is particular to one image, which the student could not predict anyway.
SMOOTHING, SMOOTHING_NEIGHBOURS = 0.75, 10
# The student's principal components that are kept, and their share of a squared distance.
OWN_WIDTH, OWN_SHARE = 256, 1 / 3
# A principal axis is trusted only if the sample has this many images for each.
_IMAGES_PER_AXIS = 4
_TINY = 1e-12


@dataclass(frozen=True, eq=False)
class Distillation:
    """What the teacher said of a sample, and what was fitted to that."""

    inputs: np.ndarray
    """The student's features of the sample, float16 (n, student width)."""
    targets: np.ndarray
    """The teacher's vectors of the sample, float16 (n, teacher width)."""
    coefficients: np.ndarray
    """Of the regression, float32 (n, teacher width)."""
    whitening: np.ndarray
    """Float32 (student width, OWN_WIDTH)."""

    def transform(self, features: np.ndarray) -> np.ndarray:
        """Return the view, (n, teacher width + OWN_WIDTH), for rows of the student's features.

        The sums are in float64, so a row that is rounded for storage is the same in any batch.
        """
        centre, anchors, coefficients, whitening = self._prepared
        directions = _unit(features - centre)
        prediction = _kernel(directions, anchors) @ coefficients
        return np.hstack([prediction, OWN_SHARE**0.5 * _unit(directions @ whitening)])

    @cached_property
    def _prepared(self) -> tuple[np.ndarray, ...]:
        centre = self.inputs.mean(axis=0, dtype=np.float64)
        fitted = (matrix.astype(np.float64) for matrix in (self.coefficients, self.whitening))
        return centre, _unit(self.inputs - centre), *fitted


def distil(
    inputs: np.ndarray, targets: np.ndarray, whitening: np.ndarray | None = None
) -> Distillation:
    """Fit the view to the student's `inputs` and the teacher's `targets`, row for row.

    Given an earlier fit's `whitening`, the rows of both fits can be compared with each other.
    """
    from scipy.linalg import solve

    anchors = _unit(inputs - inputs.mean(axis=0, dtype=np.float64))
    wanted = smooth(targets)
    # The view's rows then have a length of about 1.
    wanted *= ((1 - OWN_SHARE) / max(np.vecdot(wanted, wanted).mean(), _TINY)) ** 0.5
    gram = _kernel(anchors, anchors)
    gram[np.diag_indices_from(gram)] += RIDGE
    coefficients = solve(gram, wanted, assume_a="pos", overwrite_a=True)
    whitening = _whitening(anchors) if whitening is None else whitening
    fitted = (np.ascontiguousarray(one, np.float32) for one in (coefficients, whitening))
    return Distillation(inputs, targets, *fitted)


def smooth(targets: np.ndarray) -> np.ndarray:
    """Return the targets centred, and each moved towards its nearest by `SMOOTHING`."""
    centred = targets - targets.mean(axis=0, dtype=np.float64)
    cosines = _unit(centred) @ _unit(centred).T
    count = min(SMOOTHING_NEIGHBOURS, len(targets))
    nearest = np.argpartition(cosines, -count, axis=1)[:, -count:]
    weights = np.take_along_axis(cosines, nearest, axis=1).clip(_TINY) ** 2
    means = np.einsum("nk,nkd->nd", weights / weights.sum(axis=1, keepdims=True), centred[nearest])
    smoothed = SMOOTHING * means + (1 - SMOOTHING) * centred
    return smoothed - smoothed.mean(axis=0)


def _whitening(anchors: np.ndarray) -> np.ndarray:
    """Return the leading principal axes over their deviations, padded with zeros."""
    variances, axes = np.linalg.eigh(anchors.T @ anchors)
    count = min(OWN_WIDTH, len(variances), len(anchors) // _IMAGES_PER_AXIS + 1)
    variances, axes = variances[::-1][:count], axes[:, ::-1][:, :count]
    # An axis's sign is arbitrary, and could differ between machines.
    axes = axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(count)])
    floor = 1e-4 * variances[0] + _TINY
    return np.pad(axes / np.sqrt(np.maximum(variances, floor)), ((0, 0), (0, OWN_WIDTH - count)))


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.sqrt(np.maximum(np.vecdot(rows, rows), _TINY))[:, None]


def _kernel(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    exponents = left @ right.T
    exponents -= 1
    exponents *= SHARPNESS
    return np.exp(exponents, out=exponents)
