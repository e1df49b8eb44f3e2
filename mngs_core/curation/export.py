"""Write an index's files, with their ids, clusters, metadata and vectors, for other tools.

The name's ending chooses Parquet, CSV or NumPy. Rows pass through memory a block at a time.
"""

import csv
import io
import json
import os
import re
import zipfile
from collections.abc import Callable, Container, Iterable, Iterator
from typing import IO, TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from mngs_core.addresses import address
from mngs_core.curation.atomic_write import check_ending, replacing
from mngs_core.errors import UsageError
from mngs_core.search.file_properties import DESCRIPTIVE, PROPERTY_PREFIX, file_properties
from mngs_core.search.labels import marked_labels
from mngs_core.search.marks import LABEL, TAG
from mngs_core.search.originals import source_roots
from mngs_core.views import is_learned

if TYPE_CHECKING:
    from mngs_core.search.searcher import Searcher

BLOCK_ROWS = 2048
TABLES = (".parquet", ".csv")
ARRAYS = (".npz", ".npy")
MAX_METADATA_COLUMNS = 1000

_OF_CONTENTS = ("cluster", "component", "width", "height", "format", "captured")
_OWN = ("path", "id", "shard", "member", "size", "modified", *_OF_CONTENTS, "vector")
_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n]")

Vectors = Callable[[np.ndarray], np.ndarray]


def export(
    index: "Searcher",
    path: str | os.PathLike[str],
    *,
    vectors: str | None = None,
    mask: np.ndarray | None = None,
) -> int:
    """Write a row for each of `index.paths()`, or for those that `mask` flags, and count them.

    `vectors` is the name of one view, ``codes`` (the model's), ``features`` (all views side by
    side), or ``none``. The default is the best learned view, else the codes; for CSV it is none.
    A .npy file holds the vectors alone; a .npz file also ``paths``, ``ids`` and ``clusters``.
    """
    ending = check_ending(path, (*TABLES, *ARRAYS))
    vectors = vectors or ("none" if ending == ".csv" else _best_vectors(index))
    read = None if vectors == "none" else _vector_reader(index, vectors)
    mask = np.ones(len(index), bool) if mask is None else np.asarray(mask)
    if mask.dtype != bool or mask.shape != (len(index),):
        raise UsageError(f"a mask holds one boolean for each of the {len(index)} files")
    if ending in TABLES:
        write_table(path, index, _tables(index, mask, read, spread_out=ending == ".csv"))
    elif ending == ".npz":
        with replacing(path, index) as file:
            _write_arrays(file, index, mask, read)
    elif read:
        with replacing(path, index) as file:
            _write_vectors(file, index.collection.rows_of_files[mask], read)
    else:
        raise UsageError("a .npy file holds only vectors: choose some, or write .npz")
    return int(mask.sum())


def file_blocks(index: "Searcher", mask: np.ndarray) -> Iterator[tuple[pa.Table, np.ndarray]]:
    """Yield the flagged files' own columns, and their positions. There is at least one block."""
    collection, chosen = index.collection, np.flatnonzero(mask)
    roots = source_roots(index.manifest)
    for start in range(0, max(len(chosen), 1), BLOCK_ROWS):
        positions = chosen[start : start + BLOCK_ROWS]
        files, rows = collection.files.take(positions), collection.rows_of_files[positions]
        names = (files[name].to_pylist() for name in ("source", "container", "path"))
        shards, members = [], []
        for source, container, path in zip(*names, strict=True):
            shards.append(container and os.fsencode(address(roots[source], container)))
            members.append(container and path[len(container) + 1 :])
        contents = collection.contents.take(rows)
        columns = {
            "path": _texts(files["address"].to_pylist()),
            "id": pa.array(map(collection.id_of, rows), pa.string()),
            "shard": _texts(shards),
            "member": _texts(members),
            "size": files["size"],
            "modified": files["modified"].cast(pa.timestamp("ms", "UTC")),
            **{name: contents[name] for name in _OF_CONTENTS},
        }
        yield pa.table(columns), positions


def write_table(
    path: str | os.PathLike[str], index: "Searcher", blocks: Iterator[pa.Table]
) -> None:
    """Write blocks of one schema as Parquet, or as CSV in which no cell is a formula."""
    ending = check_ending(path, TABLES)
    with replacing(path, index) as file:
        first = next(blocks)
        if ending == ".parquet":
            words = [field.name for field in first.schema if field.type == pa.string()]
            with pq.ParquetWriter(file, first.schema, use_dictionary=words) as writer:
                writer.write_table(first)
                for block in blocks:
                    writer.write_table(block)
        else:
            # Without the byte order mark, Excel would not read UTF-8.
            file.write(
                "\ufeff".encode() + csv_bytes([first.column_names]) + csv_bytes(_rows(first))
            )
            file.writelines(csv_bytes(_rows(block)) for block in blocks)


def _rows(block: pa.Table) -> Iterable[Iterable[object]]:
    # NumPy prints a float32 with the digits that it has; Python would print seventeen.
    columns = [c.to_numpy() if c.type == pa.float32() else c.to_pylist() for c in block.columns]
    return zip(*columns, strict=True)


def csv_bytes(rows: Iterable[Iterable[object]]) -> bytes:
    """Return CSV lines in which no cell is a formula. Names keep bytes that are not UTF-8."""
    text = io.StringIO()
    # Quoted, a text stays one cell also in a spreadsheet that splits at semicolons.
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(
        [f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row]
        for row in rows
    )
    return text.getvalue().encode(errors="surrogateescape")


