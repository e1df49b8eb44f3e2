"""Whether two pictures are the same picture. In doubt they are only similar."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
from PIL import Image

from mngs_core.search.duplicates.agreement import Agreement, have_same_colours, is_cut_from
from mngs_core.search.duplicates.kinds import COMPANION, SIMILAR, VARIANT
from mngs_core.search.duplicates.overlay import align, area_of, inverse
from mngs_core.search.duplicates.plates import GLANCE_SIDE, Plate
from mngs_core.store.storage import Bytes

# A picture this even may be a page, a screenshot or a product shot: those share whole layouts.
EVEN = 0.15
PAGE = 0.5
# Up to the first size a thumbnail shows enough. Beyond the second it hides a page's words.
LEGIBLE, ILLEGIBLE = 256, 600
SECOND_LOOK = 1024


class Facts(NamedTuple):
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
class Verdict:
    kind: str
    score: float
    pose: np.ndarray
    """From places in the first picture to places in the second."""
    marks: int
    """How many more blocks of the second picture than of the first seem to be written on."""

    def reversed(self) -> "Verdict":
        return Verdict(self.kind, self.score, inverse(self.pose), -self.marks)


class Judge:
    """Compares pictures by number. `original(number, longest_side)` may give a closer view."""

    def __init__(
        self,
        thumbnails: Sequence[Bytes],
        facts: Sequence[Facts],
        original: Callable[[int, int], Image.Image | None],
        *,
        similar: bool,
        glances: Sequence[bytes] = (),
    ) -> None:
        self.facts, self._similar = facts, similar
        self.plate = lru_cache(2048)(
            lambda n: Plate.of(thumbnails[n], glances[n] if glances else None)
        )
        self.original = lru_cache(2)(original)

    def compare(
        self, first: int, second: int, guess: np.ndarray, *, rough: bool = True
    ) -> Verdict | None:
        """None if the two are unrelated, or only similar where that is not asked for.

        A `rough` guess may be off by a tenth of the picture.
        """
        # The wider view is the coarser, and so the one to sample the other at.
        swapped = (area_of(guess), first) < (1, second)
        pair = (second, first) if swapped else (first, second)
        pose = inverse(guess) if swapped else guess.copy()
        a, b = self.plate(pair[0]), self.plate(pair[1])
        if min(*a.size, *b.size) < 8:
            return None
        fits = {}
        for side, slack in ((GLANCE_SIDE, 0.06), (32, 0.03), (64, 0.03))[not rough :]:
            fits[side] = align(a, b, pose, side)
            nested = is_cut_from(a, b, pose, slack)
            least = 0.35 if side == 64 else 0.5 if self._similar else 0.65
            if not (fits[side] > least and 0.25 < area_of(pose) < 4 and (nested or self._similar)):
                return None
            if side == 32 and fits[side] > 0.92:
                break
        seen = Agreement.of(a, b, pose)
        same = nested and _is_enough(seen, pose, fits[32]) and self._is_same(*pair, pose, seen)
        kind = self._kind(*pair, pose, same)
        if kind == SIMILAR and not (self._similar and seen.blocks >= 12 and seen.typical > 0.65):
            return None
        verdict = Verdict(
            kind, round(seen.score, 3), pose, int(seen.second_marks - seen.first_marks)
        )
        return verdict.reversed() if swapped else verdict

    def _is_same(self, first: int, second: int, pose: np.ndarray, seen: Agreement) -> bool:
        a, b = self.plate(first), self.plate(second)
        evenness = min(a.evenness, b.evenness)
        side = min(max(self.facts[number][:2]) for number in (first, second))
        # JPEG's ripples are as large as the details of a tiny picture.
        tiny = side < 64
        if not seen.is_edit(stray=2 if tiny or evenness < EVEN else 1):
            return False
        least = 0.0
        if (tiny or evenness > 2 * EVEN) and abs(area_of(pose) - 1) > 0.12:
            # Given freedom to zoom, the outlines of two monitors or two aircraft nearly agree.
            least = 0.85 if tiny else 0.78
        elif not tiny and evenness < EVEN / 2 and seen.typical < 0.94:
            # A difference all over a rich picture is another picture showing through.
            least = 0.82
        if seen.score < least or _is_sheared(a, b, pose):
            return False
        paper = evenness > PAGE or (a.is_pale and b.is_pale)
        if evenness < (0.03 if tiny else EVEN) and not paper:
            return True
        if not have_same_colours(a, b, pose):
            return False
        if side <= LEGIBLE:
            return evenness < PAGE or not seen.rivals
        closer = self._look_closer(first, second, pose, min(side, SECOND_LOOK))
        return not (paper and side >= ILLEGIBLE) if closer is None else closer

    def _look_closer(self, first: int, second: int, pose: np.ndarray, side: int) -> bool | None:
        plates = []
        for number in (first, second):
            if (picture := self.original(number, side)) is None:
                return None
            plates.append(self.plate(number).sharper(picture))
        a, b = plates
        align(a, b, pose := pose.copy(), 256)
        seen = Agreement.of(a, b, pose)
        # One more word makes another document, so on a page nothing passes for a watermark.
        page = min(a.evenness, b.evenness) > PAGE and not (a.is_shaded and b.is_shaded)
        if page and (seen.first_marks or seen.second_marks):
            return False
        # At this size heavy compression conflicts here and there too, but only faintly.
        crossed = min(seen.first_marks, seen.second_marks)
        return max(seen.rivals, seen.blanks, 6 * crossed) <= 0.06 * seen.blocks

    def _kind(self, first: int, second: int, pose: np.ndarray, same: bool) -> str:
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
            upright = pose[0, 0] > 0 and pose[1, 1] > 0
            same = not upright or np.array_equal(
                self.plate(first).pixels, self.plate(second).pixels
            )
        return VARIANT if same else SIMILAR


def _is_sheared(first: Plate, second: Plate, pose: np.ndarray) -> bool:
    """Edits keep right angles; a change of viewpoint does not."""
    (a, b, _), (c, d, _), _ = (second.to_pixels @ pose @ inverse(first.to_pixels)).tolist()
    return bool(abs(a * b + c * d) > 0.1 * abs(a * d - b * c))


def _is_enough(seen: Agreement, pose: np.ndarray, fit: float) -> bool:
    """The more freedom the pose has used, the more detail must bear it out."""
    unmoved = np.abs(pose - pose.round()).max() < 0.04 and area_of(pose.round()) == 1
    return seen.blocks >= (6 if unmoved else 12 if fit > 0.88 else 24)
