"""Read the rows of a table in text, CSV or JSON Lines, each with the path that it describes."""

import codecs
import posixpath
from collections.abc import Callable, Iterator
from typing import Any

from mngs_core.images.sources.columns import (
    FILE_NAME_COLUMN,
    SAMPLE_ROWS,
    Record,
    TableError,
    path_column,
)
from mngs_core.images.sources.entries import parse_json
from mngs_core.images.sources.names import is_json_lines, is_metadata_table
from mngs_core.images.sources.tables.csv import read_records


def _refuse(problem: str) -> None:
    raise TableError(problem)


def read_text_table(
    name: str, data: bytes, on_bad_line: Callable[[str], None] = _refuse
) -> Iterator[Record]:
    """Yield a table's records. A row of a Hugging Face table may describe several files."""
    name = posixpath.basename(name).lower()
    if is_json_lines(name):
        records = _json_lines(data, on_bad_line)
    else:
        records = read_records(data, "\t" if name.endswith(".tsv") else ",")
    if not is_metadata_table(name):
        yield from records
        return
    for number, path, values in records:
        others = [key for key in values or () if FILE_NAME_COLUMN.fullmatch(key)]
        paths = [path, *(one for key in others for one in _paths((values or {})[key]))]
        yield from ((number, one, values) for one in dict.fromkeys(paths))


def _json_lines(data: bytes, on_bad_line: Callable[[str], None]) -> Iterator[Record]:
    rows: list[tuple[int, dict[str, Any]]] = []
    for number, line in enumerate(data.removeprefix(codecs.BOM_UTF8).splitlines(), 1):
        if not line.strip():
            continue
        try:
            row = parse_json(line.decode())
        except UnicodeDecodeError:
            on_bad_line(f"line {number} is not UTF-8 text; save the file as UTF-8")
        except (ValueError, RecursionError) as error:
            on_bad_line(f"line {number} is not JSON: {getattr(error, 'msg', error)}")
        else:
            if isinstance(row, dict):
                rows.append((number, row))
            else:
                on_bad_line(f'line {number} is no object such as {{"file_name": "a.jpg"}}')
    if not rows:
        raise TableError("it needs one JSON object a line, in UTF-8")

    head = [row for _, row in rows[:SAMPLE_ROWS]]
    names = list(dict.fromkeys(key for row in head for key in row))
    samples = [[path for row in head for path in _paths(row.get(name))] for name in names]
    column = names[path_column(names, samples)]
    for number, row in rows:
        values = {key: value for key, value in row.items() if key != column and value is not None}
        yield from ((number, path, values) for path in _paths(row.get(column)))


def _paths(value: object) -> list[str]:
    items = value if isinstance(value, list) else [value]
    return [item.strip() for item in items if isinstance(item, str) and item.strip()]
