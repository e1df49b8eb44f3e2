"""Exact scores, and the candidates that are worth them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mngs_core.search.ann import kernels
from mngs_core.search.ann.ivf import IVFIndex, RowFilter
from mngs_core.search.ann.mapped_rows import FeatureRows
from mngs_core.search.query_vector import QueryVector

# A search for k hits compares at least this many sketches for each candidate that it scores.
SCANNED_PER_CANDIDATE = 16
SCORED_AT_ONCE = 512
# Sketches were made for images. A text lies far from all of them, and needs this much more care.
TEXT_CARE = 32
# Lengthening the point of a text alone keeps its order, and drowns the sketches' length penalty.
TEXT_STRETCH = 1000


@dataclass(frozen=True, eq=False)
class Ranked:
    rows: np.ndarray
    table: np.ndarray
    """Each row's score, then its score in each view."""

    @property
    def scores(self) -> np.ndarray:
        return self.table[:, 0]

    def take(self, places: np.ndarray | slice) -> "Ranked":
        return Ranked(self.rows[places], self.table[places])

    @classmethod
    def join(cls, some: "list[Ranked]") -> "Ranked":
        rows, tables = [one.rows for one in some], [one.table for one in some]
        return cls(np.concatenate(rows), np.concatenate(tables))


class Scorer:
    """One query's dealings with a collection."""

    def __init__(
        self,
        features: FeatureRows,
        ivf: IVFIndex,
        target: QueryVector,
        own_row: int | None = None,
        exact: bool = False,
    ) -> None:
        """`own_row` is the content with the query's very bytes; `exact` skips the shortlist."""
        self.target, self.own_row = target, own_row
        self._features, self._collection, self._ivf = features, features.collection, ivf
        usual, weights = ivf.fusion.weights.tolist(), target.weights.tolist()
        self.shift = max([sum(map(_gap, usual, own)) / 2 for own in weights], default=0.0)
        """How much of the weight lies on other views than in the index, from 0 to 1."""
        # The sketches and the effort were made for one image, under the index's own weights.
        self._care = TEXT_CARE if target.words else (1 + 12 * self.shift) * min(len(weights), 4)
        self.exact = exact or (0 in usual and self._needs_unsketched_view())

    def candidates(self, selection: RowFilter, hits: int) -> np.ndarray:
        """Rows among which the best `hits` very likely are."""
        count = self.count_candidates(selection, hits)
        return self.nearest(selection, count, SCANNED_PER_CANDIDATE * count)

    def count_candidates(self, selection: RowFilter, hits: int) -> int:
        count = round(self._care * self._collection.manifest.tuning.effort.scored * hits / 10)
        return selection.count if self.exact else min(count, selection.count)

    def nearest(
        self, selection: RowFilter, count: int, scanned: int = 0, *, ordered: bool = False
    ) -> np.ndarray:
        """The `count` rows with the best sketches, and the query's own."""
        if count >= selection.count and not ordered:
            return selection.rows.astype(np.int64)
        scanned = max(scanned, round(self._care * self._collection.manifest.tuning.effort.scanned))
        rows = self._ivf.candidates(self._point, selection, scanned, count, ordered=ordered)
        own = self.own_row
        if own is not None and selection.allowed[own]:
            rows = np.concatenate([[own], rows[rows != own]])
        return rows

    def score(self, rows: np.ndarray) -> Ranked:
        """The exact scores of some rows, in their order."""
        target, fusion = self.target, self._ivf.fusion
        table = np.zeros((len(rows), 1 + len(fusion.widths)), np.float32)
        examples = target.values, target.shares, target.weights
        model = fusion.bounds, fusion.mean, fusion.constants, np.empty(target.weights.shape)
        for start in range(0, len(rows), SCORED_AT_ONCE):
            some, out = rows[start : start + SCORED_AT_ONCE], table[start : start + SCORED_AT_ONCE]
            addresses, _held = self._features.locate(some)
            kernels.score_rows(addresses, *examples, *model, out)
            if words := target.words:
                vectors = self._collection.features(some)[:, fusion.columns[words.view]]
                cosines = np.vecdot(vectors, words.vector)
                out[:, [0, 1 + words.view]] += (words.factor * cosines + words.offset)[:, None]
        return Ranked(rows, np.minimum(table, 1, out=table))

    def best(self, found: Ranked, count: int) -> Ranked:
        # Equal scores go by id, so that no order of files or shards shows in the result.
        keys = [self._collection.ids[found.rows, 0], -found.scores]
        if self.own_row is not None:
            keys.append(found.rows != self.own_row)
        return found.take(np.lexsort(keys)[:count])

    def _needs_unsketched_view(self) -> bool:
        target, unsketched = self.target, self._ivf.fusion.weights == 0
        words = target.words and unsketched[target.words.view]
        return bool(words or target.weights[:, unsketched].any())

    @cached_property
    def _point(self) -> np.ndarray:
        target = self.target
        point = self._ivf.project(target.values, target.weights * target.shares[:, None])
        if words := target.words:
            factor = words.factor if len(target.values) else TEXT_STRETCH
            point += factor * self._ivf.project_direction(words.view, words.vector)
        return point


def _gap(one: float, other: float) -> float:
    return abs(one - other)
