"""Gist's prefilter: the logarithm of grey, less its local mean, over its local contrast.

The lowpass keeps so few frequencies that it is quickest as a product with a Fourier basis.
It maps the even and the odd part of an image about its middle row each to itself, and each needs
only half of the rows and half of the basis; so images are held here as those two parts.
"""

from typing import Any, NamedTuple

import numpy as np

from mngs_core._jit import jit_routine
from mngs_core.views import SIDE
from mngs_core.views._kernels.simd import (
    LANES,
    aligned,
    aligned_copy,
    load,
    mul_add,
    root,
    splat,
    store,
)

_PAD = 5
_PADDED = SIDE + 2 * _PAD
# Sizes are rounded up to whole tiles of `_multiply`; the basis is zero over the excess.
_WIDTH, _HEIGHT = 144, 72
_PART = _HEIGHT * _WIDTH
# From this frequency on, the gain of the lowpass is below 0.002.
_FREQUENCIES = 12
_HALF_LOGS = (np.log1p(np.arange(256)) / 2).astype(np.float32)
_MIRROR = np.pad(np.arange(SIDE, dtype=np.uint8), (_PAD, _WIDTH - SIDE - _PAD), mode="symmetric")


class Whitener(NamedTuple):
    """The arrays that `whiten` works in. Along one axis, the lowpass is basis' @ basis."""

    basis: np.ndarray
    basis_transposed: np.ndarray
    half_basis: np.ndarray
    half_basis_transposed: np.ndarray
    band: np.ndarray
    core: np.ndarray
    detail: np.ndarray
    smooth: np.ndarray


def _fourier_basis() -> tuple[np.ndarray, ...]:
    frequencies = np.arange(_FREQUENCIES)[:, None]
    angles = 2 * np.pi * frequencies * (np.arange(_WIDTH) - (_PADDED - 1) / 2) / _PADDED
    gains = np.where(frequencies, 2, 1) * 2.0 ** (-(frequencies**2) / 16) / _PADDED
    basis = np.sqrt(gains) * [np.cos(angles), np.sin(angles)]
    whole = (basis * (np.arange(_WIDTH) < _PADDED)).reshape(-1, _WIDTH)
    half = np.sqrt(2) * basis[..., :_HEIGHT] * (np.arange(_HEIGHT) < _PADDED // 2)
    return tuple(aligned_copy(each) for each in (whole, whole.T, half, half.swapaxes(1, 2)))


_TABLES = _fourier_basis()


def whitener() -> Whitener:
    band, core = aligned(2, _FREQUENCIES, _WIDTH), aligned(2, _FREQUENCIES, 2 * _FREQUENCIES)
    detail, smooth = aligned(2, _HEIGHT, _WIDTH), aligned(2, _HEIGHT, _WIDTH)
    basis, basis_transposed, half, half_transposed = _TABLES
    return Whitener(basis, basis_transposed, half, half_transposed, band, core, detail, smooth)


@jit_routine
def _store_three(out: np.ndarray, at: int, first: Any, second: Any, third: Any) -> None:
    store(out, at, first)
    store(out, at + LANES, second)
    store(out, at + 2 * LANES, third)


@jit_routine
def _multiply(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """Write left @ right to `out`. Unlike BLAS, this adds in one order on any thread count."""
    rows, width = out.shape
    for column in range(0, width, 3 * LANES):
        for tile in range(rows // 4):
            row = 4 * tile
            a0 = a1 = a2 = b0 = b1 = b2 = c0 = c1 = c2 = d0 = d1 = d2 = splat(0.0)
            for k in range(len(right)):
                at = k * width + column
                r0, r1, r2 = load(right, at), load(right, at + LANES), load(right, at + 2 * LANES)
                x = splat(left[row, k])
                a0, a1, a2 = mul_add(x, r0, a0), mul_add(x, r1, a1), mul_add(x, r2, a2)
                x = splat(left[row + 1, k])
                b0, b1, b2 = mul_add(x, r0, b0), mul_add(x, r1, b1), mul_add(x, r2, b2)
                x = splat(left[row + 2, k])
                c0, c1, c2 = mul_add(x, r0, c0), mul_add(x, r1, c1), mul_add(x, r2, c2)
                x = splat(left[row + 3, k])
                d0, d1, d2 = mul_add(x, r0, d0), mul_add(x, r1, d1), mul_add(x, r2, d2)
            at = row * width + column
            _store_three(out, at, a0, a1, a2)
            _store_three(out, at + width, b0, b1, b2)
            _store_three(out, at + 2 * width, c0, c1, c2)
            _store_three(out, at + 3 * width, d0, d1, d2)


@jit_routine
def _lowpass(values: np.ndarray, work: Whitener) -> None:
    """Write the lowpass of both parts of `values` to `work.smooth`."""
    for part in range(2):
        band, core = work.band[part], work.core[part]
        _multiply(work.half_basis[part], values[part], band)
        _multiply(band, work.basis_transposed, core)
        _multiply(core, work.basis, band)
        _multiply(work.half_basis_transposed[part], band, work.smooth[part])


@jit_routine
def whiten(grey: np.ndarray, work: Whitener, out: np.ndarray) -> None:
    """Write the prefiltered `grey` to `out`; both are (SIDE, SIDE)."""
    detail, smooth = work.detail, work.smooth
    # The lowpass removes any constant; taking one off first makes a blank image exactly zero.
    level = _HALF_LOGS[grey[0, 0]] + _HALF_LOGS[grey[0, 0]]
    for y in range(_HEIGHT):
        upper, lower = grey[_MIRROR[y]], grey[SIDE - 1 - _MIRROR[y]]
        for x in range(_WIDTH):
            top, bottom = _HALF_LOGS[upper[_MIRROR[x]]], _HALF_LOGS[lower[_MIRROR[x]]]
            detail[0, y, x], detail[1, y, x] = top + bottom - level, top - bottom
    _lowpass(detail, work)
    for at in range(0, _PART, LANES):
        even = load(detail, at) - load(smooth, at)
        odd = load(detail, _PART + at) - load(smooth, _PART + at)
        store(detail, at, even)
        store(detail, _PART + at, odd)
        # The two parts of the square.
        store(smooth, at, even * even + odd * odd)
        store(smooth, _PART + at, (even + even) * odd)
    _lowpass(smooth, work)
    floor = splat(0.2)
    for y in range(SIDE // 2):
        for x in range(0, SIDE, LANES):
            at = (y + _PAD) * _WIDTH + x + _PAD
            even, odd = load(detail, at), load(detail, _PART + at)
            even_power, odd_power = load(smooth, at), load(smooth, _PART + at)
            top = (even + odd) / (floor + root(even_power + odd_power))
            bottom = (even - odd) / (floor + root(even_power - odd_power))
            store(out, y * SIDE + x, top)
            store(out, (SIDE - 1 - y) * SIDE + x, bottom)
