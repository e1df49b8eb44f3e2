"""Turn ranked rows into hits. Done row by row in Python, this took a quarter of a search."""

import sys
from itertools import repeat

import numpy as np

from mngs_core._jit import jit_entry
from mngs_core.search.collection import Collection
from mngs_core.search.hits import Hit
from mngs_core.search.ranking.exact import Ranked
from mngs_core.store.storage import locate_index

_FILE_NAMES = sys.getfilesystemencoding(), sys.getfilesystemencodeerrors()
_DIGITS = np.frombuffer(b"0123456789abcdef", np.uint8)
_ID_BYTES = 16


class HitMaker:
    def __init__(self, collection: Collection) -> None:
        self._collection = collection
        self._views = tuple(view.name for view in collection.manifest.views)
        ends, data = map(np.asarray, collection.address_bytes)
        ids = collection.ids.view(np.uint8)
        self._columns = (
            ids,
            collection.clusters,
            *collection.files_by_row,
            ends,
            data.view(np.uint8),
        )

    def make(
        self, ranked: Ranked, mask: np.ndarray | None, asked: list[str | None]
    ) -> list[list[Hit]]:
        """Return each query's hits. Of files with equal bytes, the one that it `asked` leads."""
        rows, table = ranked
        length = rows.shape[1]
        text, clusters, several = _gather(rows, *self._columns)
        words = str(text, *_FILE_NAMES).split("\0")
        paths, others = words[1::2], [()] * rows.size
        for at in range(rows.size if several else 0):
            if not paths[at]:
                paths[at], others[at] = self._paths(rows.flat[at], mask, asked[at // length])
        lines = table.reshape(rows.size, table.shape[2])
        by_view = map(dict, map(zip, repeat(self._views), lines[:, 1:].tolist(), strict=False))
        columns = paths, words[:-1:2], lines[:, 0].tolist(), clusters.tolist(), by_view, others
        hits = list(map(Hit, *columns, strict=True))
        return [hits[number * length : (number + 1) * length] for number in range(len(rows))]

    def _paths(self, row: int, mask: np.ndarray | None, asked: str | None) -> tuple[str, tuple]:
        [paths], first = (
            self._collection.paths_of(np.array([row]), mask),
            asked and locate_index(asked),
        )
        paths.sort(key=lambda path: (path != first, path))
        return paths[0], tuple(paths[1:])


@jit_entry
def _gather(
    rows: np.ndarray,
    ids: np.ndarray,
    clusters: np.ndarray,
    files: np.ndarray,
    first_files: np.ndarray,
    ends: np.ndarray,
    data: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, bool]:
    """Return the rows' ids and paths, each followed by a zero, and their clusters.

    The path of a row with several files is left out, and so is one that holds a zero. The last
    result tells whether that happened.
    """
    flat, size, several = rows.ravel(), 0, False
    spans, found = np.empty((len(flat), 2), np.int64), np.empty(len(flat), np.int32)
    for i in range(len(flat)):
        file, found[i] = files[first_files[flat[i]]], clusters[flat[i]]
        alone = first_files[flat[i] + 1] == first_files[flat[i]] + 1
        spans[i, 0], spans[i, 1] = ends[file], alone * (ends[file + 1] - ends[file])
        size += 2 * _ID_BYTES + 2 + spans[i, 1]
    text, at = np.empty(size, np.uint8), np.uint64(0)
    for i in range(len(flat)):
        for byte in ids[flat[i]]:
            text[at], text[at + np.uint64(1)] = _DIGITS[byte >> 4], _DIGITS[byte & 15]
            at += np.uint64(2)
        text[at], least = 0, np.uint8(spans[i, 1] > 0)
        for j in range(spans[i, 1]):
            text[at + np.uint64(1 + j)] = byte = data[np.uint64(spans[i, 0] + j)]
            least = min(least, byte)
        at += np.uint64(1 + least * spans[i, 1])
        text[at], at, several = 0, at + np.uint64(1), several or not least
    return text[:at], found, several
