"""A map of the collection: every image gets a cell of a grid, near those like it.

A sample of landmarks is laid out by t-SNE, every other image settles among the landmarks that
are most like it, and the points are moved apart until no two share a cell. Near images then trade
cells, which orders what lies between the landmarks. Only the first step is quadratic, and its size
is fixed.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import uniform_filter

from mngs_core._jit import jit_entry
from mngs_core.search.collection import Collection

MAX_PICTURES = 250_000
LANDMARKS = 2048
PERPLEXITY = 30
STEPS, EXAGGERATED_STEPS = 400, 100
# The spare cells are what keeps islands apart.
CELLS_PER_PICTURE = 3.2
# As wide as a screen.
ASPECT = 1.7
_ANCHORS = 8
_BLOCK = 4096
_TIDY_AXES, _TIDY_PARTNERS, _TIDY_SHRINK = 32, 16, 0.85


@dataclass(frozen=True, eq=False)
class GridLayout:
    rows: np.ndarray
    """The contents that are shown: all of them, or a sample of `MAX_PICTURES`."""
    cells: np.ndarray
    """(n, 2): each one's column and line, all different."""
    width: int
    height: int


def compute_layout(collection: Collection, seed: int = 0) -> GridLayout:
    rng = np.random.default_rng(seed)
    rows = np.flatnonzero(collection.live)
    if len(rows) > MAX_PICTURES:
        rows = np.sort(rng.choice(rows, MAX_PICTURES, replace=False))
    height = math.ceil(math.sqrt(CELLS_PER_PICTURE * len(rows) / ASPECT))
    width = math.ceil(ASPECT * height)
    vectors = principal_directions(_sketches(collection, rows))
    cells = snap_to_grid(lay_out(vectors, rng), width, height)
    if len(rows) > LANDMARKS:
        cells = refine_grid(vectors, cells, rng)
    return GridLayout(rows, cells, width, height)


def principal_directions(vectors: np.ndarray) -> np.ndarray:
    """Centred, at unit length, and turned so that the axes with the most variance come first."""
    vectors = (vectors - vectors.mean(axis=0)).astype(np.float32)
    vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-20)
    return vectors @ np.linalg.eigh(vectors.T @ vectors)[1][:, ::-1].copy()


