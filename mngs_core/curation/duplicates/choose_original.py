"""Which of several versions of an image is the best original."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from mngs_core._jit import jit_entry
from mngs_core.curation.duplicates.align import area_of, inverse
from mngs_core.curation.duplicates.pyramid import GreyPyramid
from mngs_core.curation.duplicates.verify import PairVerifier

# An enlarged image has this much less energy above its old resolution than in the octave below.
# A camera's many megapixels are soft by themselves, so of those more is asked.
_EMPTY_BAND, _EMPTY_BAND_OF_LARGE, _LARGE = 0.16, 0.07, 2_000_000
_MOST_INSPECTED, _MOST_COMPARED = 4, 256
_TILE = 256


class Candidate(NamedTuple):
    """An image, with what its file tells."""

    number: int
    transform: np.ndarray
    """From its places to places that all versions share."""
    marks: int
    """Blocks that seem to be written on, less those of some one version."""
    time: int
    name_length: int
    preference: int


class _Look(NamedTuple):
    extent: float
    """The whole image's area, in the places that all versions share."""
    filled: float
    """The share of it inside any frame and blank margins."""
    angle: float
    cornered: bool
    """Whether its corners are all black or all white, as a turn leaves them."""
    framed: bool

    @classmethod
    def of(cls, pyramid: GreyPyramid, transform: np.ndarray) -> Self:
        left, top, right, bottom = pyramid.box
        pixels, (width, height) = pyramid.pixels, pyramid.size
        _measure_filled(pixels[top:bottom, left:right].copy(), filled := np.empty(1))
        mapping = transform @ inverse(pyramid.to_pixels)
        corners = [pixels.item(y, x) for y in (0, -1) for x in (0, -1)]
        # One plain side alone is more often the sky than a frame, unless it is lettered.
        bars = pixels[: max(top - 2, 0)], pixels[bottom + 2 :]
        lettered = any(bar.size and np.ptp(bar) > 100 for bar in bars)
        return cls(
            area_of(mapping) * width * height,
            filled[0] / pixels.size,
            math.atan2(mapping[1, 0], mapping[0, 0]),
            max(corners) < 30 or min(corners) > 225,
            lettered
            or max(min(left, width - right), min(top, height - bottom)) > 0.02 * max(width, height),
        )


