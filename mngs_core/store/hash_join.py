"""A compiled hash join on byte strings, for tables too long for the processor's cache.

Arrow's `index_in` grows its table as it goes, and copies every key into it. This one sizes a table
of row numbers once, and hashes each column in a pass of its own, so that cache misses overlap.
"""

from typing import Any

import numpy as np
import pyarrow as pa
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from mngs_core._jit import jit_entry, jit_routine

_WORD = 8
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)
_NULL = np.uint64(0)


def first_rows(values: pa.Array, among: pa.Array) -> np.ndarray:
    """Return the first row of `among` that holds each value, or -1. Null matches nothing."""
    slots = np.zeros(1 << (2 * len(among)).bit_length(), np.uint32)
    rows = np.empty(len(values), np.int32)
    known = _hashed(among)
    _join(*(known if values is among else _hashed(values)), *known, slots, rows)
    return rows


def _hashed(column: pa.Array) -> tuple[int, np.ndarray, np.ndarray]:
    """Return the address of a column's bytes, where each value starts, and their hashes."""
    span = slice(column.offset, column.offset + len(column) + 1)
    if pa.types.is_fixed_size_binary(column.type):
        starts = np.arange(span.start, span.stop) * column.type.byte_width
    else:
        starts = np.frombuffer(column.buffers()[1], np.int64, span.stop)[span].copy()
    address, hashes = column.buffers()[-1].address, np.empty(len(column), np.uint64)
    _hash(address, starts, hashes)
    if column.null_count:
        hashes[np.asarray(column.is_null())] = _NULL
    return address, starts, hashes


@intrinsic
def _load(context: Any, address: Any, kind: Any) -> Any:
    """Read an unaligned unsigned integer of this `kind`, as uint64."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = builder.inttoptr(arguments[0], ir.IntType(kind.dtype.bitwidth).as_pointer())
        return builder.zext(builder.load(pointer, align=1), ir.IntType(64))

    return types.uint64(types.int64, kind), generate


@jit_routine
def _word(start: int, at: int, size: int) -> Any:
    """Return a value's word at `at`. The last overlaps the one before, so as to stay inside."""
    if size >= _WORD:
        return _load(start + min(at, size - _WORD), np.uint64)
    word = np.uint64(0)
    for byte in range(size):
        word = word << np.uint64(8) | _load(start + byte, np.uint8)
    return word


@jit_entry
def _hash(address: int, starts: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(out)):
        size = starts[row + 1] - starts[row]
        state = np.uint64(size)
        for at in range(0, size, _WORD):
            state = (state ^ _word(address + starts[row], at, size)) * _GOLDEN
            state ^= state >> _HALF
        out[row] = state * _GOLDEN | np.uint64(1)  # never _NULL


@jit_routine
def _are_equal(left: int, size: int, right: int, right_size: int) -> bool:
    if size != right_size:
        return False
    difference = np.uint64(0)
    for at in range(0, size, _WORD):
        difference |= _word(left, at, size) ^ _word(right, at, size)
    return difference == 0


@jit_routine
def _find_slot(
    start: int,
    size: int,
    hash: Any,
    address: int,
    starts: np.ndarray,
    hashes: np.ndarray,
    slots: np.ndarray,
) -> int:
    """Return the slot that holds a value's row plus one, or else the empty one where it belongs."""
    slot = np.int64(hash >> _HALF) & len(slots) - 1
    while slots[slot]:
        row = np.int64(slots[slot]) - 1
        if hashes[row] == hash and _are_equal(
            start, size, address + starts[row], starts[row + 1] - starts[row]
        ):
            break
        slot = slot + 1 & len(slots) - 1
    return slot


@jit_entry
def _join(
    own_address: int,
    own_starts: np.ndarray,
    own_hashes: np.ndarray,
    address: int,
    starts: np.ndarray,
    hashes: np.ndarray,
    slots: np.ndarray,
    out: np.ndarray,
) -> None:
    for row in range(len(hashes)):
        start, size = address + starts[row], starts[row + 1] - starts[row]
        if hashes[row] != _NULL:
            slot = _find_slot(start, size, hashes[row], address, starts, hashes, slots)
            if not slots[slot]:
                slots[slot] = row + 1
    for row in range(len(out)):
        start, size = own_address + own_starts[row], own_starts[row + 1] - own_starts[row]
        slot = _find_slot(start, size, own_hashes[row], address, starts, hashes, slots)
        out[row] = np.int64(slots[slot]) - 1
