"""The two inner loops of a search, compiled."""

from typing import Any

import numpy as np
from numba import njit, types
from numba.extending import intrinsic

# A float16's bits, moved into a float32's places, are short by this power of two.
_HALF_TO_SINGLE = np.float32(2.0**112)


@intrinsic
def _as_float(context: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(types.float32))

    return types.float32(types.int32), generate


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def squared_distances(
    halves: np.ndarray, bounds: np.ndarray, query: np.ndarray, mean: np.ndarray, out: np.ndarray
) -> None:
    """Fill out[0] and out[1], (n, n_views), with each view's distance to `query` and to `mean`.

    `halves` are float16 rows seen as int16: converting them in NumPy would cost more than all this.
    """
    row = np.empty(halves.shape[1], np.float32)
    for i in range(len(halves)):
        source = halves[i]
        for j in range(len(row)):
            bits = np.int32(np.int32(np.int32(source[j]) << 13) & np.int32(-0x70002000))
            row[j] = _as_float(bits) * _HALF_TO_SINGLE
        for view in range(len(bounds) - 1):
            start, stop = bounds[view], bounds[view + 1]
            x, y, centre = row[start:stop], query[start:stop], mean[start:stop]
            to_query = to_mean = np.float32(0)
            for j in range(len(x)):
                to_query += (x[j] - y[j]) * (x[j] - y[j])
                to_mean += (x[j] - centre[j]) * (x[j] - centre[j])
            out[0, i, view], out[1, i, view] = to_query, to_mean


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def scan_cells(
    part: tuple[np.ndarray, np.ndarray, np.ndarray],
    first_row: int,
    cells: np.ndarray,
    allowed: np.ndarray,
    query: np.ndarray,
    scores: np.ndarray,
    rows: np.ndarray,
) -> None:
    """Offer a part's allowed rows in these cells to `scores` and `rows`, a heap of the best."""
    sketches, terms, starts = part
    for cell in cells:
        for i in range(starts[cell], starts[cell + 1]):
            if not allowed[first_row + i]:
                continue
            sketch, product = sketches[i], np.float32(0)
            for j in range(len(query)):
                product += np.float32(sketch[j]) * query[j]
            score = product * terms[i, 0] - terms[i, 1]
            if score <= scores[0]:
                continue
            at = 0
            while 2 * at + 1 < len(scores):
                child = 2 * at + 1
                if child + 1 < len(scores) and scores[child + 1] < scores[child]:
                    child += 1
                if scores[child] >= score:
                    break
                scores[at], rows[at] = scores[child], rows[child]
                at = child
            scores[at], rows[at] = score, first_row + i
