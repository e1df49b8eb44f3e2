"""Choose candidates from the IVF index, and re-rank them by their exact scores.

Rows are int32, (n_queries, n_rows). Where a query has fewer than the others, -1 follows them.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from mngs_core.search.ann import kernels
from mngs_core.search.ann.ivf import IVFIndex, RowFilter, count_expanded
from mngs_core.search.ann.knn_graph import KnnGraph
from mngs_core.search.ann.mapped_rows import FeatureRows
from mngs_core.search.collection import Collection
from mngs_core.search.query_vector import QueryVector

# A search for k hits compares at least this many int8 codes for each candidate that it scores.
SCANNED_PER_CANDIDATE = 16
# The candidates that are needed beyond the hits grow as this power of their number.
SPARE_GROWTH = 0.75
SCORED_AT_ONCE = 512
# For more hits, keeping the best scores in order would cost more than abandoning rows saves.
MAX_HITS_TO_ABANDON = 100
# PCA was fitted to images. A text lies far from all of them, and needs this much more effort.
TEXT_EFFORT = 32
# Lengthening the point of a text alone keeps its order, and outweighs the codes' length penalty.
TEXT_STRETCH = 1000


class Ranked(NamedTuple):
    rows: np.ndarray
    table: np.ndarray
    """Each row's score, then its score in each view."""

    @property
    def scores(self) -> np.ndarray:
        return self.table[..., 0]

    @classmethod
    def join(cls, some: list[Ranked]) -> Ranked:
        if len(some) == 1:
            return some[0]
        rows, tables = zip(*some, strict=True)
        return cls(np.concatenate(rows, axis=1), np.concatenate(tables, axis=1))


class SearchData:
    """What the searches of one version share."""

    def __init__(self, collection: Collection) -> None:
        self.collection, manifest = collection, collection.manifest
        self.ivf = IVFIndex(collection.storage, manifest.model, manifest.parts)
        self.fusion = fusion = self.ivf.fusion
        self.effort = manifest.tuning.effort
        self.features = FeatureRows(collection)
        self.everything = self.ivf.select(collection.live)
        # The views that tell most for their length come first.
        order = np.argsort(-fusion.weights / fusion.widths, kind="stable")
        self.model = self.features.packing, fusion.bounds, fusion.mean, fusion.constants, order
        """The arguments of `kernels.score_rows` that follow the query."""

    @cached_property
    def graph(self) -> KnnGraph:
        collection = self.collection
        return KnnGraph(collection.storage, collection.manifest.parts, collection.ids)


class Scorer:
    """Finds and scores the candidates for a `QueryVector`."""

    def __init__(
        self, data: SearchData, query: QueryVector, own_rows: np.ndarray, exact: bool
    ) -> None:
        """`own_rows` holds the content with each query's bytes, or -1; `exact` skips the IVF."""
        self.data, self.query, self.own_rows, self.exact = data, query, own_rows, exact
        self.shift = 0.0
        """How much of the weight lies on other views than in the index, from 0 to 1."""
        # The search parameters were tuned for one image, under the index's own weights.
        self._effort = 1.0
        self._points: np.ndarray | None = None
        usual, weights = data.fusion.weights, query.weights
        if query.text or weights.tobytes() != usual.tobytes():
            self.shift = float(np.abs(weights - usual).sum(axis=1).max(initial=0)) / 2
            self._effort = (
                TEXT_EFFORT if query.text else (1 + 12 * self.shift) * min(len(weights), 4)
            )
            unindexed = (query.text and not usual[query.text.view]) or weights[:, usual == 0].any()
            self.exact = exact or bool(unindexed)

    def for_example(self, number: int) -> Scorer:
        """Return the scorer of one of the query's example images, as if it were the whole query."""
        one, query = slice(number, number + 1), self.query
        alone = QueryVector(query.values[:, one], np.ones(1, np.float32), query.weights[one])
        return Scorer(self.data, alone, self.own_rows, self.exact)

    def candidates(self, row_filter: RowFilter, hits: int) -> np.ndarray:
        """Return rows among which the best `hits` very likely are."""
        count = self.count_candidates(row_filter, hits)
        if count == row_filter.count:
            return self.all_of(row_filter)
        return self.nearest(row_filter, count, count)

    def count_candidates(self, row_filter: RowFilter, hits: int) -> int:
        spare = (self._effort * self.data.effort.scored - 10) * (hits / 10) ** SPARE_GROWTH
        count = hits + round(spare)
        return row_filter.count if self.exact else min(count, row_filter.count)

    def all_of(self, row_filter: RowFilter) -> np.ndarray:
        return row_filter.rows[None].repeat(len(self.own_rows), axis=0)

    def nearest(self, row_filter: RowFilter, count: int, candidates: int) -> np.ndarray:
        """Return the own row and the best int8 codes: `count` rows, the first `candidates` sure."""
        data, own, graph = self.data, self.own_rows, None
        scanned = data.effort.scanned
        if row_filter.count < len(row_filter.allowed):
            own = np.where(row_filter.allowed[own], own, np.int32(-1))
        elif data.effort.scanned_with_graph and self._effort == 1:
            scanned, graph = data.effort.scanned_with_graph, data.graph
        scanned = max(round(self._effort * scanned), SCANNED_PER_CANDIDATE * candidates)
        if self._points is None:
            self._points = self._project()
        return data.ivf.search(
            self._points, row_filter, scanned, count, own, graph, count_expanded(candidates)
        )

    def score(self, rows: np.ndarray, hits: int = 0) -> Ranked:
        """Compute the exact scores of some rows, in their order; with `hits`, of the best alone."""
        (values, shares, weights, text), data = self.query, self.data
        table = np.zeros((*rows.shape, 1 + weights.shape[1]), np.float32)
        hits = hits if hits <= MAX_HITS_TO_ABANDON and self.query.single else 0
        others = shares, weights, *data.model, hits
        if not text and kernels.score_rows(rows, data.features.addresses, values, *others, table):
            return Ranked(rows, table)
        for number, count in enumerate((rows >= 0).sum(axis=1).tolist()):
            for start in range(0, count, SCORED_AT_ONCE):
                span = slice(start, min(start + SCORED_AT_ONCE, count))
                some, out = rows[number, span], table[number : number + 1, span]
                if text:
                    vectors = data.collection.features(some, data.fusion.columns[text.view])
                    cosines = np.vecdot(vectors, text.vector)
                    out[..., [0, 1 + text.view]] = (text.factor * cosines + text.offset)[:, None]
                addresses, _held = data.features.locate(some)
                places = np.arange(len(some), dtype=np.int32)[None]
                kernels.score_rows(places, addresses, values[number : number + 1], *others, out)
        return Ranked(rows, table)

    def best(self, found: Ranked, count: int) -> Ranked:
        """Return each query's `count` best rows. There must be so many."""
        rows, table = found
        best, lines = (
            np.empty((len(rows), count), np.int32),
            np.empty((len(rows), count, table.shape[2]), np.float32),
        )
        kernels.best_rows(rows, table, self.own_rows, self.data.collection.ids, best, lines)
        return Ranked(best, lines)

    def _project(self) -> np.ndarray:
        (values, shares, weights, text), ivf = self.query, self.data.ivf
        points = ivf.project(values, shares, weights)
        if text:
            factor = text.factor if len(shares) else TEXT_STRETCH
            points += factor * ivf.project_direction(text.view, text.vector)
        return points
