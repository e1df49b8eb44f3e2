"""The keep-list: every file of the sources, as they are now, that is not dropped."""

import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.parquet as pq

from mngs_core.addresses import address
from mngs_core.curation.duplicates.drops import list_drops
from mngs_core.curation.duplicates.file_state import check_not_relocated, stale_files
from mngs_core.curation.duplicates.groups import Group
from mngs_core.search.collection import Collection
from mngs_core.search.originals import source_roots
from mngs_core.store.arrow_ops import binary_paths, index_in, texts

if TYPE_CHECKING:
    from mngs_core.search.searcher import Searcher

_BLOCK_ROWS = 65_536


def write_keep_list(
    index: Searcher,
    groups: Sequence[Group],
    path: str | os.PathLike[str],
    *,
    against: Searcher | None = None,
) -> int:
    """Write the files that are not dropped to a .csv or .parquet file, and count them.

    The sources are listed afresh. A copy is left off only while it and its kept file are both
    unchanged; so is a file that is marked drop. With `against`, the list holds that index's files.
    """
    from mngs_core.curation.atomic_write import check_ending, check_output, replacing
    from mngs_core.curation.duplicates.inventory import current_files
    from mngs_core.curation.tables import TABLES, csv_bytes

    ending = check_ending(path, TABLES)
    check_output(path, index)
    if against is not None:
        check_output(path, against)
    check_not_relocated(index.collection)
    listed = (index if against is None else against).collection
    files = current_files(listed)
    drops, _ = list_drops(listed, groups)
    expected = {(drop.path, drop.id) for drop in drops}
    expected |= {(drop.kept, drop.kept_id) for drop in drops if drop.kept and drop.kept_id}
    unchanged = _unchanged(index.collection, expected)
    if against is not None:
        unchanged |= _unchanged(listed, expected)
    dropped = binary_paths(
        path
        for path, id, _, kept, kept_id in drops
        if (path, id) in unchanged and (kept is None or (kept, kept_id) in unchanged)
    )
    table = _columns(files.filter(index_in(files["address"], dropped) < 0), listed)
    with replacing(path, index) as file:
        if ending == ".parquet":
            pq.write_table(_with_texts(table), file)
        else:
            file.write(csv_bytes([table.column_names]))
            file.writelines(csv_bytes(rows) for rows in _row_blocks(table))
    return len(table)


def _unchanged(collection: Collection, expected: set[tuple[str, str]]) -> set[tuple[str, str]]:
    """Hash the files, and return the pairs of a path and an id that are still true."""
    pairs = list(expected)
    paths = binary_paths(path for path, _ in pairs)
    files = index_in(paths, collection.addresses).tolist()
    indexed = {
        file: pair
        for file, pair in zip(files, pairs, strict=True)
        if file >= 0 and collection.id_of(collection.rows_of_files[file]) == pair[1]
    }
    stale = stale_files(collection, indexed)
    return {pair for file, pair in indexed.items() if file not in stale}


def _columns(files: pa.Table, collection: Collection) -> pa.Table:
    roots, shards, members = source_roots(collection.manifest), [], []
    names = (files[name].to_pylist() for name in ("source", "container", "path"))
    for source, container, path in zip(*names, strict=True):
        shards.append(container and os.fsencode(address(roots[source], container)))
        members.append(container and path[len(container) + 1 :])
    return pa.table(
        {
            "path": files["address"],
            "id": pa.array([id and id.hex() for id in files["id"].to_pylist()], pa.string()),
            "shard": pa.array(shards, pa.large_binary()),
            "member": pa.array(members, pa.large_binary()),
            "status": files["status"],
        }
    )


def _with_texts(table: pa.Table) -> pa.Table:
    """Turn the names into Parquet's text, which must be UTF-8, or else rename their column.

    Under the usual name, escaped text or bytes would match no file, and a script would delete it.
    """
    columns = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        try:
            columns[name] = column.cast(pa.string())
        except pa.ArrowInvalid:
            columns[f"{name}_bytes"] = column
    return pa.table(columns)


def _row_blocks(table: pa.Table) -> Iterator[Iterator[tuple[str, ...]]]:
    for block in table.to_batches(_BLOCK_ROWS):
        columns = (column.cast(pa.large_binary()).fill_null(b"") for column in block.columns)
        yield zip(*map(texts, columns), strict=True)
