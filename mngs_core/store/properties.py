"""Property tables: the properties of a version's contents, by id.

They lie apart from segments and parts, so filling one in rewrites neither. Every live content has
at most one row, and a dead content has none.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mngs_core.store.arrow_ops import index_in, is_first, take_or_null, to_mask
from mngs_core.store.bundle import Bundle
from mngs_core.store.files import ID
from mngs_core.store.manifest import PropertyTable
from mngs_core.store.storage.base import Storage

# Removing one content rewrites its table, which at this size takes under a tenth of a second.
MAX_TABLE_ROWS = 1 << 16
# New rows absorb the tables up to this many times their size, so that small tables stay few.
GROWTH = 4

_ID = pa.field("id", ID)
_UNREADABLE = pa.field("unreadable", pa.list_(pa.string()))


def to_table(schema: pa.Schema, found: Mapping[bytes, Mapping[str, Any]]) -> pa.Table:
    """Make a row of each content's values. A property that has no entry was unreadable."""
    names, rows = schema.names, found.values()
    columns = [[row.get(name) for row in rows] for name in names]
    unreadable = [[name for name in names if name not in row] for row in rows]
    return pa.table([list(found), *columns, unreadable], pa.schema([_ID, *schema, _UNREADABLE]))


def read_ids(storage: Storage, tables: Sequence[PropertyTable]) -> pa.ChunkedArray:
    columns = [table.bundle.table(storage, "properties", ("id",))["id"] for table in tables]
    return pa.chunked_array([chunk for column in columns for chunk in column.chunks], ID)


def read_properties(
    storage: Storage,
    tables: Sequence[PropertyTable],
    schema: pa.Schema,
    signatures: Mapping[str, str],
    ids: pa.Array,
) -> pa.Table:
    """Return the schema's properties for these ids, and whether all of them are ``known``.

    One that is stored under another signature is null and unknown, like one that is not stored.
    """
    joined = pa.schema([_ID, *schema, pa.field("known", pa.bool_())])
    pieces = [joined.empty_table()]
    for table in tables:
        names = [name for name in schema.names if table.signatures.get(name) == signatures[name]]
        stored = table.bundle.table(storage, "properties", ("id", *names, "unreadable"))
        known = np.full(len(stored), len(names) == len(schema))
        unreadable = stored["unreadable"]
        matters = to_mask(pc.is_in(pc.list_flatten(unreadable), pa.array(names, pa.string())))
        known[np.asarray(pc.list_parent_indices(unreadable), np.int64)[matters]] = False
        columns = [
            stored[field.name] if field.name in names else pa.nulls(len(stored), field.type)
            for field in schema
        ]
        pieces.append(pa.table([stored["id"], *columns, known], joined))
    every = pa.concat_tables(pieces)
    found = take_or_null(every.drop_columns("id"), index_in(ids, every["id"]))
    return found.set_column(len(schema), "known", pc.fill_null(found["known"], False))


def merge_properties(
    storage: Storage,
    write: Callable[[Mapping[str, Any]], Bundle],
    earlier: Sequence[PropertyTable],
    fresh: pa.Table,
    signatures: dict[str, str],
    live_ids: pa.ChunkedArray,
) -> tuple[PropertyTable, ...]:
    """Return the next version's tables: `earlier` and the `fresh` rows, less the dead contents.

    A table that loses a row is rewritten at once, so that `prune` leaves nothing of a removed
    image, such as its position.
    """

    def store(rows: pa.Table, signatures: dict[str, str]) -> list[PropertyTable]:
        pieces = (rows.slice(at, MAX_TABLE_ROWS) for at in range(0, len(rows), MAX_TABLE_ROWS))
        return [
            PropertyTable(bundle=write({"properties": one}), rows=len(one), signatures=signatures)
            for one in pieces
        ]

    fresh = fresh.filter(is_first(fresh["id"]) & (index_in(fresh["id"], live_ids) >= 0))
    earlier = sorted(earlier, key=lambda table: table.rows)
    ids = read_ids(storage, earlier)
    stays = (index_in(ids, live_ids) >= 0) & (index_in(ids, fresh["id"]) < 0)
    masks = np.split(stays, np.cumsum([table.rows for table in earlier], dtype=np.int64))
    tables = []
    for table, mask in zip(earlier, masks, strict=False):
        is_small = table.rows < min(GROWTH * len(fresh), MAX_TABLE_ROWS // 2)
        joins = is_small and table.signatures == signatures
        if mask.all() and not joins:
            tables.append(table)
        elif mask.any():
            rows = table.bundle.table(storage, "properties").filter(mask)
            if joins:
                fresh = pa.concat_tables([fresh, rows.select(fresh.column_names)])
            else:
                tables += store(rows, table.signatures)
    return (*tables, *store(fresh, signatures))
