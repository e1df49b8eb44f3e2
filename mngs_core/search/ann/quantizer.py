"""Sketches: 128 bytes a content, whose products approximate the fused score."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

WIDTH = 128
# Below this, comparing a query with every sketch is as quick as choosing cells.
CELLS_FROM = 16_384
MAX_CELLS = 4096
MIN_SAMPLE = 4096
SAMPLE_PER_CELL = 16
# A sketch misses part of its row. Between neighbours those parts are partly alike, so the best
# estimate lies between the sketches' product (0) and their distance (0.5).
LENGTH_PENALTY = 0.35
_LLOYD_STEPS = 6
_BLOCK = 1024


@dataclass(frozen=True)
class PCAQuantizer:
    """Principal axes of `Fusion.linearise`'s rows, and the centres of the cells among them."""

    axes: np.ndarray
    """(n_features + n_views, WIDTH)."""
    centres: np.ndarray
    """(n_cells, WIDTH)."""

    def sketch(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """The int8 `sketches`, their `terms` (a factor and a penalty) and their `cells`."""
        points = rows @ self.axes
        steps = np.maximum(np.abs(points).max(axis=1), 1e-20) / 127
        penalties = LENGTH_PENALTY * np.vecdot(points, points)
        return {
            "sketches": np.rint(points / steps[:, None]).astype(np.int8),
            "terms": np.stack([steps, penalties], axis=1),
            "cells": nearest_centres(points, self.centres).astype(np.int32),
        }


def count_cells(population: int) -> int:
    return 1 if population < CELLS_FROM else min(round(3 * math.sqrt(population)), MAX_CELLS)


def sample_size(population: int) -> int:
    """How many contents `fit_quantizer` should see."""
    return min(population, max(MIN_SAMPLE, SAMPLE_PER_CELL * count_cells(population)))


def fit_quantizer(blocks: Iterator[np.ndarray], n_cells: int, seed: int) -> PCAQuantizer:
    """Axes from the first block of a sample, and cells from all of it."""
    rng, first = np.random.default_rng(seed), next(blocks)
    axes = _principal_axes(first, rng)
    points = np.vstack([block @ axes for block in itertools.chain([first], blocks)])
    return PCAQuantizer(axes, fit_centres(points, n_cells))


def fit_centres(sample: np.ndarray, count: int) -> np.ndarray:
    """A few steps of k-means from the first points of a shuffled sample.

    Careful seeding would take longer than all the steps, and give cells of less even size.
    """
    centres = sample[:count].copy()
    for _ in range(_LLOYD_STEPS):
        labels = nearest_centres(sample, centres)
        order, (used, sizes) = np.argsort(labels, stable=True), np.unique_counts(labels)
        centres[used] = np.add.reduceat(sample[order], sizes.cumsum() - sizes) / sizes[:, None]
    return centres


def nearest_centres(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    halves = np.vecdot(centres, centres) / 2
    blocks = (points[start : start + _BLOCK] for start in range(0, len(points), _BLOCK))
    return np.concatenate([(block @ centres.T - halves).argmax(axis=1) for block in blocks])


def _principal_axes(rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """By a randomised range finder, then turned at random so that int8 serves every column."""
    span = rows.T @ rng.standard_normal((len(rows), WIDTH + 64), np.float32)
    span = np.linalg.qr(rows.T @ (rows @ np.linalg.qr(span)[0]))[0]
    inside = rows @ span
    best = np.linalg.eigh(inside.T @ inside)[1][:, ::-1][:, :WIDTH]
    turn = np.linalg.qr(rng.standard_normal((WIDTH, WIDTH), np.float32))[0]
    return np.ascontiguousarray(span @ best @ turn[: best.shape[1]])
