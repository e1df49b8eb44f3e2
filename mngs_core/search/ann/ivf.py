"""The IVF index: it finds candidates among the int8 codes in the lists nearest to a query."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mngs_core.models.mngs.fusion import Fusion
from mngs_core.search.ann import kernels
from mngs_core.search.ann.quantizer import WIDTH, PCAQuantizer
from mngs_core.store.manifest import Model, Part
from mngs_core.store.storage.base import Storage


@dataclass(frozen=True, eq=False)
class RowFilter:
    """The contents that a search may return. Make it once for many queries."""

    allowed: np.ndarray
    """One flag for each row of the parts."""
    rows: np.ndarray
    """The flagged rows, rising."""
    starts: list[np.ndarray]
    """For each part, where each of its IVF lists starts in `rows`."""
    list_sizes: np.ndarray
    """The number of flagged rows in each IVF list."""

    @property
    def count(self) -> int:
        return len(self.rows)


class IVFIndex:
    def __init__(self, storage: Storage, model: Model, parts: Sequence[Part]) -> None:
        self.fusion = model.pieces["fusion"].fields(storage, Fusion)
        self._quantizer = model.pieces["sketcher"].fields(storage, PCAQuantizer)
        self._half_squares = np.vecdot(self._quantizer.centres, self._quantizer.centres) / 2
        self._parts, self._list_starts, first = [], [], 0
        for part in parts:
            codes, terms, starts = (
                part.bundle.array(storage, name) for name in ("sketches", "terms", "cell_starts")
            )
            self._parts.append((codes, terms, first))
            self._list_starts.append((first + starts).astype(np.int32))
            first += part.rows

    def select(self, allowed: np.ndarray) -> RowFilter:
        rows = np.flatnonzero(allowed).astype(np.int32)
        starts = [rows.searchsorted(own) for own in self._list_starts]
        return RowFilter(allowed, rows, starts, np.diff(starts).sum(axis=0))

    def project(self, examples: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the point whose products with the int8 codes follow the examples' scores."""
        fusion, axes = self.fusion, self._quantizer.axes
        row = np.zeros(len(axes), np.float32)
        kernels.project_examples(
            examples, weights, fusion.bounds, fusion.mean, fusion.constants, row
        )
        return row @ axes

    def project_direction(self, view: int, vector: np.ndarray) -> np.ndarray:
        """Return the point whose products with the int8 codes follow `vector`'s with a view."""
        bandwidth, centring, weight = self.fusion.constants[view]
        # The inverse of `linearise`'s factor, at the usual e(x), which is c.
        scale = bandwidth * np.sqrt((1 - centring**2) / weight) / max(centring, 0.5)
        return np.float32(scale) * vector @ self._quantizer.axes[self.fusion.columns[view]]

    def points(self, part: int, rows: slice) -> np.ndarray:
        """Return some int8 codes of a part as float32 points (n, WIDTH)."""
        codes, terms, _ = self._parts[part]
        return codes[rows] * terms[rows, :1]

    def candidates(
        self,
        point: np.ndarray,
        row_filter: RowFilter,
        scanned: int,
        count: int,
        *,
        ordered: bool = False,
    ) -> np.ndarray:
        """Return the best `count` of at least `scanned` rows that the filter allows."""
        lists = (self._half_squares - self._quantizer.centres @ point).argsort()
        query, wanted = np.empty(WIDTH, np.int16), max(scanned, count)
        taken, total, step = kernels.plan_scan(point, lists, row_filter.list_sizes, wanted, query)
        lists, entries, filled = lists[:taken], np.empty(total, np.int64), 0
        for part, starts in zip(self._parts, row_filter.starts, strict=True):
            filled = kernels.scan_lists(
                *part, row_filter.rows, starts, lists, query, step, entries, filled
            )
        if count < total:
            entries.partition(count)
            entries = entries[:count]
        if ordered:
            entries.sort()
        return entries & 0xFFFFFFFF
