"""Where the mixture looks: a diffusion map of the codes, which extends to any new code.

Distances between raw codes say little, since a few broad trends such as overall colour drown the
rest. So a code first becomes a *direction*, in which the kernel's principal components count almost
alike. Its *point* is then the mean of the coordinates of the *anchors* nearest in direction.
Anchors are images of the fit set, and their coordinates are the slowest modes of a random walk
between neighbouring anchors.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mngs_core.models.linalg import unit_rows

MAX_ANCHORS = 10_000
NEIGHBOURS = 24
WHITENING = 0.85
"""0 leaves the principal components their variances; 1 makes them equal."""
_CLIFF = 1.5
_NEAR_COPY = 0.88, 0.92
_GOOD_SHARE = 0.05, 0.07
_GROUP = 16
_WALK_STEPS = 20
_SPARE_MODES = 24
_SAMPLE = 1500
_ROWS = 256


@dataclass(frozen=True, eq=False)
class DiffusionMap:
    """The map from a code to its point. Without anchors it is only the affine part."""

    origin: np.ndarray
    """(D,), subtracted from a code."""
    transform: np.ndarray
    """(D, r), applied next."""
    anchors: np.ndarray | None
    """(A, r), directions; shorter than 1 for an anchor that is almost a copy of another."""
    coordinates: np.ndarray | None
    """(A, d)."""

    def embed(self, codes: np.ndarray) -> np.ndarray:
        """The points (n, d) of codes (n, D)."""
        mapped = (codes - self.origin) @ self.transform
        if self.anchors is None or self.coordinates is None:
            return mapped
        return unit_rows(_blend(self.coordinates, *_nearest(unit_rows(mapped), self.anchors)))

    def ties(self, shares: Callable[[np.ndarray], np.ndarray]) -> np.ndarray | None:
        """How strongly neighbouring anchors tie two groups together, (K, K).

        ``shares`` gives points' membership (n, K) in the groups. ``None`` without anchors.
        """
        if self.anchors is None or self.coordinates is None:
            return None
        members, sample = shares(unit_rows(self.coordinates)), self.anchors[:_SAMPLE]
        numbers, weights = _nearest(unit_rows(sample), self.anchors)
        weights *= np.linalg.norm(sample, axis=1, keepdims=True)
        ties = members[: len(sample)].T @ _blend(members, numbers, weights)
        np.fill_diagonal(ties, 0)
        return ties + ties.T


def fit_identity(codes: np.ndarray) -> tuple[DiffusionMap, np.ndarray]:
    """The paper's choice, the codes themselves (centred, which no density notices)."""
    embedding = DiffusionMap(
        codes.mean(axis=0, dtype=np.float64), np.eye(codes.shape[1]), None, None
    )
    return embedding, embedding.embed(codes)


def fit_diffusion(
    codes: np.ndarray, basis: np.ndarray, dimensions: int, rng: np.random.Generator
) -> tuple[DiffusionMap, np.ndarray]:
    """The diffusion map of the fit set's codes, and their points. ``basis`` is B."""
    origin = codes.mean(axis=0, dtype=np.float64)
    centred = codes - origin
    transform = kernel_axes(centred, basis)
    directions = unit_rows(centred @ transform).astype(np.float32)
    rows = rng.permutation(len(codes))[:MAX_ANCHORS]
    novelty = _novelty(directions[rows])
    rows, novelty = rows[novelty > 0], novelty[novelty > 0, None]
    anchors = directions[rows] * novelty
    numbers, weights = _nearest(directions, anchors)
    coordinates = _slow_modes(numbers[rows], weights[rows] * novelty, anchors, dimensions, rng)
    points = unit_rows(_blend(coordinates, numbers, weights))
    return DiffusionMap(origin, transform, anchors, coordinates), points


def kernel_axes(centred: np.ndarray, basis: np.ndarray, whitening: float = WHITENING) -> np.ndarray:
    """The matrix from centred codes to the centred kernel's principal components, largest first.

    B times a code is close to the image's column of S, whichever B the solver came upon.
    """
    B = basis - basis.mean(axis=0, dtype=np.float64)
    values, vectors = np.linalg.eigh(B.T @ B)
    root = vectors * np.sqrt(np.maximum(values, 0))
    squares, axes = np.linalg.eigh(root.T @ (centred.T @ centred) @ root)
    variances, axes = np.sqrt(np.maximum(squares[::-1], 0)) / len(B), axes[:, ::-1]
    if variances[0] < 1e-6:  # equal images, whose codes differ by rounding alone
        return np.zeros((len(root), 1))
    variances = variances + 1e-3 * variances[0]  # so that whitening does not raise mere rounding
    # Whitening removes the spectrum's steady decline but spares its cliffs: above a cliff lie the
    # few components that part distinct groups, and the many below would drown them.
    cliffs = np.append(np.maximum(variances[:-1] / variances[1:] / _CLIFF, 1), 1)
    heights = np.cumprod(cliffs[::-1])[::-1]
    return root @ axes * np.sqrt((heights / variances) ** whitening / variances)


