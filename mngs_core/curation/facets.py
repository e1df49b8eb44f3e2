"""The values to pick from: folders, labels, tags and dates, each with its filter."""

from collections.abc import Iterable
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mngs_core.errors import UsageError
from mngs_core.search.collection import Collection
from mngs_core.search.filters.fields import Field, Fields, fold
from mngs_core.search.filters.parser import quoted
from mngs_core.search.labels import FOLDER, marked_labels
from mngs_core.search.marks import LABEL, TAG

DATE = "date"
FACETS = (FOLDER, LABEL, TAG, DATE)


class Facet(NamedTuple):
    value: str
    count: int  # type: ignore[assignment]
    """The files that `where` lets pass."""
    field: str

    @property
    def where(self) -> str:
        return f"{self.field} = {quoted(self.value)}"


def list_facets(collection: Collection, fields: Fields, name: str, mask: np.ndarray) -> list[Facet]:
    """Count the flagged files by value, in the filters' own fields, so that the counts agree.

    Folders come by path, dates newest first, and labels and tags by falling count.
    """
    if name not in FACETS:
        raise UsageError(f"there are no values to pick for {name!r}; there are {', '.join(FACETS)}")
    if name == DATE:
        field = fields.field("captured")
        years, months = (
            _counts(field, pc.utf8_slice_codeunits(field.texts, 0, end), mask) for end in (4, 7)
        )
        dates = sorted(years | months, key=lambda date: date.ljust(7, "~"), reverse=True)
        return [Facet(date, months.get(date) or years[date], "captured") for date in dates]
    field = fields.field(name)
    counts = _counts(field, field.texts, mask)
    spelt = {fold(value): value for value in _spellings(collection, name)}
    if name == FOLDER:
        paths = sorted(counts.keys() & spelt.keys(), key=lambda path: path.split("/"))
        return [Facet(spelt[path], counts[path], name) for path in paths]
    order = sorted(counts, key=lambda value: (-counts[value], value))
    return [Facet(spelt.get(value, value), counts[value], name) for value in order]


def _counts(field: Field, texts: pa.Array, mask: np.ndarray) -> dict[str, int]:
    encoded = texts.dictionary_encode()
    # A group may have a value twice, as the folder a/a has.
    pairs = np.unique(np.asarray(encoded.indices, np.int64) * field.n_groups + field.owners)
    values, groups = np.divmod(pairs, field.n_groups)
    sizes = np.bincount(field.groups[mask], minlength=field.n_groups)
    counts = np.bincount(values, sizes[groups], len(encoded.dictionary)).astype(int).tolist()
    return {text: n for text, n in zip(encoded.dictionary.to_pylist(), counts, strict=True) if n}


def _spellings(collection: Collection, name: str) -> Iterable[str]:
    """Return the values as they were written, since a field holds them in lower case."""
    if name == LABEL:
        return marked_labels(collection)[1]
    if name == TAG:
        return set[str]().union(*collection.marks.values[TAG].values())
    folders = pc.replace_substring_regex(collection.files["path"], "/?[^/]*$", "").unique()
    steps = (folder.decode(errors="replace").split("/") for folder in folders.to_pylist())
    return {path or "." for some in steps for path in accumulate(some, "{}/{}".format)}
