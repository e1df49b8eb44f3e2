"""What two aligned images have in common: their edges, their colours and their outline."""

import itertools
from typing import NamedTuple, Self

import numpy as np

from mngs_core._jit import jit_entry, jit_routine
from mngs_core.curation.duplicates import thresholds as t
from mngs_core.curation.duplicates.align import area_of, edge_sums, inverse
from mngs_core.curation.duplicates.pyramid import NEUTRAL_CHROMA, GreyPyramid

_HISTOGRAM_BINS = 200


class BlockStats(NamedTuple):
    """A tally over the blocks in which either image has detail."""

    blocks: float
    score: float
    """The share of the detail that agrees."""
    typical: float
    """The median block's correlation."""
    gain: float
    """The second image's contrast over the first's."""
    conflicts: float
    blanks: float
    """Conflicts where one image is blank. Each has its count, and this is the smaller."""
    two_sided: float
    """Likewise, for conflicts where both show something, away from the edge of a blank."""
    first_marks: float
    second_marks: float
    """Blocks in which this image has a strong edge that the other lacks."""

    @classmethod
    def of(cls, first: GreyPyramid, second: GreyPyramid, transform: np.ndarray) -> Self:
        # On the grid of the image that has fewer pixels for the same view.
        if area_of(second.to_pixels) * area_of(transform) < area_of(first.to_pixels):
            sums = edge_sums(second, first, inverse(transform))[[1, 0, 2]]
        else:
            sums = edge_sums(first, second, transform)
        return cls(*_tally(sums))

    def is_edit(self, stray: float) -> bool:
        """Whether the conflicts look like something laid on one image.

        A subject that has moved leaves detail in each image that the other lacks.
        """
        most = t.MOST_CONFLICTS_IF_MIXED if self.two_sided or self.blanks else t.MOST_CONFLICTS
        return (
            self.typical >= t.LEAST_CORRELATION
            and 1 / t.MOST_GAIN < self.gain < t.MOST_GAIN
            and self.conflicts <= most * self.blocks
            and self.two_sided <= stray
            and self.blanks <= stray
        )


def is_cut_from(
    first: GreyPyramid, second: GreyPyramid, transform: np.ndarray, slack: float
) -> bool:
    """Whether one view lies within the other, across and down. A camera that moved does not."""
    borders = (
        [None, pyramid.to_whole] if pyramid.has_border else [None] for pyramid in (first, second)
    )
    for own, other in itertools.product(*borders):
        mapping = transform if own is None else transform @ inverse(own)
        mapping = mapping if other is None else other @ mapping
        shared = 1.0
        for a, b, shift in mapping[:2].tolist():
            span = max(abs(a), abs(b), 1e-9)
            shared *= min(span, 1 / span) * (abs(shift) <= abs(span - 1) + slack * max(span, 1))
        if shared > t.SMALLEST_CROP:
            return True
    return False


def have_same_colours(
    first: GreyPyramid, second: GreyPyramid, transform: np.ndarray, *, is_photo: bool
) -> bool:
    """Whether the colours agree up to tint and saturation. A red shirt turned blue does not.

    In a drawing, unlike a photo, nothing tells a grey or darker copy from a grey or darker thing.
    """
    side = first.colours.shape[1]
    x = np.arange(1, 2 * side, 2) / side - 1
    y = x[:, None]
    u, v = ((a * x + b * y + shift + 1) * side / 2 for a, b, shift in transform[:2].tolist())
    shared = (np.minimum(u, v) >= 0) & (np.maximum(u, v) < side)
    pair = (
        first.colours[:, shared].T,
        second.colours[:, v[shared].astype(int), u[shared].astype(int)].T,
    )
    # Between other views, these coarse samples straddle the thing's outline.
    whole = second.to_whole @ transform @ inverse(first.to_whole)
    is_same_view = np.abs(whole - whole.round()).max() < t.SAME_VIEW
    if is_same_view and not is_photo and _is_other_shade(pair[0][:, 0], pair[1][:, 0]):
        return False
    duller, brighter = sorted(
        (one[:, 1:] - one[:, 1:].sum(axis=0) / len(one) for one in pair),
        key=lambda one: np.vdot(one, one),
    )
    saturation = max(np.vdot(duller, brighter), 0) / (np.vdot(brighter, brighter) + 1)
    if saturation < t.GREY_SATURATION:
        # A grey copy keeps the brightness of what had colour; the same shirt in black does not.
        coloured = (
            np.maximum(*(np.hypot(*(one[:, 1:].T - NEUTRAL_CHROMA)) for one in pair)) > t.COLOURED
        )
        change = (pair[0][:, 0] - pair[1][:, 0])[coloured]
        is_coloured = coloured.mean() > t.STICKER_SHARE if is_photo else len(change) > 4
        if is_coloured and (not is_photo or abs(np.median(change)) > t.MOST_GREY_SHIFT):
            return False
    is_other = np.hypot(*(duller - saturation * brighter).T) > t.OTHER_COLOUR
    return bool(is_other.mean() < (t.STICKER_SHARE if is_photo else t.OTHER_COLOUR_SHARE))


