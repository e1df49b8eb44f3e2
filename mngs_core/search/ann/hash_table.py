"""A compiled hash table from 32-bit keys to positions, with open addressing.

A slot holds the key in its high half and the position plus 1 in its low half, or 0 if it is free.
`put` and `get` take a table's `slots`, which lie in the array that `new_table` returned.
"""

from typing import Any

import numpy as np

from mngs_core._jit import jit_routine
from mngs_core.search.ann.intrinsics import address_of, pointer

_LOW_HALF = 0xFFFFFFFF
# Knuth's multiplier, which spreads successive rows.
_MULTIPLIER = 2654435761


@jit_routine
def new_table(size: int) -> np.ndarray:
    """Return an empty table of more than `size` slots."""
    length = 2
    while length <= size:
        length *= 2
    return np.zeros(length, np.int64)


@jit_routine
def slots(table: np.ndarray) -> Any:
    return pointer(address_of(table), np.int64), len(table) - 1


@jit_routine
def home(slots: Any, key: int) -> int:
    """Return the slot at which the search for a key starts."""
    return key * _MULTIPLIER >> 20 & slots[1]


@jit_routine
def _find(slots: Any, key: int) -> int:
    table, slot = slots[0], home(slots, key)
    # One branch, and rarely taken: whether a key is there cannot be predicted.
    while min(np.uint64(table[slot]), np.uint64(table[slot] >> 32 & _LOW_HALF ^ key)):
        slot = (slot + 1) & slots[1]
    return slot


@jit_routine
def get(slots: Any, key: int) -> int:
    """Return a key's position, or -1."""
    return (slots[0][_find(slots, key)] & _LOW_HALF) - 1


@jit_routine
def put(slots: Any, key: int, position: int) -> bool:
    """Give a key its position, and return whether the key is new."""
    table, slot = slots[0], _find(slots, key)
    is_new = table[slot] == 0
    table[slot] = key << 32 | position + 1
    return is_new
