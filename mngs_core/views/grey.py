"""Grey levels, and the `pixels` view: a small grey copy of the image."""

import numpy as np

from mngs_core._jit import jit_entry
from mngs_core.views import SIDE


@jit_entry
def _luma(samples: np.ndarray, out: np.ndarray) -> None:
    for at in range(len(out)):
        red, green, blue = samples[3 * at], samples[3 * at + 1], samples[3 * at + 2]
        out[at] = (19595 * red + 38470 * green + 7471 * blue + 32768) >> 16


def to_grey(pixels: np.ndarray) -> np.ndarray:
    """Return ITU-R 601 luma as uint8, rounded as Pillow does."""
    grey = np.empty(pixels.shape[:-1], np.uint8)
    _luma(pixels.reshape(-1), grey.reshape(-1))
    return grey


def describe(grey: np.ndarray, side: int) -> np.ndarray:
    """Return box averages in 0..1, row by row."""
    box = SIDE // side
    bands = grey.reshape(-1, box, SIDE).sum(axis=1, dtype=np.uint16)
    sums = sum(bands[:, offset::box] for offset in range(box))
    return np.reshape(sums, (-1, side * side)) / np.float32(255 * box * box)
