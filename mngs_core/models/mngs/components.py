"""The default mix stage: many small Gaussians on the directions, and the links between them."""

from dataclasses import dataclass, replace

import numpy as np

from mngs_core.models.kmeans import soft_kmeans
from mngs_core.models.linalg import unit_rows
from mngs_core.models.mngs import directions as dirs
from mngs_core.models.mngs.mixture import RIDGE, DirectionMixture
from mngs_core.settings import MAX_COMPONENTS, Settings

KMEANS_STEPS = 5
MIN_IMAGES = 2.5
"""Distinct images that a component needs, so that a lone odd image or a pair gets none."""
PRIOR_IMAGES = 20
"""The variances of all components together count as this many images in each one's own."""
# A smoothed direction whose cosine with every earlier one is below this starts a new group.
_NEW_GROUP = 0.6
_COMPONENTS_PER_GROUP = 1.5


@dataclass(frozen=True, eq=False)
class ComponentGraph:
    """What the merge needs to know of the K components."""

    links: np.ndarray
    """(K, K), the weight of the neighbour graph's links between and within them."""
    centres: np.ndarray
    """(K, d), the mean of their images' directions, never strongly whitened."""
    spreads: np.ndarray
    """(K,), the mean squared distance from that centre."""
    masses: np.ndarray
    """(K,), their images, with a burst of near copies counted once."""
    images: np.ndarray
    """(n, d), each image's principal components, neither smoothed nor whitened."""
    image_components: np.ndarray
    image_masses: np.ndarray


@dataclass(frozen=True, eq=False)
class Sample:
    """Images of the fit set, in random order."""

    origin: np.ndarray
    """(D,), the fit set's mean code."""
    offsets: np.ndarray
    """(n, D), their codes less that."""
    masses: np.ndarray
    """(n,), how much each counts."""
    raw: np.ndarray
    """(D, d), from an offset to its principal components."""
    strong: np.ndarray
    """(D, d), the same with strong whitening."""

    def head(self, count: int) -> Sample:
        return replace(self, offsets=self.offsets[:count], masses=self.masses[:count])

    def directions(self, transform: np.ndarray) -> np.ndarray:
        return unit_rows(self.offsets @ transform).astype(np.float32)


def fit_components(
    sample: Sample, k: int, settings: Settings, transform: np.ndarray, overview: np.ndarray
) -> tuple[DirectionMixture, ComponentGraph]:
    """Fit about `k` Gaussians to the sample's directions under ``transform`` (D, d).

    k-means on smoothed directions gives the posteriors, and eq. 23 to 25 the Gaussians. The
    distances between components are those under ``overview``.
    """
    rng, masses = np.random.default_rng(settings.seed), sample.masses
    directions = smoothed = sample.directions(transform)
    graph = dirs.neighbour_graph(directions, masses)
    # Smoothing would blur the single images that so many components have to tell apart.
    if k <= len(masses) / MIN_IMAGES:
        smoothed = unit_rows(dirs.smooth(graph, directions))

    if not settings.components:
        groups = dirs.count_groups(smoothed, _NEW_GROUP)
        k = min(max(k, round(_COMPONENTS_PER_GROUP * groups)), int(masses.sum() / 4))
        k = min(max(k, settings.clusters or 1), MAX_COMPONENTS)
    posteriors = soft_kmeans(smoothed, k, rng, steps=KMEANS_STEPS)
    posteriors = _drop_small(posteriors, masses, settings.components or settings.clusters or 1)
    weighted = posteriors * masses[:, None]
    totals = weighted.sum(axis=0) + 1e-12

    means, variances = moments(directions, weighted / totals)
    pooled = totals @ variances / totals.sum() + RIDGE * directions.var(axis=0).mean() + 1e-6
    mixture = DirectionMixture(
        origin=sample.origin,
        transform=transform,
        weights=totals / totals.sum(),
        means=means,
        covariances=shrink(variances, totals, pooled),
        counts=np.maximum(np.rint(posteriors.sum(axis=0)), 1).astype(np.int64),
        scales=np.linalg.lstsq(transform, sample.strong)[0],
    )
    centres, variances = moments(sample.directions(overview), weighted / totals)
    links = weighted.T @ (graph @ posteriors)
    return mixture, ComponentGraph(
        links=(links + links.T) / 2,
        centres=centres,
        spreads=variances.sum(axis=1),
        masses=totals,
        images=(sample.offsets @ sample.raw).astype(np.float32),
        image_components=posteriors.argmax(axis=1),
        image_masses=masses,
    )


def moments(points: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the means and variances (K, d) of groups whose `shares` (n, K) each sum to 1."""
    means = shares.T @ points
    variances = np.maximum(shares.T @ points**2 - means**2, 0)
    return means.astype(np.float32), variances.astype(np.float32)


def shrink(variances: np.ndarray, sizes: np.ndarray, pooled: np.ndarray) -> np.ndarray:
    """Pull the variances (K, d) of groups of these sizes towards the pooled ones (d,)."""
    own = (sizes / (sizes + PRIOR_IMAGES))[:, None]
    return (own * variances + (1 - own) * pooled).astype(np.float32)


def _drop_small(posteriors: np.ndarray, masses: np.ndarray, fewest: int) -> np.ndarray:
    """Drop the components below `MIN_IMAGES`, as long as `fewest` remain."""
    totals = masses @ posteriors
    count = max(np.count_nonzero(totals >= MIN_IMAGES), fewest)
    return posteriors[:, np.sort(np.argsort(-totals, kind="stable")[:count])]