def unguarded(cell: str) -> str:
    """Return a cell's text without the quote that `csv_bytes` put before a formula."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell[1:]) else cell


def _texts(names: Iterable[bytes | None]) -> pa.Array:
    return pa.array([name and name.decode(errors="backslashreplace") for name in names], "string")


def _tables(
    index: "Searcher", mask: np.ndarray, read: Vectors | None, *, spread_out: bool
) -> Iterator[pa.Table]:
    metadata = index.collection.files["metadata"]
    types = _metadata_types(metadata.filter(mask))
    described = _property_columns(index, types, as_text=spread_out)
    described |= _marked_columns(index, types, as_text=spread_out)
    for table, positions in file_blocks(index, mask):
        records = [json.loads(text or "{}") for text in metadata.take(positions).to_pylist()]
        columns = dict(zip(table.column_names, table.columns, strict=True))
        columns |= {name: column.take(positions) for name, column in described.items()}
        if read:
            values = read(index.collection.rows_of_files[positions])
            if spread_out:
                columns |= {f"vector_{at}": column for at, column in enumerate(values.T)}
            else:
                flat = pa.array(values.ravel())
                columns["vector"] = pa.FixedSizeListArray.from_arrays(flat, values.shape[1])
        for key, kind in types.items():
            cells, name = [record.get(key) for record in records], key
            if kind == pa.string():
                cells = [_as_text(cell) for cell in cells]
            while name in columns or name in _OWN:
                name = f"metadata.{name}"
            columns[name] = pa.array(cells, kind)
        yield pa.table(columns)


def _property_columns(index: "Searcher", keys: Container[str], *, as_text: bool) -> dict[str, Any]:
    """Return what describes each file. A metadata column keeps its name before a property."""
    table = file_properties(index.collection, ("captured", *DESCRIPTIVE))
    columns = dict(zip(table.column_names, table.columns, strict=True))
    if as_text:
        columns["keywords"] = pc.binary_join(columns["keywords"], "; ")
    hidden = [name for name in DESCRIPTIVE if name in keys]
    return {PROPERTY_PREFIX + name if name in hidden else name: columns[name] for name in columns}


def _marked_columns(index: "Searcher", keys: Container[str], *, as_text: bool) -> dict[str, Any]:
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
        cells = pc.binary_join(lists, "; ") if as_text else lists
        columns[TAG] = cells.take(numbers[collection.rows_of_files])
    return columns


def _as_text(value: object) -> str | None:
    plain = value is None or isinstance(value, str)
    return value if plain else json.dumps(value, ensure_ascii=False)  # type: ignore[return-value]


def _metadata_types(metadata: pa.ChunkedArray) -> dict[str, pa.DataType]:
    """Return the narrowest type that holds every value of each key exactly."""
    seen: dict[str, set[Any]] = {}
    for start in range(0, len(metadata), BLOCK_ROWS):
        for text in metadata.slice(start, BLOCK_ROWS).unique().drop_null().to_pylist():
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


def _best_vectors(index: "Searcher") -> str:
    """Name the learned view of greatest weight, or else the model's codes."""
    learned = {name: weight for name, weight in index.weights.items() if is_learned(name)}
    return max(learned, key=learned.__getitem__, default="codes")


def _vector_reader(index: "Searcher", name: str) -> Vectors:
    collection = index.collection
    if name == "codes":
        parts = [part.bundle.array(collection.storage, "codes") for part in index.manifest.parts]
        starts = np.cumsum([0, *map(len, parts)])

        def read_codes(rows: np.ndarray) -> np.ndarray:
            codes = np.empty((len(rows), parts[0].shape[1]), np.float32)
            numbers = starts.searchsorted(rows, "right") - 1
            for number in np.unique(numbers):
                own = numbers == number
                codes[own] = parts[number][rows[own] - starts[number]]
            return codes

        return read_codes
    bounds = np.cumsum([0, *(view.width for view in index.manifest.views)])
    columns = {"features": slice(None)}
    columns |= {view: slice(*bounds[at : at + 2]) for at, view in enumerate(index.views)}
    if name not in columns:
        raise UsageError(f"no vectors {name!r}; choose from codes, {', '.join(columns)}, none")
    return lambda rows: collection.features(rows)[:, columns[name]].astype(np.float32)


def _write_vectors(file: IO[bytes], rows: np.ndarray, read: Vectors) -> None:
    blocks = (read(rows[at : at + BLOCK_ROWS]) for at in range(0, len(rows), BLOCK_ROWS))
    _write_array(file, np.dtype(np.float32), (len(rows), read(rows[:0]).shape[1]), blocks)


def _write_arrays(
    file: IO[bytes], index: "Searcher", mask: np.ndarray, read: Vectors | None
) -> None:
    rows = index.collection.rows_of_files[mask]
    paths = [path for path, flag in zip(index.paths(), mask, strict=True) if flag]
    listed: dict[str, tuple[str, Any]] = {
        "paths": (f"U{max(map(len, paths), default=1)}", paths),
        "ids": ("U32", [index.collection.id_of(row) for row in rows]),
        "clusters": ("i4", index.collection.clusters[rows]),
    }
    with zipfile.ZipFile(file, "w") as archive:
        for name, (kind, values) in listed.items():
            blocks = (values[at : at + BLOCK_ROWS] for at in range(0, len(rows), BLOCK_ROWS))
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                _write_array(member, np.dtype(kind), (len(rows),), blocks)
        if read:
            with archive.open("vectors.npy", "w", force_zip64=True) as member:
                _write_vectors(member, rows, read)


def _write_array(
    file: IO[bytes], kind: np.dtype, shape: tuple[int, ...], blocks: Iterable[Any]
) -> None:
    header = {"descr": kind.str, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)
    for block in blocks:
        file.write(np.asarray(block, kind).tobytes())
