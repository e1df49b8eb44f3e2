"""The default merge stage: a tree over the components, and the levels at which to cut it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from mngs_core.models.linalg import unit_rows
from mngs_core.models.mngs.components import ComponentGraph
from mngs_core.models.mngs.spectral import number_by_size, walk_spectrum

if TYPE_CHECKING:
    from scipy.sparse import csc_array

DISTANCE_WEIGHT = 0.25
"""The weight of the distance between two components, against 1 for their place in the graph."""
MIN_CLARITY = 0.05
"""If the best cut has less, the images show no groups, and make one cluster."""
FAINT = 0.3
"""Below this clarity the groups shade into each other, and modularity chooses the cuts."""
CHANCE_IMAGES, CHANCE_SILHOUETTE = 300, 2.2
"""Up to so many images fall into groups by chance, whose silhouette is below this over √N."""
CLEAR_SILHOUETTE = 0.4
"""Groups with this silhouette are taken as real, however few the images."""
LEVEL_RATIOS = 2, 4
"""A level has between these many times the groups of the next coarser one."""
LIKENESS_POWER = 3
"""A walk jumps to a component with odds of its mass times this power of their cosine."""
# The share of each component's links that is spread evenly, so that the graph is connected.
_TELEPORT = 0.01
# About this many leading eigenvectors weigh alike. Later ones weigh by the inverse of their rank.
_LEADING_MODES = 12
_CUTS_TRIED = 32
_MAX_MOVES = 10


@dataclass(frozen=True, eq=False)
class ClusterTree:
    """Each component joins the group of its parent at some height."""

    parents: np.ndarray
    """(K,), each an earlier component, except for the first."""
    heights: np.ndarray
    """(K,), which only order the merges; infinite for the first component."""
    counts: np.ndarray
    """(K,), the images that each component was fitted to."""
    levels: np.ndarray
    """The height of each level's cut, coarsest first."""
    level: int
    """The level whose groups are the index's clusters."""

    def groups(self, level: int) -> np.ndarray:
        """Return each component's group (K,) at a level."""
        return self.cut(int(np.count_nonzero(self.heights > self.levels[level])))

    def cut(self, count: int) -> np.ndarray:
        """Return each component's group (K,) among `count`, numbered by falling size."""
        return number_by_size(_roots(self.parents, self.heights, count), self.counts)


