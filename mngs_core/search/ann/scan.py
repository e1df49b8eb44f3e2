"""The compiled search of the IVF index: from features to a point, and from there to candidates.

`parts` has a line for each part: its first row, its last row plus 1, and the addresses of its int8
codes and of their terms. `centres` is such a line for the lists' centres. They and the PCA axes are
int8 codes too, as reading them in float32 would take longer than the rest of a search.
"""

import math
from typing import Any

import numpy as np

from mngs_core._jit import jit_entry, jit_routine, prefetch
from mngs_core.search.ann.hash_table import get, home, new_table, put, slots
from mngs_core.search.ann.int8_dot import BATCH, compare_batch, round_query
from mngs_core.search.ann.intrinsics import (
    CACHE_LINE_BYTES,
    address_of,
    keep_alive,
    pointer,
    trailing_zeros,
)
from mngs_core.search.ann.kernels import closeness_to_mean
from mngs_core.search.ann.knn_graph import NEIGHBOURS, list_address
from mngs_core.search.ann.quantizer import WIDTH
from mngs_core.search.ann.selection import loss_of, make_entry, row_of, sort_least

# Prefetching an int8 code this many rows ahead hides the wait for memory.
_PREFETCH_ROWS = 32
# The room after a list of rows, for its last batch and what that prefetches.
_PADDING = _PREFETCH_ROWS + BATCH
_FIRST_ROWS = np.arange(BATCH, dtype=np.int32)
# Entries collect until there are this many for each wanted one; then the worst are dropped.
_SLACK = 4
# The walk over the graph ends after this many rounds, if new rows still turn up.
_MAX_ROUNDS = 4


@jit_entry
def project(
    examples: np.ndarray,
    shares: np.ndarray,
    weights: np.ndarray,
    bounds: np.ndarray,
    mean: np.ndarray,
    constants: np.ndarray,
    axes: np.ndarray,
    terms: np.ndarray,
    points: np.ndarray,
) -> None:
    """Add to `points` those whose products with the int8 codes follow some queries' scores.

    `examples` is (n_queries, n_examples, n_features), and `constants` is `Fusion.constants`.
    `axes` is (n_blocks, WIDTH, WIDTH): each axis's code for each block of `WIDTH` columns.
    Their `terms` make a loss the negative of a product.
    """
    row, query = np.empty(len(axes) * WIDTH, np.float32), np.empty(WIDTH, np.int8)
    losses = np.empty(BATCH, np.float32)
    for number in range(len(examples)):
        for j in range(len(row)):
            row[j] = 0
        for view in range(len(constants)):
            bandwidth, c, usual = constants[view, 0], constants[view, 1], constants[view, 2]
            start, width = bounds[view], bounds[view + 1] - bounds[view]
            centre = pointer(address_of(mean) + 4 * start, np.float32)
            own = pointer(address_of(row) + 4 * start, np.float32)
            for i in range(len(shares) if usual else 0):
                x = pointer(address_of(examples[number, i]) + 4 * start, np.float32)
                e = closeness_to_mean(x, centre, width, bandwidth)
                scale = shares[i] * weights[i, view] / math.sqrt(usual * (1 + c * (c - 2 * e)))
                factor = np.float32(scale * e / bandwidth)
                for j in range(width):
                    own[j] += factor * (x[j] - centre[j])
                row[len(mean) + view] += scale * (e - c)
        for block in range(len(axes)):
            values = pointer(address_of(row) + 4 * WIDTH * block, np.float32)
            step = round_query(values, pointer(address_of(query), np.int8))
            for axis in range(0, WIDTH if step else 0, BATCH):
                first = WIDTH * block + axis
                codes = address_of(axes) + WIDTH * first, address_of(terms) + 8 * first
                rows = address_of(_FIRST_ROWS)
                compare_batch(
                    address_of(query), step, codes[0], codes[1], rows, step, address_of(losses)
                )
                for i in range(BATCH):
                    points[number, np.uint64(axis + i)] -= losses[i]
    keep_alive((row, query))


