"""Choose candidates from the IVF index, and re-rank them by their exact scores."""

import operator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mngs_core.search.ann import kernels
from mngs_core.search.ann.ivf import IVFIndex, RowFilter
from mngs_core.search.ann.mapped_rows import FeatureRows
from mngs_core.search.query_vector import QueryVector

# A search for k hits compares at least this many int8 codes for each candidate that it scores.
SCANNED_PER_CANDIDATE = 16
SCORED_AT_ONCE = 512
# PCA was fitted to images. A text lies far from all of them, and needs this much more effort.
TEXT_EFFORT = 32
# Lengthening the point of a text alone keeps its order, and outweighs the codes' length penalty.
TEXT_STRETCH = 1000


@dataclass(frozen=True, eq=False)
class Ranked:
    rows: np.ndarray
    table: np.ndarray
    """Each row's score, then its score in each view."""

    @property
    def scores(self) -> np.ndarray:
        return self.table[:, 0]

    def take(self, positions: np.ndarray | slice) -> Ranked:
        return Ranked(self.rows[positions], self.table[positions])

    @classmethod
    def join(cls, some: list[Ranked]) -> Ranked:
        rows, tables = [one.rows for one in some], [one.table for one in some]
        return cls(np.concatenate(rows), np.concatenate(tables))


class Scorer:
    """Finds and scores the candidates for one query."""

    def __init__(
        self,
        features: FeatureRows,
        ivf: IVFIndex,
        query: QueryVector,
        own_row: int | None = None,
        exact: bool = False,
    ) -> None:
        """`own_row` is the content with the query's bytes; `exact` skips the IVF index."""
        self.query, self.own_row = query, own_row
        self._features, self._collection, self._ivf = features, features.collection, ivf
        usual, weights = ivf.fusion.weights.tolist(), query.weights.tolist()
        gaps = [sum(map(abs, map(operator.sub, usual, own, strict=True))) for own in weights]
        self.shift = max(gaps, default=0.0) / 2
        """How much of the weight lies on other views than in the index, from 0 to 1."""
        # The search parameters were tuned for one image, under the index's own weights.
        self._effort = TEXT_EFFORT if query.text else (1 + 12 * self.shift) * min(len(weights), 4)
        self.exact = exact or (0 in usual and self._needs_unindexed_view())

    def for_example(self, number: int) -> Scorer:
        """Return the scorer of one of the query's example images, as if it were the whole query."""
        one = slice(number, number + 1)
        alone = QueryVector(self.query.values[one], np.ones(1, np.float32), self.query.weights[one])
        return Scorer(self._features, self._ivf, alone, exact=self.exact)

    def candidates(self, row_filter: RowFilter, hits: int) -> np.ndarray:
        """Return rows among which the best `hits` very likely are."""
        count = self.count_candidates(row_filter, hits)
        return self.nearest(row_filter, count, SCANNED_PER_CANDIDATE * count)

    def count_candidates(self, row_filter: RowFilter, hits: int) -> int:
        count = round(self._effort * self._collection.manifest.tuning.effort.scored * hits / 10)
        return row_filter.count if self.exact else min(count, row_filter.count)

    def nearest(
        self, row_filter: RowFilter, count: int, scanned: int = 0, *, ordered: bool = False
    ) -> np.ndarray:
        """Return the `count` rows with the best int8 codes, and the query's own row."""
        if count >= row_filter.count and not ordered:
            return row_filter.rows.astype(np.int64)
        scanned = max(
            scanned, round(self._effort * self._collection.manifest.tuning.effort.scanned)
        )
        rows = self._ivf.candidates(self._point, row_filter, scanned, count, ordered=ordered)
        own = self.own_row
        if own is not None and row_filter.allowed[own]:
            rows = np.concatenate([[own], rows[rows != own]])
        return rows

    def score(self, rows: np.ndarray) -> Ranked:
        """Compute the exact scores of some rows, in their order."""
        query, fusion = self.query, self._ivf.fusion
        table = np.zeros((len(rows), 1 + len(fusion.widths)), np.float32)
        examples = query.values, query.shares, query.weights
        model = fusion.bounds, fusion.mean, fusion.constants, np.empty(query.weights.shape)
        for start in range(0, len(rows), SCORED_AT_ONCE):
            some, out = rows[start : start + SCORED_AT_ONCE], table[start : start + SCORED_AT_ONCE]
            addresses, _held = self._features.locate(some)
            kernels.score_rows(addresses, self._features.packing, *examples, *model, out)
            if text := query.text:
                vectors = self._collection.features(some)[:, fusion.columns[text.view]]
                cosines = np.vecdot(vectors, text.vector)
                out[:, [0, 1 + text.view]] += (text.factor * cosines + text.offset)[:, None]
        return Ranked(rows, np.minimum(table, 1, out=table))

    def best(self, found: Ranked, count: int) -> Ranked:
        # Equal scores go by id, so that no order of files or shards shows in the result.
        keys = [self._collection.ids[found.rows, 0], -found.scores]
        if self.own_row is not None:
            keys.append(found.rows != self.own_row)
        return found.take(np.lexsort(keys)[:count])

    def _needs_unindexed_view(self) -> bool:
        query, unindexed = self.query, self._ivf.fusion.weights == 0
        text = query.text and unindexed[query.text.view]
        return bool(text or query.weights[:, unindexed].any())

    @cached_property
    def _point(self) -> np.ndarray:
        query = self.query
        point = self._ivf.project(query.values, query.weights * query.shares[:, None])
        if text := query.text:
            factor = text.factor if len(query.values) else TEXT_STRETCH
            point += factor * self._ivf.project_direction(text.view, text.vector)
        return point
