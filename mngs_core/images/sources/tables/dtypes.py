"""Parse the text of a file list's columns as numbers, dates and booleans."""

import datetime
import math
import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence

from mngs_core.images.sources.columns import TableError

_MISSING = re.compile(r"|-|n/?a|null|none|nan|[-+]?inf(inity)?|#n/a|#name\?|#[a-z/0]+!", re.I)
_TRUTH = {"true": True, "false": False}
_GROUP_MARKS = " '\u2019"
_NEGATIVE = re.compile(r"\((.+)\)|(.+)-|\u2212(.+)")

_DATE_AND_TIME = re.compile(r"(.{6,20}?[0-9])(?: ([0-9]{1,2}):([0-9]{2})(:[0-9]{2})?)?")
_DATE_FORMS = (
    *("%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%d.%m.%Y", "%Y/%m/%d", "%Y:%m:%d"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y"),
)

# What each distinct text of a column stands for.
Meaning = Mapping[str, object]


def _notation(point: str, marks: str) -> re.Pattern[str]:
    # A leading zero or more than 18 digits make a code, such as 007, whose digits must all stay.
    whole = rf"0|[1-9][0-9]{{0,17}}|[1-9][0-9]{{0,2}}(?:[{marks}][0-9]{{3}}){{1,5}}"
    number = rf"(?:{whole})(?:[{point}][0-9]*)?|[{point}][0-9]+"
    return re.compile(rf"[-+]?(?:{number})(?:[eE][-+]?[0-9]{{1,3}})?")


_NOTATIONS = {".": _notation(".", "," + _GROUP_MARKS), ",": _notation(",", "." + _GROUP_MARKS)}
_TO_PYTHON = {
    point: str.maketrans({point: "."} | dict.fromkeys(other + _GROUP_MARKS))
    for point, other in ((".", ","), (",", "."))
}


def _as_numbers(texts: Collection[str], point: str) -> Meaning | None:
    meaning: dict[str, float] = {}
    for text in texts:
        plain = unicodedata.normalize("NFKC", text)
        if not _NOTATIONS[point].fullmatch(plain):
            negative = _NEGATIVE.fullmatch(plain)
            plain = "-" + "".join(negative.groups("")) if negative else ""
            if not _NOTATIONS[point].fullmatch(plain):
                return None
        plain = plain.translate(_TO_PYTHON[point])
        meaning[text] = int(plain) if plain.lstrip("+-").isdigit() else float(plain)
        if not math.isfinite(meaning[text]):
            return None
    return meaning


def _as_dates(texts: Collection[str], form: str) -> Meaning | None:
    """Convert to ISO 8601, which sorts and compares as text."""
    meaning, days = {}, {}
    for text in texts:
        if not (match := _DATE_AND_TIME.fullmatch(text)):
            return None
        day, hour, minute, second = match.groups()
        if day not in days:
            try:
                days[day] = datetime.datetime.strptime(day, form).date().isoformat()
            except ValueError:
                return None
        meaning[text] = days[day] + (f"T{hour:0>2}:{minute}{second or ':00'}" if hour else "")
    return meaning


def _agreed(
    readings: Sequence[Meaning], name: str, column: Sequence[str], lines: Sequence[int], fix: str
) -> Meaning:
    first, *others = readings
    for other in others:
        for line, text in zip(lines, column, strict=True):
            if first.get(text) != other.get(text):
                raise TableError(
                    f"line {line}: {text} in column {name!r} could be {first[text]} or "
                    f"{other[text]}; {fix}"
                )
    return first


def typed_columns(
    names: Sequence[str], columns: Sequence[Sequence[str]], lines: Sequence[int], delimiter: str
) -> list[list[object]]:
    """Give each column a type if all its cells have it, else text; None where empty."""
    present = [{text for text in set(column) if not _MISSING.fullmatch(text)} for column in columns]
    # Between commas, "1,2" is more likely a list than a fraction.
    points = "." if delimiter == "," else ".,"
    numbers = [{p: found for p in points if (found := _as_numbers(texts, p))} for texts in present]
    # A column such as 1,5 settles what 1,234 means in the next.
    proven = {point for readings in numbers if len(readings) == 1 for point in readings}

    typed = []
    for name, column, texts, readings in zip(names, columns, present, numbers, strict=True):
        meaning: Meaning
        if len(readings) == 2 and len(proven) == 1:
            meaning = readings[min(proven)]
        elif len(readings) == 2 and delimiter != ";" and not any("," in text for text in texts):
            meaning = readings["."]
        elif readings:
            fix = "save the file with commas between values and decimal points"
            meaning = _agreed([*readings.values()], name, column, lines, fix)
        elif dates := [found for form in _DATE_FORMS if (found := _as_dates(texts, form))]:
            meaning = _agreed(dates, name, column, lines, "write dates as YYYY-MM-DD")
        elif texts and all(text.lower() in _TRUTH for text in texts):
            meaning = {text: _TRUTH[text.lower()] for text in texts}
        else:
            meaning = {text: text for text in column if text}
        typed.append([meaning.get(text) for text in column])
    return typed
