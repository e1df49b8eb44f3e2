"""k-means for the mixture's start and the merge; scikit-learn's takes longer to import than this
takes to run."""

import numpy as np


def kmeans(
    points: np.ndarray,
    k: int,
    rng: np.random.Generator,
    *,
    weights: np.ndarray | None = None,
    starts: int = 1,
    steps: int = 30,
) -> np.ndarray:
    """Labels 0, 1, ... of the best start. There are fewer than k only if distinct points are."""
    mass = np.ones(len(points)) if weights is None else weights
    best, least = np.zeros(len(points), np.intp), np.inf
    for _ in range(starts):
        labels, cost = _lloyd(points, mass, _seeds(points, mass, k, rng), steps)
        if cost < least * (1 - 1e-4):  # a near tie must not be settled by rounding
            best, least = labels, cost
    return best


def _seeds(points: np.ndarray, mass: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
    """Greedy k-means++. Draws are races of exponential clocks, which rounding seldom upsets."""
    norms = np.vecdot(points, points)
    rounding = 1e-9 * norms.max()
    chosen = [int(np.argmax(mass / rng.exponential(size=len(points))))]
    nearest = np.square(points - points[chosen[0]]).sum(axis=1)
    while len(chosen) < k and nearest.max() > rounding:
        trials = np.argmax(mass * nearest / rng.exponential(size=(4, len(points))), axis=1)
        squares = norms[trials, None] + norms - 2 * points[trials] @ points.T
        options = np.clip(squares, 0, nearest)
        costs = options @ mass
        winner = int(np.argmax(costs <= costs.min() * (1 + 1e-6)))
        chosen.append(int(trials[winner]))
        nearest = options[winner]
    return points[chosen]


def _lloyd(
    points: np.ndarray, mass: np.ndarray, centres: np.ndarray, steps: int
) -> tuple[np.ndarray, float]:
    k = len(centres)
    columns = np.ascontiguousarray((points * mass[:, None]).T)
    labels = _nearest(points, centres)
    for _ in range(steps):
        totals = np.maximum(np.bincount(labels, mass, k), 1e-300)
        centres = np.stack([np.bincount(labels, x, k) / totals for x in columns], axis=1)
        moved = _nearest(points, centres)
        if np.array_equal(moved, labels) or not np.bincount(moved, minlength=k).all():
            break
        labels = moved
    cost = float(mass @ np.square(points - centres[labels]).sum(axis=1))
    return np.unique(labels, return_inverse=True)[1], cost


def _nearest(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    scores = points @ centres.T
    scores -= np.vecdot(centres, centres) / 2
    return scores.argmax(axis=1)
