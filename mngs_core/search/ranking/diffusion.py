"""Diffusion from a query's nearest contents, over the graph among those around it.

The edge to a content's r-th neighbour has the strength a = 1 / (1 + r / FADING). With A those
strengths, the weights are W = A * A' + ONE_WAY (A + A'), elementwise, and D holds the degrees;
edges that leave the region count in D alone. The result solves

    (D - DAMPING W) u = sqrt(D) y

for the seeds y. That is manifold ranking (Zhou et al., 2003) divided by the root of the degree,
which keeps the hubs of the graph from answering every query.
"""

import math
from typing import Any

import numpy as np

from mngs_core._jit import jit_routine, prefetch
from mngs_core.search.ann.hash_table import get, new_table, put, slots
from mngs_core.search.ann.intrinsics import (
    SHORTS,
    add_product,
    address_of,
    find_short,
    keep_alive,
    pointer,
)
from mngs_core.search.ann.knn_graph import NEIGHBOURS, list_address

FADING = 4.0
ONE_WAY = 0.1
DAMPING = 0.99
# By rank, and 0 for no edge.
_STRENGTHS = np.pad(1 / (1 + np.arange(NEIGHBOURS) / FADING), (0, SHORTS + 1 - NEIGHBOURS))
_STRENGTHS = _STRENGTHS.astype(np.float32)
# The degree that a content's own edges give it if none is returned.
_OWN_DEGREE = np.float32(ONE_WAY * _STRENGTHS.sum())
# Slots for each key. In so empty a table, a lookup seldom has to try a second one.
_SPARSENESS = 7


@jit_routine
def diffuse(
    region: np.ndarray, ids: np.ndarray, graph: np.ndarray, seeds: np.ndarray, steps: int
) -> np.ndarray:
    """Solve for u among fewer than 2^15 rows. `graph` is `KnnGraph.layout`; `seeds` is float32."""
    positions = np.empty((len(region), SHORTS), np.int16)
    ends, weights = np.empty((positions.size, 2), np.uint16), np.empty(positions.size, np.float32)
    degrees = np.full(len(region), _OWN_DEGREE)
    count = _locate(region, ids, graph, positions, ends)
    count = _weigh(positions, ends, count, weights, degrees)
    return _solve(ends, weights, count, degrees, seeds, steps)


@jit_routine
def _locate(
    region: np.ndarray, ids: np.ndarray, graph: np.ndarray, positions: np.ndarray, edges: np.ndarray
) -> int:
    """Find each neighbour's position in the region, or -1.

    The edges that stay inside are listed as a position and a rank, and their number is returned.
    """
    lists, table = np.empty(len(region), np.int64), new_table(_SPARSENESS * len(region))
    by_key, count = slots(table), np.uint64(0)
    for i in range(len(region)):
        prefetch(address_of(ids) + ids.strides[0] * region[i])
    for i in range(len(region)):
        lists[i] = list_address(graph, np.int64(region[i]))
        key = pointer(address_of(ids) + ids.strides[0] * region[i], np.uint32)[0]
        put(by_key, np.int64(key), i)
        for rank in range(SHORTS):
            positions[i, rank] = -1
    # With the rank outermost, successive edges have different ends, and do not wait in turn.
    for rank in range(NEIGHBOURS):
        for i in range(len(region)):
            positions[i, rank] = j = get(by_key, np.int64(pointer(lists[i], np.uint32)[rank]))
            edges[count, 0], edges[count, 1] = i, rank
            count += np.uint64((j >= 0) & (j != i))
    keep_alive(table)
    return np.int64(count)  # type: ignore[return-value]


@jit_routine
def _weigh(
    positions: np.ndarray, edges: np.ndarray, count: int, weights: np.ndarray, degrees: np.ndarray
) -> int:
    """Replace `_locate`'s edges by their two ends, each edge once; return their number."""
    kept = np.uint64(0)
    for edge in range(count):
        i, rank = edges[edge, 0], edges[edge, 1]
        j = np.uint16(positions[i, rank])
        back = np.uint64(find_short(address_of(positions) + 2 * SHORTS * np.int64(j), np.int16(i)))
        strength, returned = _STRENGTHS[rank], _STRENGTHS[back]
        weights[kept] = strength * returned + np.float32(ONE_WAY) * (strength + returned)
        degrees[j] += strength * (returned + np.float32(ONE_WAY))
        edges[kept, 0], edges[kept, 1] = i, j
        kept += np.uint64((back == SHORTS) | (i < j))
    return np.int64(kept)  # type: ignore[return-value]


@jit_routine
def _solve(
    ends: np.ndarray, weights: np.ndarray, count: int, degrees: np.ndarray, seeds: Any, steps: int
) -> np.ndarray:
    """Run conjugate gradients with D as the preconditioner."""
    length, size = len(degrees), np.float32(0)
    u, spread = np.zeros(length, np.float32), np.zeros(length, np.float32)
    residual, direction = np.empty(length, np.float32), np.empty(length, np.float32)
    for i in range(length):
        residual[i] = math.sqrt(degrees[i]) * seeds[i]
        direction[i] = residual[i] / degrees[i]
        size = add_product(size, residual[i], direction[i])
    for _ in range(steps):
        if size < 1e-14:
            break
        for edge in range(count):
            one, other, weight = ends[edge, 0], ends[edge, 1], weights[edge]
            forth, back = weight * direction[other], weight * direction[one]
            spread[one] += forth
            spread[other] += back
        curvature = np.float32(0)
        for i in range(length):
            spread[i] = degrees[i] * direction[i] - np.float32(DAMPING) * spread[i]
            curvature = add_product(curvature, spread[i], direction[i])
        stride, earlier, size = size / curvature, size, np.float32(0)
        for i in range(length):
            u[i] += stride * direction[i]
            residual[i] -= stride * spread[i]
            spread[i] = residual[i] / degrees[i]
            size = add_product(size, residual[i], spread[i])
        turn = size / earlier
        for i in range(length):
            direction[i], spread[i] = spread[i] + turn * direction[i], 0
    return u
