"""The compiled steps of the `manifold` ranking, each for several queries at once.

A row's *reach* says how strongly the diffusion connects it with a query, from 0 to 1.
"""

import math

import numpy as np

from mngs_core._jit import jit_entry, jit_routine
from mngs_core.search.ann.hash_table import get, new_table, put, slots
from mngs_core.search.ann.intrinsics import address_of, keep_alive, pointer
from mngs_core.search.ann.selection import make_entry, row_of, sort_least
from mngs_core.search.ranking.diffusion import diffuse

# A match leads, with its fused score, if it is the best, scores this much, or is this much
# nearer to 1 than the tenth best. That is where copies lie.
COPY_SCORE, COPY_DISTANCE = 0.9, 0.6
# What each of the best fused matches puts into the diffusion.
SEEDS = (1 / (1 + np.arange(10) / 2)).astype(np.float32)


@jit_routine
def _table_of(rows: np.ndarray, room: int) -> np.ndarray:
    """Return a hash table of the rows' positions, with room for more."""
    table = new_table(4 * (len(rows) + room))
    by_row = slots(table)
    for i in range(len(rows)):
        if rows[i] >= 0:
            put(by_row, np.int64(rows[i]), i)
    return table


@jit_entry
def find_reach(
    region: np.ndarray,
    best: np.ndarray,
    table: np.ndarray,
    ids: np.ndarray,
    graph: np.ndarray,
    steps: int,
    reach: np.ndarray,
    ceilings: np.ndarray,
) -> None:
    """Diffuse from the `best` rows, which are in order, and fill in a `DiffusionResult`."""
    seeds, ranks = np.empty(region.shape[1], np.float32), np.empty(region.shape[1], np.int32)
    for query in range(len(region)):
        last = table[query, min(len(SEEDS), best.shape[1]) - 1, 0]
        ceilings[query] = min(table[query, 0, 0], COPY_SCORE, 1 - COPY_DISTANCE * (1 - last))
        memory = _table_of(best[query], np.int64(0))
        by_row = slots(memory)
        for i in range(len(seeds)):
            ranks[i] = rank = get(by_row, np.int64(region[query, i]))
            seeds[i] = SEEDS[rank] if 0 <= rank < len(SEEDS) else 0
        keep_alive(memory)
        spread, most = diffuse(region[query], ids, graph, seeds, steps), np.float32(1e-20)
        for i in range(len(seeds)):
            spread[i] = max(spread[i], np.float32(0))
            if ranks[i] >= 0 and table[query, ranks[i], 0] >= ceilings[query]:
                spread[i] = -1
            most = max(most, spread[i])
        for i in range(len(seeds)):
            reach[query, i] = 1 if spread[i] < 0 else math.sqrt(spread[i] / most)


@jit_entry
def rows_to_score(
    region: np.ndarray,
    reach: np.ndarray,
    allowed: np.ndarray,
    candidates: np.ndarray,
    scored: np.ndarray,
    found: np.ndarray,
) -> None:
    """List the allowed rows of most reach and the `candidates`, less those that are `scored`.

    What `found` has room for beside the candidates is the number of the former.
    """
    memory, count = np.empty(region.shape[1]), found.shape[1] - candidates.shape[1]
    entries = pointer(address_of(memory), np.float64)
    for query in range(len(region)):
        length = 0
        for i in range(region.shape[1]):
            entries[length] = make_entry(-reach[query, i], np.int64(region[query, i]))
            length += allowed[region[query, i]]
        length = min(sort_least(entries, length, count), count)
        table = _table_of(scored[query], found.shape[1])
        seen, filled = slots(table), 0
        for i in range(length + candidates.shape[1]):
            row = row_of(entries[i]) if i < length else candidates[query, i - length]
            if put(seen, row, i):
                found[query, filled] = row
                filled += 1
        for i in range(filled, found.shape[1]):
            found[query, i] = -1
        keep_alive(table)
    keep_alive(memory)


@jit_entry
def blend(
    rows: np.ndarray,
    table: np.ndarray,
    region: np.ndarray,
    reach: np.ndarray,
    ceilings: np.ndarray,
    share: float,
    allowed: np.ndarray,
    settled: np.ndarray,
    kept: np.ndarray,
    blended: np.ndarray,
) -> None:
    """Give the reach its `share` of the scores, in `blended`, which is a copy of `table`.

    `kept` gets the rows, with -1 for one that is not allowed or is settled.
    """
    for query in range(len(rows)):
        memory, ceiling = _table_of(rows[query], np.int64(0)), ceilings[query]
        by_row, own_share = slots(memory), share if ceiling > 0 else 0
        for i in range(rows.shape[1]):
            kept[query, i] = rows[query, i] if allowed[rows[query, i]] else -1
            if table[query, i, 0] < ceiling:
                blended[query, i, 0] *= 1 - own_share
        for i in range(region.shape[1]):
            at = get(by_row, np.int64(region[query, i]))
            if at >= 0 and table[query, at, 0] < ceiling:
                blended[query, at, 0] += own_share * ceiling * reach[query, i]
        for i in range(settled.shape[1]):
            at = get(by_row, np.int64(settled[query, i]))
            if at >= 0:
                kept[query, at] = -1
        keep_alive(memory)
