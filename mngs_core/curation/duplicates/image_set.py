"""The images under comparison, in a form that can be sent to a worker."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
from PIL import Image

from mngs_core.search.collection import Collection
from mngs_core.search.originals import read_original, source_roots
from mngs_core.store.segments import read_thumbnails, thumbnail_keys
from mngs_core.store.storage import open_storage
from mngs_core.store.storage.base import Bytes

_OF_CONTENTS = (
    *("id", "segment", "thumbnail_start", "thumbnail_size", "thumbnail_checksum"),
    *("width", "height", "format", "captured"),
)
_OF_FILES = ("source", "path", "container", "position", "size", "stamp", "modified")


class IndexRefs(NamedTuple):
    """Where an index keeps its thumbnails, and where its sources lie."""

    location: str
    segments: list[str]
    """The key of each one's thumbnails: whole records would take a job longer to send."""
    roots: dict[str, str]


@dataclass(frozen=True, eq=False)
class ImageSet:
    """Contents of one or two indexes, numbered from 0. Whoever holds it can read the images."""

    shelves: tuple[IndexRefs, ...]
    contents: pa.Table
    """With a ``shelf`` column, and the columns of each content's oldest file."""

    @classmethod
    def of(cls, *choices: tuple[Collection, np.ndarray]) -> Self:
        """These rows of each collection, end to end."""
        tables, shelves = [], []
        for number, (collection, rows) in enumerate(choices):
            table = collection.contents.select(_OF_CONTENTS).take(rows)
            table = table.append_column("shelf", pa.array(np.full(len(rows), number, np.int8)))
            files = collection.files.select(_OF_FILES).take(_oldest_files(collection)[rows])
            tables.append(
                pa.table([*table.columns, *files.columns], [*table.schema.names, *_OF_FILES])
            )
            manifest = collection.manifest
            roots = source_roots(manifest)
            shelves.append(
                IndexRefs(collection.storage.location, thumbnail_keys(manifest.segments), roots)
            )
        contents = pa.concat_tables(tables).combine_chunks()
        neutral = pa.array(np.zeros(len(contents), np.int64))
        return cls(tuple(shelves), contents.append_column("preference", neutral))

    def with_preference(self, preference: np.ndarray) -> Self:
        """Return the set with an integer for each image. Of two versions, the lower is kept."""
        at = self.contents.schema.get_field_index("preference")
        column = pa.array(preference, pa.int64())
        return replace(self, contents=self.contents.set_column(at, "preference", column))

    def __len__(self) -> int:
        return len(self.contents)

    def take(self, numbers: Sequence[int] | np.ndarray) -> Self:
        """With only the segments that these images lie in."""
        contents = self.contents.take(numbers)
        on_shelf, segments = contents["shelf"].to_numpy(), contents["segment"].to_numpy().copy()
        shelves = []
        for number, shelf in enumerate(self.shelves):
            own = on_shelf == number
            used, segments[own] = np.unique(segments[own], return_inverse=True)
            shelves.append(shelf._replace(segments=[shelf.segments[at] for at in used]))
        return type(self)(tuple(shelves), contents.set_column(1, "segment", pa.array(segments)))

    def thumbnails(self) -> list[Bytes]:
        found: dict[int, Bytes] = {}
        for number, (location, segments, _) in enumerate(self.shelves):
            own = np.flatnonzero(self.contents["shelf"].to_numpy() == number)
            storage = open_storage(location, cached=True)
            read = read_thumbnails(storage, segments, self.contents.take(own))
            found.update(zip(own.tolist(), read, strict=True))
        return [found[number] for number in range(len(self))]

    def original(self, number: int, longest_side: int) -> Image.Image | None:
        """The image from its source, unless that is out of reach or has changed."""
        row = self.contents.slice(number, 1)
        root = self.shelves[row["shelf"][0].as_py()].roots[row["source"][0].as_py()]
        return read_original(root, row, longest_side)


def file_times(files: pa.Table) -> np.ndarray:
    """When each file was last changed; one that does not say counts as the newest."""
    return files["modified"].cast("int64").fill_null(2**62).to_numpy()


def _oldest_files(collection: Collection) -> np.ndarray:
    newest_first = np.argsort(file_times(collection.files), kind="stable")[::-1]
    oldest = np.zeros(len(collection.live), np.int64)
    oldest[collection.rows_of_files[newest_first]] = newest_first
    return oldest
