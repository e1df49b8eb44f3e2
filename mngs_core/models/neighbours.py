"""Exact nearest neighbours, found a block at a time, and the sparse graph that they make.

To spread the search: call `nearest` for each block of rows against each block of candidates,
`merge` the results for one block of rows, and `stack` the merged blocks. A row is its own
candidate, so ask for one more than the graph should have; `graph` drops it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from scipy.sparse import csr_array

BLOCK_ROWS = 1024
# Relative to the squared lengths, this is above float64's rounding and below one grey level.
_SAME = 1e-12


@dataclass(frozen=True)
class Neighbours:
    """Each row's nearest candidates, nearest first; of equally near ones, the lowest number."""

    indices: np.ndarray
    """(n_rows, k), int64."""
    distances: np.ndarray
    """(n_rows, k), float32: squared Euclidean, and exactly 0 between copies."""


def nearest(rows: np.ndarray, candidates: np.ndarray, k: int, offset: int = 0) -> Neighbours:
    """Find each row's `k` nearest `candidates` (all, if fewer), numbered from `offset`.

    Either may be of any length, and mapped or in Zarr: they are read in slices.
    """
    parts = []
    for top in range(0, max(rows.shape[0], 1), BLOCK_ROWS):
        block = np.asarray(rows[top : top + BLOCK_ROWS], np.float64)
        found = []
        for start in range(0, candidates.shape[0], BLOCK_ROWS):
            distances = _squared_distances(block, candidates[start : start + BLOCK_ROWS])
            found.append(_best(offset + start + np.arange(distances.shape[1]), distances, k))
        parts.append(merge(found, k))
    return stack(parts)


def merge(parts: Sequence[Neighbours], k: int) -> Neighbours:
    """Keep the `k` nearest overall, from results for the same rows and disjoint candidates."""
    indices = np.hstack([part.indices for part in parts])
    return _best(indices, np.hstack([part.distances for part in parts]), k)


def stack(parts: Sequence[Neighbours]) -> Neighbours:
    """Join the results for consecutive blocks of rows."""
    return Neighbours(
        np.vstack([part.indices for part in parts]), np.vstack([part.distances for part in parts])
    )


def graph(neighbours: Neighbours, one_way_weight: float = 1.0) -> csr_array:
    """Build the symmetric graph W of a collection, from its neighbours within itself.

    An edge that both ends chose weighs 1, and any other `one_way_weight`; then the weights are
    scaled to a mean of 1. The default gives the usual 0/1 graph.
    """
    from scipy.sparse import csr_array

    n, k = neighbours.indices.shape
    keep = neighbours.indices != np.arange(n)[:, None]
    # A row with many copies may be missing from its own list; it then loses its last entry.
    keep[keep.all(1), -1] = False
    chosen = csr_array(
        (np.ones(n * (k - 1), np.float32), neighbours.indices[keep], np.arange(n + 1) * (k - 1)),
        shape=(n, n),
    )
    edges = (chosen + chosen.T).tocsr()
    edges.data[edges.data == 1] = 2 * one_way_weight
    edges.eliminate_zeros()
    if edges.nnz:
        edges.data /= edges.data.mean()
    return edges


def _squared_distances(rows: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    # In float32 the cancellation would hide copies, and make the order depend on the blocks.
    candidates = np.asarray(candidates, np.float64)
    lengths = np.vecdot(rows, rows)[:, None] + np.vecdot(candidates, candidates)
    distances = rows @ candidates.T
    distances *= -2
    distances += lengths
    lengths *= _SAME
    distances[distances <= lengths] = 0
    return distances.astype(np.float32)


def _best(indices: np.ndarray, distances: np.ndarray, k: int) -> Neighbours:
    # Nonnegative floats sort as their bits do, so one integer orders by distance, then number.
    keys = distances.view(np.int32).astype(np.int64)
    keys <<= 32
    keys |= indices
    if k < keys.shape[1]:
        keys.partition(k - 1, axis=1)
    keys = np.sort(keys[:, :k], axis=1)
    return Neighbours(keys & 0xFFFFFFFF, (keys >> 32).astype(np.int32).view(np.float32))
