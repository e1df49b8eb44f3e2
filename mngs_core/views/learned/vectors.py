"""Vectors that the user already has: a Parquet or .npz file with one for each path."""

import json
import os
import posixpath
import unicodedata
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import xxhash

from mngs_core.errors import MngsError
from mngs_core.views.learned.binding import unit

MAX_WIDTH = 16_384

_PATHS = ("path", "paths", "file", "files", "filename", "filenames", "file_name", "image")
_VECTORS = ("vector", "vectors", "embedding", "embeddings", "features")


@dataclass(frozen=True, eq=False)
class Vectors:
    file: str
    rows: dict[str, int]
    values: np.ndarray
    """Unit rows in float16, as an index stores them."""

    @property
    def digest(self) -> str:
        digest = xxhash.xxh3_128(self.values.data)
        digest.update(json.dumps(self.rows).encode())
        return digest.hexdigest()

    def find(self, addresses: Iterable[str], paths: Iterable[str]) -> np.ndarray:
        """Each image's row or -1, by its full name, its path in its source, or from the file."""
        rows, beside = self.rows, posixpath.dirname(_plain(self.file)).rstrip("/") + "/"
        found = [
            rows.get(address, rows.get(_plain(path), rows.get(address.removeprefix(beside), -1)))
            for address, path in zip(map(_plain, addresses), paths, strict=True)
        ]
        return np.array(found, np.int64)


def read_vectors(file: str) -> Vectors:
    try:
        paths, values = _read_npz(file) if zipfile.is_zipfile(file) else _read_parquet(file)
        if values.ndim != 2 or len(values) != len(paths) or not values.size:
            raise ValueError(f"{len(paths):,} paths need as many rows, not shape {values.shape}")
        if not 2 <= values.shape[1] <= MAX_WIDTH:
            raise ValueError(f"a vector has 2 to {MAX_WIDTH:,} values, not {values.shape[1]:,}")
        stored = np.empty(values.shape, np.float16)
        for start in range(0, len(values), 4096):
            block = values[start : start + 4096]
            if (bad := np.flatnonzero(~np.isfinite(block).all(axis=1))).size:
                raise ValueError(f"that of {paths[start + bad[0]]} holds NaN or infinity")
            stored[start : start + 4096] = unit(block)
        rows: dict[str, int] = {}
        for row, path in enumerate(paths):
            first = rows.setdefault(_plain(path), row)
            if first != row and not np.array_equal(stored[first], stored[row]):
                raise ValueError(f"{path} has two that differ")
    except FileNotFoundError:
        raise MngsError(f"the file of vectors {file} does not exist") from None
    except (OSError, ValueError, zipfile.BadZipFile, pa.ArrowException) as error:
        raise MngsError(f"cannot read the vectors in {file}: {error}") from None
    return Vectors(file, rows, stored)


def _read_npz(file: str) -> tuple[list[str], np.ndarray]:
    with np.load(file, allow_pickle=False) as archive:
        try:
            arrays = dict(archive)
        except ValueError:
            raise ValueError("it holds Python objects; save the paths with dtype=str") from None
    names = [name for name, array in arrays.items() if array.dtype.kind in "US" and array.ndim == 1]
    tables = [name for name, one in arrays.items() if one.dtype.kind in "fiub" and one.ndim == 2]
    paths = arrays[_choose(names, _PATHS, "array of paths")].tolist()
    return list(map(os.fsdecode, paths)), arrays[_choose(tables, _VECTORS, "matrix of vectors")]


def _read_parquet(file: str) -> tuple[list[str], np.ndarray]:
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    reader = pq.ParquetFile(Path(file))
    fields = list(reader.schema_arrow)
    names = [field.name for field in fields if "string" in str(field.type).partition("list")[0]]
    lists = [field.name for field in fields if "list" in str(field.type).partition("<")[0]]
    path, vector = (
        _choose(names, _PATHS, "column of paths"),
        _choose(lists, _VECTORS, "list column"),
    )
    table = reader.read([path, vector]).drop_null()
    widths = pc.unique(pc.list_value_length(table[vector])).to_pylist()
    if len(widths) != 1:
        raise ValueError(f"they must have one length, not {sorted(widths)[:5]}")
    values = pc.list_flatten(table[vector]).cast(pa.float32(), safe=False).to_numpy()
    return table[path].to_pylist(), values.reshape(len(table), widths[0])


def _choose(found: list[str], usual: tuple[str, ...], wanted: str) -> str:
    named = [name for name in found if name.strip().lower() in usual]
    if len(choices := named or found) != 1:
        among = f" among {', '.join(choices)}" if choices else ""
        raise ValueError(f"it needs one {wanted}{among}, named {usual[0]!r}")
    return choices[0]


def _plain(path: str) -> str:
    """One spelling for what Windows, macOS and scripts write differently."""
    return posixpath.normpath(unicodedata.normalize("NFC", path).replace("\\", "/"))
