"""A map of the collection: every image gets a cell of a grid, near those like it.

A sample of landmarks is laid out by t-SNE, every other image is interpolated from the landmarks
most like it, and the points are moved apart until no two share a cell. Near images then swap
cells, which orders what lies between the landmarks. Only the first step is quadratic, and its size
is fixed.
"""

import hashlib
import math
from dataclasses import dataclass

import numpy as np

from mngs_core._jit import jit_entry
from mngs_core.models.linalg import unit_rows
from mngs_core.search.ann.quantizer import WIDTH
from mngs_core.search.collection import Collection

MAX_IMAGES = 250_000
LANDMARKS = 2048
PERPLEXITY = 30
STEPS, EXAGGERATED_STEPS = 400, 100
# The spare cells are what keeps groups apart.
CELLS_PER_IMAGE = 3.2
# As wide as a screen.
ASPECT = 1.7
_LARGEST_KEY = 2**64 - 1
_ANCHORS = 8
_BLOCK = 4096
_REFINE_AXES, _REFINE_PARTNERS, _REFINE_SHRINK = 32, 16, 0.85


@dataclass(frozen=True, eq=False)
class GridLayout:
    rows: np.ndarray
    """The contents that are shown: all of them, or a sample; in the order of their keys."""
    cells: np.ndarray
    """(n, 2): each one's column and line, all different."""
    width: int
    height: int
    name: str
    """It stays the same as long as the images keep their cells."""
    last_key: int
    """The sample is the images whose ids begin with a number up to this."""
    drawn_for: int
    """How many images it showed when all were placed."""
    added: int = 0
    """How many it has gained since."""


def compute_layout(collection: Collection, seed: int = 0) -> GridLayout:
    rng = np.random.default_rng(seed)
    keys, last_key = collection.ids[collection.live, 0], _LARGEST_KEY
    if len(keys) > MAX_IMAGES:
        last_key = int(np.partition(keys, MAX_IMAGES - 1)[MAX_IMAGES - 1])
    rows = sample_rows(collection, last_key)
    height = math.ceil(math.sqrt(CELLS_PER_IMAGE * len(rows) / ASPECT))
    width = math.ceil(ASPECT * height)
    vectors = principal_directions(read_codes(collection, rows))
    cells = snap_to_grid(lay_out(vectors, rng), width, height)
    if len(rows) > LANDMARKS:
        cells = refine_grid(vectors, cells, rng)
    name = hashlib.sha256(collection.ids[rows].tobytes() + cells.tobytes()).hexdigest()[:12]
    return GridLayout(rows, cells, width, height, name, last_key, len(rows))


def sample_rows(collection: Collection, last_key: int) -> np.ndarray:
    """Ids are hashes, so these rows are a random sample that is the same in every version."""
    keys = collection.ids[:, 0]
    rows = np.flatnonzero(collection.live & (keys <= np.uint64(last_key)))
    return rows[np.argsort(keys[rows])]


def describe_layout(collection: Collection, grid: GridLayout) -> dict[str, object]:
    """Return a map as plain values."""
    return {
        "layout": grid.name,
        "width": grid.width,
        "height": grid.height,
        "total": int(collection.live.sum()),
        "ids": collection.ids[grid.rows].tobytes().hex(" ", 16).split(),
        "columns": grid.cells[:, 0].tolist(),
        "lines": grid.cells[:, 1].tolist(),
        "clusters": collection.clusters[grid.rows].tolist(),
        "components": collection.contents["component"].to_numpy()[grid.rows].tolist(),
    }


def principal_directions(vectors: np.ndarray) -> np.ndarray:
    """Centre the vectors, scale them to length 1, and rotate them onto their principal axes."""
    vectors = unit_rows((vectors - vectors.mean(axis=0)).astype(np.float32))
    return vectors @ np.linalg.eigh(vectors.T @ vectors)[1][:, ::-1].copy()


