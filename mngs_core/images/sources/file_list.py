"""File lists: tables that name a source's files, and whose other columns describe them."""

import errno
import functools
import itertools
import os
import posixpath
import re
import unicodedata
from collections.abc import Callable, Iterator
from typing import BinaryIO
from urllib.parse import unquote

from mngs_core import s3
from mngs_core.addresses import URL, address
from mngs_core.errors import ImageError, MngsError
from mngs_core.images.sources import folder
from mngs_core.images.sources.columns import (
    NoPathColumn,
    Record,
    TableError,
    is_text,
    path_column,
)
from mngs_core.images.sources.entries import (
    CONTAINER,
    FAILED,
    SKIPPED,
    FileStat,
    Listing,
    Row,
    UniquePaths,
    Verdict,
    encode_metadata,
    loose_row,
    member_stamp,
    to_table,
)
from mngs_core.images.sources.names import classify_name, is_json_lines, is_text_table
from mngs_core.images.sources.ranges import open_file
from mngs_core.images.sources.s3 import listing as bucket
from mngs_core.images.sources.selection import EXCLUDED, FileSelection, FlatTree
from mngs_core.images.sources.tables.records import read_text_table

MAX_TEXT_BYTES = 1 << 30
MAX_ROWS = 20_000_000
_MISSING: Verdict = FAILED, "listed in the manifest, but there is no such file"
_WINDOWS_ROOT = re.compile(r"[A-Za-z]:[\\/]|\\\\")


class _HoldsImages(Exception):
    """The Parquet file is a container, and no file list."""


def list_from_table(location: str, info: FileStat, rules: FileSelection) -> Listing | None:
    """List the files that a table names; None for a table that is no file list."""
    root = posixpath.dirname(location)
    described: dict[bytes, str | None] = {}
    repeats: list[bytes] = []
    notes: set[bytes] = set()
    unit = "line" if is_text_table(location) else "row"
    try:
        for count, (number, written, values) in enumerate(_records(location, info)):
            if count == MAX_ROWS:
                raise TableError(f"it has more than {MAX_ROWS:,} rows; split it")
            if not written:
                continue
            try:
                path, metadata = _normalize(root, written), encode_metadata(values or {})
            except ValueError as error:
                raise TableError(f"{unit} {number}: {error}") from None
            if path in described:
                repeats.append(path)
            else:
                described[path] = metadata
                if values is None:
                    notes.add(path)
    except _HoldsImages:
        return None
    except (TableError, ImageError) as error:
        # The shell makes a source of every file in photos/*, and a log is no reason to stop.
        if isinstance(error, NoPathColumn) and is_json_lines(location):
            return None
        raise MngsError(f"manifest {location}: {error}") from None

    rows, unreachable = _account(root, described, FlatTree(rules, tidy=False))
    for i, row in enumerate(rows if notes else ()):
        if row[0] in notes and row[-2:] == _MISSING:
            rows[i] = loose_row(row[0], FileStat(), (SKIPPED, "a note under the manifest's rows"))
    if repeats:
        paths = UniquePaths()
        for path in described:
            paths.claim(path)
        again = SKIPPED, "listed before in the manifest; the first row counts"
        rows += [loose_row(paths.claim(path), FileStat(), again) for path in repeats]
    return Listing(root, to_table(rows), unreachable)


def _records(location: str, info: FileStat) -> Iterator[Record]:
    with open_file(location, member_stamp(info.size, info.stamp)) as file:
        if is_text_table(location):
            if info.size > MAX_TEXT_BYTES:
                raise TableError(f"it is over {MAX_TEXT_BYTES >> 30} GiB; split it or use Parquet")
            yield from read_text_table(location, file.read())
            return

        yield from _parquet_records(file, info.size)


def _parquet_records(file: BinaryIO, size: int) -> Iterator[Record]:
    from mngs_core.images.sources.archives.parquet import image_columns
    from mngs_core.images.sources.archives.parquet_table import ParquetTable, naming_parquet_damage

    with naming_parquet_damage():
        table = ParquetTable(file, size)
        try:
            if image_columns(table):
                raise _HoldsImages
        except ImageError:  # as a container it fails alone, for the same reason
            raise _HoldsImages from None
        table.check(table.metadata_columns())
        names = [field.name for field in table.schema if is_text(field.type)]
        sample = list(itertools.islice(table.batches(names), 1)) if names else []
        values: list[list[object]] = [
            sample[0][name].to_pylist() if sample else [] for name in names
        ]
        column = names[path_column(names, values)]
        others, numbers = table.metadata_columns([column]), itertools.count(1)
        for batch in table.batches([column, *others]):
            described = table.metadata_rows(batch, others)
            for path, metadata in zip(batch[column].to_pylist(), described, strict=True):
                yield next(numbers), path, metadata


