"""An image made ready for comparing: grey, with its frame found, at several sizes."""

from functools import cache, cached_property
from typing import Self

import numpy as np
from PIL import Image

from mngs_core._jit import jit_entry, jit_routine
from mngs_core.store.storage.base import Bytes

SIDE, GLANCE_SIDE = 64, 16
GLANCE_BYTES = 4 + GLANCE_SIDE**2
# Grey levels within which pixels count as one plain colour, despite JPEG's ripples.
_PLAIN = 12
_DEEPEST_FRAME = 0.4


class GreyPyramid:
    """Places are given from -1 to 1 across `box`, the part inside any border or caption bar."""

    def __init__(self, size: tuple[int, int], box: tuple[int, ...], thumbnail: bytes) -> None:
        self.size, self.box, self._thumbnail = size, box, thumbnail
        self.framed = box != (0, 0, *self.size)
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

    def sharper(self, picture: Image.Image) -> Self:
        """The plate of the same image at a larger size."""
        box = np.rint(np.divide(self.box, self.size * 2) * (picture.size * 2)).astype(int)
        pyramid = type(self)(picture.size, tuple(box.tolist()), self._thumbnail)
        pyramid.pixels = np.array(picture.convert("L"))
        return pyramid

    @cached_property
    def pixels(self) -> np.ndarray:
        return _grey(self._thumbnail)

    @cached_property
    def coarse_level(self) -> bytes:
        """A thumbnail's box, then its smallest square."""
        return bytes(self.box) + np.rint(self.square(GLANCE_SIDE)).astype(np.uint8).tobytes()

    @cached_property
    def to_pixels(self) -> np.ndarray:
        """The (3, 3) map from places to the image's own columns and rows."""
        left, top, right, bottom = self.box
        across, down = (right - left) / 2, (bottom - top) / 2
        return np.array([[across, 0, left + across - 0.5], [0, down, top + down - 0.5], [0, 0, 1]])

    @cached_property
    def to_whole(self) -> np.ndarray:
        """The map from places to places across the whole image, frame and all."""
        width, height = self.size
        scale = [[2 / width, 0, 1 / width - 1], [0, 2 / height, 1 / height - 1], [0, 0, 1]]
        return np.array(scale) @ self.to_pixels

    @cached_property
    def flat_fraction(self) -> float:
        """The share that has no texture at all, as paper, a backdrop or a clear sky."""
        _count_even(self.pixels, count := np.zeros(1, np.int64))
        return int(count[0]) / self.pixels.size

    @property
    def is_pale(self) -> bool:
        """As print on paper is, however densely it is set."""
        return bool(np.count_nonzero(self.pixels > 190) > 0.65 * self.pixels.size)

    @property
    def is_shaded(self) -> bool:
        """Whether it has the soft tones of a photographed thing, which print and screens lack."""
        some = self.pixels[::2, ::2].astype(np.int16)
        slopes = np.abs(np.diff(some, axis=0)[:, 1:]) + np.abs(np.diff(some, axis=1)[1:])
        return bool(np.mean((slopes > 2) & (slopes < 30) & (some[1:, 1:] < 200)) > 0.08)

    @cached_property
    def colours(self) -> np.ndarray:
        """(3, 16, 16) of the box: Y, Cb and Cr."""
        width, height = _size_of(self._thumbnail)
        step = 4 if min(width, height) >= 64 else 1
        size = -(-width // step), -(-height // step)
        small = Image.frombytes("YCbCr", size, self._thumbnail, "jpeg", "YCbCr", "", step, 0)
        left, top, right, bottom = (round(edge / step) for edge in self.box)
        planes = np.ndarray((*size[::-1], 3), np.uint8, small.tobytes()).transpose(2, 0, 1)
        return _resized(planes[:, top : max(bottom, top + 1), left : max(right, left + 1)], 16)

    def square(self, side: int = SIDE, *, whole: bool = False) -> np.ndarray:
        left, top, right, bottom = self.box
        pixels = self.pixels if whole else self.pixels[top:bottom, left:right]
        if side <= SIDE:
            return _resized(pixels, side)
        return np.array(Image.fromarray(pixels).resize((side, side)), np.float32)

    def level(self, side: int) -> np.ndarray:
        """The box as a square with even contrast everywhere, which no change of tone affects."""
        if side not in self._levels:
            if side == GLANCE_SIDE:
                values = np.ndarray((side, side), np.uint8, self.coarse_level, 4).astype(np.float32)
            else:
                values = self.square(side)
            around = _weights(side, side, 2.5)
            values -= around.T @ values @ around
            values /= np.sqrt(around.T @ (values * values) @ around + 9)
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
    """Of the line that lies `depth` pixels in from the left, top, right or bottom."""
    height, width = pixels.shape
    length, count = width if side % 2 else height, 0
    line = depth if side < 2 else (height if side % 2 else width) - 1 - depth
    for at in range(length):
        value = pixels[line, at] if side % 2 else pixels[at, line]
        count += int(abs(np.int64(value) - colour) <= _PLAIN)
    return count / length


@jit_entry
def _find_box(pixels: np.ndarray, box: np.ndarray) -> None:
    """A frame is plain but for some lettering, and ends in a straight edge. A backdrop does not."""
    height, width = pixels.shape
    for side in range(4):
        extent, total = height if side % 2 else width, np.int64(0)
        edge = 0 if side < 2 else extent - 1
        for at in range(height + width - extent):
            total += np.int64(pixels[edge, at] if side % 2 else pixels[at, edge])
        colour, depth = int(total) // (height + width - extent), 0
        last = before = _plain_share(pixels, side, 0, colour)
        deepest, proof = int(_DEEPEST_FRAME * extent), extent // 8
        for line in range(1, deepest + proof if last > 0.9 else 0):
            share, plain = _plain_share(pixels, side, line, colour), max(last, before)
            if plain > 0.85 and share < plain - 0.45 and line < deepest:
                # The line on the edge itself is a mixture.
                depth = line + (last > 0.85)
            elif share > 0.85:
                depth = 0  # that was lettering
            before, last = last, share
            if line - depth > (proof if depth else deepest):
                break
        box[side] = depth if side < 2 else extent - depth


@jit_entry
def _count_even(pixels: np.ndarray, count: np.ndarray) -> None:
    total = 0
    for y in range(pixels.shape[0] - 2):
        for x in range(pixels.shape[1] - 2):
            value = np.int16(pixels[y, x])
            total += abs(value - pixels[y, x + 2]) + abs(value - pixels[y + 2, x]) <= 1
    count[0] = total
