"""k-means, for clusters and for IVF lists. Importing scikit-learn's takes longer than this runs."""

import numpy as np

# More rows than this hardly move a centre.
SAMPLE_PER_CENTRE = 32
# Scores held at once: they stay in the cache between the product and the argmax.
_BLOCK_SCORES = 1 << 19
_TRIALS, _SEEDS_PER_DRAW = 4, 16


def kmeans(
    points: np.ndarray,
    k: int,
    rng: np.random.Generator,
    *,
    weights: np.ndarray | None = None,
    starts: int = 1,
    steps: int = 30,
) -> np.ndarray:
    """Label points (n, d) 0, 1, ... by the best of several k-means++ starts. It suits a small k.

    There are fewer than k labels only if there are fewer distinct points.
    """
    mass = np.ones(len(points)) if weights is None else weights
    best, least = np.zeros(len(points), np.intp), np.inf
    for _ in range(starts):
        centres = _kmeans_plus_plus(points, mass, k, rng)
        labels = nearest_centres(points, centres)
        for _ in range(steps):
            centres = _means(points, mass, labels, centres)
            moved = nearest_centres(points, centres)
            if np.array_equal(moved, labels) or len(np.unique(moved)) < len(centres):
                break
            labels = moved
        cost = float(mass @ np.square(points - centres[labels]).sum(axis=1))
        if cost < least * (1 - 1e-4):  # a near tie must not be settled by rounding
            best, least = labels, cost
    return np.unique(best, return_inverse=True)[1]


def fit_centres(
    points: np.ndarray, k: int, rng: np.random.Generator | None, *, steps: int = 6
) -> np.ndarray:
    """Return min(k, n) float32 centres for points (n, d), fitted to a sample. It suits a large k.

    They start at random points: k-means++ would take longer than all the steps, and give groups
    of less even size. Where points repeat, some centres may be nearest to none.
    Without `rng` the first points are taken, so a few more among them hardly move the centres.
    """
    order = rng.permutation(len(points)) if rng else np.arange(len(points))
    sample = points[order[: SAMPLE_PER_CENTRE * k]].astype(np.float32)
    centres, mass = sample[:k], np.ones(len(sample), np.float32)
    for _ in range(steps):
        centres = _means(sample, mass, nearest_centres(sample, centres), centres).astype(np.float32)
    return centres


def nearest_centres(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return the number of the nearest of the centres (k, d) for each of the points (n, d)."""
    labels, rows = np.empty(len(points), np.intp), max(256, _BLOCK_SCORES // len(centres))
    for top in range(0, len(points), rows):
        labels[top : top + rows] = _closeness(points[top : top + rows], centres).argmax(axis=1)
    return labels


def soft_kmeans(
    points: np.ndarray, k: int, rng: np.random.Generator, *, steps: int = 20
) -> np.ndarray:
    """Return each point's shares (n, at most k) in the centres, nearly all in the nearest.

    In `kmeans`, a point that rounding moves across a border can move many others.
    Here the result changes smoothly with the points.
    """
    centres = _kmeans_plus_plus(points, np.ones(len(points), points.dtype), k, rng)
    spread = np.square(points - centres[nearest_centres(points, centres)]).mean()
    # Much softer shares would let neighbouring centres fall together.
    sharpness = 2 / (spread + 1e-6 * points.var(axis=0).mean() + 1e-30)
    for _ in range(steps):
        shares = softmax(_closeness(points, centres) * sharpness)
        centres = shares.T @ points / shares.sum(axis=0)[:, None]
    return shares


def softmax(scores: np.ndarray) -> np.ndarray:
    """Scale the rows of ``exp(scores)`` to sum to 1. A floor keeps every column's sum above 0."""
    shares = scores - scores.max(axis=1, keepdims=True)
    floor = np.log(np.finfo(shares.dtype).tiny) / 3  # products of shares stay normal numbers
    np.exp(np.maximum(shares, max(floor, -100), out=shares), out=shares)
    shares /= shares.sum(axis=1, keepdims=True)
    return shares


def _kmeans_plus_plus(
    points: np.ndarray, mass: np.ndarray, k: int, rng: np.random.Generator
) -> np.ndarray:
    """Choose seeds greedily. Draws use exponential keys, which rounding seldom upsets."""
    norms = np.vecdot(points, points)
    rounding = max(1e-9, 16 * np.finfo(norms.dtype).eps) * norms.max()
    chosen = [int(np.argmax(mass / rng.exponential(size=len(points))))]
    nearest = np.square(points - points[chosen[0]]).sum(axis=1)
    while len(chosen) < k and nearest.max() > rounding:
        # Among many seeds, a few more hardly change the odds, so they are drawn together.
        seeds = min(max(len(chosen) // _SEEDS_PER_DRAW, 1), k - len(chosen), len(points))
        keys = mass * nearest / rng.exponential(size=(_TRIALS, len(points)))
        trials = np.sort(np.argpartition(keys, -seeds, axis=1)[:, -seeds:], axis=1).T
        products = (points[trials.ravel()] @ points.T).reshape(seeds, _TRIALS, -1)
        for rows, product in zip(trials, products, strict=True):
            options = np.clip(norms[rows, None] + norms - 2 * product, 0, nearest)
            costs = options @ mass
            winner = int(np.argmax(costs <= costs.min() * (1 + 1e-6)))
            if seeds == 1 or nearest[rows[winner]] > rounding:
                chosen.append(int(rows[winner]))
                nearest = options[winner]
    return points[chosen]


def _means(
    points: np.ndarray, mass: np.ndarray, labels: np.ndarray, centres: np.ndarray
) -> np.ndarray:
    """Lloyd's step: move each centre to the mean of its points, if it has any."""
    totals = np.bincount(labels, mass, len(centres))[:, None]
    sums = np.stack([np.bincount(labels, mass * x, len(centres)) for x in points.T], axis=1)
    return np.divide(sums, totals, out=centres.astype(np.float64), where=totals > 0)


def _closeness(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return -|point - centre|²/2, but for a constant in each row."""
    scores = points @ centres.T
    scores -= np.vecdot(centres, centres) / 2
    return scores
