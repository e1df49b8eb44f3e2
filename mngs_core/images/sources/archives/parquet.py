"""Parquet files that hold images: a binary column, or Hugging Face's struct of bytes and path."""

from __future__ import annotations

import bisect
import contextlib
import itertools
import json
from collections.abc import Iterator, Sequence
from typing import BinaryIO, cast

import pyarrow as pa
import pyarrow.parquet as pq

from mngs_core.errors import ImageError
from mngs_core.images.formats import MAX_FILE_BYTES, format_of
from mngs_core.images.sources.archives.members import Members, Wanted, member_name
from mngs_core.images.sources.columns import (
    holds_bytes,
    is_binary,
    is_text,
    path_rank,
    plain_values,
)
from mngs_core.images.sources.entries import FAILED, IMAGE, SKIPPED, Verdict, encode_metadata
from mngs_core.images.sources.names import TOO_LARGE
from mngs_core.images.sources.ranges import naming_damage
from mngs_core.images.sources.selection import EXCLUDED

_USUAL_NAMES = ("image", "img", "image_bytes", "photo", "picture", "jpg", "jpeg", "png", "webp")
_BATCH_BYTES, _BATCH_ROWS = 16 << 20, 1024
_SAMPLE_ROWS = 16


def naming_parquet_damage() -> contextlib.AbstractContextManager[None]:
    return naming_damage(pa.ArrowNotImplementedError, OverflowError)


def open_table(file: BinaryIO) -> pq.ParquetFile:
    # A buffer size makes the reader stream pages, where it would load a whole column chunk.
    return pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)


def batches(table: pq.ParquetFile, group: int, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
    """Yield a row group in pieces of bounded size."""
    info = table.metadata.row_group(group)
    rows = _BATCH_BYTES * info.num_rows // max(info.total_byte_size, 1)
    size = max(1, min(rows, _BATCH_ROWS))
    yield from table.iter_batches(size, [group], columns, use_threads=False)


def _part(column: pa.Array, name: str) -> pa.Array | None:
    index = column.type.get_field_index(name) if pa.types.is_struct(column.type) else -1
    return column.flatten()[index] if index >= 0 else None


def _data(column: pa.Array) -> pa.Array:
    return _part(column, "bytes") if pa.types.is_struct(column.type) else column


def image_column(table: pq.ParquetFile) -> str | None:
    """Return a column with a usual name, or else the first whose values start as images do."""

    def can_hold_files(kind: pa.DataType) -> bool:
        if pa.types.is_struct(kind):
            return any(part.name == "bytes" and is_binary(part.type) for part in kind)
        return is_binary(kind)

    names = [field.name for field in table.schema_arrow if can_hold_files(field.type)]
    for usual in _USUAL_NAMES:
        for name in names:
            if name.lower() == usual:
                return name
    for name in names:
        for batch in itertools.islice(table.iter_batches(_SAMPLE_ROWS, columns=[name]), 1):
            if any(data and format_of(data) for data in _data(batch[name]).to_pylist()):
                return name
    return None


def _class_names(schema: pa.Schema) -> dict[str, list[str]]:
    """Read the class names: Hugging Face stores a label as a number, and names in the schema."""
    with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError):
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        return {
            column: list(feature["names"])
            for column, feature in features.items()
            if isinstance(feature, dict) and "names" in feature
        }
    return {}


def metadata_rows(
    batch: pa.RecordBatch, columns: Sequence[str], schema: pa.Schema
) -> list[dict[str, object]]:
    """Return the values of these columns in each row, without the missing ones."""
    values = {name: plain_values(batch[name]) for name in columns}
    for name, classes in _class_names(schema).items():
        if name in values and pa.types.is_integer(batch[name].type):
            known: dict[object, str] = dict(enumerate(classes))
            values.setdefault(f"{name}_name", [known.get(number) for number in values[name]])
    return [
        {name: column[row] for name, column in values.items() if column[row] is not None}
        for row in range(batch.num_rows)
    ]


