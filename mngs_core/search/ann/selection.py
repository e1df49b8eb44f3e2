"""Compiled selection of the least few of many entries.

An entry is a float64 that holds a float32 loss, and a row in the low bits that this leaves free.
"""

from typing import Any

import numpy as np

from mngs_core._jit import jit_routine
from mngs_core.search.ann.intrinsics import address_of, keep_alive, pointer

ROW_BITS = 29
ROW_MASK = (1 << ROW_BITS) - 1
_MAX_BUCKETS = 1 << 14
# Up to this many entries, a bucket is sorted by plain insertion.
_SMALL_BUCKET = 24


@jit_routine
def make_entry(loss: float, row: int) -> Any:
    return np.int64(np.float64(np.float32(loss)).view(np.int64) | row).view(np.float64)


@jit_routine
def row_of(entry: float) -> Any:
    return np.float64(entry).view(np.int64) & ROW_MASK


@jit_routine
def loss_of(entry: float) -> Any:
    return np.int64(np.float64(entry).view(np.int64) & ~ROW_MASK).view(np.float64)


@jit_routine
def sort_least(entries: Any, length: int, count: int) -> int:
    """Sort the least of `length` entries to the front, and return how many: `count` or more.

    `entries` is a pointer. The rest is dropped, but never one whose loss equals a kept one's.
    A bucket sort, which seldom branches, is several times faster here than a heap or quickselect.
    """
    if length == 0:
        return 0
    low = high = entries[0]
    for i in range(length):
        low, high = min(low, entries[i]), max(high, entries[i])
    low, high, n_buckets = loss_of(low), loss_of(high), min(2 * length, _MAX_BUCKETS)
    scale = (n_buckets - 1) / max(high - low, 1e-30)
    memory = np.zeros(n_buckets + 1, np.int32), np.empty(length, np.int32), np.empty(length)
    starts, buckets = (
        pointer(address_of(memory[0]), np.int32),
        pointer(address_of(memory[1]), np.int32),
    )
    copy = pointer(address_of(memory[2]), np.float64)
    for i in range(length):
        copy[i] = entries[i]
        buckets[i] = max(min(np.int32((loss_of(entries[i]) - low) * scale), n_buckets - 1), 0)
    for i in range(length):
        starts[buckets[i]] += 1
    kept = used = largest = 0
    while kept < min(count, length):
        size = starts[used]
        starts[used], kept, used, largest = kept, kept + size, used + 1, max(largest, size)
    for i in range(length):
        bucket = buckets[i]
        place = starts[bucket] if bucket < used else kept
        entries[place], starts[bucket] = copy[i], place + 1
    keep_alive(memory)
    shell_sort(entries, kept, largest)
    return kept


@jit_routine
def shell_sort(values: Any, length: int, distance: int) -> None:
    """Sort values at a pointer, none of which is further than `distance` from its place."""
    gap = 1
    while _SMALL_BUCKET * gap < distance:
        gap = 3 * gap + 1
    while gap:
        for i in range(gap, length):
            value, at = values[i], i
            while at >= gap and values[at - gap] > value:
                values[at] = values[at - gap]
                at -= gap
            values[at] = value
        gap //= 3
