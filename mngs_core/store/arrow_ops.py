"""Joins, masks and cell updates on Arrow tables."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# From this many rows on, the joins of one update repay importing Numba.
COMPILED_JOIN_ROWS = 250_000
FLIPPED_JOIN_RATIO = 16


def to_mask(column: pa.ChunkedArray) -> np.ndarray:
    """Return a boolean column as a writable array, with null as false."""
    return np.array(pc.fill_null(column, False), bool)


def index_in(values: pa.ChunkedArray, among: pa.ChunkedArray) -> np.ndarray:
    """Return the first row of `among` that holds each value, or -1. Null matches nothing."""
    if values.null_count == len(values) or among.null_count == len(among):
        return np.full(len(values), -1, np.int32)
    if len(among) > FLIPPED_JOIN_RATIO * len(values) and values.type == among.type:
        # The table that is hashed should be the short one.
        held = np.flatnonzero(to_mask(pc.is_in(among, values, skip_nulls=True)))
        if len(held) < len(among) // 2:
            return np.append(held, -1)[index_in(values, among.take(held))].astype(np.int32)
    is_bytes = among.type == pa.large_binary() or pa.types.is_fixed_size_binary(among.type)
    if len(among) >= COMPILED_JOIN_ROWS and is_bytes and values.type == among.type:
        from mngs_core.store.hash_join import first_rows

        known = _one_array(among)
        return first_rows(known if values is among else _one_array(values), known)
    return np.asarray(pc.fill_null(pc.index_in(values, among, skip_nulls=True), -1))


def _one_array(column: pa.ChunkedArray | pa.Array) -> pa.Array:
    if isinstance(column, pa.Array):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def is_first(values: pa.ChunkedArray) -> np.ndarray:
    """Return whether each row is the first with its value."""
    return index_in(values, values) == np.arange(len(values))


def rows_where(table: pa.Table, mask: np.ndarray) -> pa.Table:
    """Filter a table, without copying it if the rows that stay are contiguous."""
    count, first = int(np.count_nonzero(mask)), int(mask.argmax()) if len(mask) else 0
    return table.slice(first, count) if mask[first : first + count].all() else table.filter(mask)


def take_or_null(table: pa.Table, rows: np.ndarray) -> pa.Table:
    """Return the rows that `index_in` gave, with nulls for -1."""
    return table.take(pa.array(rows, mask=rows < 0))


def same_rows(
    table: pa.Table, other: pa.Table, rows: np.ndarray, columns: Sequence[str]
) -> np.ndarray:
    """Return whether each row equals its row of `other` in these columns; null equals null."""
    found = rows >= 0
    table, other, rows = (
        rows_where(table.select(columns), found),
        other.select(columns),
        rows[found],
    )
    # Most often the rows are a run, which takes no copy.
    is_run = len(rows) > 0 and (np.diff(rows) == 1).all()
    matched = other.slice(rows[0], len(rows)) if is_run else other.take(rows)
    same = np.ones(len(rows), bool)
    for left, right in zip(table.columns, matched.columns, strict=True):
        both_null = pc.and_(left.is_null(), right.is_null())
        same &= to_mask(pc.coalesce(pc.equal(left, right), both_null))
    found[found] = same
    return found


def set_where(table: pa.Table, where: np.ndarray, values: Mapping[str, Any]) -> pa.Table:
    """Return the table with some cells replaced, by a constant or from a column of its length."""
    for name, value in values.items() if where.any() else ():
        field = table.schema.field(name)
        if not isinstance(value, pa.ChunkedArray | pa.Array):
            value = pa.scalar(value, field.type)
        column = pc.if_else(pa.array(where), value, table[name])
        table = table.set_column(table.schema.get_field_index(name), field, column)
    return table


def joined_keys(table: pa.Table, columns: Sequence[str]) -> pa.ChunkedArray:
    """Join several columns into one lookup key; null where any of them is."""
    pieces = [
        (column.cast(pa.string()) if pa.types.is_integer(column.type) else column).cast(
            pa.large_binary()
        )
        for column in table.select(columns).columns
    ]
    return pc.binary_join_element_wise(*pieces, pa.scalar(b"\0", pa.large_binary()))


def texts(column: pa.ChunkedArray) -> list[str]:
    """Return paths as `os.fsdecode` gives them."""
    return [value.decode(errors="surrogateescape") for value in column.to_pylist()]


def binary_paths(paths: Iterable[str]) -> pa.Array:
    """Return paths as a column that compares with the stored ones."""
    return pa.array([os.fsencode(path) for path in paths], pa.large_binary())