def metadata_columns(schema: pa.Schema, without: str) -> list[str]:
    if len(set(schema.names)) < len(schema.names):
        raise ValueError("two columns have the same name")
    return [
        field.name
        for field in schema
        if field.name != without
        and not holds_bytes(field.type)
        and not field.name.startswith("__index_level_")
    ]


def expand(file: BinaryIO, members: Members) -> None:
    with naming_parquet_damage():
        table = open_table(file)
        schema = table.schema_arrow
        column = image_column(table)
        if column is None:
            return
        others = metadata_columns(schema, column)
        named = [n for n in others if path_rank(n) in (0, 1) and is_text(schema.field(n).type)]
        position = 0
        for group in range(table.num_row_groups):
            for batch in batches(table, group, [column, *others]):
                names = batch[named[0]] if named else _part(batch[column], "path")
                for data, name, values in zip(
                    _data(batch[column]),
                    names.to_pylist() if names is not None else [None] * batch.num_rows,
                    metadata_rows(batch, others, schema),
                    strict=True,
                ):
                    size = data.as_buffer().size if data.is_valid else None
                    _add(members, position, str(name or position), size, values)
                    position += 1


def _add(
    members: Members, position: int, text: str, size: int | None, values: dict[str, object]
) -> None:
    members.count(size or 0)
    name = member_name(text.encode())
    # The column says that this is an image; its name need not.
    by_name = members.classify(name, 0)
    if by_name is None:
        return
    verdict: Verdict = IMAGE, None
    metadata = None
    if by_name[1] == EXCLUDED:
        verdict = SKIPPED, EXCLUDED
    elif size is None:
        verdict = FAILED, "the row holds no image bytes"
    elif size > MAX_FILE_BYTES:
        verdict = FAILED, TOO_LARGE
    else:
        try:
            metadata = encode_metadata(values)
        except ValueError as error:
            verdict = FAILED, str(error)
    members.add(name, verdict, position, size or 0, metadata=metadata)


class _Borrowed:
    """Stands for whichever open file holds the table now."""

    def __init__(self, file: BinaryIO) -> None:
        self.file = file

    def __getattr__(self, name: str) -> object:
        return getattr(self.file, name)


class _Cursor:
    """A place in a table's image column. Within a row group it can only move forward."""

    def __init__(self, file: BinaryIO) -> None:
        self.borrowed = _Borrowed(file)
        self._table = open_table(cast(BinaryIO, self.borrowed))
        if (column := image_column(self._table)) is None:
            raise ImageError("the table has no image column")
        self._column, info = column, self._table.metadata
        sizes = (info.row_group(i).num_rows for i in range(info.num_row_groups))
        self._starts = [0, *itertools.accumulate(sizes)]
        self._group, self._first, self._data = -1, 0, pa.nulls(0)

    def take(self, position: int) -> bytes | None:
        group = bisect.bisect_right(self._starts, position) - 1
        if group != self._group or position < self._first:
            self._group, self._first, self._data = group, self._starts[group], pa.nulls(0)
            self._pieces = batches(self._table, group, [self._column])
        while position >= self._first + len(self._data):
            if (piece := next(self._pieces, None)) is None:
                raise EOFError
            self._first, self._data = self._first + len(self._data), _data(piece[self._column])
        return cast(bytes | None, self._data[position - self._first].as_py())


# pandas puts up to a million rows in one group. Were each call to start at the group's beginning,
# reading it a thousand rows at a time would take quadratic time; so the last cursor is kept.
_kept: dict[tuple[str, str], _Cursor] = {}


def read(file: BinaryIO, wanted: Sequence[Wanted]) -> Iterator[bytes | Exception]:
    key = file.name, wanted[0].stamp
    with naming_parquet_damage():
        cursor = _kept.pop(key, None) or _Cursor(file)
        cursor.borrowed.file = file
        for member in wanted:
            image = cursor.take(member.position)
            if member is wanted[-1]:
                _kept.clear()
                _kept[key] = cursor
            yield ImageError("the row holds no image bytes") if image is None else image