def lay_out(vectors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(n, 2) points whose neighbours are those of the `principal_directions`."""
    if len(vectors) < 4:
        return rng.random((len(vectors), 2))
    if len(vectors) <= LANDMARKS:
        return _tsne(vectors, rng)
    landmarks = vectors[rng.choice(len(vectors), LANDMARKS, replace=False)]
    return _settle(vectors, landmarks, _tsne(landmarks, rng))


def snap_to_grid(points: np.ndarray, width: int, height: int) -> np.ndarray:
    """A cell of its own for each point. The grid is halved again and again, and a half that
    cannot hold its points hands the nearest ones to the other."""
    points = points - points.min(axis=0)
    points = points / np.maximum(points.max(axis=0), 1e-20) * (width, height)
    ranks = np.argsort(np.argsort(points, axis=0), axis=0)
    low, size = np.zeros((len(points), 2), np.int64), np.tile((width, height), (len(points), 1))
    for axis in (0, 1) * math.ceil(math.log2(max(width, height))):
        boxes = low[:, 0] * height + low[:, 1]
        order = np.argsort(boxes * len(points) + ranks[:, axis])
        starts = np.flatnonzero(np.diff(boxes[order], prepend=-1))
        counts = np.diff(starts, append=len(points))
        length, depth = size[order[starts], axis], size[order[starts], 1 - axis]
        half = length // 2
        before = points[order, axis] < low[order, axis] + np.repeat(half, counts)
        staying = np.add.reduceat(before.astype(int), starts)
        staying = staying.clip(counts - (length - half) * depth, half * depth)
        beyond = np.arange(len(points)) >= np.repeat(starts + staying, counts)
        half = np.repeat(half, counts)
        low[order, axis] += half * beyond
        size[order, axis] = np.where(beyond, size[order, axis] - half, half)
    return low


def refine_grid(vectors: np.ndarray, cells: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The same cells, dealt anew. Each wishes for an image like the average of those around it,
    and trades with its neighbours, within a radius that shrinks from the landmarks' spacing to 1.
    """
    vectors = np.ascontiguousarray(vectors[:, :_TIDY_AXES])
    held = np.lexsort(cells.T[::-1])
    seats, shape = cells[held], cells.max(axis=0) + 1
    taken, seat_at = tuple(seats.T), np.full(shape, -1)
    seat_at[taken] = np.arange(len(seats))
    grid = np.zeros((*shape, vectors.shape[1]), np.float32)
    radius = 3 * math.sqrt(len(cells) / LANDMARKS)
    while (reach := round(radius)) >= 1:
        grid[taken] = vectors[held]
        wishes = uniform_filter(grid, (2 * reach + 1, 2 * reach + 1, 1), mode="constant")[taken]
        wishes /= np.maximum(np.linalg.norm(wishes, axis=1, keepdims=True), 1e-20)
        steps = rng.integers(-reach, reach + 1, (2, len(seats), _TIDY_PARTNERS), np.int32)
        partners = np.ravel_multi_index((*(steps + seats.T[..., None]),), (*shape,), "clip")
        _trade(vectors, wishes, held, seat_at.take(partners))
        radius *= _TIDY_SHRINK
    return seats[np.argsort(held)]


def _sketches(collection: Collection, rows: np.ndarray) -> np.ndarray:
    """The shortlist's sketches follow the search's own score, and are already computed."""
    blocks, first = [], 0
    for part in collection.manifest.parts:
        own = rows[(rows >= first) & (rows < first + part.rows)] - first
        sketches, terms = (part.bundle.array(collection.storage, n) for n in ("sketches", "terms"))
        blocks.append(sketches[own] * terms[own, :1])
        first += part.rows
    return np.vstack(blocks)


def _tsne(vectors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Exact t-SNE. Starting from the principal plane keeps far groups far apart."""
    count = len(vectors)
    neighbours, affinities = _affinities(vectors)
    points = vectors[:, :2]
    points = points / max(points.std(), 1e-20) + 0.01 * rng.standard_normal(points.shape)
    points = np.ascontiguousarray(1e-4 * points.T, np.float32)
    velocity = np.zeros_like(points)
    for step in range(STEPS):
        exaggeration, momentum = (12.0, 0.5) if step < EXAGGERATED_STEPS else (1.0, 0.8)
        gradient = _gradient(points, neighbours, affinities, exaggeration)
        velocity = momentum * velocity - count / exaggeration * gradient
        points += velocity
    return points.T


def _affinities(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each vector's nearest neighbours, with Gaussian weights of the wanted perplexity."""
    count = min(3 * PERPLEXITY, len(vectors) - 1)
    distances = 1 - vectors @ vectors.T
    np.fill_diagonal(distances, np.inf)
    neighbours = np.argpartition(distances, count - 1, axis=1)[:, :count].copy()
    near = np.take_along_axis(distances, neighbours, axis=1)
    near -= near.min(axis=1, keepdims=True)
    log_precisions = np.zeros((len(vectors), 1), np.float32)
    for stride in 8 / 2 ** np.arange(14):
        weights = np.exp(-near * np.exp(log_precisions))
        weights /= weights.sum(axis=1, keepdims=True)
        entropies = -(weights * np.log(weights + 1e-30)).sum(axis=1, keepdims=True)
        log_precisions += np.where(entropies > math.log(count / 3), stride, -stride)
    return neighbours, weights / (2 * len(vectors))


def _gradient(
    points: np.ndarray, neighbours: np.ndarray, affinities: np.ndarray, exaggeration: float
) -> np.ndarray:
    """A quarter of the divergence's gradient, for points of shape (2, n)."""
    count = points.shape[1]
    sums = np.zeros((3, count), np.float32)
    _repel(*points, *sums)
    gradient = sums[:2] / (count - sums[2].sum())
    _attract(*points, neighbours, exaggeration * affinities, *gradient)
    return gradient


@jit_entry
def _repel(
    x: np.ndarray, y: np.ndarray, push_x: np.ndarray, push_y: np.ndarray, mass: np.ndarray
) -> None:
    one = np.float32(1)
    # With the summed index outside, the inner loop has no running total, and so vectorises.
    for j in range(len(x)):
        from_x, from_y = x[j], y[j]
        for i in range(len(x)):
            dx, dy = x[i] - from_x, y[i] - from_y
            closeness = one / (one + dx * dx + dy * dy)
            mass[i] += closeness
            push_x[i] += closeness * closeness * dx
            push_y[i] += closeness * closeness * dy


@jit_entry
def _attract(
    x: np.ndarray,
    y: np.ndarray,
    neighbours: np.ndarray,
    affinities: np.ndarray,
    out_x: np.ndarray,
    out_y: np.ndarray,
) -> None:
    for i in range(len(x)):
        for at in range(neighbours.shape[1]):
            j = neighbours[i, at]
            dx, dy = x[i] - x[j], y[i] - y[j]
            pull = affinities[i, at] / (1 + dx * dx + dy * dy)
            out_x[i] += pull * dx
            out_y[i] += pull * dy
            out_x[j] -= pull * dx
            out_y[j] -= pull * dy


def _settle(vectors: np.ndarray, landmarks: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Average over the best landmark's neighbours on the map: the next best landmarks may lie on
    other islands, and would pull an image into the sea."""
    gaps = np.square(places[:, None] - places).sum(axis=2)
    around = np.argpartition(gaps, _ANCHORS, axis=1)[:, :_ANCHORS]
    points = np.empty((len(vectors), 2), np.float32)
    for start in range(0, len(vectors), _BLOCK):
        similarities = vectors[start : start + _BLOCK] @ landmarks.T
        anchors = around[similarities.argmax(axis=1)]
        near = np.take_along_axis(similarities, anchors, axis=1)
        near -= near.max(axis=1, keepdims=True)
        weights = np.exp(near / (near.std(axis=1, keepdims=True) + 1e-9))
        weights /= weights.sum(axis=1, keepdims=True)
        points[start : start + _BLOCK] = (weights[..., None] * places[anchors]).sum(axis=1)
    return points


@jit_entry
def _trade(vectors: np.ndarray, wishes: np.ndarray, held: np.ndarray, partners: np.ndarray) -> None:
    """Each seat swaps images with each of its partners, where that suits both wishes better."""
    for seat in range(len(held)):
        for other in partners[seat]:
            if other >= 0:
                own, theirs, gain = held[seat], held[other], np.float32(0)
                for axis in range(vectors.shape[1]):
                    change = vectors[theirs, axis] - vectors[own, axis]
                    gain += change * (wishes[seat, axis] - wishes[other, axis])
                if gain > 0:
                    held[seat], held[other] = theirs, own
