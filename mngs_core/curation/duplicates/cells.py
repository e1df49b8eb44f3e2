"""The nearest points for many queries at once, by products within the nearest cells."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from mngs_core._jit import jit_entry
from mngs_core.search.ann.quantizer import fit_centres, nearest_centres

# Up to here, comparing with every point costs little, and misses nothing.
EXACT_UP_TO = 4096
_CACHED_PRODUCTS = 1 << 17


@dataclass(frozen=True, eq=False)
class Cells:
    """Points of any number type, filed by their nearest centre."""

    points: np.ndarray
    centres: np.ndarray
    members: list[np.ndarray]

    @classmethod
    def of(cls, points: np.ndarray) -> Self:
        count = 1 if len(points) <= EXACT_UP_TO else round(math.sqrt(len(points)))
        drawn = np.random.default_rng(0).permutation(len(points))[: 32 * count]
        centres = fit_centres(points[drawn].astype(np.float32), count)
        labels = nearest_centres(points, centres)
        # A crowd of equal points is cut up: comparing it with itself would take quadratic time.
        order, most = np.argsort(labels, kind="stable"), max(1024, 2 * count)
        most = most if count > 1 else EXACT_UP_TO
        filed = np.split(order, np.cumsum(np.bincount(labels))[:-1])
        pieces = [
            (label, own[at : at + most])
            for label, own in enumerate(filed)
            for at in range(0, len(own), most)
        ]
        return cls(points, centres[[label for label, _ in pieces]], [own for _, own in pieces])

    def nearest(self, queries: np.ndarray, k: int, probes: int) -> np.ndarray:
        """The `k` points nearest to each query in its `probes` nearest cells; -1 for a lack."""
        probes = min(probes, len(self.members))
        chosen = np.zeros((len(queries), probes), np.int64)
        every = np.arange(max(len(queries), len(self.members)))
        _scan(queries, every[: len(queries)], self.centres, every, _unseen(chosen), chosen)
        query_rows = np.argsort(chosen.ravel()) // probes
        ends = np.cumsum(np.bincount(chosen.ravel(), minlength=len(self.members)))
        found = np.full((len(queries), k), -1)
        scores = _unseen(found)
        for members, asking in zip(self.members, np.split(query_rows, ends[:-1]), strict=True):
            if len(asking):
                points = self.points[members].astype(np.float32)
                _scan(queries, asking, points, members, scores, found)
        return found


def _unseen(found: np.ndarray) -> np.ndarray:
    return np.full(found.shape, -np.inf, np.float32)


def _scan(
    queries: np.ndarray,
    asking: np.ndarray,
    points: np.ndarray,
    names: np.ndarray,
    scores: np.ndarray,
    found: np.ndarray,
) -> None:
    halves, step = np.vecdot(points, points) / 2, max(64, _CACHED_PRODUCTS // len(points))
    for at in range(0, len(asking), step):
        some = asking[at : at + step]
        _offer(queries[some] @ points.T, halves, some, names, scores, found)


@jit_entry
def _offer(
    products: np.ndarray,
    halves: np.ndarray,
    query_rows: np.ndarray,
    names: np.ndarray,
    scores: np.ndarray,
    found: np.ndarray,
) -> None:
    """Insert the better points into each query's list, which is sorted with the worst first."""
    for i in range(len(query_rows)):
        best, named, row = scores[query_rows[i]], found[query_rows[i]], products[i]
        worst = best[0]
        for j in range(len(halves)):
            score = row[j] - halves[j]
            if score > worst:
                at = 0
                while at + 1 < len(best) and best[at + 1] < score:
                    best[at], named[at] = best[at + 1], named[at + 1]
                    at += 1
                best[at], named[at] = score, names[j]
                worst = best[0]
