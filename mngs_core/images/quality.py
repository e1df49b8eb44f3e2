"""Measures of exposure and sharpness, from which the audit tells faulty images.

They run for every image at extraction, so each reads as few pixels as it can. They take a batch,
because between two decodings NumPy would start each call with cold caches.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mngs_core.images import color
from mngs_core.images.frame import Frame

# The extremes of this many columns' channels are passed over: a hot pixel is no highlight.
_SPECKS = 9
# Levels from which a channel counts as clipped, and a pixel's weakest channel as white. JPEG's
# rounding keeps either from being exactly 255.
_CLIPPED, _WHITE = 250, 245
# In pixels, the longer side from which a photo is judged at an eighth of its size. At 128 pixels,
# a blur that spoils it would be too small to see.
_LARGE, _REDUCTION = 2048, 8
# Sharpness is measured along about this many rows, and as many columns.
_LINES = 42
# The channel that is most of the luminance.
_GREEN = 1


def measure(pixels: Sequence[np.ndarray], sizes: Sequence[tuple[int, int]]) -> list[dict[str, Any]]:
    """Return the measures of images, from their uint8 pixels (128, 128, 3) and their full sizes.

    The sharpness of a large image is left to `measure_fine_sharpness`.
    """
    columns = {**_levels(pixels), "overexposure": _overexposure(pixels)}
    found = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    for values, image, size in zip(found, pixels, sizes, strict=True):
        if not is_large(size):
            values["sharpness"] = _sharpness(_own_pixels(image[:, :, _GREEN], size))
    return found


def is_large(size: tuple[int, int]) -> bool:
    return max(size) >= _LARGE


def measure_fine_sharpness(frame: Frame) -> float | None:
    """Return the sharpness of a large image."""
    factor = round(_REDUCTION * max(frame.image.size) / max(frame.size))
    image = color.resizable(frame.image)
    green = image.getchannel("G" if "G" in image.getbands() else 0)
    return _sharpness(np.asarray(green.reduce(factor) if factor > 1 else green))


def _levels(pixels: Sequence[np.ndarray]) -> dict[str, list[int]]:
    """Return the extreme levels, from 0 to 255, and the widest range of any one channel."""
    rows = [image.reshape(len(image), -1) for image in pixels]
    lows, highs = (
        np.array([extreme(one) for one in rows], np.int32).reshape(len(rows), -1, 3).mT.copy()
        for extreme in (np.minimum.reduce, np.maximum.reduce)
    )
    return {
        "contrast": (highs.max(axis=2) - lows.min(axis=2)).max(axis=1).tolist(),
        "darkest": np.sort(lows.reshape(len(rows), -1))[:, _SPECKS].tolist(),
        "lightest": np.sort(highs.reshape(len(rows), -1))[:, ~_SPECKS].tolist(),
    }


def _overexposure(pixels: Sequence[np.ndarray]) -> list[float]:
    """Return how far each image's subject is burnt out, from 0 to 1.

    The centre must be clipped, and whatever is not white must be light or clipped too. A product
    on white fails the second test, and a white sky the first.
    """
    channels = np.array([image[2::4, 2::4].transpose(2, 0, 1) for image in pixels])
    strongest, is_subject = channels.max(axis=1), channels.min(axis=1) < _WHITE
    is_clipped, images = strongest >= _CLIPPED, (1, 2)
    centre, area = is_clipped[:, 8:24, 8:24].mean(images), is_subject.sum(images)
    burnt = (strongest * is_subject).sum(images) / 255 + (is_clipped & is_subject).sum(images)
    scores = np.where(area, centre**0.5 * burnt / (2 * area.clip(1)), centre > 0)
    return list(scores.tolist())


def _sharpness(grey: np.ndarray) -> float | None:
    """Return how abrupt the strongest edges are: 1.2 for a photo, and under 0.8 if it is blurred.

    This is the 4-norm of the second differences over that of the first, along the rows or the
    columns, whichever is less. The ratio does not depend on contrast, and the fourth power lets a
    sharp subject outweigh a soft background. An image with no edge has no sharpness.
    """
    height, width = grey.shape
    rows, columns = grey[:: max(height // _LINES, 1)], grey[:, :: max(width // _LINES, 1)]
    ratios = [ratio for lines in (rows.T, columns) if (ratio := _abruptness(lines)) is not None]
    return min(ratios, default=None)


def _own_pixels(grey: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Enlarging has made a small image soft, so only its own pixels are read."""
    side = len(grey)
    for axis, length in zip((1, 0), size, strict=True):
        if length < side:
            grey = grey.take(np.arange(side // 2, side * length, side) // length, axis)
    return grey


def _abruptness(lines: np.ndarray) -> float | None:
    """Return the ratio of the norms down the columns of `lines`."""
    values = lines.astype(np.float32, "C")
    first = values[1:] - values[:-1]
    second = first[1:] - first[:-1]
    first *= first
    second *= second
    edges = float(np.vdot(first, first))
    return (float(np.vdot(second, second)) / edges) ** 0.25 if edges and second.size else None
