"""Segments: the features and thumbnails of contents, readable whole or a row at a time."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from mngs_core.store.bundle import Bundle
from mngs_core.store.files import ID
from mngs_core.store.manifest import Segment
from mngs_core.store.packing import Packing
from mngs_core.store.storage.base import Bytes, Span, Storage, checksum

THUMBNAILS = "thumbnails.bin"

# What the decoder reports for each content.
IMAGE_INFO = pa.schema(
    {
        "id": ID,
        "width": pa.int32(),
        "height": pa.int32(),
        "format": pa.string(),
        "captured": pa.string(),
    }
)

# Where a content's features lie: which of a list of segments, which row, and that row's checksum.
PLACE = np.dtype([("segment", np.int32), ("row", np.int32), ("checksum", np.uint64)])


def content_id(data: bytes) -> bytes:
    """Return the first half of the bytes' SHA-256."""
    return hashlib.sha256(data).digest()[:16]


def id_array(ids: pa.ChunkedArray) -> np.ndarray:
    """Return ids as (n, 2) integers."""
    column = ids.combine_chunks()
    if not len(column):
        return np.empty((0, 2), np.uint64)
    values = np.frombuffer(column.buffers()[1], np.uint64, 2 * len(column), 16 * column.offset)
    return values.reshape(-1, 2)


def id_column(ids: np.ndarray) -> pa.Array:
    """Invert `id_array`."""
    return pa.Array.from_buffers(ID, ids.size // 2, [None, pa.py_buffer(ids.tobytes())])


def places_of(table: pa.Table) -> np.ndarray:
    places = np.empty(len(table), PLACE)
    for name in PLACE.names or ():
        places[name] = table[name].to_numpy()
    return places


def write_segment(
    write: Callable[[Mapping[str, Any]], Bundle],
    info: pa.Table,
    packing: Packing,
    packed: np.ndarray,
    thumbnails: Sequence[Bytes],
) -> Segment:
    """Store contents, whose features are rows from `packing.pack`."""
    sizes = np.array([len(thumbnail) for thumbnail in thumbnails], np.int64)
    columns = {
        **{name: info[name] for name in IMAGE_INFO.names},
        "checksum": np.array([checksum(row) for row in packed], np.uint64),
        "thumbnail_start": np.cumsum(sizes) - sizes,
        "thumbnail_size": sizes,
        "thumbnail_checksum": np.array([checksum(one) for one in thumbnails], np.uint64),
    }
    features = packing.unpack(packed) if packing.is_plain else packed
    items = {"contents": pa.table(columns), "features": features, THUMBNAILS: b"".join(thumbnails)}
    return Segment(bundle=write(items), rows=len(packed))


def read_features(storage: Storage, segment: Segment, packing: Packing) -> np.ndarray:
    """Return the features of a whole segment."""
    return packing.unpack(segment.bundle.array(storage, "features").view(np.uint8))


def select_segments(
    segments: Sequence[Segment], places: np.ndarray
) -> tuple[list[Segment], np.ndarray]:
    """Return only the segments that `places` lie in, and the places among those, for a task."""
    places = places.copy()
    used, places["segment"] = np.unique(places["segment"], return_inverse=True)
    return [segments[number] for number in used], places


def read_contents(
    storage: Storage, segment: Segment, number: int, columns: Sequence[str] | None = None
) -> pa.Table:
    """Return a segment's table, with each row's place if this is segment `number` of a list."""
    table = segment.bundle.table(storage, "contents", columns)
    table = table.append_column("segment", pa.array(np.full(segment.rows, number, np.int32)))
    return table.append_column("row", pa.array(np.arange(segment.rows, dtype=np.int32)))


class SegmentReader:
    """Reads single rows from a list of segments, and verifies each by its own checksum."""

    def __init__(self, storage: Storage, segments: Sequence[Segment], packing: Packing) -> None:
        self._storage, self._packing, self._size = storage, packing, packing.size
        self._features = [segment.bundle.chunk_key("features") for segment in segments]
        self._thumbnails = thumbnail_keys(segments)

    def features(self, places: np.ndarray, columns: slice = slice(None)) -> np.ndarray:
        return self._packing.unpack(self.packed(places), columns)

    def packed(self, places: np.ndarray) -> np.ndarray:
        """Return the rows as they are stored, uint8 (n, size)."""
        keys, size = self._features, self._size
        spans = [Span(keys[key], row * size, size, digest) for key, row, digest in places.tolist()]
        data = b"".join(self._storage.load_spans(spans))
        return np.frombuffer(data, np.uint8).reshape(-1, size)

    def thumbnails(self, contents: pa.Table) -> list[Bytes]:
        return read_thumbnails(self._storage, self._thumbnails, contents)


def thumbnail_keys(segments: Sequence[Segment]) -> list[str]:
    return [f"{segment.bundle.folder}/{THUMBNAILS}" for segment in segments]


def read_thumbnails(storage: Storage, keys: Sequence[str], contents: pa.Table) -> list[Bytes]:
    """Return the thumbnails of some contents, whose ``segment`` column indexes `keys`."""
    names = ("segment", "thumbnail_start", "thumbnail_size", "thumbnail_checksum")
    rows = zip(*(contents[name].to_pylist() for name in names), strict=True)
    return storage.load_spans([Span(keys[key], *rest) for key, *rest in rows])
