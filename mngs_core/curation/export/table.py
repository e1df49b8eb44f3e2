"""The table of an export: a row for each file, with all that is known about it."""

import json
import os
from collections.abc import Container, Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mngs_core.addresses import address
from mngs_core.curation.audit import Findings
from mngs_core.curation.clusters import Clusters
from mngs_core.curation.export import arrays
from mngs_core.errors import UsageError
from mngs_core.search.file_properties import DESCRIPTIVE, PROPERTY_PREFIX, file_properties
from mngs_core.search.labels import marked_labels
from mngs_core.search.marks import LABEL, TAG
from mngs_core.search.originals import source_roots
from mngs_core.search.searcher import Searcher

MAX_METADATA_COLUMNS = 1000

_OF_CONTENTS = ("cluster", "component", "width", "height", "format")


def table_blocks(
    index: Searcher,
    findings: Findings,
    mask: np.ndarray,
    vectors: str,
    splits: np.ndarray | None = None,
) -> Iterator[pa.Table]:
    """Yield the rows of the flagged files, in at least one block. `splits` is by file."""
    collection, chosen = index.collection, np.flatnonzero(mask)
    metadata = collection.files["metadata"]
    types = _metadata_types(metadata.filter(mask))
    by_file = _described_columns(index, findings, types) | _marked_columns(index, types)
    if splits is not None:
        by_file["split"] = pa.array(splits, pa.string())
    for start in range(0, max(len(chosen), 1), arrays.BLOCK_ROWS):
        positions = chosen[start : start + arrays.BLOCK_ROWS]
        columns = _file_columns(index, positions)
        columns |= {name: column.take(positions) for name, column in by_file.items()}
        if vectors != "none":
            values = arrays.read_vectors(index, vectors, collection.rows_of_files[positions])
            columns["vector"] = pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])
        records = [json.loads(text or "{}") for text in metadata.take(positions).to_pylist()]
        for key, kind in types.items():
            cells, name = [record.get(key) for record in records], key
            if kind == pa.string():
                cells = [_as_text(cell) for cell in cells]
            while name in columns or name.rstrip("_0123456789") == "vector":
                name = f"metadata.{name}"
            columns[name] = pa.array(cells, kind)
        yield pa.table(columns)


def _file_columns(index: Searcher, positions: np.ndarray) -> dict[str, Any]:
    collection, roots = index.collection, source_roots(index.manifest)
    files, rows = collection.files.take(positions), collection.rows_of_files[positions]
    names = (files[name].to_pylist() for name in ("source", "container", "path"))
    shards, members = [], []
    for source, container, path in zip(*names, strict=True):
        shards.append(container and os.fsencode(address(roots[source], container)))
        members.append(container and path[len(container) + 1 :])
    return {
        "path": _texts(files["address"].to_pylist()),
        "id": pa.array(map(collection.id_of, rows), pa.string()),
        "shard": _texts(shards),
        "member": _texts(members),
        "size": files["size"],
        "modified": files["modified"].cast(pa.timestamp("ms", "UTC")),
        **{name: collection.contents[name].take(rows) for name in _OF_CONTENTS},
    }


def _texts(names: Iterable[bytes | None]) -> pa.Array:
    return pa.array([name and name.decode(errors="backslashreplace") for name in names], "string")


def _described_columns(index: Searcher, findings: Findings, keys: Container[str]) -> dict[str, Any]:
    """Return each file's properties, cluster name and findings. Metadata keeps its names."""
    collection = index.collection
    table = file_properties(collection, ("captured", *DESCRIPTIVE))
    columns = dict(zip(table.column_names, table.columns, strict=True))
    names = pc.replace_substring_regex(collection.addresses, "(?s).*/", "")
    columns["name"] = _texts(names.to_pylist())
    clusters = Clusters(collection).describe(0, None, None)
    numbers = np.searchsorted([one.cluster for one in clusters], index.cluster_labels())
    columns["cluster_name"] = pa.array([one.name for one in clusters]).take(numbers)
    flags = np.column_stack([*findings.issues.values()])
    ends = np.cumsum([0, *flags.sum(axis=1)], dtype=np.int32)
    issues = pa.array([*findings.issues]).take(np.nonzero(flags)[1])
    columns["issue"] = pa.ListArray.from_arrays(ends, issues)
    columns["suggested_label"] = pa.array(findings.suggested_label, pa.string())
    groups = findings.duplicate_group
    columns["duplicate_group"] = pa.array(groups, pa.int64(), mask=groups < 0)
    columns["outlier_score"] = pa.array(findings.outlier_score.astype(np.float32))
    hidden = [name for name in columns if name in keys and name != "captured"]
    return {PROPERTY_PREFIX + name if name in hidden else name: columns[name] for name in columns}


def _marked_columns(index: Searcher, keys: Container[str]) -> dict[str, Any]:
    """Return each file's ``label`` and ``tag``.

    A metadata column of either name keeps that name and its type until there is such a mark.
    """
    collection, columns = index.collection, {}
    marks = collection.marks
    if marks.values[LABEL] or LABEL not in keys:
        numbers, names = marked_labels(collection)
        columns[LABEL] = pa.array(names, pa.string()).take(pa.array(numbers, mask=numbers < 0))
    if marks.values[TAG] or TAG not in keys:
        tags = marks.by_row(TAG)
        numbers = np.zeros(len(collection.live), np.int64)
        numbers[list(tags)] = np.arange(1, len(tags) + 1)
        lists = pa.array([[], *map(sorted, tags.values())], pa.list_(pa.string()))
        columns[TAG] = lists.take(numbers[collection.rows_of_files])
    return columns


def _as_text(value: object) -> str | None:
    plain = value is None or isinstance(value, str)
    return value if plain else json.dumps(value, ensure_ascii=False)  # type: ignore[return-value]


def _metadata_types(metadata: pa.ChunkedArray) -> dict[str, pa.DataType]:
    """Return the narrowest type that holds every value of each key exactly."""
    seen: dict[str, set[Any]] = {}
    for start in range(0, len(metadata), arrays.BLOCK_ROWS):
        for text in metadata.slice(start, arrays.BLOCK_ROWS).unique().drop_null().to_pylist():
            for key, value in json.loads(text).items():
                kind: Any = type(value)
                if kind is int and abs(value) > 2**53:
                    kind = "long" if abs(value) < 2**63 else str
                seen.setdefault(key, set()).update(() if value is None else [kind])
        if len(seen) > MAX_METADATA_COLUMNS:
            raise UsageError(f"the metadata has more than {MAX_METADATA_COLUMNS:,} columns")
    choices = (({bool}, pa.bool_()), ({int, "long"}, pa.int64()), ({int, float}, pa.float64()))
    return {
        key: next((type for held, type in choices if kinds and kinds <= held), pa.string())
        for key, kinds in sorted(seen.items())
    }
