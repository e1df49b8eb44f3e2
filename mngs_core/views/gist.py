"""Gist: the mean response to a bank of Gabor filters, over a 4 x 4 grid."""

import numpy as np

from mngs_core._jit import jit_entry, jit_routine
from mngs_core.views import SIDE
from mngs_core.views._kernels.fft import ROW, row_at, scatter, slot, transform
from mngs_core.views._kernels.gabor import GRID, Bank, bank
from mngs_core.views._kernels.prefilter import Whitener, whiten, whitener
from mngs_core.views._kernels.simd import LANES, aligned, load, mul_add, product, root, splat, store


@jit_routine
def _spectrum(image: np.ndarray, strip: np.ndarray, out: np.ndarray) -> None:
    """Transform `image` into strips of eight values of ky with a row for each kx."""
    n = len(image)
    for x in range(0, n, LANES):
        for y in range(n):
            store(strip, slot(y, n), load(image, y * n + x))
            store(strip, slot(y, n) + LANES, splat(0.0))
        transform(strip, n)
        scatter(strip, n, x, out, n)
    for block in range(n // LANES):
        transform(out[block * n * ROW :], n)


@jit_routine
def _fold(spectrum: np.ndarray, filters: Bank, index: int, block: int, strip: np.ndarray) -> None:
    """Write one strip of a filter's folded spectrum, with real and imaginary parts swapped.

    The swap turns the forward transform into the inverse one, and leaves magnitudes as they are.
    """
    for at in range(0, filters.samples[index, 1] * ROW, LANES):
        store(strip, at, splat(0.0))
    for tap in range(filters.starts[index, block], filters.starts[index, block + 1]):
        # An unsigned index spares Numba's test for a negative one.
        at, to = filters.taps[np.uintp(tap), 0], filters.taps[np.uintp(tap), 1]
        real, imag = product(row_at(spectrum, at), row_at(filters.gains, tap * ROW))
        store(strip, to, load(strip, to) + imag)
        store(strip, to + LANES, load(strip, to + LANES) + real)


@jit_routine
def _pool_rows(strip: np.ndarray, n: int, weights: np.ndarray, out: np.ndarray) -> None:
    """Write the mean magnitude of eight columns in each grid row, SIDE apart."""
    first = second = third = last = splat(0.0)
    for y in range(n):
        real, imag = row_at(strip, y * ROW)
        size = root(mul_add(real, real, imag * imag))
        first = mul_add(size, splat(weights[0, y]), first)
        second = mul_add(size, splat(weights[1, y]), second)
        third = mul_add(size, splat(weights[2, y]), third)
        last = mul_add(size, splat(weights[3, y]), last)
    store(out, 0, first)
    store(out, SIDE, second)
    store(out, 2 * SIDE, third)
    store(out, 3 * SIDE, last)


@jit_routine
def _pool_columns(rows: np.ndarray, n: int, weights: np.ndarray, cells: np.ndarray) -> None:
    """Pool what `_pool_rows` wrote into cells[grid column, grid row]."""
    spare = GRID * SIDE
    for column in range(GRID):
        for row in range(GRID):
            sums = splat(0.0)
            for x in range(0, n, LANES):
                sums = sums + load(rows, row * SIDE + x) * load(weights, column * SIDE + x)
            store(rows, spare, sums)
            mean = np.float32(0)
            for lane in range(LANES):
                mean += rows[spare + lane]
            # Interpolation can undershoot beside a strong edge.
            cells[column, row] = mean if mean > 0 else 0


@jit_entry
def _gist(
    grey: np.ndarray,
    filters: Bank,
    work: Whitener,
    whitened: np.ndarray,
    spectrum: np.ndarray,
    strip: np.ndarray,
    plane: np.ndarray,
    out: np.ndarray,
) -> None:
    for image in range(len(grey)):
        whiten(grey[image], work, whitened)
        _spectrum(whitened, strip, spectrum)
        for index in range(len(filters.samples)):
            height, width = filters.samples[index, 0], filters.samples[index, 1]
            for block in range(height // LANES):
                _fold(spectrum, filters, index, block, strip)
                transform(strip, width)
                scatter(strip, width, block * LANES, plane, height)
            for block in range(width // LANES):
                columns = plane[block * height * ROW :]
                transform(columns, height)
                _pool_rows(columns, height, filters.weights[index, 0], strip[block * LANES :])
            _pool_columns(strip, width, filters.weights[index, 1], out[image, index])


def describe(grey: np.ndarray, orientations: int) -> np.ndarray:
    """Return rows ordered by scale, orientation, grid column and grid row."""
    filters = bank(orientations)
    out = np.empty((len(grey), len(filters.samples), GRID, GRID), np.float32)
    whitened, strip = aligned(SIDE, SIDE), aligned(SIDE * ROW)
    spectrum, plane = aligned(2 * SIDE * SIDE), aligned(2 * SIDE * SIDE)
    _gist(grey, filters, whitener(), whitened, spectrum, strip, plane, out)
    return out.reshape(-1, len(filters.samples) * GRID**2)
