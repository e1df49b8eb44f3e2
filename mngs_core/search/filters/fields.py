"""What a filter can ask about a file, as columns that are built on first use."""

import difflib
import json
import math
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mngs_core.errors import UsageError
from mngs_core.search.collection import Collection
from mngs_core.search.file_properties import DESCRIPTIVE, PROPERTY_PREFIX, file_properties
from mngs_core.search.issues import ISSUE, ISSUES, IssueFinder
from mngs_core.search.labels import flattened, labels_of
from mngs_core.search.marks import LABEL, TAG
from mngs_core.store.files import read_files

NUMERIC = ("cluster", "width", "height", "size")
BUILT_IN = ("folder", "path", "format", "captured", *NUMERIC)
NUMERIC_PROPERTIES = ("rating", "latitude", "longitude")
NAME = "name"
MARKED = (LABEL, TAG)
METADATA_PREFIX = "meta."
_CACHED_FIELDS = 16
_PARSED_AT_ONCE = 65_536
_OTHER_NAMES = {"jpeg": "jpg", "tiff": "tif", "heif": "heic"}


@dataclass(frozen=True, eq=False)
class Field:
    """Files fall into groups that share their values. A group has any number of values."""

    groups: np.ndarray
    """Each file's group."""
    n_groups: int
    owners: np.ndarray
    """Each value's group."""
    texts: pa.Array
    """Each value as `fold` gives it."""
    numbers: np.ndarray
    """Each value as a number, or NaN."""

    def files_with(self, matching: np.ndarray) -> np.ndarray:
        """Return which files have any of the flagged values."""
        flagged = np.zeros(self.n_groups, bool)
        flagged[self.owners[matching]] = True
        return flagged[self.groups]


def fold(value: object) -> str:
    """Normalise a value for comparison: 3.0 is 3, and case and Unicode form do not matter."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    text = str(value)
    return text.lower() if text.isascii() else unicodedata.normalize("NFC", text).casefold()


class Fields:
    def __init__(self, collection: Collection, issue_finder: Callable[[], IssueFinder]) -> None:
        self._collection, self.issue_finder = collection, issue_finder
        self._stored = lru_cache(_CACHED_FIELDS)(self._build)

    def field(self, name: str, absolute: bool = False) -> Field:
        """Return the field of a resolved name. Paths start at their source, unless `absolute`."""
        field = self._stored(name, absolute)
        if name not in MARKED:
            return field
        marked = self._collection.marks.by_row(name)
        return _with_marks(field, self._collection, marked, replace=name == LABEL)

    def names(self) -> list[str]:
        return list(dict.fromkeys([*BUILT_IN, *self.metadata_keys, NAME, ISSUE, *DESCRIPTIVE]))

    def resolve(self, name: str) -> str:
        """Return a built-in name as it is, or a key of the metadata behind its prefix."""
        if fold(name) in BUILT_IN:
            return fold(name)
        # Where two columns differ only in case, the name means one of them as it always did.
        if fold(name) in MARKED and len(self._keys_like(name)) < 2:
            return fold(name)
        for key in (name, name.removeprefix(METADATA_PREFIX)):
            alike = self._keys_like(key)
            if key in alike or len(alike) == 1:
                return METADATA_PREFIX + (key if key in alike else alike[0])
        # Only now, so that a column of the user's metadata keeps its name.
        if (plain := fold(name).removeprefix(PROPERTY_PREFIX)) in (NAME, ISSUE, *DESCRIPTIVE):
            return plain
        names = list(dict.fromkeys([*self.names(), *MARKED]))
        close = difflib.get_close_matches(name[:200], names, 1)
        hint = f"did you mean {close[0]!r}?" if close else f"there are {', '.join(names[:24])}"
        raise UsageError(f"where: no file has a field {name[:40]!r}; {hint}")

    def _keys_like(self, name: str) -> list[str]:
        return [key for key in self.metadata_keys if fold(key) == fold(name)]

    def _build(self, name: str, absolute: bool = False) -> Field:
        collection = self._collection
        if name in MARKED and (keys := self._keys_like(name)):
            return self._build(METADATA_PREFIX + keys[0])
        if name == LABEL:
            groups, labels = labels_of(pa.table({"address": collection.addresses}))
            return _field(groups + 1, [[], *([label] for label in labels)])
        if name == ISSUE:
            # In place of files it has one group for each issue, and a last one for none.
            return _field(np.arange(len(ISSUES) + 1), [*([issue] for issue in ISSUES), []])
        if name == TAG:
            return _field(np.zeros(len(collection.addresses), np.int32), [[]])
        if name.startswith(METADATA_PREFIX):
            groups, documents = self._metadata
            key = name.removeprefix(METADATA_PREFIX)
            return _field(groups, [_as_list(document.get(key)) for document in documents])
        if name in (*DESCRIPTIVE, "captured"):
            return _field_of_files(file_properties(collection, [name])[name].combine_chunks())
        if name == NAME:
            groups, names = _distinct(
                pc.replace_substring_regex(self._files["path"], "(?s).*/", "")
            )
            return _field(groups, [[_text(one)] for one in names])
        if name in ("path", "folder"):
            paths = collection.addresses if absolute else self._files["path"]
            if name == "folder":
                groups, folders = _distinct(pc.replace_substring_regex(paths, "/?[^/]*$", ""))
                return _field(groups, [_enclosing(_text(folder)) for folder in folders])
            texts = pa.array([fold(_text(path)) for path in paths.to_pylist()], pa.large_string())
            each = np.arange(len(texts))
            return Field(each, len(each), each, texts, np.full(len(each), np.nan))
        if name == "size":
            column = self._files[name]
        else:
            column = (
                pa.array(collection.clusters) if name == "cluster" else collection.contents[name]
            )
            column = column.take(collection.rows_of_files)
        groups, values = _distinct(column)
        if name == "format":
            return _field(groups, [[one, _OTHER_NAMES.get(fold(one), one)] for one in values])
        return _field(groups, [_as_list(value) for value in values])

    @cached_property
    def _files(self) -> pa.Table:
        collection = self._collection
        table = read_files(collection.storage, collection.manifest, ("id", "size", "metadata"))
        return table.select(("path", "size", "metadata")).filter(table["id"].is_valid())

    @cached_property
    def _metadata(self) -> tuple[np.ndarray, list[dict[str, Any]]]:
        """The distinct metadata documents, after each file's index into them."""
        groups, texts = _distinct(pc.fill_null(self._files["metadata"], "{}"))
        documents = []
        for start in range(0, len(texts), _PARSED_AT_ONCE):
            documents += json.loads(f"[{','.join(texts[start : start + _PARSED_AT_ONCE])}]")
        return groups, [*map(flattened, documents)]

    @cached_property
    def metadata_keys(self) -> list[str]:
        return sorted(set().union(*self._metadata[1]))


