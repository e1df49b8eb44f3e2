"""Property tables: the properties of a version's contents, by id.

They lie apart from segments and parts, so filling one in rewrites neither. Every live content has
at most one row, and a dead content has none.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mngs_core.store.arrow_ops import index_in, take_or_null, to_mask
from mngs_core.store.files import ID
from mngs_core.store.manifest import PropertyTable
from mngs_core.store.runs import Workspace
from mngs_core.store.storage.base import Storage

# Removing one content rewrites its table, which at this size takes under a tenth of a second.
MAX_TABLE_ROWS = 1 << 16
# New rows absorb the tables up to this many times their size, so that small tables stay few.
GROWTH = 4

Rows = list[tuple[PropertyTable, np.ndarray]]
"""Tables of the same signatures, each with a mask of its rows."""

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


def plan_properties(
    storage: Storage,
    earlier: Sequence[PropertyTable],
    fresh: Sequence[PropertyTable],
    live_ids: pa.ChunkedArray,
) -> tuple[list[PropertyTable], list[Rows]]:
    """Return the earlier tables that stay as they are, and the rows of each table to be written.

    Fresh rows replace earlier ones. A table that loses a row is rewritten at once, so that `prune`
    leaves nothing of a removed image, such as its position.
    """
    tables = [*fresh, *sorted(earlier, key=lambda table: table.rows)]
    contents = index_in(read_ids(storage, tables), live_ids)
    # Of the rows of one content, the first is assigned last. Dead contents share the last cell.
    owners = np.full(len(live_ids) + 1, -1)
    owners[contents[::-1]] = np.arange(len(contents))[::-1]
    stays = (contents >= 0) & (owners[contents] == np.arange(len(contents)))
    masks = np.split(stays, np.cumsum([table.rows for table in tables], dtype=np.int64))
    kept: list[PropertyTable] = []
    purged: list[Rows] = []
    merged: list[Rows] = []
    n_merged = room = 0
    for number, (table, mask) in enumerate(zip(tables, masks, strict=False)):
        if not (count := int(np.count_nonzero(mask))):
            continue
        is_small = table.rows < min(GROWTH * n_merged, MAX_TABLE_ROWS // 2)
        if number < len(fresh) or (is_small and table.signatures == fresh[0].signatures):
            if count > room:
                merged.append([])
                room = MAX_TABLE_ROWS
            merged[-1].append((table, mask))
            n_merged, room = n_merged + count, room - count
        elif count < table.rows:
            purged.append([(table, mask)])
        else:
            kept.append(table)
    return kept, purged + merged


def write_properties(workspace: Workspace, rows: Rows) -> PropertyTable:
    """Store one of the tables that `plan_properties` asks for."""
    pieces = [one.bundle.table(workspace.storage, "properties").filter(mask) for one, mask in rows]
    table = pa.concat_tables(piece.select(pieces[0].column_names) for piece in pieces)
    bundle = workspace.write("properties", {"properties": table})
    return PropertyTable(bundle=bundle, rows=len(table), signatures=rows[0][0].signatures)
