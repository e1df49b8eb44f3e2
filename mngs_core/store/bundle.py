"""Bundles: folders of arrays and tables, each written once by one task, with checksums."""

import dataclasses
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel, ConfigDict, StringConstraints

from mngs_core.store.storage.base import Bytes, Storage, checksum

# No segment of a key starts with a dot, so a manifest cannot lead outside its index.
Key = Annotated[str, StringConstraints(pattern=r"^[\w-][\w.-]*(/[\w-][\w.-]*)*$")]


class Record(BaseModel):
    """A small, immutable piece of a manifest."""

    # Building validators at import would cost every command tens of milliseconds.
    model_config = ConfigDict(frozen=True, defer_build=True)


class Bundle(Record):
    folder: Key
    objects: dict[Key, tuple[int, str]]
    """Each object's size in bytes and XXH3-64 checksum."""

    def contents(self) -> Iterator[tuple[str, int, int]]:
        """Yield the key, size and checksum of each object."""
        for name, (size, digest) in self.objects.items():
            yield f"{self.folder}/{name}", size, int(digest, 16)

    def object_keys(self) -> list[str]:
        return [f"{self.folder}/{name}" for name in self.objects]

    def chunk_key(self, name: str) -> str:
        """Return the key of a matrix's raw, row-major values."""
        return f"{self.folder}/{_chunk_name(name, 2)}"

    def bytes(self, storage: Storage, name: str) -> Bytes:
        return storage.load(f"{self.folder}/{name}", int(self.objects[name][1], 16))

    def array(self, storage: Storage, name: str) -> np.ndarray:
        """Return a read-only array, memory-mapped where the storage allows."""
        header = json.loads(bytes(self.bytes(storage, f"{name}.zarr/zarr.json")))
        data = self.bytes(storage, _chunk_name(name, len(header["shape"])))
        return np.frombuffer(data, header["data_type"]).reshape(header["shape"])

    def arrays(self, storage: Storage) -> dict[str, np.ndarray]:
        names = [name.removesuffix(".zarr/zarr.json") for name in self.objects]
        return {name: self.array(storage, name) for name in names if name not in self.objects}

    def table(self, storage: Storage, name: str, columns: Sequence[str] | None = None) -> pa.Table:
        if f"{name}.arrow" in self.objects:
            table = _read_arrow(self.bytes(storage, f"{name}.arrow"), columns)
        else:
            table = open_parquet(self.bytes(storage, f"{name}.parquet")).read(columns)
        return table.combine_chunks()

    def fields[Fields](self, storage: Storage, kind: type[Fields]) -> Fields:
        """Rebuild the dataclass that `fields_of` stored."""
        plain = json.loads(bytes(self.bytes(storage, "fields.json")))
        values = {name: tuple(v) if isinstance(v, list) else v for name, v in plain.items()}
        for field in dataclasses.fields(kind):  # type: ignore[arg-type]
            if field.name not in values:
                values[field.name] = self.array(storage, field.name)
        return kind(**values)


def fields_of(instance: Any) -> dict[str, Any]:
    """Return a dataclass of arrays and plain values, as the items of a bundle."""
    values = {field.name: getattr(instance, field.name) for field in dataclasses.fields(instance)}
    arrays = {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
    plain = {name: value for name, value in values.items() if name not in arrays}
    return {**arrays, "fields.json": json.dumps(plain).encode()}


def write_bundle(
    storage: Storage,
    folder: str,
    items: Mapping[str, Any],
    *,
    durable: bool = True,
    scratch: bool = False,
) -> Bundle:
    """Store arrays as Zarr, tables as Parquet, and bytes as they are.

    A `scratch` table is Arrow IPC instead, which is larger and several times as fast.
    """
    objects: dict[str, Bytes] = {}
    for name, item in items.items():
        if isinstance(item, np.ndarray):
            objects[f"{name}.zarr/zarr.json"] = _zarr_header(item)
            objects[_chunk_name(name, item.ndim)] = item.ravel().view(np.uint8).data
        elif isinstance(item, pa.Table) and scratch:
            objects[f"{name}.arrow"] = _arrow(item)
        elif isinstance(item, pa.Table):
            objects[f"{name}.parquet"] = _parquet(item)
        else:
            objects[name] = item
    storage.write({f"{folder}/{name}": data for name, data in objects.items()}, durable=durable)
    sums = {name: (len(data), f"{checksum(data):016x}") for name, data in objects.items()}
    return Bundle(folder=folder, objects=sums)


def open_parquet(data: Bytes) -> pq.ParquetFile:
    """Open a stored table. Page checksums are verified, where it has any."""
    return pq.ParquetFile(_own_copy(data), page_checksum_verification=True)


def _read_arrow(data: Bytes, columns: Sequence[str] | None) -> pa.Table:
    source = _own_copy(data)
    file = pa.ipc.open_file(source)
    if columns is None:
        return file.read_all()
    wanted = pa.ipc.IpcReadOptions(included_fields=list(map(file.schema.names.index, columns)))
    return pa.ipc.open_file(source, options=wanted).read_all().select(columns)


def _own_copy(data: Bytes) -> pa.Buffer:
    # Arrow's threads may let go of a file after a read has returned. Were its bytes
    # Python's, that would abort a process that is about to end.
    copy = pa.allocate_buffer(len(data))
    pa.FixedSizeBufferWriter(copy).write(data)
    return copy


def _chunk_name(name: str, dimensions: int) -> str:
    return f"{name}.zarr/c" + ".0" * dimensions


def _zarr_header(array: np.ndarray) -> bytes:
    """Describe a Zarr v3 array with one uncompressed chunk, which a reader can map.

    The zarr package is not used to write it: it does not fsync, its create-only write is not safe
    against a race, and it reads a missing chunk as zeros.
    """
    chunk_shape = [max(length, 1) for length in array.shape]
    header = {
        "zarr_format": 3,
        "node_type": "array",
        "shape": array.shape,
        "data_type": array.dtype.name,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunk_shape}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
        "fill_value": {"f": "NaN", "b": False}.get(array.dtype.kind, 0),
        "codecs": [{"name": "bytes", "configuration": {"endian": "little"}}],
    }
    return json.dumps(header).encode()


def _arrow(table: pa.Table) -> Bytes:
    sink, options = pa.BufferOutputStream(), pa.ipc.IpcWriteOptions(compression="lz4")
    with pa.ipc.new_file(sink, table.schema, options=options) as file:
        file.write_table(table.combine_chunks())
    return memoryview(sink.getvalue()).cast("B")


def _parquet(table: pa.Table) -> Bytes:
    sink = pa.BufferOutputStream()
    words = [field.name for field in table.schema if field.type == pa.string()]
    pq.write_table(table, sink, compression="zstd", use_dictionary=words, write_statistics=False)
    return memoryview(sink.getvalue()).cast("B")
