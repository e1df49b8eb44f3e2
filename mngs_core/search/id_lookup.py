"""Find rows by id.

An id's leading bits and its row are packed into one integer, because sorting plain integers is
quicker than `argsort` or a hash table. The full ids settle what those bits leave open.
"""

import numpy as np


class IdLookup:
    def __init__(self, ids: np.ndarray) -> None:
        """`ids` is an `id_array`."""
        self._ids = ids
        self._row_bits = np.uint64((1 << len(ids).bit_length()) - 1)
        self._entries = _pack(ids, self._row_bits)

    def starting_with(self, digits: str) -> list[int]:
        """Return the rows whose ids start with these hexadecimal digits."""
        low, high = (np.uint64(int(digits[:16].ljust(16, digit), 16)) for digit in "0f")
        entries, bits = self._entries, self._row_bits
        near = entries[
            entries.searchsorted(low & ~bits) : entries.searchsorted(high | bits, "right")
        ]
        rows = (near & bits).tolist()
        return [row for row in rows if self._ids[row].tobytes().hex().startswith(digits)]

    def rows_of(self, ids: np.ndarray) -> np.ndarray:
        """Return the first row of each id. All of them must be there."""
        bits = self._row_bits | np.uint64((1 << len(ids).bit_length()) - 1)
        asked, rows = _pack(ids, bits), np.empty(len(ids), np.int32)
        found = self._entries[self._entries.searchsorted(asked & ~bits)]
        rows[(asked & bits).view(np.int64)] = found & self._row_bits
        for wrong in np.unique(np.flatnonzero(self._ids.take(rows, axis=0) != ids) // 2):
            rows[wrong] = self.starting_with(ids[wrong].tobytes().hex())[0]
        return rows


def _pack(ids: np.ndarray, row_bits: np.uint64) -> np.ndarray:
    entries = ids[:, 0].byteswap() & ~row_bits | np.arange(len(ids), dtype=np.uint64)
    entries.sort()
    return entries
