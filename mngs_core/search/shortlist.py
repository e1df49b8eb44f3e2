"""Finding candidates: the best sketches in the cells nearest to a query."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mngs_core.models.fusion import Fusion
from mngs_core.search.sketches import Sketcher
from mngs_core.store.manifest import Model, Part
from mngs_core.store.storage import Storage


@dataclass(frozen=True, eq=False)
class Selection:
    """The contents that a search may return. Make it once for many queries."""

    allowed: np.ndarray
    """One flag for each row of the parts."""
    by_cell: np.ndarray
    count: int


class Shortlist:
    def __init__(self, storage: Storage, model: Model, parts: Sequence[Part]) -> None:
        self.fusion = model.pieces["fusion"].fields(storage, Fusion)
        self._sketcher = model.pieces["sketcher"].fields(storage, Sketcher)
        self._half_squares = np.vecdot(self._sketcher.centres, self._sketcher.centres) / 2
        names = ("sketches", "terms", "cell_starts")
        self._parts = [tuple(part.bundle.array(storage, name) for name in names) for part in parts]
        self._first_rows = np.cumsum([0, *(part.rows for part in parts)]).tolist()

    def select(self, allowed: np.ndarray) -> Selection:
        before = np.concatenate([[0], np.cumsum(allowed)])
        by_cell = np.zeros(len(self._half_squares), np.int64)
        for (_, _, starts), first in zip(self._parts, self._first_rows, strict=False):
            by_cell += np.diff(before[first + starts])
        return Selection(np.array(allowed, bool), by_cell, int(before[-1]))

    def project(
        self, placed: tuple[np.ndarray, np.ndarray], weights: np.ndarray | None = None
    ) -> np.ndarray:
        """Queries, as `Fusion.place` gives them, among the sketches."""
        rows = self.fusion.linearise(*placed)
        if weights is not None:
            factors = weights / np.maximum(self.fusion.weights, 1e-12)
            rows *= np.concatenate([np.repeat(factors, self.fusion.widths), factors])
        return rows @ self._sketcher.axes

    def candidates(
        self, point: np.ndarray, selection: Selection, scanned: int, count: int
    ) -> np.ndarray:
        """The best `count` rows, best first, of at least `scanned` that the selection allows."""
        from mngs_core.search.loops import scan_cells

        cells = np.argsort(self._half_squares - self._sketcher.centres @ point)
        enough = np.searchsorted(np.cumsum(selection.by_cell[cells]), max(scanned, count))
        cells = cells[: enough + 1]
        scores, rows = np.full(count, -np.inf, np.float32), np.full(count, -1)
        step = np.float32(max(np.abs(point).max(), 1e-20) / 32000)
        query = (point / step).astype(np.int16), step
        for part, first in zip(self._parts, self._first_rows, strict=False):
            scan_cells(part, first, cells, selection.allowed, query, scores, rows)
        rows = rows[np.argsort(-scores)]
        return rows[rows >= 0]