def _with_marks(
    field: Field, collection: Collection, marked: dict[int, set[str]], *, replace: bool
) -> Field:
    """Give the marked contents' files their marks, beside their stored values or in their place."""
    is_marked = np.zeros(len(collection.live), bool)
    is_marked[list(marked)] = True
    files = np.flatnonzero(is_marked[collection.rows_of_files])
    rows = collection.rows_of_files[files].tolist()
    added = _field(files, [sorted(marked[row]) for row in rows])
    # Each of those files becomes a group of its own, which may inherit its old group's values.
    groups = field.groups.astype(np.int64)
    old_groups, groups[files] = groups[files], field.n_groups + np.arange(len(files))
    starts, ends = (field.owners.searchsorted(old_groups, side) for side in ("left", "right"))
    counts = np.zeros_like(starts) if replace else ends - starts
    inherited = np.repeat(starts - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())
    return Field(
        groups,
        field.n_groups + len(files),
        np.concatenate([field.owners, groups[files][added.owners], groups[files].repeat(counts)]),
        pa.concat_arrays([field.texts, added.texts, field.texts.take(inherited)]),
        np.concatenate([field.numbers, added.numbers, field.numbers[inherited]]),
    )


def _distinct(column: pa.Array | pa.ChunkedArray) -> tuple[np.ndarray, list[Any]]:
    values = column.unique()
    return np.asarray(pc.index_in(column, values)), values.to_pylist()


def _field(groups: np.ndarray, values: Sequence[Sequence[object]]) -> Field:
    flat = [value for some in values for value in some]
    owners = np.repeat(np.arange(len(values)), [len(some) for some in values])
    texts = [fold(value).encode(errors="replace") for value in flat]
    numbers = [one if type(one) in (int, float) and abs(one) < 1e308 else math.nan for one in flat]  # type: ignore[arg-type]
    return Field(
        groups, len(values), owners, pa.array(texts, pa.large_string()), np.array(numbers, float)
    )


def _field_of_files(column: pa.Array) -> Field:
    """Make the field of a column of numbers, texts or lists of texts. Each file is a group."""
    if pa.types.is_list(column.type):
        owners, values = pc.list_parent_indices(column), pc.list_flatten(column)
    else:
        owners, values = pa.array(np.arange(len(column))), column
    owners, values = owners.filter(values.is_valid()), values.drop_null()
    if pa.types.is_floating(values.type):
        texts, numbers = values.cast(pa.large_string()), np.asarray(values)
    else:
        places, distinct = _distinct(values)
        texts = pa.array(map(fold, distinct), pa.large_string()).take(places)
        numbers = np.full(len(values), np.nan)
    return Field(np.arange(len(column)), len(column), np.asarray(owners), texts, numbers)


def _as_list(value: object) -> list[object]:
    if isinstance(value, list):
        return [item for item in value if item is not None]
    return [] if value is None else [value]


def _enclosing(folder: str) -> list[str]:
    """Return the folders that a file lies in or below, each by its name and by its path."""
    steps = folder.split("/")
    paths = ("/".join(steps[:count]) for count in range(2, len(steps) + 1))
    return [*steps, *paths] if folder else ["."]


def _text(path: bytes) -> str:
    return path.decode(errors="replace")
