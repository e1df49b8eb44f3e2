"""How strange each image is: how far it lies from its neighbours, and how unlike them it is."""

from typing import TYPE_CHECKING

import numpy as np

from mngs_core.curation.audit.neighbours import Neighbourhood

if TYPE_CHECKING:
    from mngs_core.search.searcher import Searcher

# The standard deviation of a normal distribution, over its median absolute deviation.
NORMAL_MAD = 1.4826
# Not the very nearest neighbours, or a strange image and its copy would make each other look usual.
COMPARED = slice(3, None, 4)
# Beside the distance, both in standard deviations.
DISSIMILARITY_WEIGHT = 0.25
# Features are 40 times the size of int8 codes. A larger collection has them read only for this
# many suspects, and for a sample that tells what is usual.
MAX_SUSPECTS, SAMPLE = 50_000, 4096
# A lower fused score says nothing more, and its logarithm would outweigh all else.
_LEAST_SCORE = 0.01
_BLOCK = 256


def outlier_scores(index: Searcher, near: Neighbourhood) -> np.ndarray:
    """Return each row's score, in robust standard deviations from the median image's."""
    from mngs_core.curation.audit.kernels import mean_products

    collection = index.collection
    rows = np.flatnonzero(collection.live)
    sample = sample_of(index)
    compared = np.ascontiguousarray(near.neighbours[:, COMPARED])
    products = mean_products(near.codes, near.steps, compared)
    dissimilarity = robust_z(-np.log(np.maximum(products, _LEAST_SCORE)), sample)
    suspicion = DISSIMILARITY_WEIGHT * dissimilarity

    # The int8 codes will not do alone: much of what makes an image strange is what PCA leaves out.
    if len(rows) > MAX_SUSPECTS:
        rows = np.union1d(
            sample, rows[np.argpartition(-suspicion[rows], MAX_SUSPECTS)][:MAX_SUSPECTS]
        )
    fusion, distances = index.ranker.fusion, np.full(len(collection.live), np.nan)
    distances[rows] = mean_distances(index, near, rows, fusion.weights / fusion.bandwidths)
    distances, unread = robust_z(distances, sample), np.isnan(distances)
    slope = distances[sample] @ suspicion[sample] / (suspicion[sample] @ suspicion[sample] or 1)
    distances[unread] = slope * suspicion[unread]
    return robust_z(distances + suspicion, sample)


def strangest_views(index: Searcher, near: Neighbourhood, rows: np.ndarray) -> list[str]:
    """Return for each row the view in which it lies furthest from its neighbours, for that view."""
    sample, weights = sample_of(index)[:512], index.ranker.fusion.weights
    both, usual = np.concatenate([sample, rows]), np.arange(len(sample))
    scores = np.full((len(weights), len(rows)), -np.inf)
    for view in np.flatnonzero(weights):
        distances = mean_distances(index, near, both, np.eye(len(weights))[view])
        scores[view] = weights[view] * robust_z(distances, usual)[len(sample) :]
    return [index.views[view] for view in scores.argmax(axis=0)]


def sample_of(index: Searcher) -> np.ndarray:
    """Return the `SAMPLE` rows with the lowest ids, which are a stable random choice."""
    rows = np.flatnonzero(index.collection.live)
    return rows[np.argsort(index.collection.ids[rows, 0])[:SAMPLE]]


def mean_distances(
    index: Searcher, near: Neighbourhood, rows: np.ndarray, factors: np.ndarray
) -> np.ndarray:
    """Return each row's mean distance to some neighbours, summed over the views with `factors`.

    It is NaN for a row that has lost those neighbours.
    """
    from mngs_core.search.ann.kernels import add_distances

    features = index.ranker.features
    layout = features.packing, index.ranker.fusion.bounds
    compared, totals = near.neighbours[rows, COMPARED], np.zeros(len(rows))
    for start in range(0, len(rows), _BLOCK):
        block = slice(start, start + _BLOCK)
        own, _held = features.locate(rows[block])
        for others in compared[block].T:
            theirs, _also_held = features.locate(np.where(others < 0, rows[block], others))
            add_distances(own, theirs, *layout, factors.astype(np.float64), totals[block])
    counts = (compared >= 0).sum(axis=1)
    return np.divide(totals, counts, out=np.full(len(rows), np.nan), where=counts > 0)


def robust_z(values: np.ndarray, sample: np.ndarray) -> np.ndarray:
    """Standardise values by the median and spread of those at `sample`. NaN becomes 0."""
    usual = values[sample][~np.isnan(values[sample])]
    if not len(usual):
        return np.zeros(len(values))
    median = np.median(usual)
    spread = NORMAL_MAD * np.median(np.abs(usual - median))
    return np.nan_to_num((values - median) / (spread or 1)).astype(np.float64)
