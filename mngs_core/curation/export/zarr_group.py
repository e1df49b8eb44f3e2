"""Write an index's arrays as a plain Zarr group, on a disk or on S3.

Each chunk has one writer. The group's own metadata comes last, so a group that opens is whole.
"""

import os
import re
import secrets
import shutil
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import combinations_with_replacement
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.buffer.cpu import Buffer
from zarr.codecs import Crc32cCodec

from mngs_core import s3
from mngs_core.curation.atomic_write import check_output
from mngs_core.curation.export import arrays
from mngs_core.curation.export.arrays import StoredFeatures, similarity_block, view_columns
from mngs_core.errors import MngsError, UsageError
from mngs_core.executor import SerialExecutor
from mngs_core.search.searcher import Searcher
from mngs_core.store.bundle import Bundle
from mngs_core.store.storage import locate_index, open_storage
from mngs_core.store.storage.base import Location, Storage

METADATA = "zarr.json"
# This many files make a matrix of 1 TB, which no check of free space could refuse on S3.
MAX_SIMILARITY_FILES = 500_000

Objects = dict[str, Any]
"""A Zarr store in memory."""


def check_zarr(path: Location, index: Searcher, n_files: int, similarity: bool) -> None:
    """Refuse a place that holds anything but an earlier export, or that has too little room."""
    name, storage = os.fspath(path), open_storage(path)
    if s3.is_s3(name):
        if storage.names():
            raise UsageError(f"{name} is not empty: on S3, give a new prefix")
    else:
        check_output(Path(path, METADATA) if os.path.isdir(path) else path, index)
        if os.path.lexists(path) and not _is_export(Path(path)):
            raise UsageError(f"{name} exists and is no export of mngs, so it is never replaced")
    if similarity and n_files > MAX_SIMILARITY_FILES:
        raise UsageError(
            f"a similarity matrix has at most {MAX_SIMILARITY_FILES:,} rows, not {n_files:,}: "
            "choose fewer files with --where or --diverse"
        )
    padded = n_files + -n_files % min(arrays.BLOCK_ROWS, max(n_files, 1))
    needed = 4 * padded * (index.manifest.width + padded * similarity)
    if (free := storage.free_bytes()) is not None and needed > free:
        raise MngsError(
            f"{name} needs {needed / 1e9:,.1f} GB for {n_files:,} files, and {free / 1e9:,.1f} GB "
            "are free: make room, or choose fewer files with --where or --diverse"
        )


def write_zarr(
    path: Location,
    index: Searcher,
    rows: np.ndarray,
    columns: Mapping[str, np.ndarray],
    similarity: bool,
    executor: SerialExecutor,
) -> None:
    """Write `columns`, each view and perhaps the similarity matrix, for these contents."""
    count, height = len(rows), min(arrays.BLOCK_ROWS, max(len(rows), 1))
    objects: Objects = {}
    group = zarr.create_group(objects, attributes={"software": "mngs", "version": index.version})
    for name, values in columns.items():
        if is_text := values.dtype.kind == "U":  # Zarr's strings are UTF-8, unlike some names
            values = np.array(
                [os.fsencode(one).decode(errors="backslashreplace") for one in values]
            )
        _create(group, name, values.shape, height, str if is_text else values.dtype)[...] = values
    views = {_array_name(view, index.views): view_columns(index, view) for view in index.views}
    for name, span in views.items():
        _create(group, name, (count, span.stop - span.start), height)
    if similarity:
        _create(group, "similarity", (count, count), height)
    metadata = {key: data.to_bytes() for key, data in objects.items() if key.endswith(METADATA)}
    with warnings.catch_warnings(action="ignore"):  # xarray wants it; Zarr calls it unofficial
        zarr.consolidate_metadata(objects)

    blocks = StoredFeatures.of(index.collection, rows).blocks()
    pairs = list(combinations_with_replacement(range(len(blocks)), 2)) if similarity else []
    with _draft(path, index) as storage:
        root = objects.pop(METADATA)
        _store(storage, objects)
        place, stored_kernel = storage.location, index.manifest.model.pieces["kernel"]
        jobs = ((place, metadata, views, n * height, block) for n, block in enumerate(blocks))
        sizes = [len(block.places) for block in blocks]
        keys = set().union(*executor.imap("export", _write_views, jobs, sizes, "images"))
        corners = (
            (place, metadata, stored_kernel, i * height, j * height, blocks[i], blocks[j])
            for i, j in pairs
        )
        keys.update(*executor.imap("similarity", _write_block, corners, [1] * len(pairs), "blocks"))
        if keys - {key for name in (*views, "similarity") for key in storage.listing(name)}:
            raise MngsError(
                f"the workers do not share {os.fspath(path)} with this machine: "
                "export to shared storage or to S3"
            )
        _store(storage, {METADATA: root})


