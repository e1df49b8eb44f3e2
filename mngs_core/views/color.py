"""Colour histograms."""

import numpy as np
from numba import njit


@njit(cache=True, nogil=True)
def describe(pixels: np.ndarray, bins: int) -> np.ndarray:
    out = np.zeros((len(pixels), 3 * bins), np.float32)
    for i in range(len(pixels)):
        for y in range(128):
            for x in range(128):
                for c in range(3):
                    out[i, c * bins + (pixels[i, y, x, c] * bins >> 8)] += 1 / 128**2
    return out
