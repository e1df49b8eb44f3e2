"""Local binary patterns."""

import numpy as np


def describe(grey: np.ndarray, bits: int) -> np.ndarray:
    out = np.empty((len(grey), 2**bits))
    offsets = [(0, 0), (0, 1), (0, 2), (1, 0), (1, 2), (2, 0), (2, 1), (2, 2), (1, 1)]
    for row, levels in zip(out, grey.astype(np.int16), strict=True):
        shifted = [levels[y : 126 + y, x : 126 + x] for y, x in offsets]
        mean = sum(shifted) // 9
        codes = sum((plane > mean) * np.int16(1 << bit) for bit, plane in enumerate(shifted[:bits]))
        row[:] = np.bincount(np.ravel(codes), minlength=2**bits) / 126**2
    return out
