"""Parquet files that hold images: binary columns, or Hugging Face's structs of bytes and path.

A column may also hold lists of either.
"""

import bisect
import itertools
import os
from collections.abc import Iterator, Sequence
from typing import BinaryIO, cast

import pyarrow as pa

from mngs_core.errors import ImageError
from mngs_core.images.formats import HEAD_BYTES, MAX_FILE_BYTES, format_of
from mngs_core.images.sources.archives.members import Members, Wanted, member_name
from mngs_core.images.sources.archives.parquet_table import (
    METADATA_WEIGHT,
    ParquetTable,
    naming_parquet_damage,
)
from mngs_core.images.sources.columns import is_binary, is_list, is_text, path_rank
from mngs_core.images.sources.entries import FAILED, IMAGE, SKIPPED, Verdict, encode_metadata
from mngs_core.images.sources.names import TOO_LARGE
from mngs_core.images.sources.selection import EXCLUDED

_USUAL_NAMES = ("image", "img", "image_bytes", "photo", "picture", "jpg", "jpeg", "png", "webp")
_SAMPLE_VALUES = 16
# A position holds the column's number above the row's. For a list, the item's comes below that.
_COLUMN_SHIFT, _ITEM_SHIFT = 54, 20
MAX_IMAGE_COLUMNS, MAX_LIST_ITEMS = 1 << (63 - _COLUMN_SHIFT), 1 << _ITEM_SHIFT


def image_columns(table: ParquetTable) -> list[str]:
    """Return the columns that have a usual name, or whose first values start as images do."""
    names = [field.name for field in table.schema if _can_hold_files(field.type)]
    usual = [name for wanted in _USUAL_NAMES for name in names if name.lower() == wanted]
    others = [name for name in names if name not in usual and _starts_with_images(table, name)]
    if len(columns := usual + others) > MAX_IMAGE_COLUMNS:
        raise ImageError(f"more than {MAX_IMAGE_COLUMNS} columns of images")
    return sorted(columns, key=lambda name: is_list(table.schema.field(name).type))


def _can_hold_files(kind: pa.DataType) -> bool:
    kind = kind.value_type if is_list(kind) else kind
    if pa.types.is_struct(kind):
        return any(part.name == "bytes" and is_binary(part.type) for part in kind)
    return is_binary(kind)


def _starts_with_images(table: ParquetTable, column: str) -> bool:
    table.check([column])
    cells = (cell for batch in table.batches([column]) for cell in batch[column])
    files = (_data(item) for cell in cells for item in _items(cell))
    sample = itertools.islice((data for data in files if data), _SAMPLE_VALUES)
    return any(format_of(data[:HEAD_BYTES].to_pybytes()) for data in sample)


def _items(cell: pa.Scalar) -> Sequence[pa.Scalar]:
    return (cell.values or ()) if is_list(cell.type) else [cell]


def _data(item: pa.Scalar) -> pa.Buffer | None:
    if item.is_valid and pa.types.is_struct(item.type):
        item = item["bytes"]
    if item.is_valid and pa.types.is_dictionary(item.type):
        item = item.value
    return item.as_buffer() if item.is_valid else None


def _own_path(item: pa.Scalar) -> object:
    has_path = pa.types.is_struct(item.type) and item.is_valid and "path" in item
    return item["path"].as_py() if has_path else None


def expand(file: BinaryIO, members: Members) -> None:
    with naming_parquet_damage():
        table = ParquetTable(file, members.size)
        if not (columns := image_columns(table)):
            return
        others = table.metadata_columns()
        table.check([*columns, *others])
        texts = (name for name in others if is_text(table.schema.field(name).type))
        named_by = next((name for name in texts if path_rank(name) in (0, 1)), None)
        rows = itertools.count()
        for batch in table.batches([*columns, *others]):
            cells = zip(*(batch[name] for name in columns), strict=True)
            for values, own, row in zip(
                table.metadata_rows(batch, others), cells, rows, strict=False
            ):
                name = values.get(named_by or "")
                for number, cell in enumerate(own):
                    if number or is_list(cell.type):
                        _add_further(members, columns[number], number, row, cell, values)
                    else:
                        name = name if named_by else _own_path(cell)
                        _add(members, row, str(name or row), _data(cell), values)


def _add_further(
    members: Members, column: str, number: int, row: int, cell: pa.Scalar, values: dict[str, object]
) -> None:
    """Add a cell of a list or of a further column, which may be empty, under the column's name."""
    items, in_list = _items(cell), is_list(cell.type)
    if len(items) > MAX_LIST_ITEMS:
        raise ImageError(f"a row has more than {MAX_LIST_ITEMS:,} images")
    for place, item in enumerate(items):
        if item.is_valid:
            name = _own_path(item) or (f"{row}_{place}" if in_list else row)
            position = number << _COLUMN_SHIFT | (row << _ITEM_SHIFT | place if in_list else row)
            _add(members, position, f"{column}/{name}", _data(item), values)


def _add(
    members: Members, position: int, text: str, data: pa.Buffer | None, values: dict[str, object]
) -> None:
    size = 0 if data is None else data.size
    name = member_name(text.encode())
    # The column says that this is an image; its name need not.
    by_name = members.classify(name, 0)
    if by_name is None:
        members.count(size)
        return
    verdict: Verdict = IMAGE, None
    metadata = None
    if by_name[1] == EXCLUDED:
        verdict = SKIPPED, EXCLUDED
    elif data is None:
        verdict = FAILED, "the row holds no image bytes"
    elif size > MAX_FILE_BYTES:
        verdict = FAILED, TOO_LARGE
    else:
        try:
            metadata = encode_metadata(values)
        except ValueError as error:
            verdict = FAILED, str(error)
    members.count(size + METADATA_WEIGHT * len(metadata or ""))
    members.add(name, verdict, position, size, metadata=metadata)


class _Borrowed:
    """Stands for whichever open file holds the table now."""

    def __init__(self, file: BinaryIO) -> None:
        self.file = file

    def __getattr__(self, name: str) -> object:
        return getattr(self.file, name)


class _Cursor:
    """A place in a table's image columns. Within a row group it can only move forward."""

    def __init__(self, file: BinaryIO) -> None:
        self.borrowed = _Borrowed(file)
        self._table = ParquetTable(cast(BinaryIO, self.borrowed), file.seek(0, os.SEEK_END))
        self._columns = image_columns(self._table)
        self._starts = [0, *itertools.accumulate(self._table.group_rows)]
        self._chunk, self._first, self._cells = ("", -1), 0, pa.nulls(0)

    def take(self, position: int) -> pa.Buffer | None:
        number, row = divmod(position, 1 << _COLUMN_SHIFT)
        if number >= len(self._columns):
            raise ImageError("the table has no image column")
        column, place = self._columns[number], 0
        if is_list(self._table.schema.field(column).type):
            row, place = divmod(row, MAX_LIST_ITEMS)
        group = bisect.bisect_right(self._starts, row) - 1
        if (column, group) != self._chunk or row < self._first:
            self._chunk, self._first, self._cells = (
                (column, group),
                self._starts[group],
                pa.nulls(0),
            )
            self._pieces = self._table.batches([column], group)
        while row >= self._first + len(self._cells):
            if (piece := next(self._pieces, None)) is None:
                raise EOFError
            self._first, self._cells = self._first + len(self._cells), piece[column]
        return _data(_items(self._cells[row - self._first])[place])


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
            yield (
                ImageError("the row holds no image bytes") if image is None else image.to_pybytes()
            )
