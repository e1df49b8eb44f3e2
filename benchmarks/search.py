"""Query speed on an index, beside a FAISS that is tuned to the same recall.

    python -m benchmarks.search INDEX ORIGINALS... --cache DIR

The queries are new crops of the photos in ORIGINALS, or with `--whole` those photos themselves.
`Index.search` is timed whole, hits and all. Recall is against each side's own exact top ten.
The first run builds and tunes FAISS, which takes minutes, and keeps the result in DIR.
"""

import argparse
import json
import math
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.measure import show_table
from benchmarks.photos import SIDE, find_photos, variant
from benchmarks.tuned_faiss import KINDS, WIDTHS, K, Setting, TunedFaiss
from mngs_core import Index
from mngs_core.search.query import Features

QUERY_SEED = 987_654
FILTERS = ("path glob *0.??g", "path glob *00.??g")
# FAISS's fastest settings, alone and in a batch, that are timed again beside `Index`.
FINALISTS = 2
ROUNDS = 5
# A batch holds the queries this many times, so that starting its threads counts for little.
REPEATS = 3
# The threads of BLAS and OpenMP spin for a while after their work, and would slow the next run.
SETTLE_S = 0.1
# Queries for the slow cases. So few also leave most rows unread in a newly opened index.
FEW = 20


def overlap(found: Sequence[Any], wanted: Sequence[Any]) -> float:
    return float(np.mean([len({*a} & {*b}) / len(b) for a, b in zip(found, wanted, strict=True)]))


def exact_answers(index: Index, queries: list[Features], among: list[np.ndarray]) -> list[Any]:
    """For each set of flagged rows, each query's best ten rows, by dense products."""
    fusion, live = index.ranker.fusion, np.flatnonzero(index.collection.live)
    placed = fusion.place(np.array([query.values for query in queries]))
    best = [(np.empty((len(queries), 0)), np.empty((len(queries), 0), int)) for _ in among]
    for positions, features in index.collection.feature_blocks(live):
        scores, rows = fusion.placed_scores(placed, fusion.place(features)), live[positions]
        for number, flags in enumerate(among):
            own = np.hstack([best[number][0], scores[:, flags[rows]]])
            names = np.hstack([best[number][1], np.tile(rows[flags[rows]], (len(queries), 1))])
            kept = np.argpartition(-own, min(10, own.shape[1]) - 1, axis=1)[:, :10]
            best[number] = np.take_along_axis(own, kept, 1), np.take_along_axis(names, kept, 1)
    return [rows for _, rows in best]


