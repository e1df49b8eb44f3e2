"""The stored k-NN graph and int8 codes, as arrays over a version's rows."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from mngs_core.store.arrow_ops import index_in

if TYPE_CHECKING:
    from mngs_core.search.searcher import Searcher


class Neighbourhood:
    """All that the audit knows of what images show: 200 bytes an image, and no features."""

    def __init__(self, index: Searcher) -> None:
        self._index = index

    @cached_property
    def neighbours(self) -> np.ndarray:
        """Each row's neighbours (n_rows, 12), nearest first; -1 for one that was removed."""
        graph, live = self._index.ranker.graph, self._index.collection.live
        rows, live_rows = np.arange(len(live)), np.flatnonzero(live).astype(np.int32)
        keys = graph.neighbours(rows)
        found = index_in(pa.array(keys.ravel()), pa.array(graph.keys[live_rows]))
        neighbours = np.append(live_rows, np.int32(-1))[found].reshape(keys.shape)
        neighbours[neighbours == rows[:, None]] = -1
        return neighbours

    @cached_property
    def codes(self) -> np.ndarray:
        """The int8 codes, (n_rows, 128)."""
        return self._stored("sketches")

    @cached_property
    def steps(self) -> np.ndarray:
        """What one unit of each row's code is worth."""
        return np.ascontiguousarray(self._stored("terms")[:, 0])

    def _stored(self, name: str) -> np.ndarray:
        storage, parts = self._index.collection.storage, self._index.manifest.parts
        return np.concatenate([part.bundle.array(storage, name) for part in parts])
