"""What is left between two aligned images once tone and sharpness are made equal."""

from enum import Enum
from types import EllipsisType
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageFilter

from mngs_core.curation.duplicates import thresholds as t
from mngs_core.curation.duplicates.proof.residual import BLOCK, grow, typical_by_contrast

_SAMPLES = 2048
# Each channel's tone curve is piecewise linear between these values.
_KNOTS = np.linspace(0, 255, 7)
_CURVES = np.array([np.interp(range(256), _KNOTS, row) for row in np.eye(len(_KNOTS))], "f4").T


class Change(Enum):
    NONE = "nothing differs but tone and noise"
    MARK_ON_FIRST = "the first has a watermark, a caption or a sticker"
    MARK_ON_SECOND = "the second has one"
    CONTENT = "they show different things"


class _Layers(NamedTuple):
    rgb: np.ndarray
    luma: np.ndarray
    detail: np.ndarray
    """What a blur would remove."""

    @classmethod
    def of(cls, image: Image.Image) -> _Layers:
        # Smoothed, so that a fraction of a pixel of misalignment matters little.
        smooth = image.filter(ImageFilter.BoxBlur(0.5))
        grey = smooth.convert("L")
        luma = np.asarray(grey, np.float32)
        return cls(np.asarray(smooth), luma, luma - np.asarray(grey.filter(ImageFilter.BoxBlur(2))))


def find_change(first: Image.Image, second: Image.Image, shared: np.ndarray) -> Change:
    """Compare two aligned RGB images where the (height, width) mask `shared` is true."""
    if np.count_nonzero(shared) < BLOCK**2:
        return Change.NONE
    a, b = _equal_tones(_Layers.of(first), _Layers.of(second), shared)
    difference = np.where(shared, a - b, 0)
    deviation = np.sqrt(_block_means(difference**2))
    contrast = grow(np.minimum(_block_deviations(a), _block_deviations(b)))
    usual = t.OUTLIER_FACTOR * typical_by_contrast(deviation, contrast)
    changed = deviation > t.EDIT_NOISE + np.minimum(usual, t.EDIT_BLUR * contrast)
    if not changed.any():
        return Change.NONE
    difference *= changed.repeat(BLOCK, 0).repeat(BLOCK, 1)[: len(a), : a.shape[1]]
    peak = np.abs(difference).max()
    if peak < t.VISIBLE_CHANGE:
        return Change.NONE
    strong = np.abs(difference) > t.STRONG_SHARE * peak
    rows, columns = (np.flatnonzero(strong.any(axis=axis)) for axis in (1, 0))
    box = np.s_[max(rows[0] - 2, 0) : rows[-1] + 3, max(columns[0] - 2, 0) : columns[-1] + 3]
    own, other = _edge_shares(a[box], b[box], (difference != 0)[box])
    if own + other < t.LEAST_OWNED_SHARE:
        return Change.NONE  # the same edges, a little displaced or blurred
    if max(np.ptp(rows), np.ptp(columns)) < t.SMALLEST_MARK * max(a.shape):
        return Change.CONTENT
    # A sticker hides edges, so both images have some of their own.
    plain = [_plain_share(one[box], strong[box]) > t.PLAIN_STICKER_SHARE for one in (a, b)]
    if plain[0] != plain[1] and strong[box].mean() > t.STRONG_SHARE:
        return Change.MARK_ON_FIRST if plain[0] else Change.MARK_ON_SECOND
    lighter = np.mean(difference[strong] > 0)
    is_one_ink = max(lighter, 1 - lighter) > t.ONE_SIGNED_SHARE
    is_line = np.ptp(columns) > t.LINE_ASPECT * np.ptp(rows)
    if min(own, other) > t.TWO_SIDED_SHARE * max(own, other) and not (is_line and is_one_ink):
        return Change.CONTENT
    side = max(round(t.THICKEST_STROKE * max(a.shape)), BLOCK)
    covered = np.abs(difference[box]) > t.COVERING_SHARE * peak
    if not is_line and _is_an_object((a if own > other else b)[box], covered, side):
        return Change.CONTENT
    return Change.MARK_ON_FIRST if own > other else Change.MARK_ON_SECOND


