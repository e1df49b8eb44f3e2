"""What two aligned images have in common: their edges, their colours and their outline."""

import itertools
from typing import NamedTuple, Self

import numpy as np

from mngs_core._jit import jit_entry, jit_routine
from mngs_core.curation.duplicates.align import area_of, edge_sums, inverse
from mngs_core.curation.duplicates.pyramid import GreyPyramid

# Mean squared slopes, in grey levels a pixel: what JPEG adds, the least detail, and lettering.
_NOISE, _DETAIL, _GLARING = 4.0, 9.0, 200.0
_SMALLEST_CROP = 0.3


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
        tally = np.zeros(len(cls._fields))
        _tally(sums, np.zeros(200, np.int64), tally)
        return cls(*tally.tolist())

    def is_edit(self, stray: int) -> bool:
        """Whether the conflicts look like something laid on one image.

        A subject that has moved leaves detail in each image that the other lacks.
        """
        return (
            self.typical >= 0.85
            and 0.4 < self.gain < 2.5
            and self.conflicts <= (0.3 if self.two_sided or self.blanks else 0.45) * self.blocks
            and self.two_sided <= stray
            and self.blanks <= stray
        )


def is_cut_from(
    first: GreyPyramid, second: GreyPyramid, transform: np.ndarray, slack: float
) -> bool:
    """Whether one view lies within the other, across and down. A camera that moved does not."""
    frames = ([None, pyramid.to_whole] if pyramid.framed else [None] for pyramid in (first, second))
    for own, other in itertools.product(*frames):
        mapping = transform if own is None else transform @ inverse(own)
        mapping = mapping if other is None else other @ mapping
        shared = 1.0
        for a, b, shift in mapping[:2].tolist():
            span = max(abs(a), abs(b), 1e-9)
            shared *= min(span, 1 / span) * (abs(shift) <= abs(span - 1) + slack * max(span, 1))
        if shared > _SMALLEST_CROP:
            return True
    return False


def have_same_colours(first: GreyPyramid, second: GreyPyramid, transform: np.ndarray) -> bool:
    """Allowing for a tint and for more or less saturation, but not for a red shirt turned blue."""
    side = first.colours.shape[1]
    x = np.arange(1, 2 * side, 2) / side - 1
    y = x[:, None]
    u, v = ((a * x + b * y + shift + 1) * side / 2 for a, b, shift in transform[:2].tolist())
    shared = (np.minimum(u, v) >= 0) & (np.maximum(u, v) < side)
    pair = (
        first.colours[:, shared].T,
        second.colours[:, v[shared].astype(int), u[shared].astype(int)].T,
    )
    duller, brighter = sorted(
        (one[:, 1:] - one[:, 1:].sum(axis=0) / len(one) for one in pair),
        key=lambda one: np.vdot(one, one),
    )
    saturation = max(np.vdot(duller, brighter), 0) / (np.vdot(brighter, brighter) + 1)
    if saturation < 0.2:
        # A grey copy keeps the brightness of what had colour; the same shirt in black does not.
        coloured = np.maximum(*(np.hypot(*(one[:, 1:].T - 128)) for one in pair)) > 25
        change = (pair[0][:, 0] - pair[1][:, 0])[coloured]
        if len(change) > 4 and abs(np.median(change)) > 25:
            return False
    return bool(np.mean(np.hypot(*(duller - saturation * brighter).T) > 18) < 0.05)


@jit_routine
def _median(counts: np.ndarray) -> float:
    """Of values from -1 to 1, counted in equal bins. Empties them."""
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
    return own < _NOISE and other > 4 * _DETAIL


@jit_routine
def _is_near_blank(own: np.ndarray, other: np.ndarray, row: int, column: int) -> bool:
    for y in range(max(row - 1, 0), min(row + 2, own.shape[0])):
        for x in range(max(column - 1, 0), min(column + 2, own.shape[1])):
            if 10 * own[y, x] < other[y, x] > 4 * _DETAIL:
                return True
    return False


@jit_entry
def _tally(sums: np.ndarray, counts: np.ndarray, tally: np.ndarray) -> None:
    """Fill in the fields of `BlockStats`."""
    bins, (_, rows, columns) = (len(counts) - 1e-3) / 2, sums.shape
    for y in range(rows):
        for x in range(columns):
            a, b, shared = sums[0, y, x], sums[1, y, x], sums[2, y, x]
            if shared > 0.6 * np.sqrt((a + _NOISE) * (b + _NOISE)):
                counts[int((1 + (b - a) / (b + a)) * bins)] += 1
    balance = _median(counts)
    gain = np.sqrt((1 + balance) / (1 - balance))
    blocks = agreeing = conflicts = 0.0
    first_blanks = second_blanks = first_two_sided = second_two_sided = 0
    for y in range(rows):
        for x in range(columns):
            a, b, shared = sums[0, y, x] * gain, sums[1, y, x] / gain, sums[2, y, x]
            if not max(a, b) > _DETAIL:
                continue
            correlation = min((shared + 1) / np.sqrt((a + 1) * (b + 1)), 1)
            counts[int((1 + correlation) * bins)] += 1
            difference = (a + b - 2 * shared) / (a + b + 2 * _NOISE)
            blocks, agreeing = blocks + 1, agreeing + max(1 - difference, 0)
            conflicts += difference > 0.35
            first_blanks += _is_blank(a, b)
            second_blanks += _is_blank(b, a)
            if difference > 0.35 and correlation < 0.6 and min(a, b) > _NOISE:
                first_two_sided += a > b and not _is_near_blank(sums[1], sums[0], y, x)
                second_two_sided += a <= b and not _is_near_blank(sums[0], sums[1], y, x)
            if difference > 0.25 and a + b - 2 * shared > _GLARING:
                tally[7 if a > b else 8] += 1
    tally[0], tally[1], tally[2] = blocks, agreeing / max(blocks, 1), _median(counts)
    tally[3], tally[4] = gain, conflicts
    tally[5], tally[6] = min(first_blanks, second_blanks), min(first_two_sided, second_two_sided)
