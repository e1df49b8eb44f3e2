"""Whether two images are the same image. In doubt they are only similar.

Thumbnails turn most pairs away. The source files decide the rest, and say what each one holds.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache, partial
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from mngs_core.curation.duplicates import thresholds as t
from mngs_core.curation.duplicates.align import align, area_of, inverse
from mngs_core.curation.duplicates.kinds import COMPANION, SIMILAR, VARIANT
from mngs_core.curation.duplicates.proof.compare import (
    OTHER_VIEW,
    Comparison,
    Standing,
    compare_sources,
)
from mngs_core.curation.duplicates.proof.local_change import Change
from mngs_core.curation.duplicates.proof.overlay import Alignment
from mngs_core.curation.duplicates.pyramid import COARSE_SIDE, SIDE, GreyPyramid
from mngs_core.curation.duplicates.similarity import BlockStats, have_same_colours, is_cut_from
from mngs_core.errors import MngsError
from mngs_core.images.isolation import IsolatedDecoder
from mngs_core.store.storage.base import Bytes

Standings = tuple[Standing, Standing]

_MIDDLE_SIDE = 32
_CACHED_PYRAMIDS = 2048
_OTHER_IMAGE = (Standing("it is another image, or may be"),) * 2
_DEVELOPED = (Standing("a RAW file and an image developed from it are not interchangeable"),) * 2
_UNREAD = "it or the kept file could not be read again"


@lru_cache(1)
def source_comparer() -> IsolatedDecoder:
    """Return this process's child for reading sources, which lasts from task to task."""
    return IsolatedDecoder()


class ImageInfo(NamedTuple):
    """What an index knows of a content."""

    width: int
    height: int
    format: str
    captured: str | None

    @classmethod
    def listed(cls, contents: pa.Table) -> list[Self]:
        columns = (contents[name].to_pylist() for name in cls._fields)
        return [cls(*row) for row in zip(*columns, strict=True)]


@dataclass(frozen=True, eq=False)
class PairResult:
    kind: str
    score: float
    transform: np.ndarray
    """From normalised coordinates in the first image to those in the second."""
    standings: Standings

    def reversed(self) -> PairResult:
        return PairResult(self.kind, self.score, inverse(self.transform), self.standings[::-1])

    def to_json(self) -> str:
        fields = self.kind, self.score, self.transform.tolist(), *self.standings
        return json.dumps(fields, separators=(",", ":"))

    @classmethod
    def from_json(cls, text: str) -> Self:
        kind, score, transform, first, second = json.loads(text)
        return cls(kind, score, np.array(transform), (Standing(*first), Standing(*second)))


class _Pair(NamedTuple):
    """Two aligned thumbnails."""

    numbers: tuple[int, int]
    first: GreyPyramid
    second: GreyPyramid
    transform: np.ndarray
    stats: BlockStats
    side: int
    """The longer side of the smaller source image."""

    @property
    def flat_fraction(self) -> float:
        return min(self.first.flat_fraction, self.second.flat_fraction)

    @property
    def stray(self) -> int:
        """How many blocks may conflict in both directions, if thumbnails decide alone."""
        return 2 if self.side < t.TINY_SIDE or self.flat_fraction < t.SOMEWHAT_FLAT else 1

    @property
    def is_paper(self) -> bool:
        return self.flat_fraction > t.PAGE or (self.first.is_pale and self.second.is_pale)

    @property
    def is_document(self) -> bool:
        return self.flat_fraction > t.PAGE and not (self.first.is_shaded and self.second.is_shaded)


