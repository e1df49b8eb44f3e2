"""Turn ranked rows into hits. Done row by row in Python, this took a quarter of a search."""

import sys
from itertools import repeat
from typing import Any

import numpy as np

from mngs_core._jit import jit_entry, prefetch
from mngs_core.search.ann.intrinsics import address_of, pointer
from mngs_core.search.collection import Collection
from mngs_core.search.hits import Hit
from mngs_core.search.ranking.exact import Ranked
from mngs_core.store.storage import locate_index

_FILE_NAMES = sys.getfilesystemencoding(), sys.getfilesystemencodeerrors()
_DIGITS = np.frombuffer(b"0123456789abcdef", np.uint8)
_ID_BYTES = 16
# In bytes. A longer one takes the slow way.
_LONGEST_PATH = 400


class HitMaker:
    def __init__(self, collection: Collection) -> None:
        self._collection = collection
        self._views = tuple(view.name for view in collection.manifest.views)
        ends, data = map(np.asarray, collection.address_bytes)
        files = *collection.files_by_row, ends, data
        self._columns = collection.ids, collection.clusters, *files

    def make(
        self, ranked: Ranked, mask: np.ndarray | None, asked: list[str | None]
    ) -> list[list[Hit]]:
        """Return each query's hits. Of files with equal bytes, the one that it `asked` leads."""
        rows, table = ranked
        length, clusters = rows.shape[1], np.empty(rows.size, np.int32)
        text = np.empty(rows.size * (2 * _ID_BYTES + 2 + _LONGEST_PATH), np.uint8)
        size = _gather(rows, *self._columns, text, clusters)
        words = str(text.data[:size], *_FILE_NAMES).split("\0")
        paths, others = words[1::2], [()] * rows.size
        for at in range(0 if all(paths) else rows.size):
            if not paths[at]:
                paths[at], others[at] = self._paths(rows.flat[at], mask, asked[at // length])
        lines = table.reshape(rows.size, table.shape[2]).tolist()
        scores = [line.pop(0) for line in lines]
        by_view = map(dict, map(zip, repeat(self._views), lines))
        hits = list(map(Hit, paths, words[::2], scores, clusters.tolist(), by_view, others))  # noqa: B912
        return [hits[number * length : (number + 1) * length] for number in range(len(rows))]

    def _paths(self, row: int, mask: np.ndarray | None, asked: str | None) -> tuple[str, Any]:
        [paths] = self._collection.paths_of(np.array([row]), mask)
        first = asked and locate_index(asked)
        paths.sort(key=lambda path: (path != first, path))
        return paths[0], tuple(paths[1:])


@jit_entry
def _gather(
    rows: np.ndarray,
    ids: np.ndarray,
    all_clusters: np.ndarray,
    files: np.ndarray,
    first_files: np.ndarray,
    ends: np.ndarray,
    data: np.ndarray,
    text: np.ndarray,
    clusters: np.ndarray,
) -> int:
    """Write the rows' ids and paths, each followed by a zero, and their clusters.

    Return the text's size. It leaves out a path that is too long, holds a zero, or is not its row's
    only one.
    """
    flat, spans = pointer(address_of(rows), np.int32), np.empty((rows.size, 2), np.int64)
    for i in range(rows.size):
        file, clusters[i] = files[first_files[flat[i]]], all_clusters[flat[i]]
        start, length = address_of(data) + ends[file], ends[file + 1] - ends[file]
        alone = first_files[flat[i] + 1] == first_files[flat[i]] + 1
        spans[i, 0], spans[i, 1] = start, length * (alone & (length <= _LONGEST_PATH))
        prefetch(start)
        prefetch(address_of(ids) + _ID_BYTES * flat[i])
    size = 0
    for i in range(rows.size):
        id, out = (
            pointer(address_of(ids) + _ID_BYTES * flat[i], np.uint8),
            pointer(address_of(text) + size, np.uint8),
        )
        for j in range(_ID_BYTES):
            out[2 * j], out[2 * j + 1] = _DIGITS[id[j] >> 4], _DIGITS[id[j] & 15]
        path, length, zeros = pointer(spans[i, 0], np.uint8), spans[i, 1], 0
        for j in range(length):
            out[2 * _ID_BYTES + 1 + j] = path[j]
            zeros += path[j] == 0
        length = 0 if zeros else length
        out[2 * _ID_BYTES] = out[2 * _ID_BYTES + 1 + length] = 0
        size += 2 * _ID_BYTES + 2 + length
    return size
