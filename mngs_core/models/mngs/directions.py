"""Directions: codes in a form whose cosines mean something, and the neighbour graph on them.

Distances between raw codes say little, since a few broad trends such as overall colour drown the
rest. A code's *direction* is its unit vector after the kernel's principal components are whitened.
"""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from scipy.sparse import csr_array

NEIGHBOURS = 24
MILD_WHITENING, STRONG_WHITENING = 0.25, 0.85
"""0 would leave the principal components their variances; 1 would make them equal."""
SMOOTHING_STEPS = 4
"""Steps of a random walk on the graph. They average away what is particular to one image."""
SHRINKAGE = 0.3
"""Added to each variance within neighbourhoods, as a share of their mean."""
ONE_WAY_WEIGHT = 0.25
"""The weight of a link that one image chose, against 1 for a link that both chose."""
# The ratio of consecutive variances above which the spectrum has a gap.
_CLIFF = 1.5
# Cosines between which an image turns from distinct into a near copy.
_NEAR_COPY = 0.88, 0.92
# Cosines between which two images come to belong to one burst.
_SAME_BURST = 0.75, 0.85
# Shares of the collection between which a burst of near copies turns into a subject.
_SUBJECT_SHARE = 0.05, 0.07
_SHARE_SAMPLE = 1500
_GROUP = 16
_ROWS = 256


def kernel_axes(centred: np.ndarray, basis: np.ndarray, whitening: float) -> np.ndarray:
    """Return the matrix from centred codes to the kernel's principal components, largest first.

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


def closest_earlier(directions: np.ndarray) -> np.ndarray:
    """Return each row's largest cosine with a row above it, or 0."""
    closest = np.empty(len(directions), np.float32)
    for top in range(0, len(directions), _ROWS):
        rows = slice(top, top + _ROWS)
        cosines = directions[rows] @ directions[: rows.stop].T
        cosines[:, top:] = np.tril(cosines[:, top:], -1)
        closest[rows] = cosines.max(axis=1)
    return closest


def count_groups(directions: np.ndarray, cosine: float) -> int:
    """Count about how many rows have less than this cosine with every row above."""
    head, rest = directions[:_SHARE_SAMPLE], directions[_SHARE_SAMPLE:]
    # Most rows are like one of the first, and are compared no further.
    unlike = rest[(rest @ head.T).max(axis=1) < cosine]
    return int(np.count_nonzero(closest_earlier(np.vstack([head, unlike])) < cosine))


def image_masses(directions: np.ndarray) -> np.ndarray:
    """Return how much each image counts in the fit, so that a burst of near copies counts once.

    The copies would be their own only neighbours, and so make a cluster. A burst that is a good
    share of the collection deserves that, and counts in full.
    """
    masses = 1 - _ramp(closest_earlier(directions), *_NEAR_COPY)
    copies = np.flatnonzero(masses < 1)
    for top in range(0, len(copies), _ROWS):
        rows = copies[top : top + _ROWS]
        share = _ramp(directions[rows] @ directions[:_SHARE_SAMPLE].T, *_SAME_BURST).mean(axis=1)
        masses[rows] = np.maximum(masses[rows], _ramp(share, *_SUBJECT_SHARE))
    return masses


def neighbour_graph(directions: np.ndarray, masses: np.ndarray) -> csr_array:
    """Return the weights (n, n) of the links from each image to its nearest neighbours.

    A weight fades to 0 at the last neighbour, so that nothing jumps when rounding swaps one for
    another. A near copy has links, but no image links to it.
    """
    from scipy.sparse import csr_array, diags_array

    n, distinct = len(directions), int(masses.sum())
    k = min(NEIGHBOURS + 1, max(distinct // 8, 9), n)
    numbers, cosines = nearest_directions(directions, directions * masses[:, None], k)
    # The images of a small subject also list strangers, whose cosines are far below the best.
    closeness = np.clip(cosines / np.maximum(np.sort(cosines)[:, [-min(3, k)]], 1e-6), 0.01, 1)
    weights = fading_weights(cosines, min(3, k)) * closeness * masses[numbers]
    chosen = csr_array((weights.ravel(), numbers.ravel(), np.arange(n + 1) * k), (n, n))
    returned = (diags_array(masses) @ chosen).T
    return chosen.multiply(returned).sqrt() + ONE_WAY_WEIGHT * (chosen + returned)


def smooth(graph: csr_array, points: np.ndarray) -> np.ndarray:
    """Return the mean of the points (n, d) at which a random walk from each one ends."""
    degrees = graph.sum(axis=1)[:, None] + 1e-30
    for _ in range(SMOOTHING_STEPS):
        points = graph @ points / degrees
    return points


def neighbourhood_whitening(directions: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """Return the matrix (d, d) that whitens the differences between images and their neighbours.

    As in discriminant analysis, what varies within a subject, such as pose, then counts less.
    """
    offsets = directions - smooth(neighbour_graph(directions, masses), directions)
    scatter = (offsets.T * masses).astype(np.float64) @ offsets / masses.sum()
    variances, axes = np.linalg.eigh(scatter)
    return axes / np.sqrt(variances + SHRINKAGE * variances.mean() + 1e-6)


def nearest_directions(
    directions: np.ndarray, candidates: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return each direction's nearest candidates and their cosines, both (n, k), in no order."""
    numbers = np.empty((len(directions), k), np.intp)
    cosines = np.empty((len(directions), k), np.float32)
    padded = np.pad(candidates, ((0, -len(candidates) % _GROUP), (0, 0)))
    for top in range(0, len(directions), _ROWS):
        rows = slice(top, top + _ROWS)
        block = directions[rows].astype(np.float32) @ padded.T
        block[:, len(candidates) :] = -np.inf
        numbers[rows] = _largest(block, k)
        cosines[rows] = np.take_along_axis(block, numbers[rows], axis=1)
    return numbers, cosines


def fading_weights(cosines: np.ndarray, full: int) -> np.ndarray:
    """Give each row's `full` largest cosines the weight 1, falling linearly to 0 at its least."""
    ranked = np.sort(cosines, axis=1)
    least, last_full = ranked[:, :1], ranked[:, [-full]]
    return np.minimum((cosines - least + 1e-6) / (last_full - least + 1e-6), 1)


def _largest(block: np.ndarray, k: int) -> np.ndarray:
    """Return the columns of each row's k largest values, which lie in the k best groups."""
    groups = block.shape[1] // _GROUP
    if groups <= 2 * k:
        return np.argpartition(block, -k, axis=1)[:, -k:]
    maxima = block.reshape(len(block), _GROUP, groups).max(axis=1)
    best = np.argpartition(maxima, -k, axis=1)[:, -k:]
    columns = (best[:, None] + groups * np.arange(_GROUP)[:, None]).reshape(len(block), -1)
    values = block.take(columns + block.shape[1] * np.arange(len(block))[:, None])
    return np.take_along_axis(columns, np.argpartition(values, -k, axis=1)[:, -k:], axis=1)


def _ramp(values: np.ndarray, low: float, high: float) -> np.ndarray:
    return np.clip((values - low) / (high - low), 0, 1)