def rank_originals(verifier: PairVerifier, versions: Sequence[Candidate]) -> list[int]:
    """Positions in `versions`. The rules are listed in docs/reference/duplicates.md."""
    looks = [_Look.of(verifier.pyramid(version.number), version.transform) for version in versions]
    extents, filled, angles, cornered, framed = np.array(looks).T
    facts = [verifier.facts[version.number] for version in versions]
    pixels, sizes = np.array([(one.width * one.height, one.size) for one in facts]).T
    marks, times, names, preferences = np.array([version[2:] for version in versions]).T
    # Versions with one outline count as equally filled, whatever was written on some of them.
    outlines = _tiers(extents, 0.98)
    filled = (np.bincount(outlines, filled) / np.bincount(outlines))[outlines]
    filled[framed > 0] *= 0.75
    # Padding a backdrop and trimming one look alike; but most copies keep the original's outline.
    sharers = np.bincount(outlines)[outlines]
    filled[(sharers > 1) & (sharers == sharers.max())] *= 1.25
    askew = np.abs(np.sin(2 * (angles[:, None] - angles[cornered == 0][:1]))) > 0.03
    bits, densities = 8 * sizes / pixels, np.sqrt(pixels / extents)
    enlarged = np.zeros(len(versions), bool)

    def pyramids(flags: np.ndarray) -> Iterator[GreyPyramid]:
        return (verifier.pyramid(versions[at].number) for at in np.flatnonzero(flags).tolist())

    for _ in range(_MOST_INSPECTED):
        flaws: tuple[ArrayLike, ...] = (
            preferences,
            [one.format != "RAW" for one in facts],
            (cornered > 0) & askew.any(axis=1),
            enlarged,
            _tiers(np.where(enlarged, 1, pixels * filled), 0.88),
            _tiers(extents * filled, 0.93),
        )
        # Colours take long to decode, and matter only among those that lead so far.
        colours = np.zeros(len(versions))
        if (leading := _leading(flaws)).sum() > 1:
            colours[leading] = [np.abs(one.colours[1:] - 128).max() for one in pyramids(leading)]
        flaws += (
            leading & (colours < 3) & (colours.max() > 8),
            [one.captured is None for one in facts],
            bits < min(1, 0.5 * bits.max()),
            times,
            marks > np.sort(marks)[(len(marks) - 1) // 2] + 1,
        )
        oddness = np.zeros(len(versions))
        if 2 < (leading := _leading(flaws)).sum() <= _MOST_COMPARED:
            oddness[leading] = _oddness(pyramids(leading))
        keys = (*flaws, oddness, _tiers(sizes, 0.9), names, -sizes)
        order = np.lexsort(np.array(keys[::-1], np.int64))
        # A camera's own file is trusted, and so is one that was there before the smaller.
        best = order[0]
        smaller = (densities < 0.85 * densities[best]) & (pixels < 0.8 * pixels[best])
        smaller &= times <= times[best]
        if facts[best].captured or enlarged[best] or not smaller.any():
            break
        picture = verifier.original(versions[best].number, max(facts[best][:2]))
        if picture is None or not is_enlarged(picture, densities[smaller].max() / densities[best]):
            break
        enlarged[best] = True
    return order.tolist()


def is_enlarged(picture: Image.Image, scale: float) -> bool:
    """Whether it holds no more detail than it would at this smaller scale."""
    grey = np.asarray(picture.convert("L"))
    side = min(_TILE, *grey.shape)
    window = np.outer(*[np.hanning(side)] * 2)
    power = np.zeros((side, side // 2 + 1))
    for top in np.unique(np.linspace(0, grey.shape[0] - side, 4, dtype=int)):
        for left in np.unique(np.linspace(0, grey.shape[1] - side, 4, dtype=int)):
            tile = grey[top : top + side, left : left + side]
            power += np.abs(np.fft.rfft2((tile - tile.mean()) * window)) ** 2
    rings = np.maximum.outer(np.abs(np.fft.fftfreq(side)), np.fft.rfftfreq(side)) * 2 / scale
    above, below = (rings > 1) & (rings <= 2), (rings > 0.5) & (rings <= 1)
    # With so little room above, even a sharp image has less there.
    room = min(1, math.log2(1 / scale)) ** 0.5
    empty = _EMPTY_BAND if grey.size < _LARGE else _EMPTY_BAND_OF_LARGE
    return bool(power[above].sum() < empty * room * power[below].sum())


def _leading(flaws: Sequence[ArrayLike]) -> np.ndarray:
    table = np.array(flaws, np.int64)
    return (table == table[:, np.lexsort(table[::-1])[:1]]).all(axis=0)


def _oddness(pyramids: Iterator[GreyPyramid]) -> np.ndarray:
    """Each edit departs from the original in its own way, which leaves that in the middle."""
    values = np.array([np.append(pyramid.square(), pyramid.colours) for pyramid in pyramids])
    return _tiers(1 / (np.abs(values - np.median(values, axis=0)).mean(axis=1) + 0.5), 0.85)


def _tiers(values: np.ndarray, ratio: float) -> np.ndarray:
    """0 for the largest value and those within `ratio` of it, 1 for the next lot, and so on."""
    tiers, tier, head = np.empty(len(values), np.int64), -1, math.inf
    for at in np.argsort(-values).tolist():
        if values[at] < ratio * head:
            tier, head = tier + 1, values[at]
        tiers[at] = tier
    return tiers


@jit_entry
def _measure_filled(pixels: np.ndarray, area: np.ndarray) -> None:
    """The area of the box round every edge."""
    height, width = pixels.shape
    left, top, right, bottom = width, height, 0, 0
    for y in range(height - 2):
        for x in range(width - 2):
            value = np.int16(pixels[y, x])
            edge = abs(value - pixels[y, x + 2]) + abs(value - pixels[y + 2, x]) > 24
            left, right = min(left, x if edge else width), max(right, x if edge else 0)
            top, bottom = min(top, y if edge else height), max(bottom, y if edge else 0)
    area[0] = max(right - left + 3, 1) * max(bottom - top + 3, 1)
