"""The images under comparison, in a form that can be sent to a worker."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from mngs_core.search.collection import Collection
from mngs_core.search.originals import read_unchanged, source_roots
from mngs_core.store.segments import read_thumbnails, thumbnail_keys
from mngs_core.store.storage import open_storage
from mngs_core.store.storage.base import Bytes

COARSE_LEVEL = "coarse_level"
"""The column that `find_candidates` adds: each image's `GreyPyramid.coarse_level`."""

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

    indexes: tuple[IndexRefs, ...]
    contents: pa.Table
    """With an ``index`` column, and the columns of each content's oldest file."""

    @classmethod
    def of(cls, *choices: tuple[Collection, np.ndarray]) -> Self:
        """Take these rows of each collection, end to end."""
        tables, indexes = [], []
        for number, (collection, rows) in enumerate(choices):
            table = collection.contents.select(_OF_CONTENTS).take(rows)
            table = table.append_column("index", pa.array(np.full(len(rows), number, np.int8)))
            files = collection.files.select(_OF_FILES).take(_oldest_files(collection)[rows])
            tables.append(
                pa.table([*table.columns, *files.columns], [*table.schema.names, *_OF_FILES])
            )
            manifest = collection.manifest
            roots = source_roots(manifest)
            indexes.append(
                IndexRefs(collection.storage.location, thumbnail_keys(manifest.segments), roots)
            )
        contents = pa.concat_tables(tables).combine_chunks()
        neutral = pa.array(np.zeros(len(contents), np.int64))
        contents = contents.append_column("preference", neutral).append_column("tie_break", neutral)
        return cls(tuple(indexes), contents)

    def with_preference(self, preference: np.ndarray, tie_break: np.ndarray | None = None) -> Self:
        """Return the set with integers for each image. Of two versions, the lower is kept.

        `preference` outranks all else. `tie_break` counts after quality and before the file's age.
        """
        contents = self.contents
        for name, values in (("preference", preference), ("tie_break", tie_break)):
            if values is not None:
                at = contents.schema.get_field_index(name)
                contents = contents.set_column(at, name, pa.array(values, pa.int64()))
        return replace(self, contents=contents)

    def __len__(self) -> int:
        return len(self.contents)

    @cached_property
    def identities(self) -> np.ndarray:
        """uint8 (n, 24): each image's id and its thumbnail's checksum."""
        ids = np.array(self.contents["id"].to_numpy(), "S16").view(np.uint8).reshape(-1, 16)
        checksums = self.contents["thumbnail_checksum"].to_numpy().astype(np.uint64)
        return np.hstack([ids, checksums.view(np.uint8).reshape(-1, 8)])

    def take(self, numbers: Sequence[int] | np.ndarray) -> Self:
        """Return these images, with only the segments that they lie in."""
        contents = self.contents.take(numbers)
        in_index, segments = contents["index"].to_numpy(), contents["segment"].to_numpy().copy()
        indexes = []
        for number, refs in enumerate(self.indexes):
            own = in_index == number
            used, segments[own] = np.unique(segments[own], return_inverse=True)
            indexes.append(refs._replace(segments=[refs.segments[at] for at in used]))
        return type(self)(tuple(indexes), contents.set_column(1, "segment", pa.array(segments)))

    def thumbnails(self) -> list[Bytes]:
        found: dict[int, Bytes] = {}
        for number, (location, segments, _) in enumerate(self.indexes):
            own = np.flatnonzero(self.contents["index"].to_numpy() == number)
            storage = open_storage(location, cached=True)
            read = read_thumbnails(storage, segments, self.contents.take(own))
            found.update(zip(own.tolist(), read, strict=True))
        return [found[number] for number in range(len(self))]

    def read_source(self, number: int) -> bytes | None:
        """Return an image's file, unless that is out of reach or has changed."""
        row = self.contents.slice(number, 1)
        root = self.indexes[row["index"][0].as_py()].roots[row["source"][0].as_py()]
        return read_unchanged(root, row)


def file_times(files: pa.Table) -> np.ndarray:
    """Return when each file was last changed; one that does not say counts as the newest."""
    return files["modified"].cast("int64").fill_null(2**62).to_numpy()


def _oldest_files(collection: Collection) -> np.ndarray:
    newest_first = np.argsort(file_times(collection.files), kind="stable")[::-1]
    oldest = np.zeros(len(collection.live), np.int64)
    oldest[collection.rows_of_files[newest_first]] = newest_first
    return oldest