class PairVerifier:
    """Compares images by number. `read_source(number)` gives a file's bytes, if it can."""

    def __init__(
        self,
        thumbnails: Sequence[Bytes],
        info: Sequence[ImageInfo],
        read_source: Callable[[int], bytes | None],
        *,
        similar: bool,
        coarse_levels: Sequence[bytes] = (),
    ) -> None:
        self.info, self._similar = info, similar
        self.pyramid = lru_cache(_CACHED_PYRAMIDS)(
            lambda n: GreyPyramid.of(thumbnails[n], coarse_levels[n] if coarse_levels else None)
        )
        self._read_source = lru_cache(2)(read_source)
        self.is_complete = True
        """False once a comparison lacked a source, so that it may yet give another result."""

    def compare(
        self, first: int, second: int, guess: np.ndarray, *, rough: bool = True
    ) -> PairResult | None:
        """Return None if the two are unrelated, or only similar where that is not asked for.

        A `rough` guess of the transform may be off by a tenth of the image.
        """
        # The wider view is the coarser, and so the one to sample the other at.
        swapped = (area_of(guess), first) < (1, second)
        numbers = (second, first) if swapped else (first, second)
        transform = inverse(guess) if swapped else guess.copy()
        a, b = map(self.pyramid, numbers)
        if (fit := self._align(a, b, transform, rough)) is None:
            return None
        # A symmetric image fits its mirror image as well as itself.
        is_turned = min(transform[0, 0], transform[1, 1]) < 1 / t.MOST_ZOOM
        if is_turned and (self._align(a, b, upright := np.eye(3), True) or 0) > fit - t.EQUAL_FIT:
            transform = upright
        stats = BlockStats.of(a, b, transform)
        side = min(max(self.info[number][:2]) for number in numbers)
        is_nested = is_cut_from(a, b, transform, t.FINE_SLACK)
        is_confirmed = is_nested and stats.blocks >= _blocks_needed(transform, fit)
        kind, standings = self._classify(_Pair(numbers, a, b, transform, stats, side), is_confirmed)
        is_alike = stats.blocks >= t.BLOCKS_GOOD_FIT and stats.typical > t.CORRELATION_OF_SIMILAR
        if kind == SIMILAR and not (self._similar and is_alike):
            return None
        result = PairResult(kind, round(stats.score, 3), transform, standings)
        return result.reversed() if swapped else result

    def _align(
        self, a: GreyPyramid, b: GreyPyramid, transform: np.ndarray, rough: bool
    ) -> float | None:
        """Refine `transform` in place, level by level. Return the middle level's correlation."""
        if min(*a.size, *b.size) < t.SMALLEST_SIDE:
            return None
        least = t.LEAST_FIT_OF_SIMILAR if self._similar else t.LEAST_FIT

        def holds(fit: float, least: float, slack: float) -> bool:
            is_sane = fit > least and 1 / t.MOST_ZOOM < area_of(transform) < t.MOST_ZOOM
            return is_sane and (self._similar or is_cut_from(a, b, transform, slack))

        if rough and not holds(align(a, b, transform, COARSE_SIDE), least, t.COARSE_SLACK):
            return None
        if not holds(fit := align(a, b, transform, _MIDDLE_SIDE), least, t.FINE_SLACK):
            return None
        if fit > t.SETTLED_FIT or holds(
            align(a, b, transform, SIDE), t.LEAST_FINE_FIT, t.FINE_SLACK
        ):
            return fit
        return None

    def _classify(self, pair: _Pair, is_confirmed: bool) -> tuple[str, Standings]:
        a, b = (self.info[number] for number in pair.numbers)
        seconds = _seconds_between(a.captured, b.captured)
        looks_same = is_confirmed and not seconds and _looks_like_an_edit(pair)
        if (a.format == "RAW") != (b.format == "RAW"):
            return (
                (COMPANION, _DEVELOPED) if looks_same or seconds == 0 else (SIMILAR, _OTHER_IMAGE)
            )
        is_burst = seconds and seconds < t.BURST_SECONDS
        if is_burst or not is_confirmed or pair.stats.typical < t.CORRELATION_OF_DOUBT:
            return SIMILAR, _OTHER_IMAGE
        alignment = Alignment.of(pair.first, pair.second, pair.transform)
        if not (looks_same or alignment.is_upright):
            return SIMILAR, _OTHER_IMAGE
        if alignment.turn is None and a.format == b.format == "JPEG" and _is_clean_photo(pair):
            return VARIANT, (Standing(OTHER_VIEW),) * 2
        # Dates may end at the second, in which a camera takes several files of one size.
        may_be_frames = seconds == 0 and a[:3] == b[:3] and alignment.is_upright
        found = self._compare_sources(pair, alignment, plain_only=not looks_same)
        self.is_complete &= isinstance(found, Comparison)
        if found is None:
            is_variant = looks_same and _thumbnails_suffice(pair, may_be_frames)
            return (
                (VARIANT, _unread_standings(pair.stats)) if is_variant else (SIMILAR, _OTHER_IMAGE)
            )
        if (
            isinstance(found, MngsError)
            or found.change is Change.CONTENT
            or (may_be_frames and found.is_other_exposure)
            # One more word makes another document, so on a page nothing passes for a watermark.
            or (found.change is not Change.NONE and pair.is_document)
        ):
            return SIMILAR, _OTHER_IMAGE
        return VARIANT, found.standings

    def _compare_sources(
        self, pair: _Pair, alignment: Alignment, *, plain_only: bool
    ) -> Comparison | MngsError | None:
        """Return None if a source is out of reach, or is no longer what was indexed."""
        first, second = map(self._read_source, pair.numbers)
        if first is None or second is None:
            return None
        task = partial(compare_sources, first, alignment=alignment, plain_only=plain_only)
        return source_comparer().map(task, [second])[0]


