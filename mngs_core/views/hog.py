"""Histograms of oriented gradients, in disjoint blocks with the L2-Hys norm."""

import math

import numpy as np

from mngs_core._jit import jit_entry, jit_routine
from mngs_core.views import SIDE

_CELL, _CELLS_A_BLOCK, _BLOCKS = 10, 4, 3
_CELLS = _BLOCKS * _CELLS_A_BLOCK
_COVERED = _CELLS * _CELL
_BINS = 8
_TAN = math.tan(math.pi / _BINS)
# In float32, a gradient close to the edge of a bin would now and then fall on the wrong side.
_GAMMA = np.sqrt(np.arange(256.0))


@jit_routine
def _gradient(levels: np.ndarray, y: int, x: int) -> tuple[float, float]:
    return levels[y + 1, x + 2] - levels[y + 1, x], levels[y + 2, x + 1] - levels[y, x + 1]


@jit_routine
def _on_edge(across: float, down: float) -> bool:
    """Return whether only rounding decides the bin. It happens: tan(pi/8) is sqrt(2) - 1."""
    run, rise = abs(across), abs(down)
    gap = abs(run - rise)
    # At 22.5 and 67.5 degrees, and there alone, |run² - rise²| is 2 run rise.
    skew = abs(gap * (run + rise) - 2 * run * rise)
    return (gap != 0) & ((gap < 1e-11) | (skew < 1e-11))


@jit_routine
def _bin_row(levels: np.ndarray, y: int, slots: np.ndarray, lengths: np.ndarray) -> None:
    """Write each gradient's length in row `y`, and its flat index into (column, bin)."""
    n_on_edge = 0
    for x in range(_COVERED):
        across, down = _gradient(levels, y, x)
        # Turn angles of 90 degrees and more back by 90, then compare with the three edges left.
        obtuse = (down != 0) & (across * down <= 0)
        run, rise = abs(down if obtuse else across), abs(across if obtuse else down)
        sector = 4 * obtuse + (rise >= _TAN * run) + (rise >= run) + (_TAN * rise >= run)
        slots[x] = x * _BINS + sector
        lengths[x] = math.sqrt(np.float32(across * across + down * down))
        n_on_edge += _on_edge(across, down)
    for x in range(_COVERED if n_on_edge else 0):
        across, down = _gradient(levels, y, x)
        if _on_edge(across, down):
            # The slow formula, so as to round as scikit-image does.
            degrees = math.degrees(math.atan2(down, across)) % 180
            slots[x] = x * _BINS + int(degrees // (180 / _BINS))


@jit_entry
def _cell_sums(grey: np.ndarray, out: np.ndarray) -> None:
    slots, lengths = np.empty(_COVERED, np.uint32), np.empty(_COVERED, np.float32)
    levels, columns = np.empty((SIDE, SIDE)), np.empty(_COVERED * _BINS, np.float32)
    for image in range(len(grey)):
        # Mirroring the top and left edges makes their gradients zero, as in scikit-image.
        for y in range(_COVERED + 2):
            source, row = grey[image, abs(y - 1)], levels[y]
            row[0] = _GAMMA[source[1]]
            for x in range(_COVERED + 1):
                row[x + 1] = _GAMMA[source[x]]
        for band in range(_CELLS):
            # With a histogram for each column, no sum waits for the one before.
            for at in range(_COVERED * _BINS):
                columns[at] = 0
            for y in range(band * _CELL, (band + 1) * _CELL):
                _bin_row(levels, y, slots, lengths)
                for x in range(_COVERED):
                    columns[slots[x]] += lengths[x]
            cells = out[image, band]
            for cell in range(_CELLS):
                for sector in range(_BINS):
                    total = np.float32(0)
                    for x in range(_CELL):
                        total += columns[(cell * _CELL + x) * _BINS + sector]
                    cells[cell, sector] = total


def _unit(blocks: np.ndarray) -> np.ndarray:
    return blocks / np.sqrt(np.square(blocks).sum(axis=1, keepdims=True) + 1e-10)


def describe(grey: np.ndarray, orientations: int) -> np.ndarray:
    """Return rows ordered by block row, block column, cell row, cell column and orientation."""
    sums = np.empty((len(grey), _CELLS, _CELLS, _BINS), np.float32)
    _cell_sums(grey, sums)
    merged = _BINS // orientations
    cells = sum(sums[..., offset::merged] for offset in range(merged)) / np.float32(_CELL**2)
    bands = cells.reshape(-1, _CELLS_A_BLOCK, _BLOCKS, _CELLS_A_BLOCK * orientations)
    blocks = bands.swapaxes(1, 2).reshape(-1, _CELLS_A_BLOCK**2 * orientations)
    return _unit(np.minimum(_unit(blocks), 0.2)).reshape(-1, _CELLS**2 * orientations)
