"""Each file's label: a mark, a column of its metadata, or the name of its folder."""

import json
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mngs_core.errors import UsageError
from mngs_core.search.collection import Collection
from mngs_core.search.marks import LABEL

FOLDER = "folder"


def marked_labels(collection: Collection, column: str = LABEL) -> tuple[np.ndarray, list[str]]:
    """Return what `labels_of` does, with the marked labels in place of ``label`` or ``folder``.

    ``label`` is the metadata's column of that name; where there is none, it is the folder.
    """
    files = collection.files
    if column.casefold() not in (LABEL, FOLDER):
        return labels_of(files, column)
    try:
        numbers, names = labels_of(files, column)
    except UsageError:
        numbers, names = labels_of(files)
    if not (marked := collection.marks.by_row(LABEL)):
        return numbers, names
    merged = sorted(set(names).union(*marked.values()))
    number_of = {name: number for number, name in enumerate(merged)}
    by_row = np.full(len(collection.live), -1)
    by_row[list(marked)] = [number_of[label] for [label] in marked.values()]
    by_file = by_row[collection.rows_of_files]
    renumbered = np.array([*(number_of[name] for name in names), -1])[numbers]
    return np.where(by_file >= 0, by_file, renumbered), merged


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
