"""Image registration: fitting an affine transform, and measuring what then agrees."""

import numpy as np
from PIL import Image

from mngs_core._jit import jit_entry, jit_routine
from mngs_core.curation.duplicates.pyramid import GreyPyramid

_BLOCK = 8
_ONE = 1 << 16

Row = np.ndarray | tuple[float, float, float]


def align(first: GreyPyramid, second: GreyPyramid, transform: np.ndarray, side: int) -> float:
    """Improve, in place, the map from normalised coordinates in `first` to those in `second`.

    Gauss-Newton steps on squares of this side. Returns the correlation before the last step.
    """
    room, result = np.empty((side, side), np.float32), np.empty((7, 7))
    _align(first.level(side), second.level(side), transform, 3 if side >= 64 else 8, room, result)
    return float(result[6, 6])


def edge_sums(first: GreyPyramid, second: GreyPyramid, transform: np.ndarray) -> np.ndarray:
    """(3, rows, columns): the mean products of both images' gradients, in blocks of `first`.

    They are first x first, second x second and first x second. A block is NaN where the images
    do not overlap, or where only one has a border.
    """
    mapping = second.to_pixels @ transform @ inverse(first.to_pixels)
    pixels, box = second.pixels, np.array(second.box, float)
    steps = np.hypot(mapping[:2, 0], mapping[:2, 1])
    if steps.max() > 1.3:
        size = np.maximum(np.rint(second.size / np.maximum(steps / 1.1, 1)), 2).astype(int)
        pixels = np.array(Image.fromarray(pixels).resize(size.tolist()))
        shrink = size / second.size
        mapping[:2] *= shrink[:, None]
        mapping[:2, 2] += (shrink - 1) / 2
        box *= np.tile(shrink, 2)
    height, width = first.pixels.shape
    block = min(_BLOCK, max(4, max(height, width) // 12))
    sums = np.empty((3, -(-(height - 2) // block), -(-(width - 2) // block)), np.float32)
    moved = np.empty((height, width), np.float32)
    _move(pixels, mapping, np.array(first.box, float), box, moved)
    _sum_edges(first.pixels, moved, block, np.zeros((9, width - 2), np.float32), sums)
    return sums


def area_of(transform: np.ndarray) -> float:
    """Return by how much a map enlarges areas."""
    (a, b, _), (c, d, _), _ = transform.tolist()
    return float(abs(a * d - b * c))


def inverse(transform: np.ndarray) -> np.ndarray:
    """Invert an affine map, in a third of the time of `np.linalg.inv`."""
    (a, b, x), (c, d, y), _ = transform.tolist()
    area = a * d - b * c
    a, b, c, d = d / area, -b / area, -c / area, a / area
    return np.array([[a, b, -a * x - b * y], [c, d, -c * x - d * y], [0, 0, 1]])


@jit_routine
def _sample_line(pixels: np.ndarray, us: Row, vs: Row, y: int, line: np.ndarray) -> None:
    """Row `y` of an affine map's result, read between pixels; NaN outside them."""
    (height, width), flat, one = pixels.shape, pixels.flat, np.uint64(1)
    # In fixed point, the whole part is a shift and the fraction a mask.
    u, v = int((us[1] * y + us[2]) * _ONE), int((vs[1] * y + vs[2]) * _ONE)
    du, dv, stride = int(us[0] * _ONE), int(vs[0] * _ONE), np.uint64(width)
    right, bottom = np.uint64((width - 1) * _ONE), np.uint64((height - 1) * _ONE)
    for x in range(len(line)):
        value = np.float32(np.nan)
        if np.uint64(u) < right and np.uint64(v) < bottom:
            at = np.uint64((v >> 16) * width + (u >> 16))
            across = np.float32(u & (_ONE - 1)) * np.float32(1 / _ONE)
            down = np.float32(v & (_ONE - 1)) * np.float32(1 / _ONE)
            upper, lower = np.float32(flat[at]), np.float32(flat[at + stride])
            upper += across * (np.float32(flat[at + one]) - upper)
            lower += across * (np.float32(flat[at + stride + one]) - lower)
            value = upper + down * (lower - upper)
        line[x], u, v = value, u + du, v + dv


@jit_entry
def _align(
    first: np.ndarray,
    second: np.ndarray,
    transform: np.ndarray,
    steps: int,
    moved: np.ndarray,
    system: np.ndarray,
) -> None:
    side = len(first)
    half = side / 2
    middle = half - 0.5
    for _ in range(steps):
        us = (
            transform[0, 0],
            transform[0, 1],
            transform[0, 2] * half + middle * (1 - transform[0, 0] - transform[0, 1]),
        )
        vs = (
            transform[1, 0],
            transform[1, 1],
            transform[1, 2] * half + middle * (1 - transform[1, 0] - transform[1, 1]),
        )
        for y in range(side):
            _sample_line(second, us, vs, y, moved[y])
        system[6, 6] = _fill_system(first, moved, system)
        _solve(system)
        for row in range(2):
            a, b = transform[row, 0] / half, transform[row, 1] / half
            for column in range(3):
                transform[row, column] += a * system[column, 6] + b * system[3 + column, 6]
        change = 0.0
        for row in range(6):
            change += system[row, 6] ** 2
        if change < 0.1**2:
            break


@jit_routine
def _fill_system(first: np.ndarray, moved: np.ndarray, system: np.ndarray) -> float:
    """The normal equations of an affine step, with their right side last, and the correlation."""
    side = len(first)
    half = side / 2
    system[:] = 0
    own = other = shared = 0.0
    # Of a large square, every other row says enough.
    for y in range(1, side - 1, 1 + side // 64):
        xx = xx1 = xx2 = xy = xy1 = xy2 = yy = yy1 = yy2 = ex = ex1 = ey = ey1 = 0.0
        for x in range(1, side - 1):
            gx = (first[y, x + 1] - first[y, x - 1] + moved[y, x + 1] - moved[y, x - 1]) / 4
            gy = (first[y + 1, x] - first[y - 1, x] + moved[y + 1, x] - moved[y - 1, x]) / 4
            error = first[y, x] - moved[y, x]
            if np.isnan(gx + gy + error):
                continue
            own += first[y, x] ** 2
            other += moved[y, x] ** 2
            shared += first[y, x] * moved[y, x]
            # What was added to one image has large errors, and should not pull.
            weight, u = 1 / (1 + 2 * error * error), (x + 0.5) / half - 1
            a, b, c = weight * gx * gx, weight * gx * gy, weight * gy * gy
            xx, xx1, xx2 = xx + a, xx1 + a * u, xx2 + a * u * u
            xy, xy1, xy2 = xy + b, xy1 + b * u, xy2 + b * u * u
            yy, yy1, yy2 = yy + c, yy1 + c * u, yy2 + c * u * u
            a, b = weight * gx * error, weight * gy * error
            ex, ex1, ey, ey1 = ex + a, ex1 + a * u, ey + b, ey1 + b * u
        v = (y + 0.5) / half - 1
        factors = (1.0, v, 1.0)
        for i in range(3):
            system[i, 6] += factors[i] * (ex if i else ex1)
            system[3 + i, 6] += factors[i] * (ey if i else ey1)
            for j in range(3):
                power, factor = int(i == 0) + int(j == 0), factors[i] * factors[j]
                system[i, j] += factor * (xx, xx1, xx2)[power]
                system[i, 3 + j] += factor * (xy, xy1, xy2)[power]
                system[3 + i, j] += factor * (xy, xy1, xy2)[power]
                system[3 + i, 3 + j] += factor * (yy, yy1, yy2)[power]
    return shared / np.sqrt(own * other + 1)


@jit_routine
def _solve(system: np.ndarray) -> None:
    """Gauss-Jordan, damped so that stripes do not slide along themselves."""
    for i in range(6):
        system[i, i] += 0.05
    for i in range(6):
        for j in range(6, i - 1, -1):
            system[i, j] /= system[i, i]
        for row in range(6):
            for j in range(6, i - 1 if row != i else 6, -1):
                system[row, j] -= system[row, i] * system[i, j]


@jit_entry
def _move(
    pixels: np.ndarray, mapping: np.ndarray, own: np.ndarray, box: np.ndarray, moved: np.ndarray
) -> None:
    """Sample `pixels` at the mapped points, but not where just one of the two boxes holds them.

    A box counts without its rim, into which a border or an empty corner bleeds.
    """
    x0, y0, x1, y1 = box[0] + 0.5, box[1] + 0.5, box[2] - 1.5, box[3] - 1.5
    own_x0, own_x1 = int(own[0]) + 1, int(own[2]) - 2
    for y in range(moved.shape[0]):
        line, level = moved[y], own[1] + 1 <= y <= own[3] - 2
        _sample_line(pixels, mapping[0], mapping[1], y, line)
        u0, v0 = mapping[0, 1] * y + mapping[0, 2], mapping[1, 1] * y + mapping[1, 2]
        du, dv = mapping[0, 0], mapping[1, 0]
        for x in range(len(line)):
            u, v = u0 + du * x, v0 + dv * x
            inside = (x0 <= u) & (u <= x1) & (y0 <= v) & (v <= y1)
            alike = inside == (level & (own_x0 <= x) & (x <= own_x1))
            line[x] = line[x] if alike else np.float32(np.nan)


@jit_routine
def _sobel(pixels: np.ndarray, y: int, across: np.ndarray, down: np.ndarray) -> None:
    above, here, below = pixels[y], pixels[y + 1], pixels[y + 2]
    for x in range(len(across)):
        falling = np.float32(below[x + 2]) - np.float32(above[x])
        rising = np.float32(above[x + 2]) - np.float32(below[x])
        level = np.float32(here[x + 2]) - np.float32(here[x])
        upright = np.float32(below[x + 1]) - np.float32(above[x + 1])
        across[x], down[x] = falling + rising + level + level, falling - rising + upright + upright


@jit_routine
def _add_products(slopes: np.ndarray, one: int, other: int, totals: np.ndarray) -> None:
    ax, ay, bx, by = slopes[2 * one], slopes[2 * one + 1], slopes[2 * other], slopes[2 * other + 1]
    known = slopes[4]
    for x in range(len(totals)):
        product = ax[x] * bx[x] + ay[x] * by[x]
        totals[x] += product if known[x] else np.float32(0)


@jit_entry
def _sum_edges(
    first: np.ndarray, moved: np.ndarray, block: int, room: np.ndarray, sums: np.ndarray
) -> None:
    """Each loop along a row touches few arrays: with more, it would not be vectorised."""
    height, width = first.shape
    across, down, known, counts = room[2], room[3], room[4], room[8]
    for row in range(sums.shape[1]):
        for y in range(row * block, min((row + 1) * block, height - 2)):
            _sobel(first, y, room[0], room[1])
            _sobel(moved, y, across, down)
            for x in range(len(known)):
                known[x] = np.float32(not np.isnan(across[x] + down[x]))
                counts[x] += known[x]
            _add_products(room, 0, 0, room[5])
            _add_products(room, 1, 1, room[6])
            _add_products(room, 0, 1, room[7])
        for column in range(sums.shape[2]):
            own = other = shared = count = 0.0
            for x in range(column * block, min((column + 1) * block, width - 2)):
                own, other, shared = own + room[5, x], other + room[6, x], shared + room[7, x]
                count += counts[x]
            # Sobel's filter gives 8 for a slope of one grey level a pixel.
            scale = 1 / (64 * count) if 3 * count > block**2 else np.nan
            sums[0, row, column], sums[1, row, column] = own * scale, other * scale
            sums[2, row, column] = shared * scale
        room[5:] = 0
