"""Find a table's column of paths, and turn its other columns into metadata."""

import datetime
import decimal
import math
import re
from collections.abc import Sequence

import pyarrow as pa

from mngs_core.images.formats import is_image_name

SAMPLE_ROWS = 1000

# The line or row number, the path as written, and the other values (None for what seems a note).
Record = tuple[int, str, dict[str, object] | None]

# From the most telling to the least: beside "path", a "filename" column is only a part of it.
_USUAL_NAMES = (
    re.compile(
        r"(full|abs|absolute|rel|relative|local|s3)?(image|img|photo|file)?(path|uri)s?(name)?"
    ),
    re.compile(
        r"(image|img|photo|picture)?(file|filename|fname)s?|(image|img|photo|picture)(s|name)?"
    ),
    re.compile(r"(image|img|photo|file|s3)?(url|link)s?"),
)
# Hugging Face names each of a row's files in such a column.
FILE_NAME_COLUMN = re.compile(r"(\w+_)?file_names?")


class TableError(Exception):
    """A table cannot be understood. The caller adds the file's name."""


class NoPathColumn(TableError):
    """A table has no column that may hold paths."""


def path_rank(column: str) -> int | None:
    """Rank a name for a column of paths, from 0 for the most usual; None if it is none."""
    letters = re.sub(r"[\W_]", "", column.lower())
    return next((rank for rank, usual in enumerate(_USUAL_NAMES) if usual.fullmatch(letters)), None)


def looks_like_path(value: object) -> bool:
    return isinstance(value, str) and is_image_name(value.strip())


def path_column(names: Sequence[str], samples: Sequence[Sequence[object]]) -> int:
    """Return the column of paths, given the first values of each column."""
    ranks = [path_rank(name) for name in names]
    usual = [i for i, rank in enumerate(ranks) if rank is not None]
    plausible = [i for i, values in enumerate(samples) if any(map(looks_like_path, values))]
    candidates = [i for i in usual if i in plausible] or plausible or usual
    best = min((ranks[i] for i in candidates if i in usual), default=None, key=lambda r: r or 0)
    chosen = [i for i in candidates if ranks[i] == best]
    if len(chosen) == 1 or (chosen and all(FILE_NAME_COLUMN.fullmatch(names[i]) for i in chosen)):
        return chosen[0]
    among = ", ".join(repr(names[i][:40]) for i in (chosen or range(len(names)))[:10])
    if not chosen:
        raise NoPathColumn(f"no column holds paths ({among}); name one 'path'")
    raise TableError(f"several columns could hold the paths ({among}); name one 'path'")


def is_text(kind: pa.DataType) -> bool:
    if pa.types.is_dictionary(kind):
        kind = kind.value_type
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def is_binary(kind: pa.DataType) -> bool:
    if pa.types.is_dictionary(kind):
        kind = kind.value_type
    return kind in (pa.binary(), pa.large_binary(), pa.binary_view())


def is_list(kind: pa.DataType) -> bool:
    is_map = isinstance(kind, pa.MapType)
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType) and not is_map


def holds_bytes(kind: pa.DataType) -> bool:
    """Tell whether a type holds binary data at any depth: masks and files are no metadata."""
    return is_binary(kind) or any(holds_bytes(kind.field(i).type) for i in range(kind.num_fields))


def plain_values(column: pa.Array) -> list[object]:
    """Return the column as values that JSON can hold."""
    kind = column.type
    if pa.types.is_timestamp(kind) and kind.unit == "ns":
        column = column.cast(pa.timestamp("us", kind.tz), safe=False)
    elif pa.types.is_float32(kind):
        # By way of the shortest text, 0.1 stays 0.1 and not 0.10000000149.
        column = column.cast(pa.string()).cast(pa.float64())
    values: list[object] = column.to_pylist()
    return values if is_text(kind) or pa.types.is_integer(kind) else [_plain(v) for v in values]


def _plain(value: object) -> object:
    match value:
        case float() | decimal.Decimal():
            return float(value) if math.isfinite(value) else None
        case datetime.date() | datetime.time():
            return value.isoformat()
        case bytes():
            return value.hex()
        case dict():
            return {key: _plain(item) for key, item in value.items()}
        case list() | tuple():
            return [_plain(item) for item in value]
    return value
