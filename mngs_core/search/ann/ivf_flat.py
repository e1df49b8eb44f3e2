"""An in-memory IVF index of whole vectors, which answers many queries at once through BLAS."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from mngs_core._jit import jit_entry
from mngs_core.models.kmeans import fit_centres, nearest_centres

# Up to here, comparing with every point costs little, and misses nothing.
EXACT_UP_TO = 4096
_CACHED_PRODUCTS = 1 << 17


@dataclass(frozen=True, eq=False)
class IVFFlat:
    """Points (n, d) of any number type, listed under their nearest centres."""

    points: np.ndarray
    centres: np.ndarray
    members: list[np.ndarray]

    @classmethod
    def of(cls, points: np.ndarray, exact_up_to: int = EXACT_UP_TO) -> Self:
        """List points that come in no meaningful order, such as that of their images' ids."""
        count = 1 if len(points) <= exact_up_to else round(math.sqrt(len(points)))
        centres = fit_centres(points, count, None)
        labels = nearest_centres(points, centres)
        # A long list of equal points is split: comparing it with itself would take quadratic time.
        order, most = np.argsort(labels, kind="stable"), max(1024, 2 * count)
        most = most if count > 1 else EXACT_UP_TO
        filed = np.split(order, np.cumsum(np.bincount(labels))[:-1])
        pieces = [
            (label, own[at : at + most])
            for label, own in enumerate(filed)
            for at in range(0, len(own), most)
        ]
        return cls(points, centres[[label for label, _ in pieces]], [own for _, own in pieces])

    def nearest(self, queries: np.ndarray, k: int, n_probe: int) -> np.ndarray:
        """Return each query's `k` nearest in `n_probe` lists, farthest first; -1 for none."""
        n_probe = min(n_probe, len(self.members))
        chosen = np.zeros((len(queries), n_probe), np.int64)
        every = np.arange(max(len(queries), len(self.members)))
        _scan(queries, every[: len(queries)], self.centres, every, _worst_scores(chosen), chosen)
        by_list = np.argsort(chosen.ravel()) // n_probe
        ends = np.cumsum(np.bincount(chosen.ravel(), minlength=len(self.members)))
        found = np.full((len(queries), k), -1)
        scores = _worst_scores(found)
        for members, query_rows in zip(self.members, np.split(by_list, ends[:-1]), strict=True):
            if len(query_rows):
                points = self.points[members].astype(np.float32)
                _scan(queries, query_rows, points, members, scores, found)
        return found


def _worst_scores(found: np.ndarray) -> np.ndarray:
    return np.full(found.shape, -np.inf, np.float32)


def _scan(
    queries: np.ndarray,
    query_rows: np.ndarray,
    points: np.ndarray,
    point_rows: np.ndarray,
    scores: np.ndarray,
    found: np.ndarray,
) -> None:
    half_norms, step = np.vecdot(points, points) / 2, max(64, _CACHED_PRODUCTS // len(points))
    for at in range(0, len(query_rows), step):
        some = query_rows[at : at + step]
        _update_top_k(queries[some] @ points.T, half_norms, some, point_rows, scores, found)


@jit_entry
def _update_top_k(
    products: np.ndarray,
    half_norms: np.ndarray,
    query_rows: np.ndarray,
    point_rows: np.ndarray,
    scores: np.ndarray,
    found: np.ndarray,
) -> None:
    """Insert the better points into each query's list, which is sorted with the worst first."""
    for i in range(len(query_rows)):
        best, best_rows, row = scores[query_rows[i]], found[query_rows[i]], products[i]
        worst = best[0]
        for j in range(len(half_norms)):
            score = row[j] - half_norms[j]
            if score > worst:
                at = 0
                while at + 1 < len(best) and best[at + 1] < score:
                    best[at], best_rows[at] = best[at + 1], best_rows[at + 1]
                    at += 1
                best[at], best_rows[at] = score, point_rows[j]
                worst = best[0]
