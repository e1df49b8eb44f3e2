"""The default merge stage: a tree over the components, and the levels at which to cut it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from mngs_core.models.linalg import unit_rows
from mngs_core.models.mngs.components import ComponentGraph
from mngs_core.models.mngs.spectral import number_by_size, walk_spectrum

if TYPE_CHECKING:
    from scipy.sparse import csc_array

DISTANCE_WEIGHT = 0.5
"""The weight of the distance between two components, against 1 for their place in the graph."""
MIN_SCORE = 0.1
"""If no cut scores this much, the images show no groups, and make one cluster."""
CHANCE_IMAGES, CHANCE_SILHOUETTE = 300, 2.2
"""Up to so many images fall into groups by chance, whose silhouette is below this over √N."""
CLEAR_SILHOUETTE = 0.4
"""Groups with this silhouette are taken as real, however few the images."""
LEVEL_RATIOS = 2, 4
"""A level has between these many times the groups of the next coarser one."""
SMALL_CLUSTER = 3
"""A cluster of this many images has half its silhouette: any few neighbours look like a group."""
# The shares of the links within groups between which these turn from leaky into closed.
_CLOSED_SHARE = 0.95, 0.99
# The share of each component's links that is spread evenly, so that the graph is connected.
_TELEPORT = 0.01
# About this many leading eigenvectors weigh alike. Later ones weigh by the inverse of their rank.
_LEADING_MODES = 4
_CUTS_TRIED = 32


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
    parents, heights, best, score = _average_linkage(graph, affinities)
    roots, labels = np.unique(_roots(parents, heights, best), return_inverse=True)
    sizes = np.bincount(labels, graph.masses)
    upper_parents, upper_heights = _link(
        _ward_costs(affinities, graph.masses, labels), sizes, ward=True
    )
    parents[roots], heights[roots] = roots[upper_parents], upper_heights + k - best

    chosen, (least, most) = min(clusters or (best if score else 1), k), LEVEL_RATIOS
    groups = [chosen]
    while groups[0] > 2:
        span = max(groups[0] // most, 2), max(groups[0] // least, 2)
        groups.insert(0, _best_cut(graph, parents, heights, *span)[0])
    while least * groups[-1] <= k:
        span = least * groups[-1], min(most * groups[-1], k)
        groups.append(_best_cut(graph, parents, heights, *span)[0])
    levels = k - np.array(groups) + 0.5
    return ClusterTree(parents, heights, counts, levels, groups.index(chosen))


def best_score(graph: ComponentGraph) -> float:
    """Return the score of the tree's best cut: 0 if that is due to chance."""
    return _average_linkage(graph, _affinities(graph))[-1]


def _average_linkage(
    graph: ComponentGraph, affinities: np.ndarray
) -> tuple[np.ndarray, np.ndarray, int, float]:
    """Return parents and heights, then the best cut's number of groups and its score."""
    parents, heights = _link(-affinities, graph.masses, ward=False)
    if len(parents) == 1:
        return parents, heights, 1, 0.0
    best, score = _best_cut(graph, parents, heights, 2, len(parents))
    chance = _is_chance(graph, _roots(parents, heights, best), score)
    return parents, heights, best, 0.0 if chance else score


def _best_cut(
    graph: ComponentGraph, parents: np.ndarray, heights: np.ndarray, fewest: int, most: int
) -> tuple[int, float]:
    """Return the number of groups in this range that scores best, and its score."""
    scores: dict[int, float] = {}
    for _ in range(2):  # the second round looks between the best cut's neighbours
        tried = np.unique(np.rint(np.geomspace(fewest, most, _CUTS_TRIED)).astype(int)).tolist()
        for count in set(tried) - set(scores):
            scores[count] = score_groups(graph, _roots(parents, heights, count))
        best = int(np.argmax([scores[count] for count in tried]))
        fewest, most = tried[max(best - 1, 0)], tried[min(best + 1, len(tried) - 1)]
    return tried[best], scores[tried[best]]


def score_groups(graph: ComponentGraph, labels: np.ndarray) -> float:
    """Score two or more groups of components: their mean silhouette times their modularity.

    Alone, the silhouette would settle for two broad halves, and modularity would cut up a large
    subject and join small ones.
    """
    labels = np.unique(labels, return_inverse=True)[1]
    sizes = np.bincount(labels, graph.masses)[labels]
    each = _silhouettes(graph.centres, graph.spreads, graph.masses, labels)
    silhouette = np.average(each * sizes / (sizes + SMALL_CLUSTER), weights=graph.masses).clip(0)
    total = graph.links.sum()
    inside = graph.links.sum(where=labels[:, None] == labels) / total
    expected = np.square(np.bincount(labels, graph.links.sum(axis=1)) / total).sum()
    # C groups have a modularity of 1 - 1/C at most, which counts against a very small C. Groups
    # that lie far apart and share no links are excused that. The halves of a broad trend are not.
    excuse = np.interp(inside, _CLOSED_SHARE, (-0.5, silhouette**3))
    return float(silhouette * max(inside - expected, 0) / (1 - 1 / (labels.max() + 1)) ** excuse)


def _is_chance(graph: ComponentGraph, labels: np.ndarray, score: float) -> bool:
    """Say whether the best cut is no more than the images of one subject would show."""
    n = graph.masses.sum()
    if score < MIN_SCORE or n > CHANCE_IMAGES:
        return score < MIN_SCORE
    counted = graph.image_masses > 0
    masses = graph.image_masses[counted]
    labels = np.unique(labels[graph.image_components[counted]], return_inverse=True)[1]
    each = _silhouettes(graph.images[counted], None, masses, labels)
    return np.average(each, weights=masses) < min(CHANCE_SILHOUETTE / np.sqrt(n), CLEAR_SILHOUETTE)


def _silhouettes(
    centres: np.ndarray, spreads: np.ndarray | None, masses: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    """Return each component's silhouette in its group, by mean squared distances of images.

    Without `spreads`, the rows are single images, which are not compared with themselves.
    """
    rows, shares = np.arange(len(labels)), group_shares(masses, labels)
    squares = np.vecdot(centres, centres) + (0 if spreads is None else spreads)
    distances = squares[:, None] + shares @ squares - 2 * centres @ (shares @ centres).T
    within = distances[rows, labels] / (1 - shares.sum(axis=0) + 1e-6 if spreads is None else 1)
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
