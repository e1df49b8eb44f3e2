"""Reading a CSV or TSV file list as people and spreadsheets save it."""

import csv
import io
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence

from mngs_core.images.sources.columns import (
    SAMPLE_ROWS,
    Record,
    TableError,
    looks_like_path,
    path_column,
    path_rank,
)
from mngs_core.images.sources.tables.dtypes import typed_columns

MAX_CELLS = 100_000_000
_DELIMITERS = ",;\t|"

Line = tuple[int, list[str]]


def _lines(data: bytes, delimiter: str, *, strict: bool) -> Iterator[Line]:
    """Yield the line number and the trimmed cells of each row that has any."""
    text = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", newline="")
    reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True)
    number = 1
    try:
        for row in reader:
            # An open quote swallows the rows after it, and the reader does not complain.
            spans_lines = reader.line_num > number
            if strict and spans_lines and any(_holds_rows(cell, delimiter) for cell in row):
                raise TableError(f"line {number}: a quote is not closed")
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise TableError(f"line {number}: {error}; is a quote not closed?") from None


def _holds_rows(cell: str, delimiter: str) -> bool:
    if "\n" not in cell and "\r" not in cell:
        return False
    first, *later = cell.splitlines()
    # A file's own name may hold a line break, but then it is the only path in the cell.
    if len(later) == 1 and delimiter not in cell and not looks_like_path(first):
        return False
    return any(looks_like_path(part) for line in later for part in line.split(delimiter))


def _find_header(lines: Sequence[Line]) -> int | None:
    """Find the header among the first rows; titles and notes may stand above it."""
    first = next((i for i, (_, cells) in enumerate(lines) if _holds_path(cells)), None)
    above = range(len(lines) if first is None else first)
    usual = [i for i in above if any(path_rank(cell) is not None for cell in lines[i][1])]
    if first is None:
        return max(usual, key=lambda i: len(lines[i][1]), default=None)
    column = next(i for i, cell in enumerate(lines[first][1]) if looks_like_path(cell))
    # pandas leaves the column of its index, which may hold the paths, without a name.
    width = len(lines[first][1])
    named = [i for i in above if any(lines[i][1][column : column + 1]) or len(lines[i][1]) >= width]
    return max(usual or named, key=lambda i: (len(lines[i][1]), i), default=None)


def _holds_path(cells: Sequence[str]) -> bool:
    return not cells[0].startswith("# ") and any(map(looks_like_path, cells))


def _is_comment(cells: Sequence[str]) -> bool:
    return cells[0].startswith("# ") and not any(map(looks_like_path, cells))


def _choose_delimiter(data: bytes, default: str) -> str:
    """Choose the delimiter that gives the header most columns, and a path its own cell."""

    def fit(delimiter: str) -> tuple[bool, int, bool]:
        lines = list(itertools.islice(_lines(data, delimiter, strict=False), SAMPLE_ROWS))
        header = _find_header(lines)
        if header is None:
            # Without a header, only a separator that every row has can be one.
            widths = [len(cells) * _holds_path(cells) for _, cells in lines]
            return False, min(widths, default=0), delimiter == default
        names = lines[header][1]
        return any(path_rank(n) is not None for n in names), len(names), delimiter == default

    return max(_DELIMITERS, key=fit)


def _table(data: bytes, delimiter: str) -> tuple[Line, list[Line]]:
    """Return the header, with every column named, and the rows below it at its width."""
    lines = list(_lines(data, delimiter, strict=True))
    if not lines:
        raise TableError("it is empty")
    header = _find_header(lines[:SAMPLE_ROWS])
    if header is None:
        number, names = lines[0][0], [""] * max(len(cells) for _, cells in lines)
    else:
        (number, names), lines = lines[header], lines[header + 1 :]
    # Joined exports repeat the header.
    lines = [line for line in lines if line[1] != names and not _is_comment(line[1])]
    for line, cells in lines:
        if len(cells) > len(names):
            raise TableError(
                f"line {line} has {len(cells)} values, but the header on line {number} has "
                f"{len(names)}; put quotes around a value that holds {delimiter!r}"
            )
    if len(names) * len(lines) > MAX_CELLS:
        raise TableError(f"it has more than {MAX_CELLS:,} cells; split it or use Parquet")
    for _, cells in lines:
        cells += [""] * (len(names) - len(cells))
    names = [name or f"column_{i}" for i, name in enumerate(names, 1)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise TableError(f"line {number}: two columns are named {repeated[0]!r}")
    return (number, names), lines


def _choose_checked(data: bytes, default_delimiter: str) -> str:
    """Return the delimiter of a file, which must be UTF-8."""
    try:
        data.decode()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise TableError(f"line {line} is not UTF-8 text; save the file as UTF-8") from None
    return _choose_delimiter(data, default_delimiter)


def find_table(head: bytes, default_delimiter: str) -> tuple[str, int, bool]:
    """Return a file's delimiter, its table's first line number, and whether that is a header.

    `head` holds the file's first lines.
    """
    delimiter = _choose_checked(head, default_delimiter)
    lines = list(itertools.islice(_lines(head, delimiter, strict=False), SAMPLE_ROWS))
    if (header := _find_header(lines)) is not None:
        return delimiter, lines[header][0], True
    return delimiter, next((number for number, cells in lines if _holds_path(cells)), 1), False


def count_files(paths: Sequence[str]) -> int:
    """Return how many of a column's cells stand above the totals and notes at its end."""
    files = len(paths)
    while files and "." not in paths[files - 1] and "/" not in paths[files - 1]:
        files -= 1
    is_list = all(map(looks_like_path, paths[max(files - 3, 0) : files] or [""]))
    return files if is_list else len(paths)


def read_text_rows(data: bytes) -> list[tuple[int, dict[str, str]]]:
    """Return each row's line number and its cells by column, all as text."""
    (_, names), lines = _table(data, _choose_checked(data, ","))
    return [(line, dict(zip(names, cells, strict=True))) for line, cells in lines]


def read_records(data: bytes, default_delimiter: str) -> Iterator[Record]:
    delimiter = _choose_checked(data, default_delimiter)
    (number, names), lines = _table(data, delimiter)
    samples = [[cells[i] for _, cells in lines[:SAMPLE_ROWS]] for i in range(len(names))]
    try:
        chosen = path_column(names, samples)
    except TableError as error:
        raise TableError(f"line {number}: {error}") from None

    lines = [line for line in lines if line[1][chosen]]
    paths = [cells.pop(chosen) for _, cells in lines]
    del names[chosen]
    files = count_files(paths)  # the notes get a row, and no say in the columns' types
    numbers = [line for line, _ in lines]
    columns = [[cells[i] for _, cells in lines[:files]] for i in range(len(names))]
    del lines
    typed = list(zip(names, typed_columns(names, columns, numbers[:files], delimiter), strict=True))
    for row, (line, path) in enumerate(zip(numbers, paths, strict=True)):
        if row < files:
            yield (
                line,
                path,
                {name: column[row] for name, column in typed if column[row] is not None},
            )
        else:
            yield line, path, None
