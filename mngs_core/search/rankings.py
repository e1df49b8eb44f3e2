"""The orders in which contents can answer a query."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mngs_core.models.merge import cluster_order, paper_order
from mngs_core.search.coder import Coder, open_coder
from mngs_core.search.collection import Collection
from mngs_core.search.shortlist import Selection, Shortlist

DEFAULT_RANKING = "fused"
# A search for k hits compares at least this many sketches for each candidate that it scores.
SCANNED_PER_CANDIDATE = 16
SCORED_AT_ONCE = 4096


@dataclass(frozen=True, eq=False)
class Ask:
    """One query, ready for any ranking."""

    values: np.ndarray
    count: int
    selection: Selection
    weights: np.ndarray
    own_row: int | None = None
    """The indexed content with the query's very bytes."""
    exact: bool = False


@dataclass(frozen=True, eq=False)
class Ranked:
    rows: np.ndarray
    scores: np.ndarray
    view_scores: np.ndarray


class Ranker:
    def __init__(self, collection: Collection) -> None:
        self.collection, manifest = collection, collection.manifest
        self.shortlist = Shortlist(collection.storage, manifest.model, manifest.parts)
        self.fusion = self.shortlist.fusion
        self.everything = self.shortlist.select(collection.live)
        self._effort = manifest.tuning.effort
        self._exponents = (-0.5 / self.fusion.bandwidths**2).astype(np.float32)

    @cached_property
    def coder(self) -> Coder:
        return open_coder(self.collection.storage, self.collection.manifest.model)

    def fused(self, ask: Ask) -> Ranked:
        """Eq. 30, centred: shortlist, then score exactly."""
        rows = self._candidates(ask)
        own = ask.own_row
        if own is not None and ask.selection.allowed[own] and own not in rows:
            rows = np.append(rows, own)
        found = self.score(ask, rows)
        # Equal scores go by id, so that no order of files or shards shows in the result.
        order = np.lexsort((self.collection.ids[rows, 0], -found.scores, rows != own))[: ask.count]
        return Ranked(rows[order], found.scores[order], found.view_scores[order])

    def cluster(self, ask: Ask) -> Ranked:
        """The paper's abstract: the nearest inside the query's cluster, then the next clusters."""
        codes = self.coder.encode(ask.values[None])
        clusters = self.collection.clusters
        first = self.coder.cluster_of[self.coder.assign(codes)[0][0]]
        first = first if ask.own_row is None else clusters[ask.own_row]
        order = cluster_order(self.coder.log_densities(codes)[0], self.coder.cluster_of)
        rows: list[int] = []
        for number in [first, *order[order != first]]:
            inside = self.shortlist.select(ask.selection.allowed & (clusters == number))
            if inside.count:
                rows.extend(
                    self.fused(replace(ask, count=ask.count - len(rows), selection=inside)).rows
                )
            if len(rows) == ask.count:
                break
        return self.score(ask, np.array(rows, np.int64))

    def paper(self, ask: Ask) -> Ranked:
        """Section 3.4, which orders a component's members without looking at the query."""
        densities = self.coder.log_densities(self.coder.encode(ask.values[None]))[0]
        rows, contents = np.flatnonzero(ask.selection.allowed), self.collection.contents
        components, own = (contents[name].to_numpy()[rows] for name in ("component", "log_density"))
        order = paper_order(densities, self.coder.cluster_of, components, own)
        return self.score(ask, rows[order[: ask.count]])

    def score(self, ask: Ask, rows: np.ndarray) -> Ranked:
        """The exact scores of some rows, in their order."""
        from mngs_core.search.loops import squared_distances

        fusion = self.fusion
        kernels = np.empty((2, len(rows), len(fusion.widths)), np.float32)
        for start in range(0, len(rows), SCORED_AT_ONCE):
            some = slice(start, start + SCORED_AT_ONCE)
            halves = self.collection.features(rows[some]).view(np.int16)
            squares = np.empty((2, len(halves), len(fusion.widths)), np.float32)
            squared_distances(halves, fusion.bounds, ask.values, fusion.mean, squares)
            kernels[:, some] = np.exp(squares * self._exponents)
        offsets = np.square(ask.values - fusion.mean)
        closeness = np.exp(np.add.reduceat(offsets, fusion.bounds[:-1]) * self._exponents)
        by_view = np.minimum(fusion.view_scores(kernels[0], closeness, kernels[1]), 1)
        return Ranked(rows, np.minimum(by_view @ ask.weights, 1), by_view)

    def _candidates(self, ask: Ask) -> np.ndarray:
        # The sketches and the effort were made for the index's own weights.
        shift = float(np.abs(ask.weights - self.fusion.weights).sum())
        care = 1 + 6 * shift
        count = round(care * self._effort.scored * max(ask.count, 10) / 10)
        unsketched = shift > 0 and (ask.weights[self.fusion.weights == 0] > 0).any()
        if ask.exact or unsketched or count >= ask.selection.count:
            return np.flatnonzero(ask.selection.allowed)
        placed = self.fusion.place(ask.values[None])
        point = self.shortlist.project(placed, ask.weights if shift else None)[0]
        scanned = max(round(care * self._effort.scanned), SCANNED_PER_CANDIDATE * count)
        return self.shortlist.candidates(point, ask.selection, scanned, count)


RANKINGS: dict[str, Callable[[Ranker, Ask], Ranked]] = {
    "fused": Ranker.fused,
    "cluster": Ranker.cluster,
    "paper": Ranker.paper,
}
