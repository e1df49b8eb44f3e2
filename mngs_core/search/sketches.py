"""Sketches: 128 bytes a content, whose products approximate the fused score."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mngs_core.models.kmeans import kmeans

WIDTH = 128
# Below this, comparing a query with every sketch is as quick as choosing cells.
CELLS_FROM = 16_384
MAX_CELLS = 2048
MIN_SAMPLE = 4096
SAMPLE_PER_CELL = 16
# A sketch misses part of its row. Between neighbours those parts are partly alike, so the best
# estimate lies between the sketches' product (0) and their distance (0.5).
LENGTH_PENALTY = 0.35


@dataclass(frozen=True)
class Sketcher:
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
        nearness = points @ self.centres.T - np.vecdot(self.centres, self.centres) / 2
        return {
            "sketches": np.rint(points / steps[:, None]).astype(np.int8),
            "terms": np.stack([steps, penalties], axis=1),
            "cells": nearness.argmax(axis=1).astype(np.int32),
        }


def count_cells(population: int) -> int:
    return 1 if population < CELLS_FROM else min(round(math.sqrt(population)), MAX_CELLS)


def sample_size(population: int) -> int:
    """How many contents `fit_sketcher` should see."""
    return min(population, max(MIN_SAMPLE, SAMPLE_PER_CELL * count_cells(population)))


def fit_sketcher(blocks: Iterator[np.ndarray], n_cells: int, seed: int) -> Sketcher:
    """Axes from the first block of a sample, and cells from all of it."""
    rng, first = np.random.default_rng(seed), next(blocks)
    axes = _principal_axes(first, rng)
    points = np.vstack([block @ axes for block in itertools.chain([first], blocks)])
    labels = kmeans(points, n_cells, rng, steps=8) if n_cells > 1 else np.zeros(len(points), int)
    centres = np.zeros((labels.max() + 1, WIDTH), np.float32)
    np.add.at(centres, labels, points)
    return Sketcher(axes, centres / np.bincount(labels)[:, None].astype(np.float32))


def _principal_axes(rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """By a randomised range finder, then turned at random so that int8 serves every column."""
    span = rows.T @ rng.standard_normal((len(rows), WIDTH + 64), np.float32)
    span = np.linalg.qr(rows.T @ (rows @ np.linalg.qr(span)[0]))[0]
    inside = rows @ span
    best = np.linalg.eigh(inside.T @ inside)[1][:, ::-1][:, :WIDTH]
    turn = np.linalg.qr(rng.standard_normal((WIDTH, WIDTH), np.float32))[0]
    return np.ascontiguousarray(span @ best @ turn[: best.shape[1]])
