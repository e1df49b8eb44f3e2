"""A histogram of each of red, green and blue."""

import numpy as np

from mngs_core._jit import jit_entry
from mngs_core.views import SIDE

# Neighbours often share a level. Counting them in separate tables keeps each count from
# waiting for the one before.
_TABLES = 4


@jit_entry
def _count(samples: np.ndarray, counts: np.ndarray) -> None:
    for image in range(len(samples)):
        source, tables = samples[image], counts[image]
        for group in range(SIDE * SIDE // _TABLES):
            for table in range(3 * _TABLES):
                tables[table * 256 + source[group * 3 * _TABLES + table]] += 1


def describe(pixels: np.ndarray, bins: int) -> np.ndarray:
    """Return three histograms side by side, each of sum 1."""
    counts = np.zeros((len(pixels), _TABLES * 3 * 256), np.uint32)
    _count(pixels.reshape(-1, SIDE * SIDE * 3), counts)
    levels = counts.reshape(-1, _TABLES, 3 * bins, 256 // bins).sum(axis=1, dtype=np.uint32)
    return np.einsum("nbl->nb", levels) / np.float32(SIDE * SIDE)