def _create(
    group: zarr.Group, name: str, shape: tuple[int, ...], height: int, dtype: Any = np.float32
) -> zarr.Array:
    """Create an array whose chunks have checksums. A lost chunk of floats reads as NaN, not 0."""
    is_square = name == "similarity"
    return group.create_array(
        name,
        shape=shape,
        chunks=(height, height) if is_square else (height, *shape[1:]),
        dtype=dtype,
        compressors=Crc32cCodec(),
        fill_value=np.nan if dtype == np.float32 else None,
        dimension_names=("image", "other_image" if is_square else f"{name}_value")[: len(shape)],
    )


def _array_name(view: str, views: tuple[str, ...]) -> str:
    """Return a view's name, or for one that holds a path, its kind and its last part."""
    short = {one: re.sub(r"\W+", "_", re.sub(r":.*/", ":", one)) for one in views}
    is_unique = list(short.values()).count(short[view]) == 1
    name = view if re.fullmatch(r"[\w-]+", view) else short[view]
    return name if is_unique else f"{name}_{views.index(view)}"


def _write_views(
    place: str, metadata: dict[str, bytes], views: dict[str, slice], top: int, block: StoredFeatures
) -> list[str]:
    features = block.read()
    pieces = [(name, top, 0, features[:, span]) for name, span in views.items()]
    return _write_chunks(place, metadata, pieces)


def _write_block(
    place: str,
    metadata: dict[str, bytes],
    stored_kernel: Bundle,
    top: int,
    left: int,
    rows: StoredFeatures,
    columns: StoredFeatures,
) -> list[str]:
    """Write a block of the upper triangle, and its mirror image."""
    values = similarity_block(stored_kernel, rows, columns if top != left else None)
    pieces = [("similarity", top, left, values), ("similarity", left, top, values.T)]
    return _write_chunks(place, metadata, pieces[: 1 + (top != left)])


def _write_chunks(
    place: str, metadata: dict[str, bytes], pieces: list[tuple[str, int, int, np.ndarray]]
) -> list[str]:
    """Encode whole chunks, each given with its array and corner; store them; return their keys."""
    objects: Objects = {key: Buffer.from_bytes(data) for key, data in metadata.items()}
    for name, top, left, values in pieces:
        array = zarr.open_array(objects, path=name, mode="r+")
        array[top : top + values.shape[0], left : left + values.shape[1]] = values
    chunks = {key: data for key, data in objects.items() if key not in metadata}
    _store(open_storage(place), chunks)
    return list(chunks)


def _store(storage: Storage, objects: Objects) -> None:
    for key, data in objects.items():
        storage.replace(key, data.to_bytes())  # so that a task may run twice


@contextmanager
def _draft(path: Location, index: Searcher) -> Iterator[Storage]:
    """Yield where to write. On a disk, that takes the name `path` only once it is complete."""
    if s3.is_s3(os.fspath(path)):
        yield open_storage(path)
        return
    target = Path(os.path.realpath(locate_index(path)))
    draft = target.with_name(f".mngs-{secrets.token_hex(6)}.partial")
    old = draft.with_suffix(".old")
    try:
        draft.mkdir(0o777 if s3.is_s3(index.location) else os.stat(index.location).st_mode | 0o700)
        yield open_storage(draft)
        if target.exists():
            shutil.copymode(target, draft)
            target.rename(old)
        draft.rename(target)
        shutil.rmtree(old, ignore_errors=True)
    except OSError as error:
        raise MngsError(f"cannot write {os.fspath(path)}: {error.strerror or error}") from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _is_export(path: Path) -> bool:
    """Return whether a folder holds one of our groups and nothing else, or nothing at all."""
    if not path.is_dir() or not (names := set(os.listdir(path))):
        return path.is_dir()
    try:
        group = zarr.open_group(path, mode="r")
    except FileNotFoundError, ValueError:
        return False
    return group.attrs.get("software") == "mngs" and names <= {METADATA, *group.array_keys()}
