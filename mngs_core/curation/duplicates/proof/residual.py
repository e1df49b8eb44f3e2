"""Whether an image is what its own compression makes of a prediction of it.

Three images of one size are compared block by block: the *prediction*, which is the supposed
original at the copy's size; the *simulation*, which is the prediction compressed as the copy was;
and the copy. An encoder picks the nearest values that it can store. So if the copy differs from the
simulation, its source lay beyond the plane halfway between the two, and the prediction's distance
from that plane is the least by which it was wrong. That distance is the *residual*. It is near 0
for a plain copy at any quality, and about half of the difference for anything else.

A change of a few pixels is lost in a block's mean, so each block also has a *peak*: the greatest
difference in any small window. A codec spreads its error over a block, and a spot does not.
"""

from dataclasses import dataclass

import numpy as np

from mngs_core._jit import jit_entry
from mngs_core.curation.duplicates import thresholds as t

BLOCK = 8
_NOTHING = 1e-3
# Channel of YCbCr, pixels a side that are averaged first, and pixels a side of a block. Averaging
# removes noise, and leaves a faint mark or a change of colour.
_SCALES = (
    *((0, 1, BLOCK), (0, 4, BLOCK), (0, 16, 2 * BLOCK)),
    *((channel, pool, 2 * BLOCK) for channel in (1, 2) for pool in (2, 16)),
)
# For each channel, the finest of its `_SCALES`.
_FINEST = (0, 3, 5)


@dataclass(frozen=True, eq=False)
class Residuals:
    """The residuals of a copy, in grey levels."""

    by_scale: np.ndarray
    """(scales, rows, columns), for each block of `BLOCK` pixels a side."""
    peaks: np.ndarray
    """(windows, rows, columns), for each of `PEAK_WINDOWS`."""
    contrast: np.ndarray
    """(rows, columns): the prediction's greatest standard deviation in or beside each block."""
    channel_contrasts: np.ndarray
    """(channels, rows, columns): likewise, of each channel alone."""
    compression: np.ndarray
    """(rows, columns): likewise, half of what the simulated compression changed."""

    @classmethod
    def of(cls, prediction: np.ndarray, simulation: np.ndarray, copy: np.ndarray) -> Residuals:
        """Compare three uint8 (height, width, 3) arrays of YCbCr."""
        by_scale = np.array([_residuals(prediction, simulation, copy, *one) for one in _SCALES])
        for (_, pool, block), residuals in zip(_SCALES, by_scale, strict=True):
            if pool <= 2:
                finest, finest_block = residuals, block
            # Averaging mixes a JPEG's coefficients, so it may accuse a block that they explain.
            np.minimum(residuals, finest if block == finest_block else grow(finest), out=residuals)
        compression = _residuals(prediction, prediction, simulation, *_SCALES[0])
        peaks = np.array(
            [_peaks(simulation, copy, channel, side) for channel, side, _, _ in t.PEAK_WINDOWS]
        )
        variances = _variances(prediction)
        contrast, *own = (grow(np.sqrt(one)) for one in (variances.sum(axis=0), *variances))
        return cls(by_scale, peaks, contrast, np.array(own), grow(compression))

    def excess(self, noise: float, spilled: float, blur: float) -> np.ndarray:
        """Return (rows, columns): each block's residual as a multiple of what is allowed there.

        A block may be a few times as far off as others of its contrast are, but no further than
        known causes explain: `noise` grey levels from compression that is not simulated, of which
        `spilled` can reach any block, and the share `blur` of its contrast from an unknown filter.
        """
        is_reproduced = self.by_scale[0][self.contrast > t.FLAT_CONTRAST] == 0
        share = t.CERTAINLY_EXACT_SHARE if noise else t.EXACT_SHARE
        if np.count_nonzero(is_reproduced) > share * len(is_reproduced):
            # The recipe is the true one, so any difference is a change.
            allowed = t.EXACT_ROUNDING if self.compression.any() else _NOTHING
            return self.by_scale.max(axis=0) / allowed
        worst = self._excess_of_peaks()
        contrasts = {BLOCK: self.contrast, 2 * BLOCK: grow(self.contrast)}
        for residuals, (_, pool, block) in zip(self.by_scale, _SCALES, strict=True):
            averaging = np.sqrt(pool)
            usual = t.OUTLIER_FACTOR * typical_by_contrast(residuals, contrasts[block])
            explicable = (noise + blur * contrasts[block]) / averaging
            clipping = t.CLIPPING_SHARE * self.compression / averaging
            allowed = t.ROUNDING + clipping + np.minimum(usual + spilled / averaging, explicable)
            np.maximum(worst, residuals / allowed, out=worst)
        return worst

    def _excess_of_peaks(self) -> np.ndarray:
        worst = np.zeros(self.contrast.shape, np.float32)
        for peaks, (channel, side, floor, factor) in zip(self.peaks, t.PEAK_WINDOWS, strict=True):
            scale = _FINEST[channel]
            usual = typical_by_contrast(peaks, self.channel_contrasts[channel])
            # A JPEG's coefficient that rounds the other way makes a peak, but leaves no residual.
            most = t.PEAK_A_RESIDUAL * _SCALES[scale][2] / side * grow(self.by_scale[scale])
            np.maximum(worst, np.minimum(peaks, most) / (floor + factor * usual), out=worst)
        return worst / np.log(max(worst.size, t.PEAK_BLOCKS)) * np.log(t.PEAK_BLOCKS)


