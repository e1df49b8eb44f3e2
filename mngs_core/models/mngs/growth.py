"""Give new components and clusters to images that fit the mixture badly and lie close together.

They show a subject that the fit set lacked: a rare one, or one that arrived after the fit.
The cosines here are those of strongly whitened directions, in which a new subject stands out most.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from mngs_core.models.kmeans import fit_centres, nearest_centres
from mngs_core.models.mngs import directions as dirs
from mngs_core.models.mngs.components import shrink
from mngs_core.models.mngs.mixture import DirectionMixture
from mngs_core.models.mngs.tree import ClusterTree, group_shares
from mngs_core.settings import MAX_COMPONENTS, Settings

MIN_IMAGES = 5
"""Distinct images that make a subject. Fewer stay in the cluster that is nearest to each."""
MISFIT_COSINE = 0.45
"""An image fits badly if its cosine with every component's mean direction is below this."""
FAR = 4
"""So does one this many variances from its component, on average. That tells among few subjects."""
GROUP_COSINE = 0.35
"""Groups of such images merge while the mean cosine between their images is above this."""
CHANCE_COSINE = 0.75
"""A group of n images needs this over n more, since a few strays can lie close by chance."""
SAME_COMPONENT_COSINE = 0.6
"""A group needs no component if its mean direction has this cosine with an existing one's."""
SAME_CLUSTER_COSINE = 0.4
"""A group joins a cluster with whose mean direction it has this cosine; less at coarser levels."""
COPY_COSINE, BURST_SHARE = 0.98, 0.05
"""Above this cosine two images count as one, unless such copies are this share of the fit set."""
# Images that are linked at once. Average linkage costs their square.
_BATCH = 2000


@dataclass(frozen=True, eq=False)
class Clustering:
    """Everything that takes a code to its clusters."""

    mixture: DirectionMixture
    tree: ClusterTree
    cluster_of: np.ndarray
    """(K,), each component's cluster."""


def may_grow(settings: Settings) -> bool:
    """Say whether components and clusters may be added: not where their number was given."""
    return not (settings.components or settings.clusters)


def find_misfits(mixture: DirectionMixture, codes: np.ndarray) -> np.ndarray:
    """Flag the codes (n, D) that are far from every component."""
    centres, flags = mixture.whiten(mixture.means), np.empty(len(codes), bool)
    for top in range(0, len(codes), _BATCH):
        rows = slice(top, top + _BATCH)
        points = mixture.embed(codes[rows])
        cosines = mixture.whiten(points) @ centres.T
        nearest = cosines.argmax(axis=1)
        deviations = np.square(points - mixture.means[nearest]) / mixture.covariances[nearest]
        flags[rows] = (cosines.max(axis=1) < MISFIT_COSINE) | (deviations.mean(axis=1) > FAR)
    return flags


def grow(clustering: Clustering, codes: np.ndarray, fresh: np.ndarray) -> Clustering:
    """Add a component for each group among the codes (n, D) of misfits that has a `fresh` one.

    Existing components and clusters keep their numbers. With no such group, `clustering` itself
    is returned.
    """
    points = clustering.mixture.embed(codes)
    groups = _close_groups(
        clustering.mixture.whiten(points), fresh, clustering.mixture.counts.sum()
    )
    for rows in sorted(groups, key=len, reverse=True):
        if len(clustering.cluster_of) < MAX_COMPONENTS:
            clustering = _add_group(clustering, points[rows])
    return clustering


def _close_groups(directions: np.ndarray, fresh: np.ndarray, n_fitted: int) -> Iterator[np.ndarray]:
    """Yield the rows of each group that is large enough, by average linkage in batches."""
    if len(directions) < MIN_IMAGES:
        return
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.spatial.distance import squareform

    centres = fit_centres(directions, 1 + len(directions) // _BATCH, np.random.default_rng(0))
    for batch in _split_by(nearest_centres(directions, centres)):
        rows = batch[: 2 * _BATCH]
        if len(rows) < MIN_IMAGES or not fresh[rows].any():
            continue
        distances = np.maximum(1 - directions[rows] @ directions[rows].T, 0)
        merges = linkage(squareform(distances, checks=False), "average")
        for group in _split_by(fcluster(merges, 1 - GROUP_COSINE, "distance")):
            members = rows[group]
            if fresh[members].any() and _is_subject(directions[members], n_fitted):
                yield members


def _is_subject(directions: np.ndarray, n_fitted: int) -> bool:
    """Say whether a group is large and close enough, once its near copies are set aside."""
    if len(directions) < MIN_IMAGES:
        return False
    distinct = directions[dirs.closest_earlier(directions) < COPY_COSINE]
    if len(directions) - len(distinct) >= BURST_SHARE * n_fitted:
        return True
    n = len(distinct)
    return n >= MIN_IMAGES and _mean_cosine(distinct) >= GROUP_COSINE + CHANCE_COSINE / n


def _mean_cosine(directions: np.ndarray) -> float:
    """Return the mean cosine between two different rows."""
    n, mean = len(directions), directions.mean(axis=0)
    return (n * float(mean @ mean) - 1) / (n - 1)


def _add_group(clustering: Clustering, points: np.ndarray) -> Clustering:
    """Add a Gaussian for these points (n, d), in a new cluster if none is like them."""
    mixture, tree, cluster_of = clustering.mixture, clustering.tree, clustering.cluster_of
    directions = mixture.whiten(points)
    n, mean = len(points), directions.mean(axis=0)
    # The mean of a few directions is too long, by their noise. This is its unbiased length.
    length = np.sqrt(max(_mean_cosine(directions), GROUP_COSINE))
    cosines = mixture.whiten(mixture.means) @ mean / length
    deviations = np.square(points.mean(axis=0) - mixture.means) / mixture.covariances
    far = deviations.mean(axis=1).min() > FAR
    if cosines.max() >= SAME_COMPONENT_COSINE and not far:
        return clustering
    # It joins the tree at the finest level that has a group like it; failing that, at the top.
    parent, height, cluster = int(cosines.argmax()), tree.levels[0] + 0.25, cluster_of.max() + 1
    for level in range(tree.level - int(far), -1, -1):
        groups = tree.groups(level)
        alike = mixture.whiten(group_shares(mixture.counts, groups) @ mixture.means) @ mean / length
        if alike.max() >= SAME_CLUSTER_COSINE / (1 + tree.level - level):
            parent = int(np.where(groups == alike.argmax(), cosines, -2).argmax())
            height = tree.levels[level] - 0.25
            cluster = cluster_of[parent] if level == tree.level else cluster
            break

    pooled = np.average(mixture.covariances, axis=0, weights=mixture.weights)
    weights = np.append(mixture.weights, n / max(mixture.counts.sum(), n))
    counts = np.append(mixture.counts, n)
    covariance = shrink(points.var(axis=0)[None], np.array([n]), pooled)
    return Clustering(
        replace(
            mixture,
            weights=weights / weights.sum(),
            means=np.vstack([mixture.means, points.mean(axis=0)]),
            covariances=np.vstack([mixture.covariances, covariance]),
            counts=counts,
        ),
        replace(
            tree,
            parents=np.append(tree.parents, parent),
            heights=np.append(tree.heights, height),
            counts=counts,
        ),
        np.append(cluster_of, cluster).astype(np.int32),
    )


def _split_by(labels: np.ndarray) -> list[np.ndarray]:
    """Return the rising positions of each label."""
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)
