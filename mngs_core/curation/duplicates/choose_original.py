"""Which of several versions of an image is the best original."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from mngs_core._jit import jit_entry
from mngs_core.curation.duplicates import thresholds as t
from mngs_core.curation.duplicates.align import area_of, inverse
from mngs_core.curation.duplicates.pyramid import NEUTRAL_CHROMA, GreyPyramid
from mngs_core.curation.duplicates.verify import PairVerifier

_MOST_COMPARED = 256  # versions whose thumbnails are held at once


class Candidate(NamedTuple):
    """An image, with what its files tell."""

    number: int
    transform: np.ndarray
    """From its normalised coordinates to coordinates that all versions share."""
    preference: int
    tie_break: int
    time: int
    size: int
    name_length: int


class Evidence(NamedTuple):
    """What comparisons with other versions have shown of an image. See `Standing`."""

    derived: bool
    redundant: bool
    """Another holds all that it does, and more."""
    marked: bool
    clipped: bool
    blurred: bool
    curated: bool


class _Outline(NamedTuple):
    extent: float
    """The whole image's area, in the coordinates that all versions share."""
    filled: float
    """The share of it inside any border and blank margins."""
    angle: float
    has_empty_corners: bool
    """Whether its corners are all black or all white, as a turn leaves them."""
    has_border: bool

    @classmethod
    def of(cls, pyramid: GreyPyramid, transform: np.ndarray) -> Self:
        left, top, right, bottom = pyramid.box
        pixels, (width, height) = pyramid.pixels, pyramid.size
        mapping = transform @ inverse(pyramid.to_pixels)
        corners = [pixels.item(y, x) for y in (0, -1) for x in (0, -1)]
        bars = pixels[: max(top - 2, 0)], pixels[bottom + 2 :]
        has_caption = any(bar.size and np.ptp(bar) > t.LETTERED_RANGE for bar in bars)
        border = max(min(left, width - right), min(top, height - bottom))
        return cls(
            area_of(mapping) * width * height,
            _content_area(pixels[top:bottom, left:right].copy()) / pixels.size,
            math.atan2(mapping[1, 0], mapping[0, 0]),
            max(corners) < t.BLACK or min(corners) > t.WHITE,
            has_caption or border > t.VISIBLE_BORDER * max(width, height),
        )


