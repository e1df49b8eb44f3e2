"""Measures of a ranking and of a clustering.

A ranking is judged through ``relevant``, booleans of shape (..., retrieved), best first: whether
each retrieved image has the query's label. Results have the leading shape, one value a query.
Where the lists are cut short, ``n_relevant`` gives each query's count in the whole collection.
"""

import numpy as np
from numpy.typing import ArrayLike

from mngs_core.errors import UsageError


def retrieval_length(fraction: float, n_images: int) -> int:
    """Count the images in this fraction of a collection: rounded down, at least one."""
    if not 0 < fraction <= 1:
        raise UsageError(f"a fraction of the collection lies above 0 and up to 1, not {fraction}")
    # Without the margin, 0.29 of 100 images would be 28.
    return max(1, int(fraction * n_images + 1e-9))


def precision_at(relevant: ArrayLike, k: int) -> np.ndarray:
    """Return the relevant share of the first `k` images, or of all if there are fewer (eq. 53)."""
    first = _first(relevant, k)
    return _share(first.sum(-1), first.shape[-1])


def recall_at(relevant: ArrayLike, k: int, n_relevant: ArrayLike | None = None) -> np.ndarray:
    """Return the share of relevant images among the first `k` (eq. 54); 0 if none exists."""
    total = np.count_nonzero(relevant, axis=-1) if n_relevant is None else n_relevant
    return _share(_first(relevant, k).sum(-1), total)


def precision_at_fraction(relevant: ArrayLike, fraction: float) -> np.ndarray:
    """Compute eq. 53 at the paper's retrieval length, for rankings of the whole collection."""
    return precision_at(relevant, retrieval_length(fraction, np.shape(relevant)[-1]))


def recall_at_fraction(relevant: ArrayLike, fraction: float) -> np.ndarray:
    """Compute eq. 54 at the paper's retrieval length, for rankings of the whole collection."""
    return recall_at(relevant, retrieval_length(fraction, np.shape(relevant)[-1]))


def average_precision(relevant: ArrayLike, n_relevant: ArrayLike | None = None) -> np.ndarray:
    """Return the mean precision at each relevant image's rank; an unlisted one counts as 0."""
    hits = np.asarray(relevant, dtype=bool)
    precisions = hits.cumsum(-1) / np.arange(1, hits.shape[-1] + 1)
    return _share(
        precisions.sum(-1, where=hits), hits.sum(-1) if n_relevant is None else n_relevant
    )


def cluster_accuracy(labels: ArrayLike, clusters: ArrayLike) -> float:
    """Return the accuracy under the best one-to-one matching of clusters and labels."""
    from scipy.optimize import linear_sum_assignment

    counts = _contingency(labels, clusters)
    return float(counts[linear_sum_assignment(counts, maximize=True)].sum() / counts.sum())


def normalized_mutual_information(labels: ArrayLike, clusters: ArrayLike) -> float:
    """Return mutual information over the larger entropy, as in Cai et al. (2011)."""
    counts = _contingency(labels, clusters)
    if counts.size == 1:
        return 1.0
    apart = _entropy(counts.sum(0)), _entropy(counts.sum(1))
    return float(np.clip((sum(apart) - _entropy(counts)) / max(apart), 0, 1))


def _first(relevant: ArrayLike, k: int) -> np.ndarray:
    if k < 1:
        raise UsageError(f"k must be at least 1, not {k}")
    return np.asarray(relevant, dtype=bool)[..., :k]


def _share(part: ArrayLike, whole: ArrayLike) -> np.ndarray:
    return np.asarray(part) / np.maximum(whole, 1)


def _contingency(labels: ArrayLike, clusters: ArrayLike) -> np.ndarray:
    if np.ndim(labels) != 1 or np.shape(labels) != np.shape(clusters) or not np.size(labels):
        raise UsageError(
            "labels and clusters must be two lists of one length, with at least one image, "
            f"not of shapes {np.shape(labels)} and {np.shape(clusters)}"
        )
    rows, columns = (np.unique(np.asarray(x), return_inverse=True)[1] for x in (labels, clusters))
    counts = np.zeros((rows.max() + 1, columns.max() + 1), np.int64)
    np.add.at(counts, (rows, columns), 1)
    return counts


def _entropy(counts: np.ndarray) -> float:
    shares = counts[counts > 0] / counts.sum()
    return float(-(shares * np.log(shares)).sum())
