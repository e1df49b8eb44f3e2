"""Two classifiers that score an image's candidate classes without using its own label."""

import math
from typing import NamedTuple

import numpy as np

from mngs_core.curation.audit import kernels
from mngs_core.models.kmeans import fit_centres, nearest_centres
from mngs_core.models.linalg import unit_rows

# The covariance is estimated from this many images, and shrunk this far towards a sphere.
COVARIANCE_SAMPLE, SHRINKAGE = 20_000, 0.1
# The int8 units in one standard deviation within a class.
_UNITS = 12
_BLOCK = 16_384

# Kernel ridge regression inverts a matrix over all images, in two seconds for this many.
MAX_BLOCK = 5000
# Up to this many images it works in k-means cells. Past that the other evidence has to do, and
# it lacks least there, since classes are mostly large.
MAX_RIDGE_IMAGES = 20_000
# The kernel is exp(GAMMA (cosine - 1)).
GAMMA, RIDGE = 2.0, 0.3


class Beliefs(NamedTuple):
    """What each image is held to show."""

    classes: np.ndarray
    """int32 (n, width). The first is the image's label."""
    shares: np.ndarray
    """float32 (n, width): the probability of each."""


class Discriminant:
    """Linear discriminant analysis, with heavy tails."""

    def __init__(self, codes: np.ndarray, labels: np.ndarray, n_classes: int) -> None:
        self._n_classes = n_classes
        step = math.ceil(len(codes) / COVARIANCE_SAMPLE)
        sample, own = unit_rows(codes[::step].astype(np.float32)), labels[::step]
        means = np.zeros((n_classes, codes.shape[1]))
        np.add.at(means, own, sample)
        offsets = sample - means[own] / np.bincount(own)[own, None]
        covariance = (1 - SHRINKAGE) * offsets.T @ offsets / len(sample)
        floor = SHRINKAGE * max(covariance.trace(), 1e-3) / len(covariance)
        precision = np.linalg.inv(covariance + floor * np.eye(len(covariance)))
        whitening = (_UNITS * np.linalg.cholesky(precision)).astype(np.float32)
        self._points = np.empty_like(codes)
        for start in range(0, len(codes), _BLOCK):
            points = unit_rows(codes[start : start + _BLOCK].astype(np.float32)) @ whitening
            self._points[start : start + _BLOCK] = np.rint(points.clip(-127, 127))

    def scores(self, beliefs: Beliefs, candidates: np.ndarray) -> np.ndarray:
        """Return the log likelihood of each candidate, over the number of dimensions."""
        classes, shares = beliefs
        sizes = np.bincount(classes.ravel(), shares.ravel(), self._n_classes) + 1e-3
        sums = kernels.class_sums(self._points, classes, shares, self._n_classes)
        means = np.rint(sums / sizes[:, None]).astype(np.int8)
        distances = kernels.squared_distances(self._points, means, candidates)
        # The image is taken out of each mean, and the mean of few others is itself uncertain.
        size = sizes.astype(np.float32)[candidates]
        others = np.maximum(size - own_shares(beliefs, candidates), 0.5)
        return -0.5 * np.log(1 + distances * (size / others) ** 2 / (1 + 1 / others))


class KernelRidge:
    """Kernel ridge regression, whose leave-one-out predictions have a closed form."""

    def __init__(self, codes: np.ndarray, n_classes: int) -> None:
        points, self._n_classes = unit_rows(codes.astype(np.float32)), n_classes
        self._blocks = [(rows, _inverse_kernel(points[rows])) for rows in _blocks(points)]

    def scores(self, beliefs: Beliefs, candidates: np.ndarray) -> np.ndarray:
        """Return the belief in each candidate that the other images predict."""
        from scipy.sparse import csr_array

        scores, width = own_shares(beliefs, candidates), beliefs.classes.shape[1]
        for rows, inverse in self._blocks:
            columns, positions = beliefs.classes[rows].ravel(), np.arange(len(rows))
            entries = beliefs.shares[rows].ravel(), (columns, positions.repeat(width))
            duals = csr_array(entries, (self._n_classes, len(rows))) @ inverse
            scores[rows] -= (
                duals[candidates[rows], positions[:, None]] / inverse.diagonal()[:, None]
            )
        return scores


def own_shares(beliefs: Beliefs, candidates: np.ndarray) -> np.ndarray:
    """Return each image's belief in each of its candidates."""
    total = np.zeros(candidates.shape, np.float32)
    for classes, shares in zip(beliefs.classes.T, beliefs.shares.T, strict=True):
        total += (candidates == classes[:, None]) * shares[:, None]
    return total


def _blocks(points: np.ndarray) -> list[np.ndarray]:
    if len(points) <= MAX_BLOCK:
        return [np.arange(len(points))]
    centres = fit_centres(points, math.ceil(2 * len(points) / MAX_BLOCK), np.random.default_rng(0))
    cells = nearest_centres(points, centres)
    members = (np.flatnonzero(cells == cell) for cell in np.unique(cells))
    return [rows for own in members for rows in np.array_split(own, -(-len(own) // MAX_BLOCK))]


def _inverse_kernel(points: np.ndarray) -> np.ndarray:
    from scipy.linalg import lapack

    kernel = (GAMMA * points) @ points.T
    kernel -= GAMMA
    np.exp(kernel, out=kernel)
    kernel[np.diag_indices_from(kernel)] += RIDGE
    factor, _ = lapack.spotrf(kernel.T, overwrite_a=True)
    inverse, _ = lapack.spotri(factor, overwrite_c=True)
    inverse += np.triu(inverse, 1).T
    return inverse.T
