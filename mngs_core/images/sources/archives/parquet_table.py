"""Read a Parquet file in batches of bounded size, however far its encodings unpack."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from mngs_core.images.sources.archives.members import MAX_RATIO, check_unpacked
from mngs_core.images.sources.columns import holds_bytes, plain_values
from mngs_core.images.sources.ranges import naming_damage

_BATCH_BYTES, _BATCH_ROWS = 16 << 20, 1024
# The size of a batch in which every value is as long as the longest may be.
_WORST_BATCH_BYTES = 128 << 20
# Any value takes about this much once it is read, though a run of them is stored in a few bits.
_VALUE_BYTES = 8
# Metadata stays in memory for the whole run, in several copies. Images only pass through.
METADATA_WEIGHT = 8
_PROBE_BYTES = 1 << 20
# A chunk of at most so many files, of at least this stored size, is mostly its dictionary.
_FEW_FILES, _FILE_BYTES = 1024, 1024


def naming_parquet_damage() -> contextlib.AbstractContextManager[None]:
    return naming_damage(pa.ArrowNotImplementedError, OverflowError)


class ParquetTable:
    """An open Parquet file. A *leaf* is a stored column, such as ``image.bytes`` of ``image``."""

    def __init__(self, file: BinaryIO, size: int) -> None:
        self._file, self._size = file, size
        self._reader = self._open()
        self._info = self._reader.metadata
        self.schema: pa.Schema = self._reader.schema_arrow
        if len(set(self.schema.names)) < len(self.schema.names):
            raise ValueError("two columns have the same name")
        self.group_rows = [
            self._info.row_group(i).num_rows for i in range(self._info.num_row_groups)
        ]
        self._encoded_readers: dict[int, pq.ParquetFile] = {}
        self._longest: dict[tuple[int, int], int] = {}

    def check(self, columns: Sequence[str]) -> None:
        """Raise `ImageError` if these columns unpack to more than a container may.

        A dictionary holds a value once, so the sizes in the footer do not tell.
        """
        weights = {
            (group, leaf): 1 if holds_bytes(self.schema.field(name).type) else METADATA_WEIGHT
            for name in columns
            for leaf in self._leaves([name])
            for group in range(len(self.group_rows))
        }
        total = sum(weight * self._stated_bytes(*at) for at, weight in weights.items())
        check_unpacked(total, self._size)
        for at, weight in sorted(weights.items()):  # in the file's order
            if not self._is_worth_probing(*at):
                continue
            chunk = self._chunk(*at)
            # Counting takes a pass over the leaf, which is spared where the most is harmless.
            most = weight * chunk.num_values * self._longest_value(*at)
            is_harmless = most <= MAX_RATIO // 2 * chunk.total_compressed_size
            total += most if is_harmless else weight * self._dictionary_bytes(*at)
            check_unpacked(total, self._size)

    def batches(self, columns: Sequence[str], group: int | None = None) -> Iterator[pa.RecordBatch]:
        """Yield the rows of one row group, or of all. Call `check` first."""
        leaves = self._leaves(columns)
        for at in range(len(self.group_rows)) if group is None else [group]:
            usual = sum(self._stated_bytes(at, leaf) for leaf in leaves)
            worst = sum(self._chunk(at, n).num_values * self._longest_value(at, n) for n in leaves)
            share = min(_BATCH_BYTES / max(usual, 1), _WORST_BATCH_BYTES / max(worst, 1))
            rows = max(1, min(int(share * self.group_rows[at]), _BATCH_ROWS))
            yield from self._reader.reader.iter_batches(rows, [at], leaves, use_threads=False)

    def metadata_columns(self, without: Sequence[str] = ()) -> list[str]:
        return [
            field.name
            for field in self.schema
            if field.name not in without
            and not holds_bytes(field.type)
            and not field.name.startswith("__index_level_")
        ]

    def metadata_rows(
        self, batch: pa.RecordBatch, columns: Sequence[str]
    ) -> list[dict[str, object]]:
        """Return the values of these columns in each row, without the missing ones."""
        values = {name: plain_values(batch[name]) for name in columns}
        for name, classes in self._class_names().items():
            if name in values and pa.types.is_integer(batch[name].type):
                known: dict[object, str] = dict(enumerate(classes))
                values.setdefault(f"{name}_name", [known.get(number) for number in values[name]])
        return [
            {name: column[row] for name, column in values.items() if column[row] is not None}
            for row in range(batch.num_rows)
        ]

    def _class_names(self) -> dict[str, list[str]]:
        """Hugging Face stores a label as a number, and the names in the schema."""
        with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError):
            features = json.loads(self.schema.metadata[b"huggingface"])["info"]["features"]
            return {
                column: list(feature["names"])
                for column, feature in features.items()
                if isinstance(feature, dict) and "names" in feature
            }
        return {}

    def _open(self, **options: object) -> pq.ParquetFile:
        # A buffer size makes the reader stream pages, where it would load a whole column chunk.
        return pq.ParquetFile(self._file, buffer_size=1 << 20, pre_buffer=False, **options)

    def _leaves(self, columns: Sequence[str]) -> list[int]:
        paths = self._reader.reader.column_paths
        return [leaf for leaf, path in enumerate(paths) if path[0] in columns]

    def _chunk(self, group: int, leaf: int) -> pq.ColumnChunkMetaData:
        return self._info.row_group(group).column(leaf)

    def _stated_bytes(self, group: int, leaf: int) -> int:
        chunk, width = self._chunk(group, leaf), self._info.schema.column(leaf).length
        return int(chunk.total_uncompressed_size + chunk.num_values * max(width, _VALUE_BYTES))

    def _is_worth_probing(self, group: int, leaf: int) -> bool:
        """Whether to read a chunk's dictionary ahead, where that would read most images twice.

        Any other chunk is read in batches that are safe even if it is one value, repeated.
        """
        chunk, column = self._chunk(group, leaf), self._info.schema.column(leaf)
        if chunk.physical_type != "BYTE_ARRAY" or not chunk.has_dictionary_page:
            return False
        count, is_flat = chunk.num_values, not column.max_repetition_level
        is_few_files = count <= min(_FEW_FILES, chunk.total_compressed_size // _FILE_BYTES)
        is_minor = count * chunk.total_uncompressed_size <= self._size // len(self.group_rows)
        return not (is_minor or (is_few_files and is_flat and column.logical_type.type == "NONE"))

    def _longest_value(self, group: int, leaf: int) -> int:
        """Return the most bytes that a value may take without being stored again."""
        chunk = self._chunk(group, leaf)
        repeats_previous = "DELTA_BYTE_ARRAY" in chunk.encodings
        if repeats_previous or not self._is_worth_probing(group, leaf):
            is_shared = chunk.physical_type == "BYTE_ARRAY" and chunk.has_dictionary_page
            return int(chunk.total_uncompressed_size) if repeats_previous or is_shared else 0
        if (group, leaf) not in self._longest:
            # The first value comes with the whole dictionary.
            rows = _PROBE_BYTES * self.group_rows[group] // self._stated_bytes(group, leaf) + 1
            pieces = (one.dictionary for one in self._encoded(group, leaf, rows))
            first = next(filter(len, pieces), None)
            self._longest[group, leaf] = pc.max(pc.binary_length(first)).as_py() if first else 0
        return self._longest[group, leaf]

    def _dictionary_bytes(self, group: int, leaf: int) -> int:
        pieces = self._encoded(group, leaf, 1 << 16)
        lengths = (pc.binary_length(one.dictionary).take(one.indices) for one in pieces)
        return sum(pc.sum(some, min_count=0).as_py() for some in lengths)

    def _encoded(self, group: int, leaf: int, rows: int) -> Iterator[pa.DictionaryArray]:
        """Yield a leaf's values as indices into its dictionary, which is not unpacked."""
        if leaf not in self._encoded_readers:
            self._encoded_readers[leaf] = self._open(metadata=self._info, read_dictionary=[leaf])
        reader = self._encoded_readers[leaf].reader
        for batch in reader.iter_batches(rows, [group], [leaf], use_threads=False):
            values = batch.column(0)
            while values.type.num_fields or isinstance(values, pa.ExtensionArray):
                if isinstance(values, pa.ExtensionArray):
                    values = values.storage
                else:
                    values = values.field(0) if pa.types.is_struct(values.type) else values.values
            yield values if pa.types.is_dictionary(values.type) else values.dictionary_encode()
