"""The compiled loops over stored features: exact scores and distances, and the order of hits."""

import math
from typing import Any

import numpy as np

from mngs_core._jit import jit_entry, jit_routine, prefetch
from mngs_core.search.ann.intrinsics import (
    CACHE_LINE_BYTES,
    add_product,
    address_of,
    from_half,
    keep_alive,
    pointer,
)
from mngs_core.search.ann.selection import (
    ROW_BITS,
    loss_of,
    make_entry,
    row_of,
    shell_sort,
    sort_least,
)
from mngs_core.store.packing import STEP_BYTES

# Less than the negative of any score.
_OWN_LOSS = np.float32(-1.01)
_ROUNDING = np.float32(1e-5)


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
def _two_distances(first: int, bits: int, zero: int, width: int, one: int, other: int) -> Any:
    """Return the squared distances from a stored view to the float32 vectors at two addresses.

    Going through `_unpack` would take twice as long.
    """
    y, z = pointer(one, np.float32), pointer(other, np.float32)
    to_y = to_z = np.float32(0)
    if bits == 16:
        for j in range(width):
            x = from_half(pointer(first, np.int16)[j])
            to_y, to_z = (
                add_product(to_y, x - y[j], x - y[j]),
                add_product(to_z, x - z[j], x - z[j]),
            )
        return to_y, to_z
    codes, step = pointer(first, np.uint8), pointer(first - STEP_BYTES, np.float32)[0]
    length, offset = width * bits // 8, -step * np.float32(zero)
    for piece in range(8 // bits):
        # A high nibble is masked where it lies, and its step is so much smaller.
        mask, at = np.uint8((1 << bits) - 1 << 4 * piece), piece * length
        scale = step / np.float32(1 << 4 * piece)
        for j in range(length):
            x = add_product(offset, scale, np.float32(np.int32(codes[j] & mask)))
            gap_y, gap_z = x - y[at + j], x - z[at + j]
            to_y, to_z = add_product(to_y, gap_y, gap_y), add_product(to_z, gap_z, gap_z)
    return to_y, to_z


@jit_routine
def closeness_to_mean(x: Any, mean: Any, width: int, bandwidth: float) -> float:
    """Return e(x) of `Fusion`, for a view at a pointer."""
    total = np.float32(0)
    for j in range(width):
        total = add_product(total, x[j] - mean[j], x[j] - mean[j])
    return math.exp(-0.5 * total / bandwidth**2)


@jit_entry
def score_rows(
    rows: np.ndarray,
    addresses: np.ndarray,
    examples: np.ndarray,
    shares: np.ndarray,
    weights: np.ndarray,
    packing: np.ndarray,
    bounds: np.ndarray,
    mean: np.ndarray,
    constants: np.ndarray,
    order: np.ndarray,
    hits: int,
    out: np.ndarray,
) -> bool:
    """Add to `out` the fused score of each query's rows, then their score in each view.

    `rows` is (n_queries, n_rows), with -1 for none, and indexes `addresses`. If the address of any
    is 0, this does nothing and returns false. The views are taken in `order`. With `hits`, for one
    example, a row is left unfinished and scores -1 once it cannot be among so many best.
    """
    for query in range(len(rows)):
        for row in rows[query]:
            if row >= 0 and not addresses[row]:
                return False
    closeness, best = np.empty(weights.shape), np.empty(hits, np.float32)
    whole_weight = np.float32(0)
    for view in range(len(constants) if hits else 0):
        whole_weight += weights[0, view]
    for query in range(len(rows)):
        least = np.float32(-np.inf)
        for i in range(hits):
            best[i] = least
        for view in range(len(constants)):
            start, width = bounds[view], bounds[view + 1] - bounds[view]
            centre = pointer(address_of(mean) + 4 * start, np.float32)
            for n in range(len(shares)):
                y = pointer(address_of(examples[query, n]) + 4 * start, np.float32)
                closeness[n, view] = closeness_to_mean(y, centre, width, constants[view, 0])
        for i in range(rows.shape[1]):
            if rows[query, i] < 0:
                continue
            address = addresses[rows[query, i]]
            following = addresses[max(rows[query, min(i + 1, rows.shape[1] - 1)], 0)]
            total, rest = out[query, i, 0], whole_weight + _ROUNDING
            for view in order:
                if total + rest < least:  # no view scores above 1
                    total = np.float32(-1)
                    break
                rest -= weights[0, view] if hits else np.float32(0)
                start, width, c = bounds[view], bounds[view + 1] - bounds[view], constants[view, 1]
                first, bits, zero = packing[view, 0], packing[view, 1], packing[view, 2]
                for line in range(first, first + width * bits // 8, CACHE_LINE_BYTES):
                    prefetch(following + line)
                centre = address_of(mean) + 4 * start
                exponent = np.float32(-0.5 / constants[view, 0] ** 2)
                for n in range(len(shares)):
                    y = address_of(examples) + 4 * ((query * len(shares) + n) * len(mean) + start)
                    to_query, to_mean = _two_distances(
                        address + first, bits, zero, width, y, centre
                    )
                    own, other = closeness[n, view], math.exp(to_mean * exponent)
                    centred = math.exp(to_query * exponent) - c * (own + other - c)
                    squares = (1 + c * (c - 2 * own)) * (1 + c * (c - 2 * other))
                    score = shares[n] * min(centred / math.sqrt(squares), 1.0)
                    total += np.float32(weights[n, view] * score)
                    out[query, i, 1 + view] += score
            out[query, i, 0] = total
            for column in range(out.shape[2]):
                out[query, i, column] = min(out[query, i, column], np.float32(1))
            if hits and total > least:
                least = _keep_greatest(pointer(address_of(best), np.float32), hits, total)
    keep_alive(best)
    return True


@jit_routine
def _keep_greatest(rising: Any, count: int, value: float) -> Any:
    """Put a value among the `count` at a pointer, in place of the least; return the new least."""
    at = 0
    while at + 1 < count and rising[at + 1] < value:
        rising[at] = rising[at + 1]
        at += 1
    rising[at] = value
    return rising[0]


@jit_routine
def _entry_by_id(id: int, place: int) -> Any:
    """Return an entry that sorts by the high half of a uint64, as positive floats sort by bits."""
    bits = 1 << 62 | np.int64(id >> np.uint64(32)) << ROW_BITS | place
    return np.int64(bits).view(np.float64)


@jit_entry
def best_rows(
    rows: np.ndarray,
    table: np.ndarray,
    own_rows: np.ndarray,
    ids: np.ndarray,
    best: np.ndarray,
    lines: np.ndarray,
) -> None:
    """Fill in each query's `best` rows, and their `lines` of `table`; its own row is first.

    Equal scores go by id, so that no order of files or shards shows in the result.
    """
    memory, count = np.empty(rows.shape[1]), best.shape[1]
    entries = pointer(address_of(memory), np.float64)
    for query in range(len(rows)):
        length = 0
        for i in range(rows.shape[1]):
            loss = _OWN_LOSS if rows[query, i] == own_rows[query] else -table[query, i, 0]
            entries[length] = make_entry(loss, i)
            length += rows[query, i] >= 0
        length, first = sort_least(entries, length, count), 0
        while first < min(count, length):
            stop = first + 1
            while stop < length and loss_of(entries[stop]) == loss_of(entries[first]):
                stop += 1
            if stop > first + 1:
                for i in range(first, stop):
                    place = row_of(entries[i])
                    entries[i] = _entry_by_id(ids[rows[query, place], 0], place)
                tied = pointer(address_of(memory) + 8 * first, np.float64)
                shell_sort(tied, stop - first, stop - first)
            first = stop
        assert length >= count, "there are too few rows"
        for i in range(count):
            best[query, i] = rows[query, row_of(entries[i])]
            for column in range(table.shape[2]):
                lines[query, i, column] = table[query, row_of(entries[i]), column]
    keep_alive(memory)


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
