"""Parse a sidecar, or a table that describes the images of a folder. Damage is a `ValueError`."""

import contextlib
import json
import posixpath
import re
import unicodedata
from datetime import UTC, datetime
from typing import Any

from mngs_core.errors import ImageError
from mngs_core.images.sources.entries import SIDECAR, parse_json

Values = dict[str, Any]

_TAKEN = "photoTakenTime"


def parse_sidecar(kind: str, data: bytes) -> Values:
    """Return the metadata in a sidecar. Properties, such as a date, stand under `SIDECAR`."""
    if kind == "xmp":
        from mngs_core.images.metadata.xmp import read_xmp

        try:
            found = read_xmp(data)
        except ImageError as error:
            raise ValueError(str(error)) from None
        return {SIDECAR: found} if found else {}
    text = data.decode("utf-8-sig").strip()
    if kind == "txt":
        return {"txt": re.sub(r"\r\n?", "\n", text)}
    if kind == "cls":
        return {"cls": int(text) if re.fullmatch(r"-?[0-9]{1,18}", text) else text}
    try:
        parsed = parse_json(text)
    except json.JSONDecodeError as error:
        raise ValueError(f"line {error.lineno} is not JSON: {error.msg}") from None
    if not isinstance(parsed, dict):
        return {"json": parsed}
    if "shapes" in parsed:  # LabelMe keeps a copy of the whole image here
        parsed.pop("imageData", None)
    return parsed | {SIDECAR: _takeout_properties(parsed)} if is_takeout(parsed) else parsed


def is_takeout(values: Values) -> bool:
    return _TAKEN in values


def _takeout_properties(document: Values) -> Values:
    """Read Google Takeout's date, position, people and tags. Its ``title`` is the file's name."""
    from mngs_core.images.metadata import values

    found: Values = {}
    malformed = (LookupError, TypeError, ValueError, OverflowError, OSError)
    with contextlib.suppress(*malformed):
        if seconds := int(document[_TAKEN]["timestamp"]):
            found["captured"] = datetime.fromtimestamp(seconds, UTC).isoformat()
    for key in ("geoDataExif", "geoData"):  # the second has the user's corrections
        with contextlib.suppress(*malformed):
            place = document[key]
            found |= values.position(float(place["latitude"]), float(place["longitude"]))
    lists = (one for one in map(document.get, ("tags", "people")) if isinstance(one, list))
    words = (one.get("name") if isinstance(one, dict) else one for some in lists for one in some)
    return found | values.present(keywords=values.keywords(words))


def parse_table(name: str, data: bytes) -> tuple[dict[str, Values], list[str]]:
    """Return a table's rows by `table_key`, and what is wrong with the lines that were left out."""
    from mngs_core.images.sources.columns import TableError
    from mngs_core.images.sources.tables.records import read_text_table

    rows: dict[str, Values] = {}
    problems: list[str] = []
    try:
        for _, path, values in read_text_table(name, data, problems.append):
            rows.setdefault(table_key(path.replace("\\", "/")), values or {})
    except TableError as error:
        raise ValueError(str(error)) from None
    return rows, problems


def table_key(path: str) -> str:
    """Return one spelling of a path, since macOS decomposes accents."""
    return posixpath.normpath(unicodedata.normalize("NFC", path))
