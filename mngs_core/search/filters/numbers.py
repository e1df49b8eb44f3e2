"""Numbers as people write them in a filter: with grouped digits, and with a unit."""

import math
import re

from mngs_core.errors import UsageError

_BYTES = {
    **dict.fromkeys(("b", "byte", "bytes"), 1),
    **{f"{prefix}b": 1000**power for power, prefix in enumerate("kmgt", 1)},
    **{f"{prefix}ib": 1024**power for power, prefix in enumerate("kmgt", 1)},
}
_PIXELS = dict.fromkeys(("px", "pixel", "pixels"), 1)
_UNITS = {
    "size": _BYTES,
    "width": _PIXELS,
    "height": _PIXELS,
    "rating": dict.fromkeys(("star", "stars"), 1),
}
_GROUP_MARKS = "[,_ \u00a0\u202f]"
_GROUPED = re.compile(rf"[-+]?[1-9][0-9]{{0,2}}({_GROUP_MARKS}[0-9]{{3}})+(\.[0-9]+)?")
_PLAIN = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]{1,3})?")
_WITH_UNIT = re.compile(r"(.*?[0-9.])\s*([a-z]*)", re.DOTALL)
_DOTTED_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}(\.[0-9]{3})+")
_DECIMAL_COMMA = re.compile(r"[-+]?[0-9][0-9.]*,[0-9]+")

UNIT_WORDS = frozenset(("k", "m", "g", "mp", *(unit for one in _UNITS.values() for unit in one)))
"""The words that belong to the number before them. The ambiguous ones get a message."""


def parse_number(field: str, text: str, *, is_quantity: bool) -> float:
    """Return the number that a folded text stands for in this field, or NaN.

    Only where the text `is_quantity` are its digits taken as grouped, and its faults named.
    """
    if _PLAIN.fullmatch(text):
        digits, unit = text, ""
    elif is_quantity and len(text) < 100 and (parts := _WITH_UNIT.fullmatch(text)):
        digits, unit = parts.groups()
    else:
        return math.nan
    units = _UNITS.get(field, {})
    scale = units.get(unit, 1)
    # Pixels and bytes are whole, so 1.000 is more likely a thousand than one.
    if field in ("size", "width", "height") and scale == 1 and _DOTTED_THOUSANDS.fullmatch(digits):
        raise UsageError(f"where: {digits} is ambiguous; write {digits.replace('.', '')}")
    if _GROUPED.fullmatch(digits):
        digits = re.sub(_GROUP_MARKS, "", digits)
    elif _DECIMAL_COMMA.fullmatch(digits):
        point = digits.replace(".", "").replace(",", ".")
        raise UsageError(
            f"where: {digits} is ambiguous; write {point} for a fraction, or use `in (a, b)`"
        )
    if not _PLAIN.fullmatch(digits) or (unit and not units):
        return math.nan
    if unit and unit not in units:
        known = "B, kB, MB, GB, KiB, MiB or GiB" if units is _BYTES else next(iter(units))
        raise UsageError(f"where: {field} has no unit {unit!r}; write {known}, or none")
    return float(digits) * scale
