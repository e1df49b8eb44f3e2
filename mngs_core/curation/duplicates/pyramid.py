"""Greyscale image pyramids, with any border found and left out."""

from functools import cache, cached_property
from typing import Self

import numpy as np
from PIL import Image

from mngs_core._jit import jit_entry, jit_routine
from mngs_core.curation.duplicates import thresholds as t
from mngs_core.store.storage.base import Bytes

SIDE, COARSE_SIDE = 64, 16
COARSE_BYTES = 4 + COARSE_SIDE**2
NEUTRAL_CHROMA = 128
_COLOUR_SIDE = 16
# Contrast is normalised over this many pixels, and never amplified beyond that of this variance.
_CONTRAST_SIGMA, _LEAST_VARIANCE = 2.5, 9


class GreyPyramid:
    """Normalised coordinates run from -1 to 1 across `box`: the part inside any border or bar."""

    def __init__(self, size: tuple[int, int], box: tuple[int, ...], thumbnail: bytes) -> None:
        self.size, self.box, self._thumbnail = size, box, thumbnail
        self.has_border = box != (0, 0, *self.size)
        self._levels: dict[int, np.ndarray] = {}

    @classmethod
    def of(cls, thumbnail: Bytes, coarse_level: bytes | None = None) -> Self:
        """Given its `coarse_level`, the thumbnail is decoded only when a comparison needs it."""
        size = _size_of(data := bytes(thumbnail))
        if coarse_level:
            pyramid = cls(size, tuple(coarse_level[:4]), data)
            pyramid.coarse_level = coarse_level
            return pyramid
        _find_box(pixels := _grey(data), box := np.empty(4, np.int64))
        pyramid = cls(size, tuple(box.tolist()), data)
        pyramid.pixels = pixels
        return pyramid

    @classmethod
    def of_image(cls, image: Image.Image, box: np.ndarray) -> Self:
        """Make the pyramid of a source image, whose `box` is given as shares of its sides."""
        edges = np.rint(box * (image.size * 2)).astype(int)
        pyramid = cls(image.size, tuple(edges.tolist()), b"")
        pyramid.pixels = np.array(image.convert("L"))
        return pyramid

    @cached_property
    def pixels(self) -> np.ndarray:
        return _grey(self._thumbnail)

    @cached_property
    def coarse_level(self) -> bytes:
        """A thumbnail's box, then its smallest square."""
        return bytes(self.box) + np.rint(self.square(COARSE_SIDE)).astype(np.uint8).tobytes()

    @cached_property
    def to_pixels(self) -> np.ndarray:
        """The (3, 3) map from normalised coordinates to columns and rows."""
        left, top, right, bottom = self.box
        across, down = (right - left) / 2, (bottom - top) / 2
        return np.array([[across, 0, left + across - 0.5], [0, down, top + down - 0.5], [0, 0, 1]])

    @cached_property
    def to_whole(self) -> np.ndarray:
        """The map from normalised coordinates to those across the whole image, with its border."""
        width, height = self.size
        scale = [[2 / width, 0, 1 / width - 1], [0, 2 / height, 1 / height - 1], [0, 0, 1]]
        return np.array(scale) @ self.to_pixels

    @cached_property
    def flat_fraction(self) -> float:
        """The share that has no texture at all, as paper, a backdrop or a clear sky."""
        return _count_flat(self.pixels) / self.pixels.size

    @property
    def is_pale(self) -> bool:
        """Whether it is mostly light, as print on paper is."""
        return bool(np.count_nonzero(self.pixels > t.PALE_LEVEL) > t.PALE_SHARE * self.pixels.size)

    @property
    def is_shaded(self) -> bool:
        """Whether it has the soft tones of a photographed thing, which print and screens lack."""
        some = self.pixels[::2, ::2].astype(np.int16)
        slopes = np.abs(np.diff(some, axis=0)[:, 1:]) + np.abs(np.diff(some, axis=1)[1:])
        is_soft = (slopes > t.SOFT_SLOPES[0]) & (slopes < t.SOFT_SLOPES[1])
        return bool(np.mean(is_soft & (some[1:, 1:] < t.SOFT_BELOW_LEVEL)) > t.SHADED_SHARE)

    @cached_property
    def colours(self) -> np.ndarray:
        """(3, 16, 16) of the box: Y, Cb and Cr."""
        width, height = _size_of(self._thumbnail)
        step = 4 if min(width, height) >= 4 * _COLOUR_SIDE else 1
        size = -(-width // step), -(-height // step)
        small = Image.frombytes("YCbCr", size, self._thumbnail, "jpeg", "YCbCr", "", step, 0)
        left, top, right, bottom = (round(edge / step) for edge in self.box)
        planes = np.ndarray((*size[::-1], 3), np.uint8, small.tobytes()).transpose(2, 0, 1)
        return _resized(
            planes[:, top : max(bottom, top + 1), left : max(right, left + 1)], _COLOUR_SIDE
        )

    def square(self, side: int = SIDE, *, whole: bool = False) -> np.ndarray:
        left, top, right, bottom = self.box
        pixels = self.pixels if whole else self.pixels[top:bottom, left:right]
        if side <= SIDE:
            return _resized(pixels, side)
        return np.array(Image.fromarray(pixels).resize((side, side)), np.float32)

    def level(self, side: int) -> np.ndarray:
        """Return the box as a square with normalised contrast, which no change of tone affects."""
        if side not in self._levels:
            if side == COARSE_SIDE:
                values = np.ndarray((side, side), np.uint8, self.coarse_level, 4).astype(np.float32)
            else:
                values = self.square(side)
            around = _weights(side, side, _CONTRAST_SIGMA)
            values -= around.T @ values @ around
            values /= np.sqrt(around.T @ (values * values) @ around + _LEAST_VARIANCE)
            self._levels[side] = values
        return self._levels[side]


def _size_of(thumbnail: bytes) -> tuple[int, int]:
    at = thumbnail.index(b"\xff\xc0") + 5
    return int.from_bytes(thumbnail[at + 2 : at + 4]), int.from_bytes(thumbnail[at : at + 2])


def _grey(thumbnail: bytes) -> np.ndarray:
    pixels = np.empty((size := _size_of(thumbnail))[::-1], np.uint8)
    # Straight into the array: `Image.open` and `np.asarray` take longer than the codec.
    Image.frombuffer("L", size, pixels, "raw", "L", 0, 1).frombytes(thumbnail, "jpeg", "L", "")
    return pixels


def _resized(pixels: np.ndarray, side: int) -> np.ndarray:
    height, width = pixels.shape[-2:]
    return _weights(height, side).T @ pixels.astype(np.float32, "C") @ _weights(width, side)


@cache
def _weights(source: int, side: int, sigma: float = 0.45) -> np.ndarray:
    """(source, side): Gaussian weights. `sigma` counts the larger of the two kinds of pixel."""
    offsets = (np.arange(source)[:, None] + 0.5) / source - (np.arange(side) + 0.5) / side
    offsets *= min(source, side) / sigma
    weights = np.exp(-0.5 * offsets**2) * (np.abs(offsets) < 4)
    return (weights / weights.sum(axis=0)).astype(np.float32)


@jit_routine
def _plain_share(pixels: np.ndarray, side: int, depth: int, colour: int) -> float:
    """Return the share in this colour of the line `depth` pixels in from a side."""
    height, width = pixels.shape
    length, count = width if side % 2 else height, 0
    line = depth if side < 2 else (height if side % 2 else width) - 1 - depth
    for at in range(length):
        value = pixels[line, at] if side % 2 else pixels[at, line]
        count += int(abs(np.int64(value) - colour) <= t.PLAIN_TOLERANCE)
    return count / length


@jit_entry
def _find_box(pixels: np.ndarray, box: np.ndarray) -> None:
    """A border is plain but for lettering, and ends in a straight edge. A backdrop does not."""
    height, width = pixels.shape
    for side in range(4):
        extent, total = height if side % 2 else width, np.int64(0)
        edge = 0 if side < 2 else extent - 1
        for at in range(height + width - extent):
            total += np.int64(pixels[edge, at] if side % 2 else pixels[at, edge])
        colour, depth = int(total) // (height + width - extent), 0
        last = before = _plain_share(pixels, side, 0, colour)
        deepest, proof = int(t.DEEPEST_BORDER * extent), extent // 8
        for line in range(1, deepest + proof if last > t.PLAIN_EDGE else 0):
            share, plain = _plain_share(pixels, side, line, colour), max(last, before)
            if plain > t.PLAIN_LINE and share < plain - t.BORDER_STEP and line < deepest:
                # The line on the edge itself is a mixture.
                depth = line + (last > t.PLAIN_LINE)
            elif share > t.PLAIN_LINE:
                depth = 0  # that was lettering
            before, last = last, share
            if line - depth > (proof if depth else deepest):
                break
        box[side] = depth if side < 2 else extent - depth


@jit_entry
def _count_flat(pixels: np.ndarray) -> int:
    total = 0
    for y in range(pixels.shape[0] - 2):
        for x in range(pixels.shape[1] - 2):
            value = np.int16(pixels[y, x])
            total += abs(value - pixels[y, x + 2]) + abs(value - pixels[y + 2, x]) <= 1
    return total
