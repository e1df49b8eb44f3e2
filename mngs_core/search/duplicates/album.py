"""The pictures under comparison, in a form that can be sent to a worker."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from mngs_core.search.collection import Collection
from mngs_core.store.manifest import Segment
from mngs_core.store.segments import SegmentReader
from mngs_core.store.storage import Bytes, open_storage

_COLUMNS = (
    *("segment", "thumbnail_start", "thumbnail_size", "thumbnail_checksum"),
    *("width", "height", "format", "captured"),
)


@dataclass(frozen=True, eq=False)
class Album:
    """Contents of one or two indexes, numbered from 0. Whoever holds it can read the thumbnails."""

    indexes: tuple[tuple[str, tuple[Segment, ...]], ...]
    """The location and the segments of each index."""
    contents: pa.Table
    """With an ``index`` column that counts through `indexes`."""

    @classmethod
    def of(cls, *choices: tuple[Collection, np.ndarray]) -> Self:
        """These rows of each collection, end to end."""
        tables = [
            collection.contents.select(_COLUMNS)
            .take(rows)
            .append_column("index", pa.array(np.full(len(rows), number, np.int8)))
            for number, (collection, rows) in enumerate(choices)
        ]
        indexes = tuple((one.storage.location, (*one.manifest.segments,)) for one, _ in choices)
        return cls(indexes, pa.concat_tables(tables).combine_chunks())

    def __len__(self) -> int:
        return len(self.contents)

    def take(self, numbers: Sequence[int] | np.ndarray) -> Self:
        return type(self)(self.indexes, self.contents.take(numbers))

    def column(self, name: str) -> np.ndarray:
        return self.contents[name].to_numpy()

    def thumbnails(self) -> list[Bytes]:
        found: dict[int, Bytes] = {}
        for number, (location, segments) in enumerate(self.indexes):
            own = np.flatnonzero(self.column("index") == number)
            reader = SegmentReader(open_storage(location, cached=True), segments, 0)
            found.update(zip(own.tolist(), reader.thumbnails(self.contents.take(own)), strict=True))
        return [found[number] for number in range(len(self))]
