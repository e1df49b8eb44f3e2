"""Write an export's rows as Parquet, CSV or NumPy files, a block at a time."""

import zipfile
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from mngs_core.curation.export import arrays
from mngs_core.curation.tables import csv_bytes
from mngs_core.search.searcher import Searcher


def write_parquet(file: IO[bytes], blocks: Iterator[pa.Table]) -> None:
    first = next(blocks)
    words = [field.name for field in first.schema if field.type == pa.string()]
    # Encoding a block takes about as long as making the next one.
    with (
        pq.ParquetWriter(file, first.schema, use_dictionary=words) as writer,
        ThreadPoolExecutor(1) as aside,
    ):
        writing = aside.submit(writer.write_table, first)
        for block in blocks:
            writing.result()
            writing = aside.submit(writer.write_table, block)
        writing.result()


def write_csv(file: IO[bytes], blocks: Iterator[pa.Table]) -> None:
    for number, columns in enumerate(map(_csv_columns, blocks)):
        if not number:  # without the byte order mark, Excel would not read UTF-8
            file.write("\ufeff".encode() + csv_bytes([columns]))
        file.write(csv_bytes(zip(*columns.values(), strict=True)))


def _csv_columns(block: pa.Table) -> dict[str, Any]:
    """Return the cells by column: a vector has a column for each value, and a list is one text."""
    columns: dict[str, Any] = {}
    for name, column in zip(block.column_names, block.columns, strict=True):
        if pa.types.is_fixed_size_list(column.type):
            values = pc.list_flatten(column).to_numpy().reshape(-1, column.type.list_size)
            columns |= {f"{name}_{at}": cells for at, cells in enumerate(values.T)}
        elif pa.types.is_list(column.type):
            columns[name] = pc.binary_join(column, "; ").to_pylist()
        else:
            columns[name] = column.to_pylist()
    return columns


def write_npy(file: IO[bytes], index: Searcher, vectors: str, rows: np.ndarray) -> None:
    width, height = arrays.read_vectors(index, vectors, rows[:0]).shape[1], arrays.BLOCK_ROWS
    header = {"descr": "<f4", "fortran_order": False, "shape": (len(rows), width)}
    np.lib.format.write_array_header_1_0(file, header)
    for start in range(0, len(rows), height):
        file.write(arrays.read_vectors(index, vectors, rows[start : start + height]).tobytes())


def write_npz(
    file: IO[bytes],
    index: Searcher,
    vectors: str,
    rows: np.ndarray,
    columns: Mapping[str, np.ndarray],
) -> None:
    """Write the columns under their plural names, and the vectors, with no pickle."""
    with zipfile.ZipFile(file, "w") as archive:
        for name, values in columns.items():
            with archive.open(f"{name}s.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, values, allow_pickle=False)
        if vectors != "none":
            with archive.open("vectors.npy", "w", force_zip64=True) as member:
                write_npy(member, index, vectors, rows)