@jit_entry
def search(
    points: np.ndarray,
    own_rows: np.ndarray,
    centres: np.ndarray,
    parts: np.ndarray,
    rows: np.ndarray,
    starts: np.ndarray,
    list_sizes: np.ndarray,
    graph: np.ndarray,
    rows_by_key: np.ndarray,
    scanned: int,
    expanded: int,
    found: np.ndarray,
) -> None:
    """Fill `found` with each point's own row, if it has one, then the best others, then -1.

    It scans the nearest lists that hold `scanned` of the `rows`, which are a `RowFilter`'s. Then it
    compares the neighbours of the `expanded` best in the graph.
    """
    count = found.shape[1]
    query, losses = np.empty(WIDTH, np.int8), np.empty(BATCH, np.float32)
    lists, memory = np.empty(len(list_sizes) + BATCH), np.empty(_SLACK * count + BATCH)
    numbers = np.empty(len(list_sizes) + _PADDING, np.int32)
    entries = pointer(address_of(memory), np.float64)
    nearest = pointer(address_of(lists), np.float64)
    for number in range(len(points)):
        point = pointer(address_of(points[number]), np.float32)
        step = round_query(point, pointer(address_of(query), np.int8))
        probe = address_of(query), step, address_of(losses)
        taken, total = _choose_lists(
            probe, centres, list_sizes, scanned, len(rows), address_of(numbers), nearest
        )
        listed, best = np.empty(total + _PADDING, np.int32), (np.int64(0), np.inf)
        for part in range(len(parts)):
            length = _list_rows(rows, starts[part], nearest, taken, listed)
            best = _compare(probe, parts[part], address_of(listed), length, entries, best, count)
        keep_alive(listed)
        filled = min(sort_least(entries, best[0], count), count)
        if expanded and filled == count:
            _expand(probe, parts, graph, rows_by_key, entries, count, min(expanded, count))
        own = own_rows[number]
        found[number, 0], at = own, np.int64(own >= 0)
        for i in range(filled):
            if at < count and row_of(entries[i]) != own:
                found[number, at] = row_of(entries[i])
                at += 1
        for i in range(at, count):
            found[number, i] = -1
    keep_alive((query, losses, lists, memory, numbers))


@jit_routine
def _choose_lists(
    probe: Any,
    centres: np.ndarray,
    sizes: np.ndarray,
    wanted: int,
    total: int,
    listed: int,
    lists: Any,
) -> tuple[int, int]:
    """Sort the nearest lists first. Return how many of them hold `wanted` rows, and their rows."""
    for i in range(len(sizes)):
        pointer(listed, np.int32)[i] = i
    # Half again the usual number, so that a second try is rare.
    guess = 3 * wanted * len(sizes) // max(2 * total, 1) + 8
    while True:
        guess = min(guess, len(sizes))
        filled, _ = _compare(
            probe, centres, listed, len(sizes), lists, (np.int64(0), np.inf), guess
        )
        sort_least(lists, filled, guess)
        taken = rows = 0
        while taken < min(guess, filled) and rows < wanted:
            rows += sizes[row_of(lists[taken])]
            taken += 1
        if rows >= wanted or guess == len(sizes):
            return taken, rows
        guess *= 4


@jit_routine
def _list_rows(
    rows: np.ndarray, starts: np.ndarray, lists: Any, taken: int, listed: np.ndarray
) -> int:
    """Copy a part's `rows` in some lists to `listed`, and return their number."""
    # Without a filter the rows count up from 0, and need not be read.
    length, is_dense = 0, len(rows) and rows[-1] == len(rows) - 1
    for i in range(taken):
        first, stop = starts[row_of(lists[i])], starts[row_of(lists[i]) + 1]
        source = pointer(address_of(rows) + 4 * first, np.int32)
        target = pointer(address_of(listed) + 4 * length, np.int32)
        for j in range(stop - first):
            target[j] = first + j if is_dense else source[j]
        length += stop - first
    return length