def _equal_tones(
    first: _Layers, second: _Layers, shared: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return both images' luma, with one of them mapped to the other's tones and sharpness.

    Clipping and the loss of colour cannot be undone, so the direction that fits better is taken.
    """
    inside = np.flatnonzero(shared)
    at = np.unravel_index(inside[:: len(inside) // _SAMPLES | 1], shared.shape)
    (forward, forward_error), (backward, backward_error) = (
        _fit_tones(source, target.luma[at], at)
        for source, target in ((first, second), (second, first))
    )
    if forward_error < backward_error:
        return _map_tones(first, forward), second.luma
    return first.luma, _map_tones(second, backward)


def _fit_tones(
    source: _Layers, target: np.ndarray, at: tuple[np.ndarray, ...]
) -> tuple[np.ndarray, float]:
    """Fit a change of luma by reweighted least squares, so that a mark does not bend the curves."""
    terms = np.column_stack([_CURVES[source.rgb[at]].reshape(len(target), -1), source.detail[at]])
    change = target - source.luma[at]
    error = change - np.median(change)
    for _ in range(3):
        weighted = terms.T / (1 + (error / (1 + 3 * np.median(np.abs(error)))) ** 2)
        solution = np.linalg.solve(
            weighted @ terms + 0.1 * np.eye(len(weighted)), weighted @ change
        )
        error = change - terms @ solution
    return solution.astype(np.float32), float(np.abs(error).mean() / (target.std() + 1))


def _map_tones(source: _Layers, solution: np.ndarray) -> np.ndarray:
    luma = source.luma + solution[-1] * source.detail
    for channel, heights in enumerate(solution[:-1].reshape(3, -1)):
        luma += (_CURVES @ heights).take(source.rgb[..., channel])
    return luma


def _edge_shares(first: np.ndarray, second: np.ndarray, changed: np.ndarray) -> tuple[float, float]:
    """Return the shares of the difference's edges that only the first has, and only the second."""
    (down, across), (other_down, other_across) = np.gradient(first), np.gradient(second)
    own, other = down**2 + across**2, other_down**2 + other_across**2
    # To the fourth power, so that the faint texture which a mark hides counts for little.
    weights = (changed * ((down - other_down) ** 2 + (across - other_across) ** 2)) ** 2
    total = weights.sum() + 1
    return (
        float(weights[own > t.OWNED_EDGE**2 * other].sum() / total),
        float(weights[other > t.OWNED_EDGE**2 * own].sum() / total),
    )


def _is_an_object(marked: np.ndarray, covered: np.ndarray, side: int) -> bool:
    """Whether a change is thicker than lettering, and not of one tone as a bar is."""
    from scipy.ndimage import uniform_filter

    inside = uniform_filter(covered.astype(np.float32), side, mode="constant") > t.COVERED_SHARE
    is_thick = np.count_nonzero(inside) > t.THICK_SHARE * np.count_nonzero(covered)
    return bool(is_thick and _plain_share(marked[inside], ...) < t.PLAIN_STICKER_SHARE)


def _plain_share(luma: np.ndarray, changed: np.ndarray | EllipsisType) -> float:
    """Return the share of all pixels that have the usual tone of the changed ones."""
    return float(np.mean(np.abs(luma - np.median(luma[changed])) < t.EDIT_NOISE))


def _block_means(values: np.ndarray) -> np.ndarray:
    return np.asarray(Image.fromarray(values).reduce(BLOCK))


def _block_deviations(values: np.ndarray) -> np.ndarray:
    return np.sqrt(np.maximum(_block_means(values**2) - _block_means(values) ** 2, 0))
