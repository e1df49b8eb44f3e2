"""Gist's bank of Gabor filters, laid out for the kernel that applies it.

A filter passes a narrow band, so its response varies slowly and is needed only on a coarse grid.
Folding the filtered spectrum onto m x n frequencies, and inverting that, gives exactly the
response at m x n points. A cell's mean is then interpolated from the magnitudes at those points.
"""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from mngs_core.views import SIDE
from mngs_core.views._kernels.fft import ROW, slot
from mngs_core.views._kernels.simd import LANES, aligned_copy

GRID = 4
# Points along each axis at each scale, by the number of orientations: fewer filters are broader.
_SAMPLES = {8: (64, 32, 32, 32), 4: (128, 64, 32, 32)}
# Frames and horizons are sampled alike all along their length, so their errors add up. At this
# many of the finest scales, the two filters that respond to them get twice the points across.
_DOUBLED = 2
_LEAST_GAIN = 0.003

_K = (np.arange(SIDE) + SIDE // 2) % SIDE - SIDE // 2


class Bank(NamedTuple):
    """The filters as taps: rows of the spectrum's strips, where the gain is worth counting."""

    samples: np.ndarray
    """(filters, 2) The points down and across."""
    weights: np.ndarray
    """(filters, 2, GRID, SIDE) For each axis, the weight of each point in each cell's mean."""
    starts: np.ndarray
    """(filters, SIDE / LANES + 1) The range of the taps that fold onto each strip."""
    taps: np.ndarray
    """(taps, 2) The offsets in the spectrum and in the folded strip."""
    gains: np.ndarray
    """(taps, 2, LANES) Real and imaginary parts."""


def _filters(orientations: int) -> Iterator[tuple[np.ndarray, int, int]]:
    """Yield each filter's gains as (strip, kx, lane), and its points down and across."""
    ky, kx = _K.reshape(-1, 1, LANES), _K[:, None]
    radius, angle = np.hypot(ky, kx), np.arctan2(ky, kx)
    rotations = np.pi * np.arange(orientations) / orientations
    deltas = [
        np.where(angle + rotation < np.pi, rotation, rotation - 2 * np.pi) + angle
        for rotation in rotations
    ]
    angular = [np.exp(-np.pi * orientations**2 / 32 * delta**2) for delta in deltas]
    for scale, n in enumerate(_SAMPLES[orientations]):
        radial = np.exp(-3.5 * (radius / (0.3 * SIDE / 1.85**scale) - 1) ** 2)
        across_edge = min(2 * n, SIDE) if scale < _DOUBLED else n
        for rotation, gains in enumerate(angular):
            down = across_edge if rotation == orientations // 2 else n
            yield radial * gains, down, across_edge if rotation == 0 else n


def _shift(n: int) -> np.ndarray:
    """Return the phases that move each of `n` points to the centre of its pixels."""
    return np.exp(1j * np.pi * _K * (1 / n - 1 / SIDE))


@cache
def _cell_weights(n: int) -> np.ndarray:
    # Each pixel is a Lanczos interpolation of the points, which are periodic like the response.
    distances = (np.arange(SIDE)[:, None] + 0.5) * n / SIDE - (np.arange(n) + 0.5)
    distances = (distances + n / 2) % n - n / 2
    shares = np.sinc(distances) * np.sinc(distances / 2) * (np.abs(distances) < 2)
    shares /= shares.sum(axis=1, keepdims=True)
    return np.pad(shares.reshape(GRID, -1, n).mean(axis=1), ((0, 0), (0, SIDE - n)))


@cache
def bank(orientations: int) -> Bank:
    """Build four scales of `orientations` filters each."""
    samples, weights, starts, taps, gains = [], [], [], [], []
    count = 0
    for gain, height, width in _filters(orientations):
        kept = np.flatnonzero((gain > _LEAST_GAIN).any(axis=2))
        targets = kept // SIDE % (height // LANES)
        order = np.argsort(targets, kind="stable")
        strips, kx = np.divmod(kept[order], SIDE)
        # The floor keeps products clear of subnormal numbers, which are slow.
        values = np.maximum(gain[strips, kx], 1e-9) / SIDE**2
        values = values * _shift(height).reshape(-1, LANES)[strips] * _shift(width)[kx, None]
        samples.append((height, width))
        weights.append((_cell_weights(height), _cell_weights(width)))
        starts.append(count + np.searchsorted(targets[order], np.arange(SIDE // LANES + 1)))
        taps.append(np.stack([kept[order] * ROW, slot.py_func(kx, width)], axis=1))
        gains.append(np.stack([values.real, values.imag], axis=1))
        count += len(kept)
    return Bank(
        np.array(samples),
        aligned_copy(np.array(weights)),
        np.array(starts),
        np.concatenate(taps).astype(np.uint16),
        aligned_copy(np.concatenate(gains)),
    )