@jit_routine
def _compare(
    probe: Any,
    part: np.ndarray,
    listed: int,
    length: int,
    entries: Any,
    best: tuple[int, float],
    count: int,
) -> tuple[int, float]:
    """Add the entries of some rows of a part, if they may be among the `count` best.

    `probe` is the address of a rounded query, its step, and the address of room for `BATCH` losses.
    The rows are int32 at the address `listed`, with `_PADDING` after them.
    `best` is the number of entries and the bound on a new one. It is returned, updated.
    """
    (query, step, out), (filled, bound) = probe, best
    codes, terms, losses = (
        part[2] - WIDTH * part[0],
        part[3] - 8 * part[0],
        pointer(out, np.float32),
    )
    rows = pointer(listed, np.int32)
    for i in range(_PADDING if length else 0):
        rows[length + i] = rows[length - 1]
    for first in range(-_PREFETCH_ROWS if length else 0, length, BATCH):
        for i in range(first + _PREFETCH_ROWS, first + _PADDING):
            for line in range(0, WIDTH, CACHE_LINE_BYTES):
                prefetch(codes + WIDTH * rows[i] + line)
            prefetch(terms + 8 * rows[i])
        if first < 0:
            continue
        limit = np.float32(loss_of(bound))
        passing = compare_batch(query, step, codes, terms, listed + 4 * first, limit, out)
        passing &= (1 << min(length - first, BATCH)) - 1
        while passing:
            i = trailing_zeros(passing)
            entries[filled] = entry = make_entry(losses[i], np.int64(rows[first + i]))
            filled, passing = filled + (entry < bound), passing & passing - 1
        if filled >= _SLACK * count:
            sort_least(entries, filled, count)
            filled, bound = count, entries[count - 1]
    return filled, bound


@jit_routine
def _expand(
    probe: Any,
    parts: np.ndarray,
    graph: np.ndarray,
    rows_by_key: np.ndarray,
    entries: Any,
    count: int,
    expanded: int,
) -> None:
    """Improve `count` sorted entries with the neighbours of the best, until those stay the same.

    This finds the matches that lie in far lists, for much less than scanning those would cost.
    """
    most = NEIGHBOURS * expanded
    memory = new_table(count + _MAX_ROUNDS * most), new_table(_MAX_ROUNDS * expanded)
    seen, done, by_key = slots(memory[0]), slots(memory[1]), slots(rows_by_key)
    places, met, listed = (
        np.empty(expanded, np.int64),
        np.empty(most, np.int64),
        np.empty(most + _PADDING, np.int32),
    )
    for i in range(count):
        put(seen, row_of(entries[i]), i)
    for _ in range(_MAX_ROUNDS):
        n_lists = n_met = 0
        # Each loop prefetches what the next one reads.
        for i in range(expanded):
            if put(done, row_of(entries[i]), i):
                places[n_lists] = list_address(graph, row_of(entries[i]))
                n_lists += 1
        if not n_lists:
            break
        for i in range(n_lists):
            keys = pointer(places[i], np.uint32)
            for rank in range(NEIGHBOURS):
                prefetch(address_of(rows_by_key) + 8 * home(by_key, np.int64(keys[rank])))
        for i in range(n_lists):
            keys = pointer(places[i], np.uint32)
            for rank in range(NEIGHBOURS):
                met[n_met] = row = get(by_key, np.int64(keys[rank]))
                n_met += row >= 0 and put(seen, row, i)
        bound = entries[count - 1]
        best = count, bound
        for part in range(len(parts)):
            length = np.int64(0)
            for i in range(n_met):
                listed[length] = met[i]
                length += (parts[part, 0] <= met[i]) & (met[i] < parts[part, 1])
            best = _compare(probe, parts[part], address_of(listed), length, entries, best, count)
        if best[0] == count and best[1] == bound:
            break
        sort_least(entries, best[0], count)
    keep_alive((memory, listed))
