"""Print results on standard output, and everything else on standard error."""

import json
import os
import sys
from collections.abc import Iterable, Sequence
from typing import TextIO


def printable(value: object) -> str:
    """Escape text, so that no file name can move a terminal's cursor or break a line."""
    text = str(value)
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def say(text: str) -> None:
    try:
        print(printable(text), file=sys.stderr, flush=True)
    except BrokenPipeError:  # the work goes on, though nobody watches it any more
        silence(sys.stderr)


def silence(stream: TextIO) -> None:
    """Silence a stream that has lost its reader: Python would flush it again at exit."""
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


def show(text: str = "") -> None:
    print(printable(text))


def show_json(value: object) -> None:
    print(json.dumps(value, default=str))


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print columns. The last is not padded, so a long path stays whole on its line."""
    lines = [list(header), *([printable(cell) for cell in row] for row in rows)]
    widths = [max(len(line[column]) for line in lines) for column in range(len(header) - 1)]
    for line in lines:
        padded = [cell.rjust(width) for cell, width in zip(line, widths, strict=False)]
        print("  ".join([*padded, line[-1]]))


def format_bytes(count: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if count < 1000:
            return f"{count:.0f} {unit}" if unit == "bytes" else f"{count:.1f} {unit}"
        count /= 1000
    return f"{count:,.1f} TB"


def format_seconds(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
