"""The IVF index: it finds candidates among the int8 codes in the lists nearest to a query."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mngs_core.models.mngs.fusion import Fusion
from mngs_core.search.ann import scan
from mngs_core.search.ann.knn_graph import NEIGHBOURS, KnnGraph
from mngs_core.search.ann.quantizer import WIDTH, PCAQuantizer, to_int8
from mngs_core.store.manifest import Model, Part
from mngs_core.store.storage.base import Storage

# The codes that are compared to find a content's neighbours.
SCANNED_FOR_GRAPH = 4096
_NO_GRAPH = np.zeros((0, 2), np.int64), np.zeros(0, np.int64)


def count_expanded(candidates: int) -> int:
    """Return how many of the best lead on through the graph. The others seldom find a hit."""
    return max(16, candidates // 5)


@dataclass(frozen=True, eq=False)
class RowFilter:
    """The contents that a search may return. Make it once for many queries."""

    allowed: np.ndarray
    """One flag for each row of the parts."""
    rows: np.ndarray
    """The flagged rows, rising."""
    starts: np.ndarray
    """Where each part's IVF lists start in `rows`, (n_parts, n_lists + 1)."""
    list_sizes: np.ndarray
    """The number of flagged rows in each IVF list."""

    @property
    def count(self) -> int:
        return len(self.rows)


class IVFIndex:
    def __init__(self, storage: Storage, model: Model, parts: Sequence[Part]) -> None:
        self.fusion = model.pieces["fusion"].fields(storage, Fusion)
        self._quantizer = model.pieces["sketcher"].fields(storage, PCAQuantizer)
        centres = self._quantizer.centres
        codes, steps = to_int8(centres)
        terms = np.stack([steps, np.vecdot(centres, centres) / 2], axis=1)
        self._centre_codes = codes, terms
        self._centres = np.array([0, len(codes), codes.ctypes.data, terms.ctypes.data])
        self._parts, layout, starts, first = [], [], [], 0
        for part in parts:
            codes, terms, own_starts = (
                part.bundle.array(storage, name) for name in ("sketches", "terms", "cell_starts")
            )
            self._parts.append((codes, terms))
            layout.append((first, first + part.rows, codes.ctypes.data, terms.ctypes.data))
            starts.append(first + own_starts)
            first += part.rows
        self._layout, self._list_starts = np.array(layout, np.int64), np.array(starts, np.int32)

    def select(self, allowed: np.ndarray) -> RowFilter:
        rows = np.flatnonzero(allowed).astype(np.int32)
        starts = rows.searchsorted(self._list_starts)
        return RowFilter(allowed, rows, starts, np.diff(starts).sum(axis=0))

    def project(self, examples: np.ndarray, shares: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the points whose products with the int8 codes follow a `QueryVector`'s scores."""
        points = np.zeros((len(examples), WIDTH), np.float32)
        scan.project(examples, shares, weights, *self._projection, points)
        return points

    def project_direction(self, view: int, vector: np.ndarray) -> np.ndarray:
        """Return the point whose products with the int8 codes follow `vector`'s with a view."""
        bandwidth, centring, weight = self.fusion.constants[view]
        # The inverse of `linearise`'s factor, at the usual e(x), which is c.
        scale = bandwidth * np.sqrt((1 - centring**2) / weight) / max(centring, 0.5)
        return np.float32(scale) * vector @ self._quantizer.axes[self.fusion.columns[view]]

    def points(self, part: int, rows: slice) -> np.ndarray:
        """Return some int8 codes of a part as float32 points (n, WIDTH)."""
        codes, terms = self._parts[part]
        return codes[rows] * terms[rows, :1]

    def search(
        self,
        points: np.ndarray,
        row_filter: RowFilter,
        scanned: int,
        count: int,
        own_rows: np.ndarray | None = None,
        graph: KnnGraph | None = None,
        expanded: int = 0,
    ) -> np.ndarray:
        """Return each point's `count` best of at least `scanned` rows that the filter allows.

        They are (n_points, count), best first, and padded with -1. A point's own row, unless that
        is -1, comes first. With a graph, the neighbours of the `expanded` best are compared too,
        whatever the filter says of them.
        """
        found = np.empty((len(points), count), np.int32)
        scan.search(
            points,
            np.full(len(points), -1, np.int32) if own_rows is None else own_rows,
            self._centres,
            self._layout,
            row_filter.rows,
            row_filter.starts,
            row_filter.list_sizes,
            *((graph.layout, graph.rows_by_key) if graph else _NO_GRAPH),
            max(scanned, count),
            expanded if graph else 0,
            found,
        )
        return found

    def nearest_rows(self, points: np.ndarray, first_row: int, row_filter: RowFilter) -> np.ndarray:
        """Find the neighbours of successive rows. A row with too few is padded with itself."""
        own = np.arange(first_row, first_row + len(points), dtype=np.int32)
        found = self.search(points, row_filter, SCANNED_FOR_GRAPH, 1 + NEIGHBOURS, own)[:, 1:]
        return np.where(found < 0, own[:, None], found)

    @cached_property
    def _projection(self) -> tuple[np.ndarray, ...]:
        fusion, axes = self.fusion, self._quantizer.axes
        blocks = np.pad(axes, ((0, -len(axes) % WIDTH), (0, 0))).reshape(-1, WIDTH, WIDTH)
        codes, steps = to_int8(blocks.swapaxes(1, 2).copy())
        return fusion.bounds, fusion.mean, fusion.constants, codes, np.dstack([steps, 0 * steps])