def _is_other_shade(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether a thing is far darker in one image while its backdrop is not."""
    darker, lighter = np.minimum(first, second), np.maximum(first, second)
    is_unchanged = lighter - darker < t.SAME_TONE
    is_other = (lighter - darker > t.OTHER_SHADE) & (lighter > t.OTHER_SHADE_RATIO * darker)
    return bool(is_unchanged.mean() > t.BACKDROP and is_other.mean() > t.OTHER_SHADE_SHARE)


@jit_routine
def _median(counts: np.ndarray) -> float:
    """Return the median of a histogram of values from -1 to 1, and empty it."""
    total, seen, median = 0, 0, 0.0
    for count in counts:
        total += count
    for at in range(len(counts)):
        if 2 * seen < total:
            median = (2 * at + 1) / len(counts) - 1
        seen, counts[at] = seen + counts[at], 0
    return median


@jit_routine
def _is_blank(own: float, other: float) -> bool:
    return own < t.NOISE_ENERGY and other > 4 * t.DETAIL_ENERGY


@jit_routine
def _is_near_blank(own: np.ndarray, other: np.ndarray, row: int, column: int) -> bool:
    for y in range(max(row - 1, 0), min(row + 2, own.shape[0])):
        for x in range(max(column - 1, 0), min(column + 2, own.shape[1])):
            if t.BLANK_RATIO * own[y, x] < other[y, x] > 4 * t.DETAIL_ENERGY:
                return True
    return False


@jit_entry
def _tally(sums: np.ndarray) -> tuple[float, ...]:
    """Return the fields of `BlockStats`."""
    counts = np.zeros(_HISTOGRAM_BINS, np.int64)
    bins, (_, rows, columns) = (len(counts) - 1e-3) / 2, sums.shape
    for y in range(rows):
        for x in range(columns):
            a, b, shared = sums[0, y, x], sums[1, y, x], sums[2, y, x]
            if shared > t.CORRELATED * np.sqrt((a + t.NOISE_ENERGY) * (b + t.NOISE_ENERGY)):
                counts[int((1 + (b - a) / (b + a)) * bins)] += 1
    balance = _median(counts)
    gain = np.sqrt((1 + balance) / (1 - balance))
    blocks = agreeing = conflicts = 0.0
    first_blanks = second_blanks = first_two_sided = second_two_sided = 0
    first_marks = second_marks = 0
    for y in range(rows):
        for x in range(columns):
            a, b, shared = sums[0, y, x] * gain, sums[1, y, x] / gain, sums[2, y, x]
            if not max(a, b) > t.DETAIL_ENERGY:
                continue
            correlation = min((shared + 1) / np.sqrt((a + 1) * (b + 1)), 1)
            counts[int((1 + correlation) * bins)] += 1
            difference = (a + b - 2 * shared) / (a + b + 2 * t.NOISE_ENERGY)
            blocks, agreeing = blocks + 1, agreeing + max(1 - difference, 0)
            conflicts += difference > t.CONFLICT
            first_blanks += _is_blank(a, b)
            second_blanks += _is_blank(b, a)
            if (
                difference > t.CONFLICT
                and correlation < t.CORRELATED
                and min(a, b) > t.NOISE_ENERGY
            ):
                first_two_sided += a > b and not _is_near_blank(sums[1], sums[0], y, x)
                second_two_sided += a <= b and not _is_near_blank(sums[0], sums[1], y, x)
            if difference > t.LETTERING_CONFLICT and a + b - 2 * shared > t.LETTERING_ENERGY:
                first_marks, second_marks = first_marks + (a > b), second_marks + (a <= b)
    blanks, two_sided = min(first_blanks, second_blanks), min(first_two_sided, second_two_sided)
    score, typical = agreeing / max(blocks, 1), _median(counts)
    return blocks, score, typical, gain, conflicts, blanks, two_sided, first_marks, second_marks
