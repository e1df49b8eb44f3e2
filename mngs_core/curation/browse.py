"""List the images of a version, and look up what it stores about one."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa

from mngs_core.search.collection import Collection
from mngs_core.search.file_properties import DESCRIPTIVE, file_properties
from mngs_core.search.marks import LABEL, TAG, Marks

_MAX_DESCRIBED = 20
_described = WeakKeyDictionary[Collection, pa.Table]()


@dataclass(frozen=True)
class ImageEntry:
    id: str
    path: str
    cluster: int
    file_count: int
    """The number of files with these bytes."""


@dataclass(frozen=True)
class File:
    path: str
    size: int
    modified: str | None
    metadata: dict[str, Any]


@dataclass(frozen=True)
class ImageDetails:
    id: str
    width: int
    height: int
    format: str
    captured: str | None
    cluster: int
    component: int
    file_count: int
    files: list[File]
    """The first of its `file_count` files."""
    properties: dict[str, Any]
    """Those that it has of ``camera``, ``keywords`` and so on. A sidecar's values come first."""


class ImageList(Sequence[ImageEntry]):
    """A list of images that builds only the entries that are read."""

    def __init__(self, collection: Collection, files: np.ndarray) -> None:
        self._collection, self._files = collection, files

    def __len__(self) -> int:
        return len(self._files)

    def __getitem__(self, position: Any) -> Any:
        collection, file = self._collection, self._files[position]
        if isinstance(position, slice):
            return ImageList(collection, file)
        row = collection.rows_of_files[file]
        cluster, count = int(collection.clusters[row]), int(collection.file_counts[row])
        return ImageEntry(collection.id_of(row), collection.path_of(file), cluster, count)


def list_images(collection: Collection, rows: np.ndarray, mask: np.ndarray) -> ImageList:
    """List each of `rows` by its first file in `mask`, and leave out rows that have none."""
    # Of repeated assignments to one row, the last stays.
    files = np.flatnonzero(mask)[::-1]
    first = np.full(len(collection.live), -1)
    first[collection.rows_of_files[files]] = files
    first = first[rows]
    return ImageList(collection, first[first >= 0])


def marked(marks: Marks, id: str) -> dict[str, Any]:
    """Return the label and the tags that people gave an image."""
    return {"label": min(marks.of(LABEL, id), default=None), "tags": sorted(marks.of(TAG, id))}


def image_details(collection: Collection, row: int, max_files: int) -> ImageDetails:
    names = ("width", "height", "format", "cluster", "component")
    values = {name: collection.contents[name][row].as_py() for name in names}
    positions = collection.files_of(row)
    files = [file_details(collection, position) for position in positions[:max_files].tolist()]
    found = properties_of(collection, positions[:_MAX_DESCRIBED].tolist())
    return ImageDetails(
        collection.id_of(row),
        **values,
        captured=found.pop("captured", None),
        file_count=len(positions),
        files=files,
        properties=found,
    )


def properties_of(collection: Collection, files: Sequence[int]) -> dict[str, Any]:
    """Return the descriptive properties that any of some identical files has, with ``captured``."""
    if collection not in _described:
        _described[collection] = file_properties(collection, (*DESCRIPTIVE, "captured"))
    described = _described[collection]
    # One that has a sidecar says more than one that has none.
    files = sorted(files, key=lambda file: not collection.files["metadata"][file].is_valid)
    return {
        name: known[0]
        for name in described.column_names
        if (known := [v for at in files if (v := described[name][at].as_py()) not in (None, [])])
    }


def file_details(collection: Collection, position: int) -> File:
    size, modified, metadata = (
        collection.files[name][position].as_py() for name in ("size", "modified", "metadata")
    )
    modified = modified and f"{modified.isoformat()}Z"
    return File(collection.path_of(position), size, modified, json.loads(metadata or "{}"))
