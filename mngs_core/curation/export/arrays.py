"""An index's vectors and its similarity matrix as arrays, read a block of files at a time."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from mngs_core.errors import UsageError
from mngs_core.models.mngs import kernel
from mngs_core.search.collection import Collection
from mngs_core.search.searcher import Searcher
from mngs_core.store.bundle import Bundle
from mngs_core.store.manifest import Segment
from mngs_core.store.packing import Packing
from mngs_core.store.segments import SegmentReader, select_segments
from mngs_core.store.storage import open_storage
from mngs_core.views import is_learned

if TYPE_CHECKING:
    import dask.array

# Rows in memory at once. A square block of the similarity matrix is then 16 MiB.
BLOCK_ROWS = 2048


@dataclass(frozen=True, eq=False)
class StoredFeatures:
    """Where the features of some files lie. It is small, and a worker can read them with it."""

    location: str
    segments: list[Segment]
    places: np.ndarray
    packing: Packing

    @classmethod
    def of(cls, collection: Collection, rows: np.ndarray) -> Self:
        manifest = collection.manifest
        location, places = collection.storage.location, collection.places[rows]
        return cls(location, manifest.segments, places, manifest.packing)

    def blocks(self) -> list[Self]:
        """Cut the rows into blocks, each of which names only the segments that it reads."""
        blocks = []
        for start in range(0, len(self.places), BLOCK_ROWS):
            used, places = select_segments(self.segments, self.places[start : start + BLOCK_ROWS])
            blocks.append(replace(self, segments=used, places=places))
        return blocks

    def read(self) -> np.ndarray:
        storage = open_storage(self.location, cached=True)
        return SegmentReader(storage, self.segments, self.packing).features(self.places)


def best_vectors(index: Searcher) -> str:
    """Name the learned view of greatest weight, or else the model's codes."""
    learned = {name: weight for name, weight in index.weights.items() if is_learned(name)}
    return max(learned, key=learned.__getitem__, default="codes")


def view_columns(index: Searcher, name: str) -> slice:
    """Return the columns of one view among the features; ``features`` names them all."""
    bounds = np.cumsum([0, *(view.width for view in index.manifest.views)]).tolist()
    columns = {"features": slice(0, bounds[-1])}
    columns |= {view: slice(*bounds[at : at + 2]) for at, view in enumerate(index.views)}
    if name not in columns:
        raise UsageError(f"no vectors {name!r}; choose from codes, {', '.join(columns)}, none")
    return columns[name]


def read_vectors(index: Searcher, name: str, rows: np.ndarray) -> np.ndarray:
    """Return a view, the ``features`` or the ``codes`` of these contents, as float32 (n, width)."""
    if name == "codes":
        return index.collection.codes(rows)
    return index.collection.features(rows, view_columns(index, name)).astype(np.float32)


def similarity_block(
    stored_kernel: Bundle, left: StoredFeatures, right: StoredFeatures | None
) -> np.ndarray:
    """Return a block of S (eq. 9), as the fuse stage does. `right` is None on the diagonal."""
    fitted = stored_kernel.fields(open_storage(left.location, cached=True), kernel.Kernel)
    return kernel.similarity(fitted, left.read(), right.read() if right else None)


def lazy_features(index: Searcher, name: str) -> dask.array.Array:
    """Return a view, the ``features`` or the ``codes`` of every file, (n_files, width)."""
    import dask.array as da

    rows = index.collection.rows_of_files
    if name == "codes":
        return da.from_array(read_vectors(index, name, rows), chunks=(BLOCK_ROWS, -1))
    columns = view_columns(index, name)
    blocks, heights = _lazy_blocks(index)
    return da.map_blocks(
        lambda block: block[0].read()[:, columns].astype(np.float32),
        blocks,
        chunks=(heights, (columns.stop - columns.start,)),
        new_axis=1,
        meta=np.empty((0, 0), np.float32),
    )


def lazy_similarity(index: Searcher) -> dask.array.Array:
    """Return S for every pair of files, (n_files, n_files). Only the blocks used are computed."""
    import dask.array as da

    stored_kernel, (blocks, heights) = index.manifest.model.pieces["kernel"], _lazy_blocks(index)
    return da.blockwise(
        lambda left, right: similarity_block(stored_kernel, left[0], right[0]),
        "ij",
        *(blocks, "i", blocks, "j"),
        adjust_chunks={"i": heights, "j": heights},
        meta=np.empty((0, 0), np.float32),
    )


def _lazy_blocks(index: Searcher) -> tuple[dask.array.Array, tuple[int, ...]]:
    """Return an array with one `StoredFeatures` in each chunk, and their numbers of rows."""
    import dask.array as da

    blocks = StoredFeatures.of(index.collection, index.collection.rows_of_files).blocks()
    heights = tuple(len(block.places) for block in blocks)
    return da.from_array(np.array(blocks), chunks=1, name=False), heights
