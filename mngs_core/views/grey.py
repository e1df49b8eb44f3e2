"""Grey levels, and the `pixels` view."""

import numpy as np


def to_grey(pixels: np.ndarray) -> np.ndarray:
    """ITU-R 601 luma, rounded as Pillow does."""
    r, g, b = (pixels[..., c].astype(np.uint32) for c in range(3))
    return ((r * 19595 + g * 38470 + b * 7471 + 0x8000) >> 16).astype(np.uint8)


def describe(grey: np.ndarray, side: int) -> np.ndarray:
    box = grey.shape[1] // side
    return grey.reshape(-1, side, box, side, box).mean(axis=(2, 4)).reshape(-1, side * side) / 255
