"""Discrete Fourier transforms of eight columns at a time, of length 8 to 128.

A strip is `n` rows, each eight real parts and then eight imaginary parts. To transform a matrix,
transform each strip of its columns and `scatter` it to a plane, then transform the plane's strips.
"""

import numpy as np

from mngs_core._jit import jit_routine
from mngs_core.views._kernels.simd import LANES, load, product, splat, store, transposed

LONGEST = 128
ROW = 2 * LANES

_TWIDDLES = np.exp(-2j * np.pi * np.arange(LONGEST) / LONGEST)
_COS, _SIN = _TWIDDLES.real.astype(np.float32), _TWIDDLES.imag.astype(np.float32)
_REVERSED = np.array([int(f"{index:07b}"[::-1], 2) for index in range(LONGEST)])


@jit_routine
def slot(index: int, n: int) -> int:
    """Return where in a strip `transform` expects input `index`: its bits reversed."""
    return (_REVERSED[index & (n - 1)] * n >> 7) * ROW


@jit_routine
def row_at(data: np.ndarray, at: int) -> tuple:
    """Load the real and imaginary parts of the row at offset `at`."""
    return load(data, at), load(data, at + LANES)


@jit_routine
def _twiddled(data: np.ndarray, at: int, power: int) -> tuple:
    """Load the row at offset `at`, times the twiddle factor exp(-2 pi i power / LONGEST)."""
    cos, sin = splat(_COS[power & (LONGEST - 1)]), splat(_SIN[power & (LONGEST - 1)])
    return product(row_at(data, at), (cos, sin))


@jit_routine
def _butterfly(
    data: np.ndarray, at: int, step: int, second: tuple, third: tuple, last: tuple
) -> None:
    """Combine the row at offset `at` with three others into four rows, `step` apart."""
    (ar, ai), (br, bi) = row_at(data, at), second
    (cr, ci), (dr, di) = third, last
    pr, pi, mr, mi = ar + br, ai + bi, ar - br, ai - bi
    qr, qi, nr, ni = cr + dr, ci + di, cr - dr, ci - di
    store(data, at, pr + qr)
    store(data, at + LANES, pi + qi)
    store(data, at + step, mr + ni)
    store(data, at + step + LANES, mi - nr)
    store(data, at + 2 * step, pr - qr)
    store(data, at + 2 * step + LANES, pi - qi)
    store(data, at + 3 * step, mr - ni)
    store(data, at + 3 * step + LANES, mi + nr)


@jit_routine
def transform(data: np.ndarray, n: int) -> None:
    """Transform the strip that `data` starts with, in place: radix 4, by decimation in time."""
    stop = n * ROW
    # The first pass needs no twiddle factors. Where n is no power of 4, it is of radix 2.
    if n == 16 or n == 64:
        for at in range(0, stop, 4 * ROW):
            second, third = row_at(data, at + ROW), row_at(data, at + 2 * ROW)
            _butterfly(data, at, ROW, second, third, row_at(data, at + 3 * ROW))
        done, unit = 4, LONGEST // 16
    else:
        for row in range(0, stop, 2 * ROW):
            for at in (row, row + LANES):
                even, odd = load(data, at), load(data, at + ROW)
                store(data, at, even + odd)
                store(data, at + ROW, even - odd)
        done, unit = 2, LONGEST // 8
    while done < n:
        step = done * ROW
        for k in range(done):
            at, power = k * ROW, k * unit
            while at < stop:
                second = _twiddled(data, at + step, 2 * power)
                third = _twiddled(data, at + 2 * step, power)
                last = _twiddled(data, at + 3 * step, 3 * power)
                _butterfly(data, at, step, second, third, last)
                at += 4 * step
        done, unit = done * 4, unit >> 2


@jit_routine
def scatter(strip: np.ndarray, n: int, first: int, plane: np.ndarray, length: int) -> None:
    """Write the columns of `strip` as inputs `first` to `first + 7` of the strips of `plane`.

    `strip` has `n` rows; `plane` is n / 8 strips of `length` rows.
    """
    for block in range(n // LANES):
        for part in (0, LANES):
            at = block * LANES * ROW + part
            columns = transposed(
                (
                    load(strip, at),
                    load(strip, at + ROW),
                    load(strip, at + 2 * ROW),
                    load(strip, at + 3 * ROW),
                    load(strip, at + 4 * ROW),
                    load(strip, at + 5 * ROW),
                    load(strip, at + 6 * ROW),
                    load(strip, at + 7 * ROW),
                )
            )
            for lane in range(LANES):
                store(
                    plane, block * length * ROW + slot(first + lane, length) + part, columns[lane]
                )
