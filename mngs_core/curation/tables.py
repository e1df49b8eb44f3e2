"""The formats of the tables that commands write, and CSV that a spreadsheet takes as text."""

import csv
import io
import re
from collections.abc import Iterable

TABLES = (".parquet", ".csv")

_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n]")


def csv_bytes(rows: Iterable[Iterable[object]]) -> bytes:
    """Return CSV lines in which no cell is a formula. Names keep bytes that are not UTF-8."""
    text = io.StringIO()
    # Quoted, a text stays one cell also in a spreadsheet that splits at semicolons.
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(
        [f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row]
        for row in rows
    )
    return text.getvalue().encode(errors="surrogateescape")


def unguarded(cell: str) -> str:
    """Return a cell's text without the quote that `csv_bytes` put before a formula."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell[1:]) else cell