def _looks_like_an_edit(pair: _Pair) -> bool:
    """Whether the thumbnails differ only as an edit would make them."""
    is_tiny, flat_fraction = pair.side < t.TINY_SIDE, pair.flat_fraction
    if not pair.stats.is_edit(max(pair.stray, 0 if is_tiny else t.STRAY_SHARE * pair.stats.blocks)):
        return False
    if pair.stats.score < _score_needed(pair) or _is_sheared(pair):
        return False
    is_flat = flat_fraction >= (t.FLAT_IN_TINY if is_tiny else t.SOMEWHAT_FLAT) or pair.is_paper
    if is_flat and not have_same_colours(
        pair.first, pair.second, pair.transform, is_photo=not pair.is_document
    ):
        return False
    return not (pair.side <= t.ICON_SIDE and pair.is_document and pair.stats.conflicts)


def _is_clean_photo(pair: _Pair) -> bool:
    """Whether the thumbnails show no sign of a mark or a change.

    A crop is never redundant, so its sources are read only to explain such signs.
    """
    stats = pair.stats
    is_marked = max(stats.first_marks, stats.second_marks) > t.STRAY_MARKS
    return not (pair.is_paper or is_marked or stats.two_sided or stats.blanks)


def _score_needed(pair: _Pair) -> float:
    is_tiny, is_zoomed = pair.side < t.TINY_SIDE, abs(area_of(pair.transform) - 1) > t.ZOOMED
    if is_tiny:
        return t.ZOOMED_SCORE_OF_TINY if is_zoomed else 0
    if is_zoomed and pair.flat_fraction > t.BACKDROP:
        return t.ZOOMED_SCORE
    is_blended = pair.flat_fraction < t.NEVER_FLAT and pair.stats.typical < t.CLEAN_CORRELATION
    return t.BLENDED_SCORE if is_blended else 0


def _blocks_needed(transform: np.ndarray, fit: float) -> int:
    nearest = transform.round()
    if np.abs(transform - nearest).max() < t.SAME_VIEW and area_of(nearest) == 1:
        return t.BLOCKS_UNMOVED
    return t.BLOCKS_GOOD_FIT if fit > t.GOOD_FIT else t.BLOCKS_ANY_FIT


def _is_sheared(pair: _Pair) -> bool:
    mapping = pair.second.to_pixels @ pair.transform @ inverse(pair.first.to_pixels)
    (a, b, _), (c, d, _), _ = mapping.tolist()
    return bool(abs(a * b + c * d) > t.MOST_SHEAR * abs(a * d - b * c))


def _thumbnails_suffice(pair: _Pair, may_be_frames: bool) -> bool:
    """Whether two images that look the same may be listed without their sources."""
    if may_be_frames and not np.array_equal(pair.first.pixels, pair.second.pixels):
        return False
    if pair.side <= t.LEGIBLE_SIDE and pair.is_document and pair.stats.conflicts:
        return False
    return pair.stats.is_edit(pair.stray) and not (pair.is_paper and pair.side >= t.ILLEGIBLE_SIDE)


def _unread_standings(stats: BlockStats) -> Standings:
    more_marks = stats.first_marks - stats.second_marks
    first, second = (Standing(_UNREAD, marked=n > t.STRAY_MARKS) for n in (more_marks, -more_marks))
    return first, second


def _seconds_between(first: str | None, second: str | None) -> float | None:
    """Compare capture dates by the camera's clock. An export may drop the zone and the fraction."""
    if not (first and second):
        return None
    dates = [datetime.fromisoformat(one).replace(tzinfo=None) for one in (first, second)]
    if not all(date.microsecond for date in dates):
        dates = [date.replace(microsecond=0) for date in dates]
    return abs((dates[0] - dates[1]).total_seconds())
