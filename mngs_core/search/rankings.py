"""The orders in which contents can answer a query."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mngs_core.models.merge import cluster_order, paper_order
from mngs_core.search.coder import Coder, open_coder
from mngs_core.search.collection import Collection
from mngs_core.search.shortlist import Selection, Shortlist
from mngs_core.search.target import Target

DEFAULT_RANKING = "fused"
# A search for k hits compares at least this many sketches for each candidate that it scores.
SCANNED_PER_CANDIDATE = 16
SCORED_AT_ONCE = 4096
# Sketches were made for pictures. A text lies far from all of them, and needs this much more care.
TEXT_CARE = 32


@dataclass(frozen=True, eq=False)
class Ask:
    """One query, ready for any ranking."""

    target: Target
    count: int
    selection: Selection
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
        codes = self.coder.encode(ask.target.values[:1])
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
        densities = self.coder.log_densities(self.coder.encode(ask.target.values[:1]))[0]
        rows, contents = np.flatnonzero(ask.selection.allowed), self.collection.contents
        components, own = (contents[name].to_numpy()[rows] for name in ("component", "log_density"))
        order = paper_order(densities, self.coder.cluster_of, components, own)
        return self.score(ask, rows[order[: ask.count]])

    def score(self, ask: Ask, rows: np.ndarray) -> Ranked:
        """The exact scores of some rows, in their order."""
        scores = np.zeros(len(rows), np.float32)
        by_view = np.zeros((len(rows), len(self.fusion.widths)), np.float32)
        for start in range(0, len(rows), SCORED_AT_ONCE):
            some = slice(start, start + SCORED_AT_ONCE)
            self._add_scores(ask.target, rows[some], scores[some], by_view[some])
        return Ranked(rows, np.minimum(scores, 1), by_view)

    def _add_scores(
        self, target: Target, rows: np.ndarray, scores: np.ndarray, by_view: np.ndarray
    ) -> None:
        from mngs_core.search.loops import squared_distances

        fusion, features = self.fusion, self.collection.features(rows)
        squares = np.empty((2, *by_view.shape), np.float32)
        for values, share, weights in zip(
            target.values, target.shares, target.weights, strict=True
        ):
            squared_distances(features.view(np.int16), fusion.bounds, values, fusion.mean, squares)
            kernels = np.exp(squares * self._exponents)
            offsets = np.square(values - fusion.mean)
            closeness = np.exp(np.add.reduceat(offsets, fusion.bounds[:-1]) * self._exponents)
            own = share * np.minimum(fusion.view_scores(kernels[0], closeness, kernels[1]), 1)
            by_view += own
            scores += own @ weights
        if words := target.words:
            cosines = features[:, fusion.columns[words.view]].astype(np.float32) @ words.vector
            by_view[:, words.view] += words.factor * cosines + words.offset
            scores += words.factor * cosines + words.offset

    def _candidates(self, ask: Ask) -> np.ndarray:
        # The sketches and the effort were made for one picture, under the index's own weights.
        target, usual = ask.target, self.fusion.weights
        shift = float(np.abs(target.weights - usual).sum(axis=1).max(initial=0))
        care = TEXT_CARE if target.words else (1 + 6 * shift) * min(len(target.values), 4)
        count = round(care * self._effort.scored * max(ask.count, 10) / 10)
        unsketched = target.weights[:, usual == 0].any() or (
            target.words and not usual[target.words.view]
        )
        if ask.exact or unsketched or count >= ask.selection.count:
            return np.flatnonzero(ask.selection.allowed)
        scanned = max(round(care * self._effort.scanned), SCANNED_PER_CANDIDATE * count)
        return self.shortlist.candidates(self._point(target), ask.selection, scanned, count)

    def _point(self, target: Target) -> np.ndarray:
        point = np.float32(0)
        for values, share, weights in zip(
            target.values, target.shares, target.weights, strict=True
        ):
            usual = np.array_equal(weights, self.fusion.weights)
            placed = self.fusion.place(values[None])
            point = point + share * self.shortlist.project(placed, None if usual else weights)[0]
        return np.asarray(point, np.float32)


RANKINGS: dict[str, Callable[[Ranker, Ask], Ranked]] = {
    "fused": Ranker.fused,
    "cluster": Ranker.cluster,
    "paper": Ranker.paper,
}
