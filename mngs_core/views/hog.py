"""Histograms of oriented gradients."""

import numpy as np
from numba import njit


@njit(cache=True, nogil=True)
def _cells(grey: np.ndarray) -> np.ndarray:
    out = np.zeros((len(grey), 12, 12, 8))
    t = np.tan(np.pi / 8)
    for i in range(len(grey)):
        v = np.sqrt(grey[i].astype(np.float64))
        for y in range(120):
            for x in range(120):
                gy = v[y + 1, x] - v[y - 1, x] if y else 0.0
                gx = v[y, x + 1] - v[y, x - 1] if x else 0.0
                a, b = abs(gx), abs(gy)
                k = 0
                if b > 0 and gx * gy <= 0:
                    a, b, k = b, a, 4
                k += (b >= t * a) + (b >= a) + (t * b >= a)
                out[i, y // 10, x // 10, k] += np.sqrt(a * a + b * b) / 100
    return out


def describe(grey: np.ndarray, orientations: int) -> np.ndarray:
    cells = _cells(grey).reshape(-1, 3, 4, 3, 4, orientations, 8 // orientations).sum(axis=-1)
    blocks = cells.swapaxes(2, 3).reshape(-1, 9, 16 * orientations)
    for limit in (0.2, 1.0):
        blocks = np.minimum(blocks / np.sqrt((blocks**2).sum(-1, keepdims=True) + 1e-10), limit)
    return blocks.reshape(-1, 144 * orientations)
