"""Whether two images are the same image. In doubt they are only similar."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
from PIL import Image

from mngs_core.curation.duplicates.align import align, area_of, inverse
from mngs_core.curation.duplicates.kinds import COMPANION, SIMILAR, VARIANT
from mngs_core.curation.duplicates.pyramid import GLANCE_SIDE, GreyPyramid
from mngs_core.curation.duplicates.similarity import BlockStats, have_same_colours, is_cut_from
from mngs_core.store.storage.base import Bytes

# An image this even may be a page, a screenshot or a product shot: those share whole layouts.
EVEN = 0.15
PAGE = 0.5
# Up to the first size a thumbnail shows enough. Beyond the second it hides a page's words.
LEGIBLE, ILLEGIBLE = 256, 600
SECOND_LOOK = 1024


class ImageInfo(NamedTuple):
    width: int
    height: int
    format: str
    captured: str | None
    size: int = 0
    """Of the file."""

    @classmethod
    def listed(cls, contents: pa.Table) -> list[Self]:
        columns = (
            contents[name].to_pylist() for name in cls._fields if name in contents.schema.names
        )
        return [cls(*row) for row in zip(*columns, strict=True)]


@dataclass(frozen=True, eq=False)
class PairResult:
    kind: str
    score: float
    transform: np.ndarray
    """From places in the first image to places in the second."""
    marks: int
    """How many more blocks of the second image than of the first seem to be written on."""

    def reversed(self) -> "PairResult":
        return PairResult(self.kind, self.score, inverse(self.transform), -self.marks)


class PairVerifier:
    """Compares images by number. `original(number, longest_side)` may give a closer view."""

    def __init__(
        self,
        thumbnails: Sequence[Bytes],
        facts: Sequence[ImageInfo],
        original: Callable[[int, int], Image.Image | None],
        *,
        similar: bool,
        glances: Sequence[bytes] = (),
    ) -> None:
        self.facts, self._similar = facts, similar
        self.pyramid = lru_cache(2048)(
            lambda n: GreyPyramid.of(thumbnails[n], glances[n] if glances else None)
        )
        self.original = lru_cache(2)(original)

    def compare(
        self, first: int, second: int, guess: np.ndarray, *, rough: bool = True
    ) -> PairResult | None:
        """None if the two are unrelated, or only similar where that is not asked for.

        A `rough` guess may be off by a tenth of the image.
        """
        # The wider view is the coarser, and so the one to sample the other at.
        swapped = (area_of(guess), first) < (1, second)
        pair = (second, first) if swapped else (first, second)
        transform = inverse(guess) if swapped else guess.copy()
        a, b = self.pyramid(pair[0]), self.pyramid(pair[1])
        if min(*a.size, *b.size) < 8:
            return None
        fits = {}
        for side, slack in ((GLANCE_SIDE, 0.06), (32, 0.03), (64, 0.03))[not rough :]:
            fits[side] = align(a, b, transform, side)
            nested = is_cut_from(a, b, transform, slack)
            least = 0.35 if side == 64 else 0.5 if self._similar else 0.65
            if not (
                fits[side] > least and 0.25 < area_of(transform) < 4 and (nested or self._similar)
            ):
                return None
            if side == 32 and fits[side] > 0.92:
                break
        seen = BlockStats.of(a, b, transform)
        same = (
            nested
            and _is_enough(seen, transform, fits[32])
            and self._is_same(*pair, transform, seen)
        )
        kind = self._kind(*pair, transform, same)
        if kind == SIMILAR and not (self._similar and seen.blocks >= 12 and seen.typical > 0.65):
            return None
        verdict = PairResult(
            kind, round(seen.score, 3), transform, int(seen.second_marks - seen.first_marks)
        )
        return verdict.reversed() if swapped else verdict

    def _is_same(self, first: int, second: int, transform: np.ndarray, seen: BlockStats) -> bool:
        a, b = self.pyramid(first), self.pyramid(second)
        flat_fraction = min(a.flat_fraction, b.flat_fraction)
        side = min(max(self.facts[number][:2]) for number in (first, second))
        # JPEG's ripples are as large as the details of a tiny image.
        tiny = side < 64
        if not seen.is_edit(stray=2 if tiny or flat_fraction < EVEN else 1):
            return False
        least = 0.0
        if (tiny or flat_fraction > 2 * EVEN) and abs(area_of(transform) - 1) > 0.12:
            # Given freedom to zoom, the outlines of two monitors or two aircraft nearly agree.
            least = 0.85 if tiny else 0.78
        elif not tiny and flat_fraction < EVEN / 2 and seen.typical < 0.94:
            # A difference all over a rich image is another image showing through.
            least = 0.82
        if seen.score < least or _is_sheared(a, b, transform):
            return False
        paper = flat_fraction > PAGE or (a.is_pale and b.is_pale)
        if flat_fraction < (0.03 if tiny else EVEN) and not paper:
            return True
        if not have_same_colours(a, b, transform):
            return False
        if side <= LEGIBLE:
            return flat_fraction < PAGE or not seen.conflicts
        closer = self._look_closer(first, second, transform, min(side, SECOND_LOOK))
        return not (paper and side >= ILLEGIBLE) if closer is None else closer

    def _look_closer(
        self, first: int, second: int, transform: np.ndarray, side: int
    ) -> bool | None:
        pyramids = []
        for number in (first, second):
            if (picture := self.original(number, side)) is None:
                return None
            pyramids.append(self.pyramid(number).sharper(picture))
        a, b = pyramids
        align(a, b, transform := transform.copy(), 256)
        seen = BlockStats.of(a, b, transform)
        # One more word makes another document, so on a page nothing passes for a watermark.
        page = min(a.flat_fraction, b.flat_fraction) > PAGE and not (a.is_shaded and b.is_shaded)
        if page and (seen.first_marks or seen.second_marks):
            return False
        # At this size heavy compression conflicts here and there too, but only faintly.
        crossed = min(seen.first_marks, seen.second_marks)
        return max(seen.conflicts, seen.blanks, 6 * crossed) <= 0.06 * seen.blocks

    def _kind(self, first: int, second: int, transform: np.ndarray, same: bool) -> str:
        a, b = self.facts[first], self.facts[second]
        dated = bool(a.captured and b.captured)
        at_once = dated and str(a.captured)[:19] == str(b.captured)[:19]
        if dated and not at_once:
            return SIMILAR
        if (a.format == "RAW") != (b.format == "RAW"):
            return COMPANION if same or at_once else SIMILAR
        if (
            same
            and at_once
            and a[:3] == b[:3]
            and abs(a.size - b.size) <= 0.1 * max(a.size, b.size)
        ):
            # Dates end at the second, in which a camera takes several such files.
            upright = transform[0, 0] > 0 and transform[1, 1] > 0
            same = not upright or np.array_equal(
                self.pyramid(first).pixels, self.pyramid(second).pixels
            )
        return VARIANT if same else SIMILAR


def _is_sheared(first: GreyPyramid, second: GreyPyramid, transform: np.ndarray) -> bool:
    """Edits keep right angles; a change of viewpoint does not."""
    (a, b, _), (c, d, _), _ = (second.to_pixels @ transform @ inverse(first.to_pixels)).tolist()
    return bool(abs(a * b + c * d) > 0.1 * abs(a * d - b * c))


def _is_enough(seen: BlockStats, transform: np.ndarray, fit: float) -> bool:
    """The more freedom the pose has used, the more detail must bear it out."""
    unmoved = np.abs(transform - transform.round()).max() < 0.04 and area_of(transform.round()) == 1
    return seen.blocks >= (6 if unmoved else 12 if fit > 0.88 else 24)
