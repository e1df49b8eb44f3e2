"""The files in which people keep vectors, each read as a list of paths and a matrix.

Every fault of a file is a `ValueError`, or an error of the library that reads it.
"""

import contextlib
import json
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mngs_core.images.sources.columns import (
    TableError,
    is_list,
    is_text,
    looks_like_path,
    path_column,
)
from mngs_core.images.sources.tables.csv import count_files, find_table
from mngs_core.images.sources.tables.dtypes import typed_columns

Rows = tuple[list[str], np.ndarray]

_USUAL = re.compile(r"(image|img)?(vec|vector|emb|embed|embedding|feat|feature)s?")
_NUMBERED = re.compile(r"(.*?)([0-9]+)")
_BRACKETED = r"^\s*\[\s*[-+.0-9]"
_SAMPLE_ROWS = 100
_BLOCK_BYTES = 16 << 20
_HEAD_BYTES = 256 << 10


def read_rows(file: Path) -> Rows:
    match file.suffix.lower():
        case ".npz":
            return _read_npz(file)
        case ".npy":
            return _read_npy(file)
        case ".json":
            return _read_json(file)
        case ".jsonl" | ".ndjson":
            from pyarrow.json import ReadOptions, read_json

            return _from_table(read_json(file, ReadOptions(block_size=_BLOCK_BYTES)))
        case ".csv" | ".tsv":
            return _from_table(_read_delimited(file))
        case ".parquet" | ".pq":
            from pyarrow.parquet import read_table

            return _from_table(read_table(file))
    raise ValueError(
        "give a .npz, .npy, .parquet, .csv, .tsv, .json or .jsonl file, "
        "such as numpy.savez('own.npz', paths=paths, vectors=matrix) writes"
    )


def _read_npz(file: Path) -> Rows:
    with file.open("rb") as stream, np.lib.npyio.NpzFile(stream) as archive:
        try:
            arrays = {name: np.asarray(array) for name, array in archive.items()}
        except ValueError:
            raise ValueError("it holds Python objects; save the paths with dtype=str") from None
    texts = {
        name: list(map(os.fsdecode, array.tolist()))
        for name, array in arrays.items()
        if array.dtype.kind in "US" and array.ndim == 1
    }
    if not texts and any(map(looks_like_path, arrays)):
        return list(arrays), _matrix(arrays.values())
    if not texts:
        raise ValueError("it needs an array of paths, or one array named after each image")
    samples = [paths[:_SAMPLE_ROWS] for paths in texts.values()]
    matrices = [name for name, array in arrays.items() if array.ndim > 1]
    return [*texts.values()][path_column([*texts], samples)], arrays[_choose(matrices)]


def _read_npy(file: Path) -> Rows:
    values, listing = np.lib.format.open_memmap(file, "r"), file.with_suffix(".txt")
    if not listing.is_file():
        raise ValueError(f"list its images in {listing}, one a line, in the order of the rows")
    lines = listing.read_text("utf-8-sig", "surrogateescape").split("\n")
    return [line.strip() for line in lines if line.strip()], values


def _read_json(file: Path) -> Rows:
    value = json.loads(file.read_bytes())
    if isinstance(value, dict) and any(map(looks_like_path, value)):
        return list(value), _matrix(value.values())
    if isinstance(value, dict) and all(isinstance(one, list) for one in value.values()):
        return _from_table(pa.table(value))
    if isinstance(value, list) and value and all(isinstance(one, dict) for one in value):
        return _from_table(pa.Table.from_struct_array(pa.array(value)))
    raise ValueError('it must be {"PATH": [...], ...} or [{"path": ..., "vector": [...]}, ...]')


def _read_delimited(file: Path) -> pa.Table:
    """Find the table as in a file list, and leave its millions of cells to Arrow."""
    from pyarrow import csv

    with file.open("rb") as stream:
        head = stream.read(_HEAD_BYTES) + stream.readline() + stream.readline()
    delimiter, first_line, headed = find_table(head, "\t" if file.suffix.lower() == ".tsv" else ",")
    widest = max((line.count(delimiter.encode()) for line in head.splitlines()), default=0) + 1

    def skip_note(row: Any) -> str:
        cells = (cell.strip(' "') for cell in row.text.split(delimiter))
        return "error" if any(map(looks_like_path, cells)) else "skip"

    cells = csv.read_csv(
        file,
        csv.ReadOptions(
            skip_rows=first_line - 1, autogenerate_column_names=True, block_size=_BLOCK_BYTES
        ),
        csv.ParseOptions(
            delimiter=delimiter, newlines_in_values=True, invalid_row_handler=skip_note
        ),
        csv.ConvertOptions(column_types={f"f{at}": pa.string() for at in range(widest)}),
    )
    columns = [pc.utf8_trim_whitespace(column) for column in cells.columns]
    names = [column[0].as_py() for column in columns] if headed else cells.column_names
    chosen = path_column(names, [column[:_SAMPLE_ROWS].to_pylist() for column in columns])
    paths = columns[chosen].to_pylist()
    # Joined exports repeat the header.
    rows = [at for at, path in enumerate(paths) if path not in ("", names[chosen])]
    rows = [at for at in rows if not paths[at].startswith("# ") or looks_like_path(paths[at])]
    taken = pa.array(rows[: count_files([paths[at] for at in rows])], pa.int64())
    others = [at for at, name in enumerate(names) if name and at != chosen]
    typed = _typed(
        [names[at] for at in others], [columns[at].take(taken) for at in others], delimiter
    )
    if not headed and {pa.int64(), pa.float64()} <= {column.type for column in typed}:
        raise ValueError("a column of whole numbers may be no part of them; add a header")
    return pa.table([columns[chosen].take(taken), *typed], ["path", *(names[at] for at in others)])


