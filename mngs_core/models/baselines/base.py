"""What every retrieval method offers to the comparisons. The `MNGS` estimator does so too."""

from collections.abc import Sequence
from typing import Protocol, Self

import numpy as np

Views = Sequence[np.ndarray]
"""One (n_images, width) matrix for each view."""


class Retriever(Protocol):
    """A method that learns a collection, held in memory, and orders it for queries."""

    def fit(self, views: Views, /) -> Self:
        """Learn the collection."""

    def rank(self, views: Views, /) -> np.ndarray:
        """Return all the collection's rows for each query, best first, (n_queries, n_images)."""


def nearest_first(distances: np.ndarray, seed: int) -> np.ndarray:
    """Sort each row's columns by distance. Ties fall at random, as files come sorted by class."""
    shuffled = np.random.default_rng(seed).permutation(distances.shape[1])
    return shuffled[np.argsort(distances[:, shuffled], axis=1, kind="stable")]
