"""The compiled inner loops of a search: scanning int8 codes, and scoring float16 features."""

import math
from typing import Any

import numpy as np

from mngs_core._jit import jit_entry, jit_routine
from mngs_core.search.ann.intrinsics import (
    CACHE_LINE_BYTES,
    add_product,
    address_of,
    dot_codes,
    from_half,
    pointer,
    prefetch,
)
from mngs_core.search.ann.quantizer import WIDTH
from mngs_core.store.packing import STEP_BYTES

# Prefetching an int8 code this many rows ahead hides the wait for memory.
_PREFETCH_ROWS = 48


@jit_routine
def _unpack(row: int, packing: np.ndarray, view: int, width: int, out: np.ndarray) -> None:
    """Write a view of the stored row at an address as float32. `packing` is `Packing.table`."""
    first, bits, zero = row + packing[view, 0], packing[view, 1], np.float32(packing[view, 2])
    if bits == 16:
        halves = pointer(first, np.int16)
        for j in range(width):
            out[j] = from_half(halves[j])
        return
    codes, step = pointer(first, np.uint8), pointer(first - STEP_BYTES, np.float32)[0]
    if bits == 8:
        for j in range(width):
            out[j] = add_product(-step * zero, step, np.float32(codes[j]))
        return
    high = pointer(address_of(out) + 4 * (width // 2), np.float32)
    for j in range(width // 2):
        out[j] = step * np.float32(np.uint8(codes[j] & 15))
        high[j] = step * np.float32(np.uint8(codes[j] >> 4))


@jit_routine
def _closeness(x: np.ndarray, mean: np.ndarray, exponent: float) -> float:
    """Return e(x) of `Fusion`."""
    total = np.float32(0)
    for j in range(len(x)):
        total = add_product(total, x[j] - mean[j], x[j] - mean[j])
    return math.exp(total * exponent)


@jit_entry
def project_examples(
    examples: np.ndarray,
    weights: np.ndarray,
    bounds: np.ndarray,
    mean: np.ndarray,
    constants: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add to `out` the row whose products with `Fusion.linearise`'s rows are the examples' scores.

    `weights` is (n_examples, n_views), and `constants` is `Fusion.constants`.
    """
    for view in range(len(constants)):
        bandwidth, c, usual = constants[view, 0], constants[view, 1], constants[view, 2]
        start, stop = bounds[view], bounds[view + 1]
        centre, own = mean[start:stop], out[start:stop]
        for i in range(len(examples) if usual else 0):
            x = examples[i, start:stop]
            e = _closeness(x, centre, -0.5 / bandwidth**2)
            scale = weights[i, view] / math.sqrt(usual * (1 + c * (c - 2 * e)))
            factor = np.float32(scale * e / bandwidth)
            for j in range(len(x)):
                own[j] += factor * (x[j] - centre[j])
            out[len(mean) + view] += scale * (e - c)


@jit_entry
def score_rows(
    addresses: np.ndarray,
    packing: np.ndarray,
    examples: np.ndarray,
    shares: np.ndarray,
    weights: np.ndarray,
    bounds: np.ndarray,
    mean: np.ndarray,
    constants: np.ndarray,
    closeness: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add to `out` the fused score of the features at each address, then their score in each view.

    `closeness` is a buffer for the examples' e(x), (n_examples, n_views).
    """
    for view in range(len(constants)):
        start, stop, exponent = bounds[view], bounds[view + 1], -0.5 / constants[view, 0] ** 2
        for n in range(len(examples)):
            closeness[n, view] = _closeness(examples[n, start:stop], mean[start:stop], exponent)
    x = np.empty(len(mean), np.float32)
    for i in range(len(addresses)):
        following = addresses[min(i + 1, len(addresses) - 1)]
        for view in range(len(constants)):
            start, stop, c = bounds[view], bounds[view + 1], constants[view, 1]
            for line in range(0, (stop - start) * packing[view, 1] // 8, CACHE_LINE_BYTES):
                prefetch(following + packing[view, 0] + line)
            _unpack(addresses[i], packing, view, stop - start, x)
            centre = mean[start:stop]
            exponent = -0.5 / constants[view, 0] ** 2
            for n in range(len(examples)):
                y, own = examples[n, start:stop], closeness[n, view]
                to_query = to_mean = np.float32(0)
                for j in range(len(y)):
                    to_query = add_product(to_query, x[j] - y[j], x[j] - y[j])
                    to_mean = add_product(to_mean, x[j] - centre[j], x[j] - centre[j])
                other = math.exp(to_mean * exponent)
                centred = math.exp(to_query * exponent) - c * (own + other - c)
                squares = (1 + c * (c - 2 * own)) * (1 + c * (c - 2 * other))
                score = shares[n] * min(centred / math.sqrt(squares), 1.0)
                out[i, 0] += weights[n, view] * score
                out[i, 1 + view] += score


@jit_entry
def add_distances(
    left: np.ndarray,
    right: np.ndarray,
    packing: np.ndarray,
    bounds: np.ndarray,
    factors: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add to `out` each view's distance between the features at two addresses, times a factor."""
    x, y = np.empty(bounds[-1], np.float32), np.empty(bounds[-1], np.float32)
    for i in range(len(out)):
        for view in range(len(factors)):
            width, total = bounds[view + 1] - bounds[view], np.float32(0)
            _unpack(left[i], packing, view, width, x)
            _unpack(right[i], packing, view, width, y)
            for j in range(width):
                total = add_product(total, x[j] - y[j], x[j] - y[j])
            out[i] += factors[view] * math.sqrt(total)


@jit_entry
def plan_scan(
    point: np.ndarray, lists: np.ndarray, list_sizes: np.ndarray, wanted: int, query: np.ndarray
) -> Any:
    """Return how many of the `lists` hold `wanted` rows, their rows, and the step of `query`.

    `query` is filled with the point as int16.
    """
    largest = np.float32(1e-20)
    for value in point:
        largest = max(largest, abs(value))
    step = largest / np.float32(32000)
    for j in range(len(point)):
        query[j] = point[j] / step
    taken = total = 0
    while taken < len(lists) and total < wanted:
        total += list_sizes[lists[taken]]
        taken += 1
    return taken, total, step


@jit_entry
def scan_lists(
    codes: np.ndarray,
    terms: np.ndarray,
    first_row: int,
    rows: np.ndarray,
    starts: np.ndarray,
    lists: np.ndarray,
    query: np.ndarray,
    step: float,
    out: np.ndarray,
    filled: int,
) -> Any:
    """Compare the query with a part's `rows` in some lists; return how far `out` is filled then.

    An entry of `out` sorts best first: its high half is the negated score, its low half the row.
    """
    first = filled
    for number in lists:
        listed = rows[starts[number] : starts[number + 1]]
        entries = out[filled : filled + len(listed)]
        for i in range(len(listed)):
            entries[i] = listed[i] - first_row
        filled += len(listed)
    entries, factor = out[first:filled], np.float32(step)
    for i in range(len(entries)):
        ahead = entries[np.uint64(min(i + _PREFETCH_ROWS, len(entries) - 1))]
        for line in range(0, WIDTH, CACHE_LINE_BYTES):
            prefetch(np.int64(codes.ctypes.data) + WIDTH * ahead + line)
        prefetch(np.int64(terms.ctypes.data) + terms.strides[0] * ahead)
        row = np.uint64(entries[i])
        loss = (
            terms[row, 1]
            - dot_codes(address_of(codes) + WIDTH * entries[i], address_of(query))
            * factor
            * terms[row, 0]
        )
        bits = np.int64(np.float32(loss).view(np.int32))
        entries[i] += ((bits ^ (bits >> 31) & 0x7FFFFFFF) << 32) + first_row
    return filled
