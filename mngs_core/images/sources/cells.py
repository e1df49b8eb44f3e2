"""The text in a manifest's columns as numbers and truth values, a whole column at a time."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

from mngs_core.images.sources.columns import ManifestError

_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-"}
_TRUTH = {"true": True, "false": False}
_GROUP_MARKS = " \u00a0\u202f'\u2019"


def _notation(point: str, marks: str) -> re.Pattern[str]:
    # A leading zero or more than 18 digits make a code, such as 007, whose digits must all stay.
    whole = rf"0|[1-9][0-9]{{0,17}}|[1-9][0-9]{{0,2}}(?:[{marks}][0-9]{{3}}){{1,5}}"
    number = rf"(?:{whole})(?:[{point}][0-9]*)?|[{point}][0-9]+"
    return re.compile(rf"[-+\u2212]?(?:{number})(?:[eE][-+]?[0-9]{{1,3}})?")


_NOTATIONS = {".": _notation(".", "," + _GROUP_MARKS), ",": _notation(",", "." + _GROUP_MARKS)}
_TO_PYTHON = {
    point: str.maketrans({point: ".", "\u2212": "-"} | dict.fromkeys(other + _GROUP_MARKS))
    for point, other in (".,", ",.")
}


def _number(text: str, point: str) -> int | float | None:
    text = text.translate(_TO_PYTHON[point])
    if text.lstrip("+-").isdigit():
        return int(text)
    return value if math.isfinite(value := float(text)) else None


def typed_columns(
    names: Sequence[str], columns: Sequence[Sequence[str]], lines: Sequence[int], delimiter: str
) -> list[list[object]]:
    """Each column as numbers or truth values if all its cells are such, and else as text."""
    present = [{text for text in set(column) if text.lower() not in _MISSING} for column in columns]
    # Between commas, "1,2" is more likely a list than a fraction.
    possible = "." if delimiter == "," else ".,"
    points = [
        [point for point in possible if texts and all(map(_NOTATIONS[point].fullmatch, texts))]
        for texts in present
    ]
    proven = {fitting[0] for fitting in points if len(fitting) == 1}

    typed: list[list[object]] = []
    for name, column, texts, fitting in zip(names, columns, present, points, strict=True):
        meaning: dict[str, object]
        if len(fitting) == 2 and len(proven) == 1:
            fitting = list(proven)
        elif len(fitting) == 2:
            # A tab is as usual with decimal points as a comma is; a semicolon is not.
            marks = ",." if delimiter == ";" or proven else ","
            for line, text in zip(lines, column, strict=True):
                if text in texts and any(mark in text for mark in marks):
                    raise ManifestError(
                        f"line {line}: {text} in column {name!r} could be a fraction or "
                        "thousands; save the file with commas between the values"
                    )
        if fitting:
            meaning = {text: _number(text, fitting[0]) for text in texts}
        elif texts and all(text.lower() in _TRUTH for text in texts):
            meaning = {text: _TRUTH[text.lower()] for text in texts}
        else:
            meaning = {text: text for text in column if text}
        typed.append([meaning.get(text) for text in column])
    return typed
