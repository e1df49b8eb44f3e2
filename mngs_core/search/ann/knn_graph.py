"""The neighbour graph: for each content, the keys of its nearest, nearest first.

A key is the first four bytes of an id, so an edge stays true when its ends move to other parts,
and leads nowhere once its end is removed. A list is written with its part and never changed:
diffusion follows edges both ways, so a new content's own list joins it to the older ones.
Two ids may share a key. Among the thousand contents that one query looks at, that happens once
in 10,000 queries, and misplaces a few edges.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from mngs_core._jit import jit_entry, jit_routine, prefetch
from mngs_core.search.ann.hash_table import home, put, slots
from mngs_core.search.ann.intrinsics import address_of
from mngs_core.store.manifest import Part
from mngs_core.store.storage.base import Storage

NEIGHBOURS = 12
_LIST_BYTES = 4 * NEIGHBOURS
_PREFETCH_KEYS = 16


def keys_of(ids: np.ndarray) -> np.ndarray:
    """Return the key of each row of an `id_array`."""
    return ids.view(np.uint32)[:, 0]


class KnnGraph:
    def __init__(self, storage: Storage, parts: Sequence[Part], ids: np.ndarray) -> None:
        self.keys = keys_of(ids)
        self._bounds = np.cumsum([0, *(part.rows for part in parts)])
        self._lists = []
        for part in parts:
            assert part.graph, "a part is linked before it is published"
            self._lists.append(part.graph.array(storage, "neighbours"))
        addresses = [lists.ctypes.data for lists in self._lists]
        self.layout = np.stack([self._bounds[:-1], addresses], axis=1)
        """Each part's first row and the address of its lists, for `list_address`."""

    @cached_property
    def rows_by_key(self) -> np.ndarray:
        """A hash table of the keys. Of two rows that share a key, it holds one."""
        table = np.zeros(1 << (3 * len(self.keys) // 2).bit_length(), np.int64)
        _put_keys(self.keys.copy(), table)
        return table

    def neighbours(self, rows: np.ndarray) -> np.ndarray:
        """Return the neighbours' keys (n, NEIGHBOURS) for rows in ascending order."""
        found, ends = np.zeros((len(rows), NEIGHBOURS), np.uint32), rows.searchsorted(self._bounds)
        for number, lists in enumerate(self._lists):
            own = slice(ends[number], ends[number + 1])
            lists.take(rows[own] - self._bounds[number], axis=0, out=found[own], mode="clip")
        return found


@jit_routine
def list_address(layout: np.ndarray, row: int) -> int:
    """Return the address of a row's list of keys, and start to fetch it."""
    part = 0
    for later in range(1, len(layout)):
        part += layout[later, 0] <= row
    address = layout[part, 1] + _LIST_BYTES * (row - layout[part, 0])
    prefetch(address)
    prefetch(address + _LIST_BYTES - 1)
    return address


@jit_entry
def _put_keys(keys: np.ndarray, table: np.ndarray) -> None:
    by_key = slots(table)
    for row in range(len(keys)):
        ahead = np.int64(keys[min(row + _PREFETCH_KEYS, len(keys) - 1)])
        prefetch(address_of(table) + 8 * home(by_key, ahead))
        put(by_key, np.int64(keys[row]), row)
