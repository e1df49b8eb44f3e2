"""PCA-reduced int8 codes, whose products approximate the fused score, and their IVF lists."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mngs_core.models.kmeans import fit_centres, nearest_centres
from mngs_core.models.linalg import principal_axes

WIDTH = 128
"""The dimensions that PCA keeps, and so the bytes in an int8 code."""
# Below this, comparing a query with every int8 code is as quick as choosing IVF lists.
LISTS_FROM = 16_384
MAX_LISTS = 4096
MIN_SAMPLE = 4096
SAMPLE_PER_LIST = 16
# PCA discards part of each row. Between neighbours those parts are partly alike, so the best
# estimate lies between the int8 codes' product (0) and their distance (0.5).
LENGTH_PENALTY = 0.35


@dataclass(frozen=True)
class PCAQuantizer:
    """Principal axes of `Fusion.linearise`'s rows, and the centres of the IVF lists."""

    axes: np.ndarray
    """(n_features + n_views, WIDTH)."""
    centres: np.ndarray
    """(n_lists, WIDTH)."""

    def quantize(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Return the int8 codes, their scales and penalties, and their lists, by stored name."""
        points = rows @ self.axes
        codes, steps = to_int8(points)
        penalties = LENGTH_PENALTY * np.vecdot(points, points)
        return {
            "sketches": codes,
            "terms": np.stack([steps, penalties], axis=1),
            "cells": nearest_centres(points, self.centres).astype(np.int32),
        }


def to_int8(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the int8 codes of points (..., WIDTH), and what one unit of each code is worth."""
    steps = np.maximum(np.abs(points).max(axis=-1), 1e-20) / 127
    return np.rint(points / steps[..., None]).astype(np.int8, order="C"), steps


def count_lists(population: int) -> int:
    return 1 if population < LISTS_FROM else min(round(3 * math.sqrt(population)), MAX_LISTS)


def sample_size(population: int) -> int:
    """Return how many contents `fit_quantizer` should see."""
    return min(population, max(MIN_SAMPLE, SAMPLE_PER_LIST * count_lists(population)))


def fit_quantizer(blocks: Iterator[np.ndarray], n_lists: int, seed: int) -> PCAQuantizer:
    """Fit the axes to the first block of a sample, and the IVF centres to all of it."""
    rng, first = np.random.default_rng(seed), next(blocks)
    axes = principal_axes(first, WIDTH, rng)
    # A random rotation evens out the variances, so that int8 serves every column.
    axes = axes @ np.linalg.qr(rng.standard_normal((WIDTH, WIDTH), np.float32))[0]
    points = np.vstack([block @ axes for block in itertools.chain([first], blocks)])
    return PCAQuantizer(axes, fit_centres(points, n_lists, rng))
