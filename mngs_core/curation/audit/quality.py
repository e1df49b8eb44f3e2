"""Faults of single images, judged against what is usual in their collection."""

from typing import NamedTuple

import numpy as np

from mngs_core.curation.audit.isolation import NORMAL_MAD
from mngs_core.search.collection import Collection
from mngs_core.search.issues import BLANK, BLURRY, BRIGHT, DARK, ODD_SHAPE, TINY
from mngs_core.store.arrow_ops import to_mask

MEASURES = ("contrast", "darkest", "lightest", "overexposure", "sharpness")

# In levels of 255. A covered lens's noise and JPEG's ringing stay within this range.
MAX_BLANK_CONTRAST = 16
# An image is dark if its highlights reach less than this share of the usual level, and washed out
# if its shadows reach less than this share of the usual depth.
MIN_REACH = 0.45
# The limit of overexposure is a base plus a multiple of what four fifths of the collection stay
# under, so it rises where white backgrounds are common.
OVEREXPOSURE_BASE, OVEREXPOSURE_FACTOR = 0.15, 1.6
# A blurry image lies this many standard deviations below the median sharpness, but the limit
# stays between these shares of the median.
BLUR_DEVIATIONS, BLUR_SHARES = 3.5, (0.6, 0.78)
# Sound photos exceed this, so they are not blurry among screenshots and drawings either.
SHARP_ENOUGH = 0.95
# A tiny image's side, the root of its area, is under this share of the median, and under this
# many pixels: an 800 x 600 photo among larger ones is still of use.
TINY_SHARE, TINY_PIXELS = 0.4, 200
# An odd shape's longer side over its shorter is this many times the median.
ODD_ELONGATION = 2.5


class Faults(NamedTuple):
    flags: dict[str, np.ndarray]
    """For each issue of quality, a flag for each row."""
    severity: dict[str, np.ndarray]
    """For each of them, values by which the worst rows are the highest."""
    measured: np.ndarray
    """False for a row that was indexed before the measures existed."""


def find_faults(collection: Collection) -> Faults:
    table, live = collection.properties(*MEASURES), collection.live
    contrast, darkest, lightest, overexposure, sharpness = (
        table[name].to_numpy().astype(np.float32) for name in MEASURES
    )
    width, height = (collection.contents[name].to_numpy() for name in ("width", "height"))
    side = np.sqrt(width.astype(np.float32) * height)
    elongation = np.maximum(width, height) / np.minimum(width, height)
    blank = contrast <= MAX_BLANK_CONTRAST

    def usual(values: np.ndarray, quantile: float = 0.5) -> float:
        known = values[live & ~blank & ~np.isnan(values)]
        return float(np.quantile(known, quantile)) if len(known) else np.nan

    washed_out = 255 - darkest < MIN_REACH * (255 - usual(darkest))
    burnt_out = overexposure > OVEREXPOSURE_BASE + OVEREXPOSURE_FACTOR * usual(overexposure, 0.8)
    flags = {
        BLANK: blank,
        DARK: lightest < MIN_REACH * usual(lightest),
        BRIGHT: washed_out | burnt_out,
        BLURRY: ~blank & (sharpness < _blur_limit(usual(sharpness), usual(sharpness, 0.75))),
        TINY: side < min(TINY_SHARE * usual(side), TINY_PIXELS),
        ODD_SHAPE: elongation > ODD_ELONGATION * usual(elongation),
    }
    severity = {
        BLANK: -contrast,
        DARK: -lightest,
        BRIGHT: darkest / 255 + overexposure,
        BLURRY: -sharpness,
        TINY: -side,
        ODD_SHAPE: elongation,
    }
    return Faults(flags, severity, to_mask(table["known"]))


def _blur_limit(median: float, upper_quartile: float) -> float:
    """The spread is taken from the sharper half, which the blurry images do not widen."""
    limit = median - BLUR_DEVIATIONS * NORMAL_MAD * (upper_quartile - median)
    lowest, highest = (share * median for share in BLUR_SHARES)
    return float(np.minimum(np.clip(limit, lowest, highest), SHARP_ENOUGH))