def lay_out(vectors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return (n, 2) points whose neighbours are those of the `principal_directions`."""
    if len(vectors) < 4:
        return rng.random((len(vectors), 2))
    if len(vectors) <= LANDMARKS:
        return _tsne(vectors, rng)
    landmarks = vectors[rng.choice(len(vectors), LANDMARKS, replace=False)]
    return _interpolate(vectors, landmarks, _tsne(landmarks, rng))


def snap_to_grid(points: np.ndarray, width: int, height: int) -> np.ndarray:
    """Give each point a cell of its own. The grid is halved again and again, and a half that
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
    """Swap images between the same cells, to bring each nearer to the mean of those around it.

    The radius shrinks from the landmarks' spacing to 1.
    """
    from scipy.ndimage import uniform_filter

    vectors = np.ascontiguousarray(vectors[:, :_REFINE_AXES])
    image_at = np.lexsort(cells.T[::-1])
    used, shape = cells[image_at], cells.max(axis=0) + 1
    taken, cell_at = tuple(used.T), np.full(shape, -1)
    cell_at[taken] = np.arange(len(used))
    grid = np.zeros((*shape, vectors.shape[1]), np.float32)
    radius = 3 * math.sqrt(len(cells) / LANDMARKS)
    while (reach := round(radius)) >= 1:
        grid[taken] = vectors[image_at]
        means = uniform_filter(grid, (2 * reach + 1, 2 * reach + 1, 1), mode="constant")[taken]
        steps = rng.integers(-reach, reach + 1, (2, len(used), _REFINE_PARTNERS), np.int32)
        partners = np.ravel_multi_index((*(steps + used.T[..., None]),), (*shape,), "clip")
        _swap(vectors, unit_rows(means), image_at, cell_at.take(partners))
        radius *= _REFINE_SHRINK
    return used[np.argsort(image_at)]


def read_codes(collection: Collection, rows: np.ndarray) -> np.ndarray:
    """Read the IVF index's int8 codes, which follow the search's score and are already there."""
    found, first = np.empty((len(rows), WIDTH), np.float32), 0
    for part in collection.manifest.parts:
        inside = (rows >= first) & (rows < first + part.rows)
        if len(own := rows[inside] - first):
            arrays = (part.bundle.array(collection.storage, name) for name in ("sketches", "terms"))
            codes, terms = arrays
            found[inside] = codes[own] * terms[own, :1]
        first += part.rows
    return found


def _tsne(vectors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Run exact t-SNE from the principal plane, which keeps far groups far apart.

    The user waits for this. scikit-learn's takes four times as long for the same quality. openTSNE
    is as fast, but has no wheels for Linux on ARM, where installing mngs would need a compiler.
    """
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
    """Return each vector's nearest neighbours, with Gaussian weights of the wanted perplexity."""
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


@jit_entry
def _gradient(
    points: np.ndarray, neighbours: np.ndarray, affinities: np.ndarray, exaggeration: float
) -> np.ndarray:
    """Return a quarter of the divergence's gradient, for points of shape (2, n)."""
    x, y, one = points[0], points[1], np.float32(1)
    sums = np.zeros((3, len(x)), np.float32)
    push_x, push_y, mass = sums[0], sums[1], sums[2]
    # With the summed index outside, the inner loop has no running total, and so vectorises.
    for j in range(len(x)):
        from_x, from_y = x[j], y[j]
        for i in range(len(x)):
            dx, dy = x[i] - from_x, y[i] - from_y
            closeness = one / (one + dx * dx + dy * dy)
            mass[i] += closeness
            push_x[i] += closeness * closeness * dx
            push_y[i] += closeness * closeness * dy
    gradient = sums[:2] / np.float32(len(x) - mass.sum())
    for i in range(len(x)):
        for at in range(neighbours.shape[1]):
            j = neighbours[i, at]
            dx, dy = x[i] - x[j], y[i] - y[j]
            pull = exaggeration * affinities[i, at] / (1 + dx * dx + dy * dy)
            gradient[0, i] += pull * dx
            gradient[1, i] += pull * dy
            gradient[0, j] -= pull * dx
            gradient[1, j] -= pull * dy
    return gradient


def _interpolate(vectors: np.ndarray, landmarks: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Average over the best landmark's neighbours on the map: the next best landmarks may lie in
    other groups, and would pull an image into the gap between them."""
    gaps = np.square(positions[:, None] - positions).sum(axis=2)
    around = np.argpartition(gaps, _ANCHORS, axis=1)[:, :_ANCHORS]
    points = np.empty((len(vectors), 2), np.float32)
    for start in range(0, len(vectors), _BLOCK):
        similarities = vectors[start : start + _BLOCK] @ landmarks.T
        anchors = around[similarities.argmax(axis=1)]
        near = np.take_along_axis(similarities, anchors, axis=1)
        near -= near.max(axis=1, keepdims=True)
        weights = np.exp(near / (near.std(axis=1, keepdims=True) + 1e-9))
        weights /= weights.sum(axis=1, keepdims=True)
        points[start : start + _BLOCK] = (weights[..., None] * positions[anchors]).sum(axis=1)
    return points


@jit_entry
def _swap(
    vectors: np.ndarray, means: np.ndarray, image_at: np.ndarray, partners: np.ndarray
) -> None:
    """Swap each cell's image with its partners', where that suits both local means better."""
    for cell in range(len(image_at)):
        for other in partners[cell]:
            if other >= 0:
                own, theirs, gain = image_at[cell], image_at[other], np.float32(0)
                for axis in range(vectors.shape[1]):
                    change = vectors[theirs, axis] - vectors[own, axis]
                    gain += change * (means[cell, axis] - means[other, axis])
                if gain > 0:
                    image_at[cell], image_at[other] = theirs, own
