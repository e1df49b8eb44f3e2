"""Each file's label: the name of its folder, or a column of its metadata."""

import json
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mngs_core.errors import UsageError

FOLDER = "folder"


def labels_of(files: pa.Table, column: str = FOLDER) -> tuple[np.ndarray, list[str]]:
    """Return each file's label number (-1 for none), and the labels' names, sorted."""
    if column == FOLDER:
        found = pc.extract_regex(files["address"], r"(?P<name>[^/]*)/[^/]*$")
        encoded = pc.struct_field(found, "name").combine_chunks().dictionary_encode()
        texts = [name.decode(errors="replace") for name in encoded.dictionary.to_pylist()]
    else:
        encoded = files["metadata"].combine_chunks().dictionary_encode()
        texts = _column(
            [flattened(json.loads(one)) for one in encoded.dictionary.to_pylist()], column
        )
    names = sorted(set(filter(None, texts)))
    number_of = {name: number for number, name in enumerate(names)}
    numbers = np.array([*(number_of.get(text, -1) for text in texts), -1])
    return numbers[np.asarray(pc.fill_null(encoded.indices, -1))], names


def flattened(document: dict[str, Any]) -> dict[str, Any]:
    """Return metadata with its nested values under keys such as ``camera.make``."""
    if dict not in map(type, document.values()):
        return document
    flat, pending = {}, list(document.items())
    while pending:
        key, value = pending.pop()
        if isinstance(value, dict):
            pending += ((f"{key}.{inner}", item) for inner, item in value.items())
        else:
            flat[key] = value
    return flat


def _column(records: list[dict[str, object]], column: str) -> list[str]:
    keys = sorted({key for record in records for key in record})
    matching = [key for key in keys if key.casefold() == column.casefold()]
    if not matching:
        known = ", ".join([FOLDER, *keys[:20]])
        raise UsageError(f"no file has the label column {column!r}; choose from {known}")
    key = column if column in matching else matching[0]
    return ["" if record.get(key) is None else str(record[key]) for record in records]