def _typed(
    names: list[str], columns: list[pa.ChunkedArray], delimiter: str
) -> list[pa.ChunkedArray]:
    """Parse the columns of numbers. Those with cells such as 0,5 parse as in a file list."""
    typed = [_cast(pc.if_else(pc.equal(column, ""), None, column)) for column in columns]
    odd = [
        at
        for at, column in enumerate(typed)
        if is_text(column.type) and _NUMBERED.fullmatch(names[at])
    ]
    texts, lines = [columns[at].to_pylist() for at in odd], range(len(columns[0]) if odd else 0)
    try:
        parsed = typed_columns([names[at] for at in odd], texts, lines, delimiter)
    except TableError as error:
        raise ValueError(str(error).partition(": ")[2]) from None  # without the line number
    for at, values in zip(odd, parsed, strict=True):
        typed[at] = pa.chunked_array([pa.array(values)])
    return typed


def _cast(column: pa.ChunkedArray) -> pa.ChunkedArray:
    for kind in (pa.int64(), pa.float64()):
        with contextlib.suppress(pa.ArrowInvalid):
            column[:_SAMPLE_ROWS].cast(kind)  # Arrow would try every cell before it failed
            return column.cast(kind)
    return column


def _from_table(table: pa.Table) -> Rows:
    """A vector is a list, a list written as text, or columns such as f0, f1 and f2."""
    names, head = table.column_names, table.slice(0, _SAMPLE_ROWS)
    if len(set(names)) < len(names) or not len(table):
        raise ValueError("two columns have one name" if len(table) else "it has no rows")
    texts = {name: head[name].to_pylist() for name in names if is_text(head[name].type)}
    path = [*texts][path_column([*texts], [*texts.values()])] if texts else None
    if path is None:
        raise ValueError("no column holds paths")
    groups = _numbered_columns(name for name in names if name != path)
    chosen = _choose([name for name in names if _holds_lists(head[name])] + [*groups])
    table = table.filter(table[path].is_valid())
    if chosen in groups:
        columns = [_numbers(table[name], name) for name in groups[chosen]]
        return table[path].to_pylist(), np.column_stack(columns)
    table = table.select([path, chosen]).drop_null()
    return table[path].to_pylist(), _from_lists(table[chosen], chosen)


def _numbered_columns(names: Iterable[str]) -> dict[str, list[str]]:
    """Group each run of names, in the order of its numbers, under a name such as f*."""
    found: dict[str, dict[int, str]] = defaultdict(dict)
    for name in names:
        if parts := _NUMBERED.fullmatch(name.strip().lower()):
            found[f"{parts[1]}*"][int(parts[2])] = name
    return {stem: [run[at] for at in sorted(run)] for stem, run in found.items() if len(run) > 1}


def _holds_lists(column: pa.ChunkedArray) -> bool:
    if is_text(kind := column.type):
        return bool(pc.any(pc.match_substring_regex(column.cast(pa.string()), _BRACKETED)).as_py())
    while is_list(kind):
        kind = kind.value_type
    return kind != column.type and (pa.types.is_floating(kind) or pa.types.is_integer(kind))


def _from_lists(column: pa.ChunkedArray, name: str) -> np.ndarray:
    if is_text(column.type):  # as Python or NumPy prints them
        bare = pc.replace_substring_regex(column.cast(pa.large_string()), r"[\[\],]", " ")
        column = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(bare))
    count = len(column)
    while is_list(column.type):
        _one_length(pc.unique(pc.list_value_length(column)).to_pylist())
        column = pc.list_flatten(column)
    return _numbers(column, name).reshape(count, -1)


def _numbers(column: pa.ChunkedArray, name: str) -> np.ndarray:
    try:
        return column.cast(pa.float32(), safe=False).to_numpy()
    except pa.ArrowException as error:
        raise ValueError(f"column {name!r} must hold numbers such as -0.25: {error}") from None


def _matrix(vectors: Iterable[object]) -> np.ndarray:
    rows = [np.asarray(vector).ravel() for vector in vectors]
    _one_length({len(row) for row in rows})
    return np.stack(rows)


def _one_length(lengths: Iterable[int | None]) -> None:
    if len(found := sorted(length or 0 for length in lengths)) != 1:
        raise ValueError(f"they must have one length, not {found[:5]}")


def _choose(found: list[str]) -> str:
    usual = [name for name in found if _USUAL.fullmatch(re.sub(r"[\W_]", "", name.lower()))]
    if len(choices := usual or found) > 1:
        raise ValueError(f"any of {', '.join(choices[:10])} could hold them; name one 'vector'")
    if not choices:
        raise ValueError("it needs a list of numbers for each path, or columns such as f0, f1, f2")
    return choices[0]