def query_values(index: Index, given: argparse.Namespace) -> np.ndarray:
    photos, numbers = find_photos(given.originals), range(given.queries)
    images = (
        [photos[n * len(photos) // len(numbers)] for n in numbers]
        if given.whole
        else (variant(photos, n, QUERY_SEED, given.side) for n in numbers)
    )
    return np.array([index.describe(image).values for image in images])


def tuned_settings(
    peer: TunedFaiss, setups: list[Setting], vectors: np.ndarray, recall: float
) -> list[Setting]:
    """Every setting that reaches the recall with the least effort for its depth of refinement."""
    wanted, found = peer.cached("exact", peer.exact, vectors), []
    for setup in setups:
        name = f"{setup.width}-{setup.kind}-{setup.graph_of_lists}-{setup.preselected}-{recall}"
        if not (path := peer.cache / f"tuned-{name}.json").exists():
            path.write_text(json.dumps([*map(asdict, peer.tune(setup, vectors, wanted, recall))]))
        found += [Setting(**one) for one in json.loads(path.read_text())]
    return found


def each(search: Callable[[Any], object], queries: Sequence[Any]) -> None:
    for query in queries:
        search(query)


def race(entrants: dict[str, Callable[[], Callable[[], object]]], threads: int) -> dict[str, float]:
    """The median seconds of the run that each entrant sets up. They take turns."""
    times: dict[str, list[float]] = {name: [] for name in entrants}
    for _ in range(1 + ROUNDS):
        for name, set_up in entrants.items():
            run = set_up()
            time.sleep(SETTLE_S if threads > 1 else 0)
            started = time.perf_counter()
            run()
            times[name].append(time.perf_counter() - started)
    return {name: float(np.median(own[1:])) for name, own in times.items()}


def measure(index: Index, given: argparse.Namespace) -> None:
    manifest, collection = index.manifest, index.collection
    stamp = f"{manifest.created:%Y%m%dT%H%M%S}-{given.queries}-{given.whole or given.side}"
    peer = TunedFaiss(index, given.cache / stamp)
    values = np.array(peer.cached("queries", query_values, index, given))
    queries = [Features(manifest.views, one, distillation=manifest.distillation) for one in values]
    filters = ["", *FILTERS]
    rows = (collection.rows_of_files[index.matches(where)] for where in filters)
    among = [np.bincount(own, minlength=len(collection.live)) > 0 for own in rows]
    answers = peer.cached("answers", lambda: np.array(exact_answers(index, queries, among)))
    fused = [partial(index.search, ranking="fused", where=where) for where in filters]
    recalls = [
        overlap([[collection.row_of(hit.id) for hit in search(one)] for one in queries], wanted)
        for search, wanted in zip(fused, answers, strict=True)
    ]
    vectors, setups = peer.vectors(values), list(peer.setups(given.widths, given.kinds))
    settings = tuned_settings(peer, setups, vectors, math.floor(1000 * recalls[0]) / 1000)

    def fastest(seconds: str) -> list[Setting]:
        return sorted(settings, key=lambda one: getattr(one, seconds))[:FINALISTS]

    def ours(search: Callable[[Any], object], count: int | None = None) -> Callable[[], Any]:
        return lambda: partial(each, search, queries[:count])

    def first_reads() -> Callable[[], object]:
        fresh = Index.open(given.index)
        fresh.search(queries[-1])
        return partial(each, fresh.search, queries[:FEW])

    def theirs(setting: Setting, threads: int | None) -> Callable[[], object]:
        search = partial(peer.assemble(setting).search, k=K)
        return (
            partial(search, np.tile(vectors, (REPEATS, 1)))
            if threads
            else partial(each, search, vectors[:, None])
        )

    def compare(entrants: dict[str, tuple[Any, int, Any]], threads: int | None) -> None:
        """Print a table. An entrant is its set-up, its number of queries, and its recall."""
        count = len(queries) * (REPEATS if threads else 1)
        rivals = {
            f"FAISS {peer.describe(one)}": (partial(theirs, one, threads), count, one.recall)
            for one in fastest("in_batch_s" if threads else "alone_s")
        }
        entrants = rivals | entrants
        with threadpool_limits(threads or 1):
            times = race({name: one[0] for name, one in entrants.items()}, threads or 1)
        times = {name: times[name] / one[1] for name, one in entrants.items()}
        best = min(times[name] for name in rivals)
        title = f"a batch, threads: {threads}" if threads else f"{len(index):,} images"
        table = (
            (
                name,
                f"{1000 * times[name]:.3f}",
                f"{best / times[name]:.2f}",
                f"{recall:.3f}" if recall else "",
            )
            for name, (_, _, recall) in entrants.items()
        )
        show_table((title, "ms a query", "FAISS's time over this", "recall"), table)
        print()

    count, names = (
        len(queries),
        [
            "`fused`",
            *(f"`fused`, a filter passes {index.matches(one).mean():.0%}" for one in FILTERS),
        ],
    )
    entrants = {
        name: (ours(search), count, recall)
        for name, search, recall in zip(names, fused, recalls, strict=True)
    }
    entrants["`manifold`"] = ours(index.search), count, None
    entrants["`manifold`, k = 100"] = ours(partial(index.search, k=100), FEW), FEW, None
    entrants["`manifold`, k = 1000"] = ours(partial(index.search, k=1000), FEW), FEW, None
    entrants["`manifold`, rows read for the first time"] = first_reads, FEW, None
    compare(entrants, None)
    count *= REPEATS
    for threads in sorted({1, os.process_cpu_count() or 1}):
        batch = partial(index.search_many, queries * REPEATS, threads=threads)
        compare(
            {
                "`search_many`, `fused`": (
                    lambda batch=batch: partial(batch, ranking="fused"),
                    count,
                    recalls[0],
                ),
                "`search_many`, `manifold`": (lambda batch=batch: batch, count, None),
            },
            threads,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("index")
    parser.add_argument("originals", nargs="+", type=Path)
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("--queries", type=int, default=500)
    parser.add_argument("--whole", action="store_true")
    parser.add_argument("--side", type=int, default=SIDE, help="of the crops, in pixels")
    parser.add_argument("--widths", type=int, nargs="+", choices=WIDTHS, default=WIDTHS)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    given = parser.parse_args()
    measure(Index.open(given.index), given)


if __name__ == "__main__":
    main()
