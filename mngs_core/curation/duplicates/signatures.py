"""Short vectors whose product is high for an image and a copy of it, under many transforms.

An image is reduced to coarse maps of its brightness and its edges. A signature holds their low
DCT coefficients inside a window, so a crop, a mirror or a turn is only another window.
"""

import itertools
import math
from functools import cache

import numpy as np

from mngs_core._jit import jit_entry
from mngs_core.curation.duplicates.pyramid import SIDE

GRID = 16
# Of brightness, edge strength, upright against level edges, and one diagonal against the other.
_ORDERS = (7, 6, 7, 6)
_WEIGHTS = (1.0, 0.8, 1.0, 0.9)
_SLOPES = (1.5, 1.3, 1.0, 0.8)
# Rims are where corners are lost and captions are put.
_TAPER = 0.5
DIMENSION = sum(order * (order + 1) // 2 - 1 for order in _ORDERS)
MAPS = (len(_ORDERS), GRID * GRID)


def _transforms() -> np.ndarray:
    windows = [(side, side, 0.0, 0.0) for side in (1, 0.85, 0.7)]
    windows += [(0.72, 1, 0, 0), (1, 0.72, 0, 0)]
    windows += [(0.8, 0.8, x, y) for x, y in itertools.product((-0.15, 0.15), repeat=2)]
    for shift in (-0.2, 0.2):
        windows += [(0.8, 1, shift, 0), (1, 0.8, 0, shift)]
    transforms = [_window(*window) for window in windows]
    mirror, quarter = np.diag([-1, 1, 1]), np.array([[0, -1, 0], [1, 0, 0], [0, 0, 1]])
    transforms += [np.linalg.matrix_power(quarter, turns) for turns in (1, 2, 3)]
    transforms += [transform @ mirror for transform in transforms]
    # A square cut from one end of a 3:2 photo.
    for shift in (-0.31, 0.31):
        transforms += [_window(0.69, 1, shift, 0), _window(1, 0.69, 0, shift)]
    return np.array(transforms, float)


def _window(width: float, height: float, x: float, y: float) -> np.ndarray:
    return np.array([[width, 0, x], [0, height, y], [0, 0, 1]])


TRANSFORMS = _transforms()
"""(n, 3, 3): from normalised coordinates in a copy to those in the image; first the identity."""


def maps_of(square: np.ndarray) -> np.ndarray:
    """Return the uint8 `MAPS` of a pyramid's square."""
    maps = np.empty(MAPS, np.uint8)
    _fill_maps(square, np.zeros((4, SIDE), np.float32), maps)
    return maps


def signatures(maps: np.ndarray, transforms: int = len(TRANSFORMS)) -> np.ndarray:
    """Return (n, transforms, DIMENSION) unit vectors; shorter ones for a nearly blank image."""
    parts = []
    for channel, weight in enumerate(np.divide(_WEIGHTS, math.hypot(*_WEIGHTS)).tolist()):
        basis = _basis(channel)[:transforms]
        part = maps[:, channel].astype(np.float32) @ basis.reshape(-1, GRID * GRID).T
        part = part.reshape(len(maps), *basis.shape[:2])
        part *= weight / np.sqrt(np.vecdot(part, part) + 0.01)[..., None]
        parts.append(part)
    return np.concatenate(parts, axis=2)


@cache
def _basis(channel: int) -> np.ndarray:
    """Return (transforms, frequencies, GRID²). High frequencies weigh more, being weaker."""
    orders = range(_ORDERS[channel])
    across, down = np.array([(u, v) for u in orders for v in orders if u + v in orders[1:]]).T
    steps = (np.arange(4 * GRID) + 0.5) / (2 * GRID) - 1
    bases = []
    for transform in np.linalg.inv(TRANSFORMS):
        waves = []
        for axis, frequencies in enumerate((across, down)):
            points = steps * transform[axis, :2].sum() + transform[axis, 2]
            taper = np.clip((1 - np.abs(points)) / _TAPER, 0, 1)
            wave = np.cos(np.pi / 2 * np.outer(frequencies, points + 1)) * taper
            wave = wave.reshape(-1, GRID, 4).mean(axis=2)
            waves.append(wave[:, None, :] if transform[axis, 0] else wave[:, :, None])
        basis, inside = waves[0] * waves[1], waves[0][0] * waves[1][across > 0][0]
        basis -= inside * basis.sum(axis=(1, 2), keepdims=True) / inside.sum()
        sign = (
            1,
            1,
            1 if transform[0, 0] else -1,
            np.sign(transform[0, :2].sum() * transform[1, :2].sum()),
        )
        weights = sign[channel] * np.hypot(across, down) ** _SLOPES[channel]
        bases.append(basis.reshape(len(basis), -1) * weights[:, None] / inside.sum())
    return np.array(bases, np.float32)


@jit_entry
def _fill_maps(square: np.ndarray, sums: np.ndarray, maps: np.ndarray) -> None:
    cell = SIDE // GRID
    for row in range(GRID):
        for y in range(row * cell, (row + 1) * cell):
            above, here, below = square[max(y - 1, 0)], square[y], square[min(y + 1, SIDE - 1)]
            for x in range(SIDE):
                across = np.float32(here[min(x + 1, SIDE - 1)]) - np.float32(here[max(x - 1, 0)])
                down = np.float32(below[x]) - np.float32(above[x])
                energy = across * across + down * down + np.float32(9)
                strength = np.sqrt(np.sqrt(energy))
                sums[0, x] += here[x]
                sums[1, x] += strength
                sums[2, x] += strength * (across * across - down * down) / energy
                sums[3, x] += strength * np.float32(2) * across * down / energy
        for channel in range(4):
            gain, offset = (1, 0) if channel == 0 else (12, 0) if channel == 1 else (9, 128)
            for column in range(GRID):
                total = 0.0
                for x in range(column * cell, (column + 1) * cell):
                    total += sums[channel, x]
                    sums[channel, x] = 0
                value = total * gain / cell**2 + offset + 0.5
                maps[channel, row * GRID + column] = min(max(value, 0), 255)