class Versions:
    """The versions of one image. Each sort key gives a value for each; the lower is the better."""

    def __init__(self, verifier: PairVerifier, candidates: Sequence[Candidate]) -> None:
        self._pyramid, self._candidates = verifier.pyramid, candidates
        self._info = [verifier.info[one.number] for one in candidates]
        self._pixels = np.array([one.width * one.height for one in self._info])
        self._sizes = np.array([one.size for one in candidates])
        self._outlines = [
            _Outline.of(self._pyramid(one.number), one.transform) for one in candidates
        ]
        self._extents = np.array([one.extent for one in self._outlines])

    def ranked(self, evidence: Sequence[Evidence]) -> list[int]:
        """Return the images' numbers, the best original first."""
        self._evidence = evidence
        self._leading, keys = np.arange(len(evidence)), []
        for sort_key in SORT_KEYS:
            keys.append(key := np.asarray(sort_key(self), np.int64))
            self._leading = self._leading[key[self._leading] == key[self._leading].min()]
        return [self._candidates[at].number for at in np.lexsort(keys[::-1])]

    def preference(self) -> ArrayLike:
        return [one.preference for one in self._candidates]

    def is_not_raw(self) -> ArrayLike:
        return [one.format != "RAW" for one in self._info]

    def is_derived(self) -> ArrayLike:
        return [one.derived for one in self._evidence]

    def is_turned(self) -> ArrayLike:
        """It has empty corners, and lies askew of a version that has none."""
        level = next((one.angle for one in self._outlines if not one.has_empty_corners), None)
        return [
            level is not None
            and one.has_empty_corners
            and abs(math.sin(2 * (one.angle - level))) > t.ASKEW
            for one in self._outlines
        ]

    def fewer_pixels(self) -> ArrayLike:
        marks = np.where(self.is_marked(), t.MARK_PENALTY, 1)
        return _tiers(self._pixels * self._useful_share * marks, t.SAME_PIXELS)

    def narrower_view(self) -> ArrayLike:
        return _tiers(self._extents * self._useful_share, t.SAME_EXTENT)

    def is_marked(self) -> ArrayLike:
        return [one.marked for one in self._evidence]

    def is_grey(self) -> ArrayLike:
        # Colours take long to decode, and matter only among those that lead so far.
        is_grey = np.zeros(len(self._info), bool)
        if len(self._leading) > 1:
            chromas = np.array(
                [np.abs(one.colours[1:] - NEUTRAL_CHROMA).max() for one in self._leaders()]
            )
            is_grey[self._leading] = (chromas < t.GREY_CHROMA) & (chromas.max() > t.COLOUR_CHROMA)
        return is_grey

    def is_redundant(self) -> ArrayLike:
        return [one.redundant for one in self._evidence]

    def is_not_curated(self) -> ArrayLike:
        return [not one.curated for one in self._evidence]

    def is_undated(self) -> ArrayLike:
        return [one.captured is None for one in self._info]

    def is_gif(self) -> ArrayLike:
        return [one.format == "GIF" for one in self._info]

    def is_blurred(self) -> ArrayLike:
        return [one.blurred for one in self._evidence]

    def is_much_compressed(self) -> ArrayLike:
        bits = 8 * self._sizes / self._pixels
        is_jpeg = np.array([one.format == "JPEG" for one in self._info])
        # Other formats need more bits, or fewer, for the same quality.
        return is_jpeg & (bits < min(t.COARSE_BITS, t.COARSE_SHARE * bits[self._leading].max()))

    def is_not_heic(self) -> ArrayLike:
        return [one.format != "HEIC" for one in self._info]

    def tie_break(self) -> ArrayLike:
        return [one.tie_break for one in self._candidates]

    def time(self) -> ArrayLike:
        return [one.time for one in self._candidates]

    def odd_tones(self) -> ArrayLike:
        """Reduced, mirrored and compressed copies have kept the original's tones."""
        distances = self._from_the_median(lambda one: np.sort(one.colours.reshape(3, -1)))
        return distances > distances.min() + t.SAME_TONE

    def oddness(self) -> ArrayLike:
        """Each edit departs from the original in its own way, which leaves that in the middle."""
        distances = self._from_the_median(lambda one: np.append(one.square(), one.colours)[None])
        return _tiers(1 / (distances + t.ROUNDING), t.SAME_ODDNESS)

    def is_clipped(self) -> ArrayLike:
        return [one.clipped for one in self._evidence]

    def far_fewer_bytes(self) -> ArrayLike:
        return _tiers(self._sizes, t.SAME_BYTES)

    def name_length(self) -> ArrayLike:
        return [one.name_length for one in self._candidates]

    def fewer_bytes(self) -> ArrayLike:
        return -self._sizes

    def _from_the_median(self, describe: Callable[[GreyPyramid], np.ndarray]) -> np.ndarray:
        """Return how far each leader lies from the versions with its outline, in its worst row."""
        distances = np.full(len(self._info), np.inf)
        outlines = _tiers(self._extents, t.SAME_OUTLINE)
        alike = np.flatnonzero(np.isin(outlines, outlines[self._leading]))
        if len(self._leading) < 2 or not 2 < len(alike) <= _MOST_COMPARED:
            return np.zeros(len(distances))
        numbers = (self._candidates[at].number for at in alike.tolist())
        values = np.array([describe(self._pyramid(number)) for number in numbers])
        spread = np.abs(values - np.median(values, axis=0)).mean(axis=2).max(axis=1)
        distances[self._leading] = spread[alike.searchsorted(self._leading)]
        return distances

    def _leaders(self) -> list[GreyPyramid]:
        return [self._pyramid(self._candidates[at].number) for at in self._leading.tolist()]

    @cached_property
    def _useful_share(self) -> np.ndarray:
        """The share of each version that is neither border nor blank margin."""
        # Versions with one outline count as equally filled, whatever was written on some of them.
        outlines = _tiers(self._extents, t.SAME_OUTLINE)
        counts = np.bincount(outlines)
        filled = (np.bincount(outlines, [one.filled for one in self._outlines]) / counts)[outlines]
        filled[[one.has_border for one in self._outlines]] *= t.BORDER_PENALTY
        filled[counts[outlines] == max(counts.max(), 2)] *= t.COMMON_OUTLINE_BONUS
        return filled


SORT_KEYS: tuple[Callable[[Versions], ArrayLike], ...] = (
    Versions.preference,
    Versions.is_not_raw,
    Versions.is_derived,
    Versions.is_turned,
    Versions.fewer_pixels,
    Versions.narrower_view,
    Versions.is_marked,
    Versions.is_grey,
    Versions.is_redundant,
    Versions.is_not_curated,
    Versions.is_undated,
    Versions.is_gif,
    Versions.is_much_compressed,
    Versions.is_not_heic,
    Versions.tie_break,
    Versions.time,
    Versions.is_blurred,
    Versions.odd_tones,
    Versions.oddness,
    Versions.is_clipped,
    Versions.far_fewer_bytes,
    Versions.name_length,
    Versions.fewer_bytes,
)
"""The first key that tells two versions apart decides. docs/reference/duplicates.md lists them."""


def _tiers(values: np.ndarray, ratio: float) -> np.ndarray:
    """Return 0 for the largest value and those within `ratio` of it, 1 for the next lot, ..."""
    tiers, tier, head = np.empty(len(values), np.int64), -1, math.inf
    for at in np.argsort(-values).tolist():
        if values[at] < ratio * head:
            tier, head = tier + 1, values[at]
        tiers[at] = tier
    return tiers


@jit_entry
def _content_area(pixels: np.ndarray) -> int:
    """Return the area of the bounding box of all edges."""
    height, width = pixels.shape
    left, top, right, bottom = width, height, 0, 0
    for y in range(height - 2):
        for x in range(width - 2):
            value = np.int16(pixels[y, x])
            edge = abs(value - pixels[y, x + 2]) + abs(value - pixels[y + 2, x]) > t.EDGE_STEP
            left, right = min(left, x if edge else width), max(right, x if edge else 0)
            top, bottom = min(top, y if edge else height), max(bottom, y if edge else 0)
    return max(right - left + 3, 1) * max(bottom - top + 3, 1)