def _normalize(root: str, written: str) -> bytes:
    """Return one spelling for each file: relative to the manifest where it lies below it."""
    if "\0" in written:
        raise ValueError("the path holds a NUL character")
    if url := URL.match(written):
        scheme, rest = url[1].lower(), written[url.end() :]
        if scheme == "file":
            path = posixpath.normpath(
                unquote(rest.removeprefix("localhost"), errors="surrogateescape")
            )
        elif scheme == "s3":
            s3.split(path := s3.SCHEME + rest)
        else:
            # The name is shown and stored: leave out a password or a signed query.
            return (url[0] + re.sub(r"^[^/]*@|[?#].*", "", rest)).encode()
    elif _WINDOWS_ROOT.match(written):
        return written.encode()
    else:
        path = posixpath.normpath(_existing_spelling(root, written))
    return path.removeprefix(root.rstrip("/") + "/").encode(errors="surrogateescape")


def _existing_spelling(root: str, written: str) -> str:
    """Find the file's spelling: Windows writes other separators, and macOS decomposes accents."""
    usual = written.replace("\\", "/")
    if s3.is_s3(root) or (usual == written and written.isascii()):
        return usual
    spellings = (written, usual, *(unicodedata.normalize(form, usual) for form in ("NFC", "NFD")))
    return next((s for s in spellings if os.path.lexists(address(root, s.encode()))), usual)


def _refusal(root: str, name: str, location: str) -> str | None:
    if URL.match(name) and not s3.is_s3(name):
        return "web addresses are not fetched; download the files and list their paths"
    if _WINDOWS_ROOT.match(name):
        return "a path on a Windows drive; make it relative to the manifest"
    if s3.is_s3(root) and name.startswith("/"):
        return "a local path in a manifest on S3"
    if s3.is_s3(location) and not s3.is_addressable(s3.split(location)[1] or "/"):
        return bucket.ODD_KEY
    return None


def _classify(name: str, size: int) -> Verdict:
    verdict = classify_name(name, size)
    if verdict[0] == CONTAINER:
        return SKIPPED, "an archive in a manifest is not opened; give it as a source"
    # Stores that name files by a hash or a number often leave out the extension.
    return classify_name(name + ".jpg", size) if "." not in name else verdict


def _account(
    root: str, described: dict[bytes, str | None], tree: FlatTree
) -> tuple[list[Row], dict[bytes, str]]:
    """Return a row for each path, or the reason why its file is out of reach."""
    rows: list[Row] = []
    unreachable: dict[bytes, str] = {}
    remote: dict[bytes, str] = {}
    has_files = functools.cache(_has_files)
    for path, metadata in described.items():
        parent, _, raw_name = path.rpartition(b"/")
        name, rules, location = os.fsdecode(raw_name), tree.rules_of(parent), address(root, path)
        if rules is None or rules.excludes(name):
            rows.append(loose_row(path, FileStat(), (SKIPPED, EXCLUDED)))
        elif refusal := _refusal(root, os.fsdecode(path), location):
            rows.append(loose_row(path, FileStat(), (FAILED, refusal)))
        elif s3.is_s3(location):
            remote[path] = location
        else:
            try:
                status = os.stat(location)
            except OSError as error:
                if reason := _outage(error, location, has_files):
                    unreachable[path] = reason
                else:
                    rows.append(loose_row(path, FileStat(), _MISSING))
                continue
            verdict = folder.classify_mode(_classify(name, status.st_size), status)
            rows.append(loose_row(path, folder.file_stat(status), verdict, metadata))

    known = bucket.stat_many(remote.values())
    for path, location in remote.items():
        info = known[location]
        if isinstance(info, Exception):
            unreachable[path] = str(info)
        elif info is None:
            rows.append(loose_row(path, FileStat(), _MISSING))
        else:
            verdict = _classify(posixpath.basename(location), info.size)
            rows.append(loose_row(path, info, verdict, described[path]))
    return rows, unreachable


def _outage(error: OSError, location: str, has_files: Callable[[str], bool]) -> str | None:
    """Return why a file may only seem to be missing, or None if it is missing for certain."""
    if error.errno in (errno.ENOTDIR, errno.ENAMETOOLONG, errno.ELOOP):
        return None
    if error.errno != errno.ENOENT:
        return error.strerror
    if os.path.islink(location):
        return folder.DANGLING
    # This is how an unmounted drive looks.
    return None if has_files(os.path.dirname(location)) else "its folder is missing or empty"


def _has_files(location: str) -> bool:
    try:
        with os.scandir(location) as children:
            return any(children)
    except OSError:
        return False