def _novelty(directions: np.ndarray) -> np.ndarray:
    """0 for a row with a near copy above it, rising to 1 without a jump that rounding could cross.

    A burst of near copies would be its own only neighbours: an island that takes up a whole mode.
    One that is a good share of the collection deserves that, and is spared.
    """
    novelty = np.empty(len(directions), np.float32)
    for top in range(0, len(directions), _ROWS):
        rows = slice(top, top + _ROWS)
        share = _ramp(directions[rows] @ directions[:_SAMPLE].T, *_NEAR_COPY).mean(axis=1)
        cosines = directions[rows] @ directions[: rows.stop].T
        cosines[:, top:] = np.tril(cosines[:, top:], -1)
        copied = _ramp(cosines.max(axis=1), *_NEAR_COPY)
        novelty[rows] = np.maximum(1 - copied, _ramp(share, *_GOOD_SHARE))
    return novelty


def _ramp(values: np.ndarray, low: float, high: float) -> np.ndarray:
    return np.clip((values - low) / (high - low), 0, 1)


def _nearest(directions: np.ndarray, anchors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each direction's nearest anchors and their weights, both (n, k).

    A weight is the cosine. Past the nearest third it fades, to 0 at the last, so that nothing jumps
    when rounding swaps one neighbour for another.
    """
    n = len(anchors)
    k = min(NEIGHBOURS, max(n // 40, min(n // 5, 10), 5), n)
    numbers = np.empty((len(directions), k), np.intp)
    cosines = np.empty((len(directions), k), np.float32)
    padded = np.pad(anchors, ((0, -n % _GROUP), (0, 0)))
    for top in range(0, len(directions), _ROWS):
        rows = slice(top, top + _ROWS)
        block = directions[rows].astype(np.float32) @ padded.T
        block[:, n:] = -np.inf
        numbers[rows] = _largest(block, k)
        cosines[rows] = np.take_along_axis(block, numbers[rows], axis=1)
    ranked = np.sort(cosines, axis=1)
    last, third = ranked[:, :1], ranked[:, [-max(k // 3, 1)]]
    fading = np.minimum((cosines - last + 1e-6) / (third - last + 1e-6), 1)
    return numbers, fading * np.maximum(cosines, 0.01)


def _largest(block: np.ndarray, k: int) -> np.ndarray:
    """The columns of each row's k largest values. They lie in the k groups with the best maxima."""
    groups = block.shape[1] // _GROUP
    if groups <= 2 * k:
        return np.argpartition(block, -k, axis=1)[:, -k:]
    maxima = block.reshape(len(block), _GROUP, groups).max(axis=1)
    best = np.argpartition(maxima, -k, axis=1)[:, -k:]
    columns = (best[:, None] + groups * np.arange(_GROUP)[:, None]).reshape(len(block), -1)
    values = block.take(columns + block.shape[1] * np.arange(len(block))[:, None])
    return np.take_along_axis(columns, np.argpartition(values, -k, axis=1)[:, -k:], axis=1)


def _slow_modes(
    numbers: np.ndarray,
    weights: np.ndarray,
    anchors: np.ndarray,
    dimensions: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """The walk's leading eigenvectors, each times its eigenvalue, by subspace iteration."""
    from scipy.sparse import csr_array

    n, k = numbers.shape
    links = csr_array((weights.ravel(), numbers.ravel(), np.arange(0, n * k + 1, k)), (n, n))
    links = links + links.T
    roots = np.sqrt(links.sum(axis=1))[:, None]

    def walk(modes: np.ndarray) -> np.ndarray:
        return links @ (modes / roots) / roots

    # Starting from the principal components converges soon. And should the graph fall into more
    # islands than there are modes, islands that look alike still end up near each other.
    modes = rng.standard_normal((n, dimensions + _SPARE_MODES), np.float32)
    shared = min(modes.shape[1], anchors.shape[1])
    modes[:, :shared] = roots * anchors[:, :shared]
    for step in range(_WALK_STEPS):
        modes = walk(modes) + 0.1 * modes  # a little laziness damps the modes that alternate
        if step % 5 == 4:  # also removes the constant mode, which `roots` is
            modes = np.linalg.qr(np.hstack([roots, modes]))[0][:, 1:]
    values, vectors = np.linalg.eigh(modes.T @ walk(modes))
    # A mode that only marks an island is not counted, so that the mainland keeps its share.
    kept = dimensions + np.count_nonzero(values > 0.98)
    slowest = (modes @ vectors * np.maximum(values, 0))[:, ::-1][:, :kept]
    return slowest / roots if n > 1 else np.zeros((1, 1), np.float32)


def _blend(coordinates: np.ndarray, numbers: np.ndarray, weights: np.ndarray) -> np.ndarray:
    points = np.zeros((len(numbers), coordinates.shape[1]))
    for number, weight in zip(numbers.T, weights.T, strict=True):
        points += weight[:, None] * coordinates[number]
    return points
