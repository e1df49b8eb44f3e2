"""Local binary patterns: which pixels of each 3 x 3 neighbourhood exceed its mean."""

import numpy as np

from mngs_core._jit import jit_entry
from mngs_core.views import SIDE

_INNER = SIDE - 2
_CODES = 512
# Neighbours often share a code; see the colour histogram.
_TABLES = 3
# Bits 0 to 7 are the neighbours in reading order, and bit 8 is the centre.
_OFFSETS = (0, 1, 2, SIDE, SIDE + 2, 2 * SIDE, 2 * SIDE + 1, 2 * SIDE + 2, SIDE + 1)


@jit_entry
def _count(grey: np.ndarray, codes: np.ndarray, counts: np.ndarray) -> None:
    for image in range(len(grey)):
        levels, tables = grey[image], counts[image]
        # One long loop vectorises best; the codes that straddle two rows are never counted.
        for at in range(_INNER * SIDE - 2):
            total = 0
            for bit in range(9):
                total += levels[np.uintp(at + _OFFSETS[bit])]
            # A whole number exceeds the mean exactly when it exceeds the mean rounded down.
            mean, code = np.uint8(np.uint16(total) // np.uint16(9)), 0
            for bit in range(9):
                code |= (levels[np.uintp(at + _OFFSETS[bit])] > mean) << bit
            codes[at] = code
        for y in range(_INNER):
            for group in range(_INNER // _TABLES):
                for table in range(_TABLES):
                    tables[table * _CODES + codes[y * SIDE + group * _TABLES + table]] += 1


def describe(grey: np.ndarray, bits: int) -> np.ndarray:
    """Return the histogram, of sum 1, of the lowest `bits` of the codes."""
    counts = np.zeros((len(grey), _TABLES * _CODES), np.uint32)
    _count(grey.reshape(-1, SIDE * SIDE), np.empty(_INNER * SIDE, np.uint16), counts)
    merged = counts.reshape(-1, _TABLES * _CODES >> bits, 2**bits).sum(axis=1, dtype=np.uint32)
    return merged / np.float32(_INNER * _INNER)