def misfit_of(prediction: np.ndarray, simulation: np.ndarray, copy: np.ndarray) -> float:
    """Return one figure for comparing predictions: the mean root of the finest residuals.

    The root keeps a local change from deciding it.
    """
    return float(np.sqrt(_residuals(prediction, simulation, copy, *_SCALES[0])).mean())


def typical_by_contrast(values: np.ndarray, contrast: np.ndarray) -> np.ndarray:
    """Return, for each block, the upper quartile of `values` in its octave of contrast."""
    octaves = np.log2(1 + contrast).astype(np.intp)
    typical = np.zeros(octaves.max() + 1, np.float32)
    for octave in range(len(typical)):
        own = values[octaves == octave]
        if len(own) >= t.LEAST_BLOCKS_AN_OCTAVE:
            typical[octave] = np.partition(own, 3 * len(own) // 4)[3 * len(own) // 4]
        elif octave:
            typical[octave] = 2 * typical[octave - 1]  # noise grows no faster than contrast
    # Few blocks of low contrast lie in a busy image, and its noise spills into them.
    known = np.bincount(octaves.ravel()) >= t.LEAST_BLOCKS_AN_OCTAVE
    first = int(known.argmax())
    typical[:first] = typical[first]
    return typical[octaves]


def grow(values: np.ndarray) -> np.ndarray:
    """Return the maximum of each 3 x 3 neighbourhood."""
    padded = np.pad(values, 1, mode="edge")
    rows = np.maximum(np.maximum(padded[:-2], padded[1:-1]), padded[2:])
    return np.maximum(np.maximum(rows[:, :-2], rows[:, 1:-1]), rows[:, 2:])


@jit_entry
def _variances(pixels: np.ndarray) -> np.ndarray:
    """Return (channels, rows, columns): the variance of each block."""
    height, width, channels = pixels.shape
    out = np.zeros((channels, -(-height // BLOCK), -(-width // BLOCK)), np.float32)
    for row in range(out.shape[1]):
        for column in range(out.shape[2]):
            for channel in range(channels):
                count, total, squares = 0, np.int64(0), np.int64(0)
                for y in range(row * BLOCK, min((row + 1) * BLOCK, height)):
                    for x in range(column * BLOCK, min((column + 1) * BLOCK, width)):
                        value = np.int64(pixels[y, x, channel])
                        count, total, squares = count + 1, total + value, squares + value * value
                out[channel, row, column] = (count * squares - total * total) / count**2
    return out


@jit_entry
def _peaks(simulation: np.ndarray, copy: np.ndarray, channel: int, side: int) -> np.ndarray:
    """Return for each block the greatest mean difference in a window that ends there."""
    height, width, _ = copy.shape
    out = np.zeros((-(-height // BLOCK), -(-width // BLOCK)), np.float32)
    lines, columns = np.zeros((side, width), np.int32), np.zeros(width, np.int32)
    for y in range(height):
        line, peaks, total = lines[y % side], out[y // BLOCK], 0
        for x in range(width):
            difference = np.int32(copy[y, x, channel]) - np.int32(simulation[y, x, channel])
            columns[x] += difference - line[x]
            line[x] = difference
            total += columns[x] - (columns[x - side] if x >= side else 0)
            peaks[x // BLOCK] = max(peaks[x // BLOCK], np.float32(abs(total)) / side**2)
    return out


@jit_entry
def _residuals(
    prediction: np.ndarray,
    simulation: np.ndarray,
    copy: np.ndarray,
    channel: int,
    pool: int,
    block: int,
) -> np.ndarray:
    height, width, _ = copy.shape
    out = np.empty((-(-height // BLOCK), -(-width // BLOCK)), np.float32)
    for top in range(0, height, block):
        for left in range(0, width, block):
            bottom, right = min(top + block, height), min(left + block, width)
            along = length = 0.0
            for y0 in range(top, bottom, pool):
                for x0 in range(left, right, pool):
                    count, step, beyond = 0, np.int64(0), np.int64(0)
                    for y in range(y0, min(y0 + pool, bottom)):
                        for x in range(x0, min(x0 + pool, right)):
                            found = np.int64(copy[y, x, channel])
                            expected = np.int64(simulation[y, x, channel])
                            step += found - expected
                            beyond += found + expected - 2 * np.int64(prediction[y, x, channel])
                            count += 1
                    along += step * beyond / count
                    length += step * step / count
            residual = max(along, 0) / (2 * block * np.sqrt(length)) if length else 0.0
            rows = slice(top // BLOCK, (top + block) // BLOCK)
            out[rows, left // BLOCK : (left + block) // BLOCK] = residual
    return out
