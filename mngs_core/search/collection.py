"""One version's contents and files, joined. Contents are known by their row in the parts."""

import re
import sys
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mngs_core.errors import UnknownIdError, UsageError
from mngs_core.search.id_lookup import IdLookup
from mngs_core.search.marks import Marks
from mngs_core.store.arrow_ops import index_in
from mngs_core.store.bundle import Bundle
from mngs_core.store.files import ID, read_files
from mngs_core.store.manifest import Manifest
from mngs_core.store.marks import has_batch, read_log
from mngs_core.store.parts import read_parts
from mngs_core.store.properties import read_properties
from mngs_core.store.segments import SegmentReader, id_array, id_column, places_of
from mngs_core.store.storage.base import Storage

MIN_ID_DIGITS = 8
_FEW_IDS = 1000
_FILE_NAMES = sys.getfilesystemencoding(), sys.getfilesystemencodeerrors()
_ID = re.compile(rf"[0-9a-f]{{{MIN_ID_DIGITS},32}}")


class Collection:
    """The rows of one version. What not every search needs is read on first use."""

    def __init__(self, storage: Storage, manifest: Manifest) -> None:
        self.storage, self.manifest = storage, manifest
        # Mapped now, the version stays readable here even if it is pruned later.
        storage.hold(key for bundle in manifest.bundles() for key in _read_by_search(bundle))
        self._segments = SegmentReader(storage, manifest.segments, manifest.packing)
        table = read_parts(storage, manifest.parts, ("id", "segment", "row", "checksum", "cluster"))
        self.ids = id_array(table["id"])
        self.places = places_of(table)
        self.clusters = table["cluster"].to_numpy()
        files = read_files(storage, manifest, ("id",))
        self._indexed = np.asarray(files["id"].is_valid())
        if not self._indexed.all():
            files = files.select(("address", "id")).filter(self._indexed)
        self.addresses = files["address"].combine_chunks()
        self._lookup = IdLookup(self.ids)
        self.rows_of_files = self._lookup.rows_of(id_array(files["id"]))
        self.file_counts = np.bincount(self.rows_of_files, minlength=len(table))
        self.live = self.file_counts > 0
        self._marks: Marks | None = None

    @property
    def marks(self) -> Marks:
        """The marks as they are now. Each use asks the storage whether there are new ones."""
        marks = self._marks
        if marks is None:
            marks = self._marks = Marks(read_log(self.storage), self)
        elif has_batch(self.storage, marks.revision + 1):
            added = read_log(self.storage, after=marks.revision)
            marks = self._marks = Marks(pa.concat_tables([marks.log, added]), self, marks)
        return marks

    @cached_property
    def files(self) -> pa.Table:
        """Every column of the indexed files, in the order of `addresses` and `rows_of_files`."""
        return read_files(self.storage, self.manifest).filter(self._indexed)

    @cached_property
    def contents(self) -> pa.Table:
        """Every column of the contents, by row."""
        table = read_parts(self.storage, self.manifest.parts)
        # A segment keeps the date that was found when it was written; the property may know more.
        captured = pc.coalesce(self.properties("captured")["captured"], table["captured"])
        return table.set_column(table.schema.get_field_index("captured"), "captured", captured)

    def properties(self, *names: str) -> pa.Table:
        """Return the named properties by row, and a column ``known``.

        Where `known` is true, a null is a value that the file does not have. Where it is false,
        at least one of the named properties has not been read yet, or could not be.
        """
        from mngs_core.images.properties import SIGNATURES, property_schema

        if wrong := [name for name in names if name not in SIGNATURES]:
            raise UsageError(f"no property {wrong[0]!r}; there are {', '.join(SIGNATURES)}")
        schema, tables = property_schema(dict.fromkeys(names)), self.manifest.properties
        return read_properties(self.storage, tables, schema, SIGNATURES, id_column(self.ids))

    def codes(self, rows: np.ndarray) -> np.ndarray:
        """Return the model's codes of these contents, as float32 (n, rank)."""
        parts = self.manifest.parts
        starts = np.cumsum([0, *(part.rows for part in parts)])
        codes = np.empty((len(rows), int(self.manifest.model.facts["rank"])), np.float32)
        numbers = starts.searchsorted(rows, "right") - 1
        for number in np.unique(numbers):
            own = numbers == number
            stored = parts[number].bundle.array(self.storage, "codes")
            codes[own] = stored[rows[own] - starts[number]]
        return codes

    def features(self, rows: np.ndarray, columns: slice = slice(None)) -> np.ndarray:
        return self._segments.features(self.places.take(rows), columns)

    def packed(self, rows: np.ndarray) -> np.ndarray:
        """Return the features as `manifest.packing` stores them."""
        return self._segments.packed(self.places.take(rows))

    def feature_blocks(
        self, rows: np.ndarray, size: int = 2048
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield blocks of positions in `rows`, and their features, in the order of storage."""
        places = self.places[rows]
        order = np.lexsort((places["row"], places["segment"]))
        for start in range(0, len(order), size):
            positions = order[start : start + size]
            yield positions, self._segments.features(places[positions])

    def thumbnail(self, row: int) -> bytes:
        return bytes(self._segments.thumbnails(self.contents.slice(row, 1))[0])

    def id_of(self, row: int) -> str:
        return self.ids[row].tobytes().hex()

    def files_of(self, row: int) -> np.ndarray:
        """Return the positions of a content's files, by path."""
        order, starts = self.files_by_row
        return order[starts[row] : starts[row + 1]]

    def path_of(self, file: int) -> str:
        ends, data = self.address_bytes
        return str(data[ends[file] : ends[file + 1]], *_FILE_NAMES)

    def paths_of(self, rows: np.ndarray, mask: np.ndarray | None = None) -> list[list[str]]:
        """Return the paths of each content's files, of those that the mask flags."""
        order, starts = (values.data for values in self.files_by_row)
        groups = (order[starts[row] : starts[row + 1]] for row in rows.tolist())
        return [[self.path_of(f) for f in files if mask is None or mask[f]] for files in groups]

    def rows_starting(self, digits: str) -> list[int]:
        return [row for row in self._lookup.starting_with(digits) if self.live[row]]

    def find_row(self, id: str) -> int | None:
        """Return the row of the indexed content with this id or unique prefix, if any."""
        if len(rows := self.rows_starting(id)) > 1:
            raise UnknownIdError(f"{len(rows)} ids start with {id}: give more of it")
        return rows[0] if rows else None

    def find_rows(self, ids: Sequence[str]) -> list[int | None]:
        """Return `find_row` of each id. Many whole ids are joined in one pass."""
        if len(ids) <= _FEW_IDS or {*map(len, ids)} != {32}:
            return [*map(self.find_row, ids)]
        live = np.flatnonzero(self.live)
        found = index_in(pa.array(map(bytes.fromhex, ids), ID), id_column(self.ids[live]))
        return [row if row >= 0 else None for row in np.append(live, -1)[found].tolist()]

    def row_of(self, id: str) -> int:
        text = id.strip().lower()
        if not _ID.fullmatch(text):
            raise UnknownIdError(
                f"{id!r} is no id: an id has {MIN_ID_DIGITS} to 32 hexadecimal digits"
            )
        if (row := self.find_row(text)) is None:
            raise UnknownIdError(f"no image has the id {id} in version {self.manifest.version}")
        return row

    @cached_property
    def files_by_row(self) -> tuple[np.ndarray, np.ndarray]:
        """The files in the order of their rows, and where each row's start among those."""
        # Sorting one integer is several times quicker than a stable sort by row.
        keys = (self.rows_of_files.astype(np.int64) << 32) | np.arange(len(self.rows_of_files))
        return np.sort(keys) & 0xFFFFFFFF, np.concatenate([[0], np.cumsum(self.file_counts)])

    @cached_property
    def address_bytes(self) -> tuple[memoryview, memoryview]:
        """Where each of `addresses` starts, and their bytes. Arrow's scalars are slow to make."""
        _, ends, data = self.addresses.buffers()
        return memoryview(ends).cast("B").cast("q")[self.addresses.offset :], memoryview(data)


def _read_by_search(bundle: Bundle) -> list[str]:
    keys = bundle.object_keys()
    if bundle.folder.startswith("segments/"):
        return [key for key in keys if not key.endswith((".json", ".parquet"))]
    return keys
