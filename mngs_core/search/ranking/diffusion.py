"""Diffusion from a query's nearest contents, over the graph among those around it.

The edge to a content's r-th neighbour has the strength a = 1 / (1 + r / FADING). With A those
strengths, the weights are W = A * A' + ONE_WAY (A + A'), elementwise, and D holds the degrees;
edges that leave the region count in D alone. The result solves

    (D - DAMPING W) u = sqrt(D) y

for the seeds y. That is manifold ranking (Zhou et al., 2003) divided by the root of the degree,
which keeps the hubs of the graph from answering every query.
"""

import math

import numpy as np

from mngs_core._jit import jit_entry
from mngs_core.search.ann.knn_graph import NEIGHBOURS

FADING = 4.0
ONE_WAY = 0.1
DAMPING = 0.99
# Conjugate gradients, stopped early: each step reaches one edge further.
STEPS = 10
# By rank from 1, after a 0 for no edge.
_STRENGTHS = np.append(0, 1 / (1 + np.arange(NEIGHBOURS) / FADING)).astype(np.float32)


def diffuse(
    keys: np.ndarray, neighbours: np.ndarray, seeds: np.ndarray, steps: int = STEPS
) -> np.ndarray:
    """Solve for u in a region, from its contents' `keys`, their neighbours' keys, and float32 y."""
    positions = np.empty(neighbours.shape, np.int32)
    _locate(keys, neighbours, np.full(8 << len(keys).bit_length(), -1, np.int32), positions)
    vectors = np.zeros((5, len(keys)), np.float32)
    ends, weights = np.empty((neighbours.size, 2), np.uint32), np.empty(neighbours.size, np.float32)
    count = _list_edges(positions, ends, weights, vectors[1])
    _solve(ends[:count], weights[:count], seeds, steps, vectors)
    return vectors[0]


@jit_entry
def _locate(
    keys: np.ndarray, neighbours: np.ndarray, table: np.ndarray, positions: np.ndarray
) -> None:
    """Find each neighbour's position among the `keys`, or -1. Keys are hashes already."""
    mask = np.uint64(len(table) - 1)
    for i in range(len(keys)):
        slot = np.uint64(keys[i]) & mask
        while table[slot] >= 0:
            slot = (slot + np.uint64(1)) & mask
        table[slot] = i
    for i in range(len(keys)):
        for rank in range(NEIGHBOURS):
            key = neighbours[i, rank]
            slot = np.uint64(key) & mask
            # One branch, and rarely taken: whether a key is there cannot be predicted.
            while (table[slot] >= 0) & (keys[np.uint64(max(table[slot], 0))] != key):
                slot = (slot + np.uint64(1)) & mask
            positions[i, rank] = table[slot]


@jit_entry
def _list_edges(
    positions: np.ndarray, ends: np.ndarray, weights: np.ndarray, degrees: np.ndarray
) -> int:
    """Fill in each edge once, and the degrees; return the number of edges."""
    count = 0
    for rank in range(NEIGHBOURS):
        strength = _STRENGTHS[rank + 1]
        # With the rank outermost, successive edges have different ends, and do not wait in turn.
        for i in range(len(positions)):
            j = positions[i, rank]
            other, answer = np.uint64(max(j, 0)), np.int32(0)
            for back in range(NEIGHBOURS):
                answer = np.int32(answer + (back + 1) * (positions[other, back] == np.int32(i)))
            inside = (j >= 0) & (j != i)
            returned = _STRENGTHS[np.uint64(inside * answer)]
            weight = strength * returned + np.float32(ONE_WAY) * (strength + returned)
            degrees[i] += weight
            degrees[other] += weight * np.float32(inside & (answer == 0))
            ends[count, 0], ends[count, 1], weights[count] = i, other, weight
            count += inside & ((answer == 0) | (i < j))
    return count


@jit_entry
def _solve(
    ends: np.ndarray, weights: np.ndarray, seeds: np.ndarray, steps: int, vectors: np.ndarray
) -> None:
    """Run conjugate gradients with D as the preconditioner."""
    u, degrees, residual = vectors[0], vectors[1], vectors[2]
    direction, spread, size = vectors[3], vectors[4], np.float32(0)
    for i in range(len(u)):
        residual[i] = math.sqrt(degrees[i]) * seeds[i]
        direction[i] = residual[i] / degrees[i]
        size += residual[i] * direction[i]
    for _ in range(steps):
        if size < 1e-14:
            break
        for i in range(len(u)):
            spread[i] = 0
        for edge in range(len(weights)):
            one, other = ends[edge, 0], ends[edge, 1]
            spread[one] += weights[edge] * direction[other]
            spread[other] += weights[edge] * direction[one]
        curvature = np.float32(0)
        for i in range(len(u)):
            spread[i] = degrees[i] * direction[i] - np.float32(DAMPING) * spread[i]
            curvature += spread[i] * direction[i]
        length, earlier, size = size / curvature, size, np.float32(0)
        for i in range(len(u)):
            u[i] += length * direction[i]
            residual[i] -= length * spread[i]
            spread[i] = residual[i] / degrees[i]
            size += residual[i] * spread[i]
        turn = size / earlier
        for i in range(len(u)):
            direction[i] = spread[i] + turn * direction[i]
