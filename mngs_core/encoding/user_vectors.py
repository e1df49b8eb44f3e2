"""Vectors that the user already has, and which image each of them belongs to."""

import json
import os
import posixpath
import unicodedata
import zipfile
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import xxhash

from mngs_core.encoding.vector_formats import read_rows
from mngs_core.errors import MngsError
from mngs_core.images.sources.columns import TableError
from mngs_core.store.packing import FEATURE_TYPE
from mngs_core.views.learned.spec import unit

MAX_WIDTH = 16_384

_BLOCK_ROWS = 4096
_READ_ERRORS = (
    OSError,
    ValueError,
    TableError,
    zipfile.BadZipFile,
    zlib.error,
    pa.ArrowException,
)


@dataclass(frozen=True, eq=False)
class Vectors:
    file: str
    rows: dict[str, int]
    values: np.ndarray
    """Unit rows, rounded as an index stores them."""

    @property
    def digest(self) -> str:
        digest = xxhash.xxh3_128(self.values.data)
        digest.update(json.dumps(self.rows).encode())
        return digest.hexdigest()

    def find(self, addresses: Iterable[str], paths: Iterable[str]) -> np.ndarray:
        """Return each image's row or -1, given its full name and its path in its source."""
        beside = posixpath.dirname(_normalize_path(self.file)).rstrip("/") + "/"
        # The vectors may have been made elsewhere, from a folder with the source's name.
        common = os.path.commonprefix([*self.rows]).split("/")[:-1]  # noqa: RUF071
        elsewhere = {name: "/".join(common[: depth + 1]) for depth, name in enumerate(common)}

        def row(address: str, path: str) -> int:
            names = [address, path, address.removeprefix(beside)]
            if folder := elsewhere.get(posixpath.basename(address.removesuffix(f"/{path}"))):
                names.append(f"{folder}/{path}")
            return next((self.rows[name] for name in names if name in self.rows), -1)

        return np.fromiter(
            map(row, map(_normalize_path, addresses), map(_normalize_path, paths), strict=True),
            np.int64,
        )


def read_vectors(file: str) -> Vectors:
    if not os.path.exists(file):
        raise MngsError(f"the file of vectors {file} does not exist")
    try:
        paths, values = read_rows(Path(file))
        stored = _unit_rows(paths, values)
        rows: dict[str, int] = {}
        for row, path in enumerate(paths):
            first = rows.setdefault(_normalize_path(path.strip()), row)
            if first != row and not np.array_equal(stored[first], stored[row]):
                raise ValueError(f"{path} has two that differ")
    except _READ_ERRORS as error:
        cause = " ".join(str(error).split())[:300]
        raise MngsError(f"cannot read the vectors in {file}: {cause}") from None
    return Vectors(file, rows, stored)


def _unit_rows(paths: list[str], values: np.ndarray) -> np.ndarray:
    if values.ndim < 2 or len(values) != len(paths) or not paths:
        raise ValueError(f"{len(paths):,} paths need as many rows, not shape {values.shape}")
    if values.dtype.kind not in "fiub":
        raise ValueError("they must hold only numbers")
    values = values.reshape(len(paths), -1)  # models leave axes of length 1
    if not 2 <= values.shape[1] <= MAX_WIDTH:
        raise ValueError(f"a vector has 2 to {MAX_WIDTH:,} values, not {values.shape[1]:,}")
    stored = np.empty(values.shape, FEATURE_TYPE)
    for start in range(0, len(values), _BLOCK_ROWS):
        block = values[start : start + _BLOCK_ROWS]
        if (bad := np.flatnonzero(~np.isfinite(block).all(axis=1))).size:
            raise ValueError(f"that of {paths[start + bad[0]]} holds NaN, infinity or a gap")
        stored[start : start + _BLOCK_ROWS] = unit(block)
    return stored


def _normalize_path(path: str) -> str:
    """Normalise a path, which Windows, macOS and scripts write differently."""
    return posixpath.normpath(unicodedata.normalize("NFC", path).replace("\\", "/"))
