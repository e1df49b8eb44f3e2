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


def soft_kmeans(
    points: np.ndarray, k: int, rng: np.random.Generator, *, steps: int = 20
) -> np.ndarray:
    """Each point's shares (n, at most k) in the centres, nearly all of it in the nearest.

    In `kmeans`, a point that rounding moves across a border sets off an avalanche of others.
    Here the result changes smoothly with the points.
    """
    centres = _seeds(points, np.ones(len(points)), k, rng)
    spread = np.square(points - centres[_nearest(points, centres)]).mean()
    # Much softer shares would let neighbouring centres fall together.
    sharpness = 2 / (spread + 1e-6 * points.var(axis=0).mean() + 1e-30)
    for _ in range(steps):
        shares = softmax(_closeness(points, centres) * sharpness)
        centres = shares.T @ points / shares.sum(axis=0)[:, None]
    return shares


def softmax(scores: np.ndarray) -> np.ndarray:
    """Rows of ``exp(scores)`` scaled to sum to 1. A floor keeps every column's sum above 0."""
    shares = scores - scores.max(axis=1, keepdims=True)
    np.exp(np.maximum(shares, -100, out=shares), out=shares)
    shares /= shares.sum(axis=1, keepdims=True)
    return shares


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
    return _closeness(points, centres).argmax(axis=1)


def _closeness(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """-|point - centre|²/2, but for a constant in each row."""
    scores = points @ centres.T
    scores -= np.vecdot(centres, centres) / 2
    return scores
