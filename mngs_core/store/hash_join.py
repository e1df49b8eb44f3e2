"""A compiled hash join on byte strings, for tables too long for the processor's cache.

Arrow's `index_in` waits for memory at every row. This one hashes a column first, so that it can
fetch the slots of the rows ahead, and a slot holds half a hash, so that few keys are compared.
"""

from typing import Any

import numpy as np
import pyarrow as pa
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from mngs_core._jit import jit_entry, jit_routine, prefetch

_WORD = 8
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_HALF, _LOW_HALF = np.uint64(32), np.uint64(0xFFFFFFFF)
_NULL = np.uint64(0)
_ROWS_AHEAD = 16

Strings = tuple[int, int, int]
"""The address of a column's bytes, that of its offsets, and its width if it has no offsets."""


def first_rows(values: pa.Array, among: pa.Array) -> np.ndarray:
    """Return the first row of `among` that holds each value, or -1. Null matches nothing."""
    slots, known = np.zeros(1 << (3 * len(among) // 2).bit_length(), np.uint64), _strings(among)

    def look_up(column: pa.Array, *, insert: bool) -> np.ndarray:
        hashes, rows = np.empty(len(column), np.uint64), np.empty(len(column), np.int32)
        _hash(_strings(column), hashes)
        if column.null_count:
            hashes[np.asarray(column.is_null())] = _NULL
        _look_up(_strings(column), hashes, known, slots, insert, rows)
        return rows

    own_rows = look_up(among, insert=True)
    return own_rows if values is among else look_up(values, insert=False)


def _strings(column: pa.Array) -> Strings:
    buffers = column.buffers()
    if pa.types.is_fixed_size_binary(column.type):
        width = column.type.byte_width
        return buffers[1].address + width * column.offset, 0, width
    return buffers[2].address, buffers[1].address + _WORD * column.offset, 0


@intrinsic
def _load(context: Any, address: Any, kind: Any) -> Any:
    """Read an unaligned unsigned integer of this `kind`, as uint64."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = builder.inttoptr(arguments[0], ir.IntType(kind.dtype.bitwidth).as_pointer())
        return builder.zext(builder.load(pointer, align=1), ir.IntType(64))

    return types.uint64(types.int64, kind), generate


@jit_routine
def _string(column: Strings, row: int) -> tuple[Any, Any]:
    """Return the address and the size of a value."""
    data, offsets, width = column
    if width:
        return data + width * row, width
    start = np.int64(_load(offsets + _WORD * row, np.uint64))
    return data + start, np.int64(_load(offsets + _WORD * (row + 1), np.uint64)) - start


@jit_routine
def _word(start: int, size: int, at: int) -> Any:
    """Return a value's word at `at`. The last overlaps the one before, so as to stay inside."""
    if size >= _WORD:
        return _load(start + min(at, size - _WORD), np.uint64)
    word = np.uint64(0)
    for byte in range(size):
        word = word << np.uint64(8) | _load(start + byte, np.uint8)
    return word


@jit_routine
def _are_equal(left: tuple[int, int], right: tuple[int, int]) -> bool:
    if left[1] != right[1]:
        return False
    difference = np.uint64(0)
    for at in range(0, left[1], _WORD):
        difference |= _word(*left, at) ^ _word(*right, at)
    return bool(difference == 0)


@jit_entry
def _hash(column: Strings, out: np.ndarray) -> None:
    for row in range(len(out)):
        start, size = _string(column, row)
        state = np.uint64(size)
        for at in range(0, size, _WORD):
            state = (state ^ _word(start, size, at)) * _GOLDEN
            state ^= state >> _HALF
        state *= _GOLDEN
        out[row] = state ^ state >> _HALF | np.uint64(1) << np.uint64(63)  # never _NULL


@jit_entry
def _look_up(
    column: Strings,
    hashes: np.ndarray,
    known: Strings,
    slots: np.ndarray,
    insert: bool,
    out: np.ndarray,
) -> None:
    """Probe linearly. A slot that is not 0 is the high half of a hash, and a row of `known`."""
    last, mask = len(out) - 1, np.uint64(len(slots) - 1)
    for row in range(len(out)):
        far = hashes[min(row + 2 * _ROWS_AHEAD, last)] & mask
        prefetch(np.int64(slots.ctypes.data) + _WORD * np.int64(far))
        if not insert:
            near = slots[hashes[min(row + _ROWS_AHEAD, last)] & mask] & _LOW_HALF
            prefetch(known[0] + known[2] * np.int64(near))
        tag, slot, found = hashes[row] >> _HALF, hashes[row] & mask, -1
        while tag and slots[slot]:
            other = np.int64(slots[slot] & _LOW_HALF)
            if slots[slot] >> _HALF == tag and _are_equal(
                _string(column, row), _string(known, other)
            ):
                found = other  # type: ignore[assignment]
                break
            slot = slot + np.uint64(1) & mask
        if insert and tag and found < 0:
            slots[slot], found = tag << _HALF | np.uint64(row), row
        out[row] = found
