"""The nearest points for many queries at once, by products within the nearest cells."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from mngs_core.search.sketches import closeness, fit_centres, nearest_centres
from mngs_core.views.jit import kernel

# Up to here, comparing with every point costs little, and misses nothing.
EXACT_UP_TO = 4096


@dataclass(frozen=True, eq=False)
class Cells:
    """Points of any number type, filed by their nearest centre."""

    points: np.ndarray
    centres: np.ndarray
    members: list[np.ndarray]

    @classmethod
    def of(cls, points: np.ndarray, seed: int = 0) -> Self:
        count = 1 if len(points) <= EXACT_UP_TO else round(math.sqrt(len(points)))
        drawn = np.random.default_rng(seed).permutation(len(points))[: 32 * count]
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

    def nearest(self, queries: np.ndarray, k: int, probes: int) -> tuple[np.ndarray, np.ndarray]:
        """The `k` points nearest to any form of each query, nearest first, and the forms.

        `queries` is float32 (n, forms, width), and a query's forms are equally long. Of all pairs
        of a form and a cell, the `probes` nearest are searched. Missing points are -1.
        """
        count, forms, width = queries.shape
        flat, cells = queries.reshape(-1, width), len(self.members)
        probes = forms if cells == 1 else min(probes, forms * cells)
        chosen = np.empty((count, probes), np.int64)
        for at in range(0, count, 256):
            near = closeness(flat[at * forms : (at + 256) * forms], self.centres)
            near = near.reshape(-1, forms * cells)
            chosen[at : at + 256] = np.argpartition(near, -probes, axis=1)[:, -probes:]
        form, cell = np.divmod(chosen, cells)
        askers = (np.arange(count)[:, None] * forms + form).ravel()[np.argsort(cell.ravel())]
        ends = np.cumsum(np.bincount(cell.ravel(), minlength=cells))
        scores, found = np.full((count, k), -np.inf, np.float32), np.full((count, k), -1)
        for members, asking in zip(self.members, np.split(askers, ends[:-1]), strict=True):
            points = self.points[members].astype(np.float32)
            halves = np.vecdot(points, points) / 2
            for at in range(0, len(asking), 512):
                some = asking[at : at + 512]
                _offer(flat[some] @ points.T, halves, some, members, forms, scores, found)
        return np.divmod(found[:, ::-1], forms)


@kernel
def _offer(
    products: np.ndarray,
    halves: np.ndarray,
    askers: np.ndarray,
    members: np.ndarray,
    forms: int,
    scores: np.ndarray,
    found: np.ndarray,
) -> None:
    """Insert the better points into each query's list, which is sorted with the worst first."""
    k = scores.shape[1]
    for i in range(len(askers)):
        query, form = askers[i] // forms, askers[i] % forms
        worst = scores[query, 0]
        for j in range(len(members)):
            score = products[i, j] - halves[j]
            if score > worst:
                at = 0
                while at + 1 < k and scores[query, at + 1] < score:
                    scores[query, at], found[query, at] = (
                        scores[query, at + 1],
                        found[query, at + 1],
                    )
                    at += 1
                scores[query, at], found[query, at] = score, members[j] * forms + form
                worst = scores[query, 0]
