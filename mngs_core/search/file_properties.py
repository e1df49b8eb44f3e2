"""The properties that describe a photo, by file: a sidecar's value, or else the embedded one."""

import contextlib
import json
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mngs_core.images.sources.entries import SIDECAR
from mngs_core.search.collection import Collection
from mngs_core.store.arrow_ops import to_mask

DESCRIPTIVE = ("camera", "lens", "keywords", "rating", "title", "latitude", "longitude")
PROPERTY_PREFIX = "property."
"""Names a property where a column of the user's metadata has its plain name."""


def file_properties(collection: Collection, names: Sequence[str]) -> pa.Table:
    """Return some of `DESCRIPTIVE` and ``captured``, with a row for each indexed file."""
    table = collection.properties(*(name for name in names if name != "captured"))
    metadata = collection.files["metadata"]
    has_sidecar = to_mask(pc.match_substring(metadata, f'"{SIDECAR}"'))
    sidecars = [json.loads(text).get(SIDECAR) for text in metadata.filter(has_sidecar).to_pylist()]
    rows = pa.array(np.cumsum(has_sidecar) - 1, mask=~has_sidecar)

    def overriding(key: str, kind: pa.DataType) -> pa.Array:
        values = [one.get(key) if isinstance(one, dict) else None for one in sidecars]
        return _typed(values, kind).take(rows)

    columns = {}
    for name in names:
        source = collection.contents if name == "captured" else table
        embedded = source[name].take(collection.rows_of_files)
        columns[name] = pc.coalesce(overriding(name, embedded.type), embedded)
    if "captured" in columns:
        columns["captured"] = pc.coalesce(columns["captured"], overriding("digitized", pa.string()))
    if "rating" in columns:  # a sidecar's 0 takes the stars away
        columns["rating"] = pc.if_else(pc.equal(columns["rating"], 0), None, columns["rating"])
    return pa.table(columns)


def _typed(values: list[object], kind: pa.DataType) -> pa.Array:
    """A user's own metadata may have the same key, with values of any type. Those do not count."""
    with contextlib.suppress(pa.ArrowException, OverflowError):
        return pa.array(values, kind)
    if len(values) == 1:
        return pa.nulls(1, kind)
    return pa.concat_arrays([_typed([value], kind) for value in values])
