"""The neighbour graph: for each content, the keys of its nearest, nearest first.

A key is the first four bytes of an id, so an edge stays true when its ends move to other parts,
and leads nowhere once its end is removed. A list is written with its part and never changed:
diffusion follows edges both ways, so a new content's own list joins it to the older ones.
Two ids may share a key. Among the thousand contents that one query looks at, that happens once
in 10,000 queries, and misplaces a few edges.
"""

from collections.abc import Sequence

import numpy as np

from mngs_core.search.ann.ivf import IVFIndex, RowFilter
from mngs_core.store.manifest import Part
from mngs_core.store.storage.base import Storage

NEIGHBOURS = 12
SCANNED = 4096


def keys_of(ids: np.ndarray) -> np.ndarray:
    """Return the key of each row of an `id_array`."""
    return ids.view(np.uint32)[:, 0]


def nearest_rows(
    ivf: IVFIndex, row_filter: RowFilter, points: np.ndarray, first_row: int
) -> np.ndarray:
    """Find the neighbours of successive rows. A row with too few is padded with itself."""
    found = np.empty((len(points), NEIGHBOURS), np.int64)
    for row, (point, own) in enumerate(zip(points, found, strict=True), first_row):
        rows = ivf.candidates(point, row_filter, SCANNED, NEIGHBOURS + 1, ordered=True)
        rows = rows[rows != row][:NEIGHBOURS]
        own[: len(rows)], own[len(rows) :] = rows, row
    return found


class KnnGraph:
    def __init__(self, storage: Storage, parts: Sequence[Part], ids: np.ndarray) -> None:
        self.keys = keys_of(ids)
        self._bounds = np.cumsum([0, *(part.rows for part in parts)])
        self._lists = []
        for part in parts:
            assert part.graph, "a part is linked before it is published"
            self._lists.append(part.graph.array(storage, "neighbours"))

    def neighbours(self, rows: np.ndarray) -> np.ndarray:
        """Return the neighbours' keys (n, NEIGHBOURS) for rows in ascending order."""
        found, ends = np.zeros((len(rows), NEIGHBOURS), np.uint32), rows.searchsorted(self._bounds)
        for number, lists in enumerate(self._lists):
            own = slice(ends[number], ends[number + 1])
            lists.take(rows[own] - self._bounds[number], axis=0, out=found[own], mode="clip")
        return found
