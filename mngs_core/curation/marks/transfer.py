"""Marks as a file: a backup, a way into another index, or a list of labels made elsewhere."""

import json
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.parquet as pq

from mngs_core.curation.atomic_write import check_ending, replacing
from mngs_core.curation.marks.listing import list_marks
from mngs_core.curation.marks.paths import find_files
from mngs_core.curation.marks.writing import Decision, Row, checked_value, rows_of, write_rows
from mngs_core.errors import MngsError, UsageError
from mngs_core.images.sources.columns import TableError
from mngs_core.search.marks import DISTINCT, IDENTICAL, LABEL, REVIEWED, TAG

if TYPE_CHECKING:
    from mngs_core.search.searcher import Searcher

ENDINGS = (".csv", ".json", ".jsonl", ".parquet")
COLUMNS = ("path", "id", "kind", "value")
MAX_FILE_BYTES = 1 << 30
_ID = re.compile(r"[0-9a-f]{32}")


def export_marks(index: Searcher, path: str | os.PathLike[str]) -> int:
    """Write the marks in force to a .csv, .json, .jsonl or .parquet file, and count them."""
    from mngs_core.curation.tables import csv_bytes

    ending, marks = check_ending(path, ENDINGS), list_marks(index, complete=True)
    records = [vars(mark) for mark in marks]
    if ending in (".csv", ".parquet"):
        # The id names the image, so a path need only be readable.
        for record in records:
            record["path"] = os.fsencode(record["path"]).decode(errors="backslashreplace")
    with replacing(path, index) as file:
        if ending == ".csv":
            file.write(csv_bytes([COLUMNS, *(record.values() for record in records)]))
        elif ending == ".parquet":
            schema = pa.schema(dict.fromkeys(COLUMNS, pa.string()))
            pq.write_table(pa.Table.from_pylist(records, schema), file)
        elif ending == ".json":
            file.write(json.dumps(records, indent=1).encode())
        else:
            file.writelines(f"{json.dumps(record)}\n".encode() for record in records)
    return sum(mark.kind != IDENTICAL for mark in marks)


def import_marks(index: Searcher, path: str | os.PathLike[str]) -> int:
    """Add a file's marks as one batch, and count them. One bad row refuses them all.

    A row has a ``path``, and a ``kind`` with its ``value``, or a ``label`` or a ``tag``. With an
    ``id`` too, as an export has, the image need not be in this index yet.
    """
    exact: list[Row] = []
    named: list[tuple[str, str, str | None]] = []
    for place, record in _read(path):
        try:
            for kind, id, name, value in _marks_in(record):
                if id:
                    exact.append((kind, id, name, value))
                else:
                    named.append((kind, name, value))
        except UsageError as error:
            raise UsageError(f"{os.fspath(path)}, {place}: {error}") from None
    files: dict[tuple[str, str | None], list[int]] = {}
    found = find_files(index.collection, [name for _, name, _ in named])
    for (kind, _, value), some in zip(named, found, strict=True):
        files.setdefault((kind, value), []).extend(some)
    decisions = [Decision(kind, some, value) for (kind, value), some in files.items()]
    rows = exact + rows_of(index.collection, decisions)
    if rows:
        write_rows(index.collection, rows)
    return sum(kind != IDENTICAL for kind, *_ in rows)


def _marks_in(record: dict[str, Any]) -> list[Row]:
    cells = {key.lower(): str(value) for key, value in record.items() if value not in (None, "")}
    path, id = cells.get("path", ""), cells.get("id", "").lower()
    if not path:
        raise UsageError("it has no path")
    if "kind" not in cells:
        if not {LABEL, TAG} & {key.lower() for key in record}:
            raise UsageError("it has no kind, label or tag")
        id = id if _ID.fullmatch(id) else ""
        return [(k, id, path, checked_value(k, cells[k])) for k in (LABEL, TAG) if k in cells]
    kind, value = cells["kind"].lower(), cells.get("value")
    if id and not _ID.fullmatch(id):
        raise UsageError(f"{id[:40]!r} is no id of 32 hexadecimal digits")
    if kind in (DISTINCT, REVIEWED) and value is None:
        raise UsageError(f"{kind} needs a value that all files of one set share")
    if kind == IDENTICAL:
        return [(kind, id, path, None)] if id else []
    return [(kind, id, path, checked_value(kind, value))]


def _read(path: str | os.PathLike[str]) -> list[tuple[str, dict[str, Any]]]:
    """Return each record with the words that say where it stands."""
    from mngs_core.curation.tables import unguarded
    from mngs_core.images.sources.tables.csv import read_text_rows

    ending, name = check_ending(path, ENDINGS), os.fspath(path)
    try:
        if os.path.getsize(path) > MAX_FILE_BYTES:
            raise ValueError(f"it is larger than {MAX_FILE_BYTES >> 30} GiB")
        data = Path(path).read_bytes()
        if ending == ".csv":
            rows = read_text_rows(data)
            return [(f"line {n}", {k: unguarded(v) for k, v in row.items()}) for n, row in rows]
        if ending == ".parquet":
            records = pq.read_table(pa.BufferReader(data), use_threads=False).to_pylist()
        elif ending == ".json":
            records = json.loads(data)
        else:
            records = [json.loads(line) for line in data.splitlines() if line.strip()]
        if not (isinstance(records, list) and all(isinstance(one, dict) for one in records)):
            raise ValueError("it holds no list of marks")
    except (OSError, ValueError, RecursionError, TableError, pa.ArrowException) as error:
        raise MngsError(
            f"cannot read {name}: {getattr(error, 'strerror', None) or error}"
        ) from None
    return [(f"mark {number}", record) for number, record in enumerate(records, 1)]