def build_tree(
    graph: ComponentGraph, counts: np.ndarray, clusters: int | None = None
) -> ClusterTree:
    """Return the tree over the components.

    The clusters are its best cut, unless their number is given. Average linkage builds the tree up
    to it, and lets subjects be of any size. Ward's linkage goes on, to groups of even size.
    """
    k, affinities = len(counts), _affinities(graph)
    parents, heights, best, found = _average_tree(graph, affinities)
    score = partial(_predictiveness, _walk(graph))
    if found < FAINT:
        score = partial(_modularity, graph.links)
        best = _best_cut(score, parents, heights, min(2, k), k)
    labels = _roots(parents, heights, best)
    parents, heights = _tree_around(affinities, graph.masses, labels)
    if clusters and clusters < best:
        labels = _reassign(affinities, graph.masses, _roots(parents, heights, clusters))
        parents, heights = _tree_around(affinities, graph.masses, labels)

    chosen, (least, most) = min(clusters or (best if found else 1), k), LEVEL_RATIOS
    groups = [chosen]
    while groups[0] > 2:
        span = max(groups[0] // most, 2), max(groups[0] // least, 2)
        groups.insert(0, _best_cut(score, parents, heights, *span))
    while least * groups[-1] <= k:
        span = least * groups[-1], min(most * groups[-1], k)
        groups.append(_best_cut(score, parents, heights, *span))
    levels = k - np.array(groups) + 0.5
    return ClusterTree(parents, heights, counts, levels, groups.index(chosen))


def clarity(graph: ComponentGraph) -> float:
    """Return how clear the groups of the tree's best cut are, up to 1; 0 if they are chance."""
    return _average_tree(graph, _affinities(graph))[-1]


def _average_tree(
    graph: ComponentGraph, affinities: np.ndarray
) -> tuple[np.ndarray, np.ndarray, int, float]:
    """Return average linkage's parents and heights, then its best cut's size and clarity."""
    parents, heights = _link(-affinities, graph.masses, ward=False)
    score, k = partial(_predictiveness, _walk(graph)), len(parents)
    best = _best_cut(score, parents, heights, min(2, k), k)
    return parents, heights, best, _clarity(graph, _roots(parents, heights, best))


def _tree_around(
    affinities: np.ndarray, masses: np.ndarray, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return a tree with these groups as a cut: average linkage within them, Ward's above."""
    _, roots, labels = np.unique(labels, return_index=True, return_inverse=True)
    apart = (np.ptp(affinities) + 1) * (labels[:, None] != labels)
    parents, heights = _link(apart - affinities, masses, ward=False)
    order = np.argsort(roots)  # a parent is an earlier component
    roots, labels = roots[order], np.argsort(order)[labels]
    costs = _ward_costs(affinities, masses, labels)
    upper_parents, upper_heights = _link(costs, np.bincount(labels, masses), ward=True)
    parents[roots], heights[roots] = roots[upper_parents], upper_heights + len(labels) - len(roots)
    return parents, heights


def _reassign(affinities: np.ndarray, masses: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Move components to the nearest group, by kernel k-means. A linkage cannot undo a merge."""
    labels = np.unique(labels, return_inverse=True)[1]
    for _ in range(_MAX_MOVES):
        shares = group_shares(masses, labels)
        products = (shares @ affinities).T
        moved = (products - (shares @ products).diagonal() / 2).argmax(axis=1)
        if len(set(moved)) <= labels.max():
            break
        labels = moved
    return labels


def _walk(graph: ComponentGraph) -> np.ndarray:
    """Return the joint distribution (K, K) of a walk's first and last components.

    It takes a link, jumps to a like component, and takes another link. The links keep it within a
    subject, and the jump joins the kinds of a large one, which share few links.
    """
    degrees, steps = _steps(graph)
    centres = unit_rows(graph.centres)
    jumps = np.maximum(centres @ centres.T, 1e-3) ** LIKENESS_POWER * degrees
    jumps /= jumps.sum(axis=1, keepdims=True)
    return degrees[:, None] * (steps @ jumps @ steps)


def _steps(graph: ComponentGraph) -> tuple[np.ndarray, np.ndarray]:
    """Return each component's share of the links (K,), and the odds (K, K) of where one leads."""
    degrees = graph.links.sum(axis=1) + 1e-9
    return degrees / degrees.sum(), np.maximum(graph.links / degrees[:, None], 1e-12)


def _best_cut(
    score: Callable[[np.ndarray], float],
    parents: np.ndarray,
    heights: np.ndarray,
    fewest: int,
    most: int,
) -> int:
    """Return the number of groups in this range whose labels (K,) score best."""
    scores: dict[int, float] = {}
    for _ in range(2):  # the second round looks between the best cut's neighbours
        tried = np.unique(np.rint(np.geomspace(fewest, most, _CUTS_TRIED)).astype(int)).tolist()
        for count in set(tried) - set(scores):
            scores[count] = score(_roots(parents, heights, count))
        best = int(np.argmax([scores[count] for count in tried]))
        fewest, most = tried[max(best - 1, 0)], tried[min(best + 1, len(tried) - 1)]
    return tried[best]


def _predictiveness(walk: np.ndarray, labels: np.ndarray) -> float:
    """Return I / √H: how much a walk's first group tells of its last, over the groups' entropy.

    With the walk's end standing in for the unknown subjects, this is the groups' normalised mutual
    information with them, but for a constant.
    """
    information, entropy = _information(walk, labels)
    return information / np.sqrt(entropy + 1e-6)


def _modularity(links: np.ndarray, labels: np.ndarray) -> float:
    shares = _by_group(links, labels)
    return shares.trace() - shares.sum(axis=0) @ shares.sum(axis=1)


def _by_group(weights: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return each pair of groups' share (C, C) of the weights (K, K)."""
    labels = np.unique(labels, return_inverse=True)[1]
    count = labels.max() + 1
    sums = np.bincount((count * labels[:, None] + labels).ravel(), weights.ravel())
    return sums.reshape(count, count) / sums.sum()


def _information(walk: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """Return the mutual information of a walk's first and last groups, and the first's entropy."""
    from scipy.special import entr

    joint = _by_group(walk, labels)
    first, last, both = (entr(p).sum() for p in (joint.sum(axis=1), joint.sum(axis=0), joint))
    return first + last - both, first


def _clarity(graph: ComponentGraph, labels: np.ndarray) -> float:
    """Return the share of the groups' entropy that is still known after four links, or 0."""
    degrees, steps = _steps(graph)
    information, entropy = _information(degrees[:, None] * np.linalg.matrix_power(steps, 4), labels)
    if information <= MIN_CLARITY * entropy or not labels.any() or _is_chance(graph, labels):
        return 0.0
    return information / entropy


def _is_chance(graph: ComponentGraph, labels: np.ndarray) -> bool:
    """Say whether groups are no more than a few images of one subject would show."""
    n = graph.masses.sum()
    if n > CHANCE_IMAGES:
        return False
    counted = graph.image_masses > 0
    masses = graph.image_masses[counted]
    labels = np.unique(labels[graph.image_components[counted]], return_inverse=True)[1]
    each = _silhouettes(graph.images[counted], masses, labels)
    return np.average(each, weights=masses) < min(CHANCE_SILHOUETTE / np.sqrt(n), CLEAR_SILHOUETTE)


def _silhouettes(points: np.ndarray, masses: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return each point's silhouette in its group, by mean squared distances."""
    rows, shares = np.arange(len(labels)), group_shares(masses, labels)
    squares = np.vecdot(points, points)
    distances = squares[:, None] + shares @ squares - 2 * points @ (shares @ points).T
    within = distances[rows, labels] / (1 - shares.sum(axis=0) + 1e-6)
    distances[rows, labels] = np.finfo(np.float32).max
    between = distances.min(axis=1)
    return (between - within) / (np.maximum(between, within) + 1e-30)


def _affinities(graph: ComponentGraph) -> np.ndarray:
    """Return how alike the components are, (K, K), by the graph's spectrum and by distance.

    Spectral clustering into C groups compares the first C eigenvectors. Weights that fall with
    their rank serve every C at once. Distance orders the groups that no link connects.
    """
    degrees = graph.links.sum(axis=1, dtype=np.float64) + 1e-9
    values, vectors = walk_spectrum(
        graph.links + _TELEPORT * np.outer(degrees, degrees) / degrees.sum()
    )
    ranks = np.arange(1, len(values)) + _LEADING_MODES
    places = unit_rows(vectors[:, 1:] * np.maximum(values[1:], 0) ** 2 / np.sqrt(ranks))
    squares = graph.spreads + np.vecdot(graph.centres, graph.centres)
    distances = squares[:, None] + squares - 2 * graph.centres @ graph.centres.T
    shares = graph.masses / graph.masses.sum()
    return places @ places.T - DISTANCE_WEIGHT * distances / (shares @ distances @ shares + 1e-30)


def _ward_costs(affinities: np.ndarray, masses: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the rise in the sum of squares, (C, C), if two groups of components were merged."""
    shares, sizes = group_shares(masses, labels), np.bincount(labels, masses)
    products = shares @ (shares @ affinities).T
    distances = products.diagonal()[:, None] + products.diagonal() - products - products.T
    return distances * np.outer(sizes, sizes) / (sizes[:, None] + sizes)


def group_shares(masses: np.ndarray, labels: np.ndarray) -> csc_array:
    """Return the matrix (C, n) that averages rows within their groups."""
    from scipy.sparse import csc_array

    weights = (masses / np.bincount(labels, masses)[labels]).astype(np.float32)
    return csc_array((weights, labels, np.arange(len(labels) + 1)))


def _link(costs: np.ndarray, masses: np.ndarray, *, ward: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's parent, and the step (from 1) at which it joins that one's group.

    This is average or Ward's linkage. SciPy's takes no weights.
    """
    k, masses = len(masses), masses.copy()
    parents, heights = np.zeros(k, np.int32), np.full(k, np.inf)
    np.fill_diagonal(costs, np.inf)
    nearest, rows = costs.argmin(axis=1), np.arange(k)
    for step in range(1, k):
        first = costs[rows, nearest].argmin()
        kept, gone = sorted((first, nearest[first]))
        parents[gone], heights[gone] = kept, step
        others = masses * ward  # Lance and Williams's formula
        merged = (masses[kept] + others) * costs[kept] + (masses[gone] + others) * costs[gone]
        masses[kept] += masses[gone]
        costs[kept] = costs[:, kept] = (merged - others * costs[kept, gone]) / (
            masses[kept] + others
        )
        costs[gone] = costs[:, gone] = np.inf
        stale = np.isinf(heights) & ((nearest == kept) | (nearest == gone) | (rows == kept))
        nearest[stale] = costs[stale].argmin(axis=1)
    return parents, heights


def _roots(parents: np.ndarray, heights: np.ndarray, count: int) -> np.ndarray:
    """Return the first component of each one's group, once all but `count` groups have merged."""
    roots, highest = parents.copy(), np.argsort(-heights, kind="stable")[:count]
    roots[highest] = highest
    while not np.array_equal(further := roots[roots], roots):
        roots = further
    return roots
