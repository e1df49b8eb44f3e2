"""The table in which every source accounts for the files that it holds."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from operator import itemgetter
from typing import NamedTuple

import pyarrow as pa

IMAGE, CONTAINER, SKIPPED, FAILED = "image", "container", "skipped", "failed"
MAX_METADATA_BYTES = 1 << 20
SIDECAR = "sidecar"
"""The key in a file's metadata under which a sidecar's values stand, by property."""

# A local file's stamp is its modification time, "@" and its change time, "#" and its inode.
CHANGE_PATTERN, INODE_PATTERN = r"@-?\d+#\d+$", r"#\d+$"

ENTRIES = pa.schema(
    [
        ("path", pa.large_binary()),
        ("container", pa.large_binary()),
        ("position", pa.int64()),
        ("size", pa.int64()),
        ("stamp", pa.string()),
        ("modified", pa.timestamp("s")),
        ("metadata", pa.string()),
        ("status", pa.string()),
        ("reason", pa.string()),
    ]
)

# Plain tuples, in the schema's order: a named one would cost a fifth of listing a folder.
Row = tuple[bytes, bytes | None, int | None, int, str, int | None, str | None, str, str | None]
Verdict = tuple[str, str | None]


class FileStat(NamedTuple):
    """What is known of a file without opening it."""

    size: int = 0
    stamp: str = ""
    modified: int | None = None


@dataclass(frozen=True)
class Listing:
    """What a source holds now. Nothing is known about paths at or under an `unreachable` one."""

    root: str
    entries: pa.Table
    unreachable: dict[bytes, str] = field(default_factory=dict)
    mounts: tuple[bytes, ...] = ()
    permissions: frozenset[tuple[int, int]] = frozenset()
    """Each mode and group id that occurs among its folders and the files to be read."""


def loose_row(path: bytes, info: FileStat, verdict: Verdict, metadata: str | None = None) -> Row:
    """Return the row of a file that lies in no container."""
    return (path, None, None, *info, metadata, *verdict)


def to_table(rows: list[Row]) -> pa.Table:
    """Return the rows as a table, sorted by path."""
    rows.sort(key=itemgetter(0))
    columns = [pa.array([row[i] for row in rows], f.type) for i, f in enumerate(ENTRIES)]
    return pa.Table.from_arrays(columns, schema=ENTRIES)


def plausible_time(seconds: int | None) -> int | None:
    """Drop a time outside the years 1 to 9999, which no `datetime` could hold later."""
    return seconds if seconds is not None and -62135596800 <= seconds < 253402300800 else None


def without_change(files: pa.Table) -> pa.Table:
    """Cut each stamp down to what a copy, a move or a new mode leaves as it is."""
    import pyarrow.compute as pc  # slow to import, and listing a folder does without

    stamps = pc.replace_substring_regex(files["stamp"], CHANGE_PATTERN, "")
    return files.set_column(files.schema.get_field_index("stamp"), "stamp", stamps)


def member_stamp(size: int, stamp: str) -> str:
    """Return the stamp of every member of a container with this size and stamp."""
    return f"{size}:{stamp}"


# NaN and Infinity are no JSON, though Python writes them.
parse_json = json.JSONDecoder(parse_constant=lambda _: None).decode
_to_json = json.JSONEncoder(ensure_ascii=False, allow_nan=False, sort_keys=True, default=str).encode


def encode_metadata(values: Mapping[str, object]) -> str | None:
    """Return a JSON object, or None for no values. Raises ValueError past the size limit."""
    if not values:
        return None
    encoded = _to_json(values).encode(errors="replace")
    if len(encoded) > MAX_METADATA_BYTES:
        raise ValueError(f"metadata is larger than {MAX_METADATA_BYTES >> 20} MiB")
    return encoded.decode()


class UniquePaths:
    """Gives the second ``a.jpg`` the path ``a~2.jpg``."""

    def __init__(self) -> None:
        self._uses: dict[bytes, int] = {}

    def claim(self, path: bytes) -> bytes:
        free = path
        while free in self._uses:
            self._uses[path] += 1
            dot = path.rfind(b".", path.rfind(b"/") + 1)
            cut = dot if dot >= 0 else len(path)
            free = b"%s~%d%s" % (path[:cut], self._uses[path], path[cut:])
        self._uses[free] = 1
        return free
