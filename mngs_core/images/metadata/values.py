"""One form for each value, whichever of EXIF, XMP and IPTC holds it."""

import re
from collections.abc import Iterable
from datetime import datetime
from typing import Any

Values = dict[str, Any]
"""Values by the name of their property. What a block does not hold has no entry."""

MAX_TEXT_CHARACTERS = 1000
MAX_KEYWORDS = 1000

# EXIF writes 2021:03:04 05:06:07, IPTC 20210304 050607+0100, and XMP any prefix of ISO 8601.
_DATE = re.compile(
    r"(\d{4}) (?:\D?\ ?(\d\d?) (?:\D?\ ?(\d\d?)"
    r"(?:[T\ :]+ (\d\d?) [:.-]?\ ?(\d\d?) (?:[:.-]?\ ?(\d\d?) (?:[.,](\d{0,9})\d*)? )? )? )? )?"
    r"\ ?(Z | [+-][01]\d:?[0-5]\d)?",
    re.VERBOSE | re.ASCII,
)


def present(**values: object) -> Values:
    """Drop the values that are None, empty text or an empty list."""
    return {name: value for name, value in values.items() if value not in (None, "", [])}


def text(value: object) -> str:
    """Return one line of text, without the padding that cameras add."""
    if not isinstance(value, str):
        return ""
    return " ".join(value.partition("\0")[0].split())[:MAX_TEXT_CHARACTERS]


def keywords(values: Iterable[object]) -> list[str]:
    """Return the distinct keywords, in their order."""
    return list(dict.fromkeys(filter(None, map(text, values))))[:MAX_KEYWORDS]


def camera(make: object, model: object) -> str:
    """Join make and model, unless the model repeats the make, as in "NIKON D90"."""
    maker, name = text(make), text(model)
    repeats = name.casefold().partition(" ")[0] in maker.casefold().split()
    return name if repeats else f"{maker} {name}".strip()


def rating(value: object) -> float | None:
    """Return stars from 0 (unrated) to 5, or -1 for a rejected image."""
    try:
        stars = float(str(value))
    except ValueError:
        return None
    return stars if -1 <= stars <= 5 else None


def degrees(parts: Iterable[Any], hemisphere: object) -> float | None:
    """Convert degrees, minutes and seconds (or the first of these) to signed degrees."""
    try:
        angle = sum(float(part) / 60**place for place, part in enumerate(parts))
    except TypeError, ValueError, ZeroDivisionError:
        return None
    return -abs(angle) if text(hemisphere).upper().startswith(("S", "W")) else angle


def position(latitude: float | None, longitude: float | None) -> Values:
    """Return both coordinates or neither. A receiver without a fix writes zeros."""
    if latitude is None or longitude is None or latitude == longitude == 0:
        return {}
    on_earth = abs(latitude) <= 90 and abs(longitude) <= 180
    return {"latitude": latitude, "longitude": longitude} if on_earth else {}


def iso_date(date: object, fraction: object = None, zone: object = None) -> str | None:
    """Return ISO 8601, with sub-seconds and an offset from UTC only where they were recorded.

    EXIF keeps `fraction` and `zone` in tags of their own. A date without a time is taken as
    midnight, and a month or a year as its first day.
    """
    found = _DATE.match(text(date))
    if found is None:
        return None
    year, month, day, *clock = found.groups()[:6]
    hour, minute, second = (int(part or 0) for part in clock)
    try:
        moment = datetime(int(year), int(month or 1), int(day or 1), hour, minute, second)
    except ValueError:  # an unset clock writes zeros
        return None
    result = moment.isoformat()
    if digits := re.match(r"[0-9]{1,6}", found[7] or text(fraction)):
        result += f".{digits[0]}" if int(digits[0]) else ""
    offset = (found[8] or text(zone)).replace("Z", "+00:00")
    if parts := re.match(r"([+-][01][0-9]):?([0-5][0-9])", offset):
        result += f"{parts[1]}:{parts[2]}"
    return result
