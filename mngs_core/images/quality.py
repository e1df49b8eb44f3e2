"""Measures of exposure and sharpness, from which the audit tells faulty images.

They run for every image at extraction, so each reads as few pixels as it can.
"""

from typing import NamedTuple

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


class Levels(NamedTuple):
    darkest: int
    lightest: int
    contrast: int
    """The widest range of any one channel."""


def measure_levels(pixels: np.ndarray) -> Levels:
    """Return the extreme levels, from 0 to 255, of uint8 pixels (128, 128, 3)."""
    rows = pixels.reshape(len(pixels), -1)
    lows, highs = (one.reshape(-1, 3).T.astype(np.int32, "C") for one in (rows.min(0), rows.max(0)))
    contrast = max((highs.max(axis=1) - lows.min(axis=1)).tolist())
    return Levels(int(np.sort(lows, None)[_SPECKS]), int(np.sort(highs, None)[~_SPECKS]), contrast)


def measure_overexposure(pixels: np.ndarray) -> float:
    """Return how far the subject is burnt out, from 0 to 1, for uint8 pixels (128, 128, 3).

    The centre must be clipped, and whatever is not white must be light or clipped too. A product
    on white fails the second test, and a white sky the first.
    """
    channels = pixels[2::4, 2::4].transpose(2, 0, 1).copy()
    strongest = channels.max(axis=0)
    centre = strongest[8:24, 8:24] >= _CLIPPED
    if not (clipped := np.count_nonzero(centre)):
        return 0.0
    subject = strongest[channels.min(axis=0) < _WHITE]
    if not len(subject):
        return 1.0
    burnt = int(subject.sum()) / 255 + int(np.count_nonzero(subject >= _CLIPPED))
    return (int(clipped) / centre.size) ** 0.5 * burnt / (2 * len(subject))


def measure_sharpness(frame: Frame, pixels: np.ndarray) -> float | None:
    """Return how abrupt the strongest edges are: 1.2 for a photo, and under 0.8 if it is blurred.

    This is the 4-norm of the second differences over that of the first, along the rows or the
    columns, whichever is less. The ratio does not depend on contrast, and the fourth power lets a
    sharp subject outweigh a soft background. An image with no edge has no sharpness.
    """
    grey = _grey(frame, pixels)
    height, width = grey.shape
    rows, columns = grey[:: max(height // _LINES, 1)], grey[:, :: max(width // _LINES, 1)]
    ratios = [ratio for lines in (rows.T, columns) if (ratio := _abruptness(lines)) is not None]
    return min(ratios, default=None)


def _grey(frame: Frame, pixels: np.ndarray) -> np.ndarray:
    """Return the green channel, which is most of the luminance, at the scale of the judgement."""
    if max(frame.size) >= _LARGE:
        factor = round(_REDUCTION * max(frame.image.size) / max(frame.size))
        image = color.resizable(frame.image).reduce(max(factor, 1))
        return np.asarray(image.getchannel("G" if "G" in image.getbands() else 0))
    grey, side = pixels[:, :, 1], len(pixels)
    # Enlarging has made a small image soft, so only its own pixels are read.
    for axis, length in zip((1, 0), frame.size, strict=True):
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
