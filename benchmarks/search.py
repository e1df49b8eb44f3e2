"""Query speed on an index, beside FAISS on the full vectors. One thread each.

    python -m benchmarks.search INDEX ORIGINALS... [--no-faiss]

The queries are new crops of the photos in ORIGINALS. `Index.search` is timed whole, hits and all.
Times are medians of the process's CPU time, after a pass that brings the data into memory; the
first pass is shown too. Recall is against each side's own exact top ten.
"""

import argparse
import itertools
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.measure import median_run, show_table
from benchmarks.photos import find_photos, variant
from mngs_core import Index
from mngs_core.pipeline.encode.calibration import N_QUERIES
from mngs_core.search.ann import knn_graph, quantizer
from mngs_core.search.query import Features
from mngs_core.store.manifest import Effort

QUERY_SEED = 987_654
TARGET_RECALL = 0.98
HNSW_LINKS = 32
EFFORTS = (10, 12, 14, 16, 20, 24, 28, 32, 40, 48, 56, 64, 80, 96, 128, 160, 192, 256, 384, 512)
SHARES_OF_EFFORT = (0.3, 0.4, 0.5, 0.6, 0.8, 1)
BLOCK = 2048

Row = tuple[str, float, float | None]


def one_pass(search: Callable[[Any], object], queries: Sequence[Any]) -> float:
    started = time.process_time()
    for query in queries:
        search(query)
    return (time.process_time() - started) / len(queries)


def seconds(search: Callable[[Any], object], queries: Sequence[Any]) -> float:
    return float(np.median([one_pass(search, queries) for _ in range(6)][1:]))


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


def size_filter(index: Index, share: float) -> str:
    """A filter that about this share of the files passes, spread evenly over the collection."""
    sizes = np.random.default_rng(0).permutation(np.unique(index.collection.files["size"]))
    return f"size in ({', '.join(map(str, sizes[: max(round(share * len(sizes)), 1)]))})"


def least_effort(index: Index, queries: list[Features], wanted: list[Any]) -> Row:
    """`fused` tuned on these queries to the target recall, as HNSW is. It is not the default."""
    tuning, best = index.manifest.tuning, (float("inf"), 0.0)
    for scanned, scored in itertools.product(SHARES_OF_EFFORT, repeat=2):
        effort = Effort(
            scanned=round(scanned * tuning.effort.scanned),
            scored=round(scored * tuning.effort.scored),
        )
        lowered = tuning.model_copy(update={"effort": effort})
        index.collection.manifest = index.manifest.model_copy(update={"tuning": lowered})
        recall = overlap([index.rank(one, 10, ranking="fused").rows for one in queries], wanted)
        if recall >= TARGET_RECALL:
            best = min(best, (seconds(partial(index.search, ranking="fused"), queries), recall))
    index.collection.manifest = index.manifest
    return f"fused, effort lowered to {TARGET_RECALL}", *best


def time_ours(index: Index, queries: list[Features]) -> list[Row]:
    collection = index.collection
    filters = {"fused": None}
    for share in (0.5, 0.01):
        where = size_filter(index, share)
        filters[f"fused, filter matches {index.matches(where).mean():.1%}"] = where
    files = [index.matches(where or "") for where in filters.values()]
    among = [np.bincount(collection.rows_of_files, one, len(collection.live)) > 0 for one in files]
    index.search(queries[0])
    first = one_pass(lambda query: index.search(query, ranking="fused"), queries)
    table: list[Row] = []
    answers = exact_answers(index, queries, among)
    for (title, where), wanted in zip(filters.items(), answers, strict=True):

        def search(query: Features, where: str | None = where) -> list[Any]:
            return index.search(query, ranking="fused", where=where)

        found = [[collection.row_of(hit.id) for hit in search(query)] for query in queries]
        table.append((title, seconds(search, queries), overlap(found, wanted)))
    return [
        *table,
        least_effort(index, queries, answers[0]),
        ("fused, first pass", first, None),
        ("manifold", seconds(index.search, queries), None),
    ]


def time_faiss(index: Index, queries: list[Features], recall: float) -> tuple[list[Row], float]:
    """FAISS on the views over their bandwidths, and the time to build its HNSW."""
    import faiss

    faiss.omp_set_num_threads(1)
    fusion, width = index.ranker.fusion, index.manifest.width
    scale = np.repeat(np.sqrt(fusion.weights), fusion.widths)
    points = fusion.place(np.array([query.values for query in queries]))[0][:, None] * scale
    hnsw = faiss.IndexHNSWFlat(width, HNSW_LINKS)
    live = np.flatnonzero(index.collection.live)
    vectors = np.empty((len(live), width), np.float32)
    for positions, features in index.collection.feature_blocks(live):
        vectors[positions] = fusion.place(features)[0] * scale
    np.random.default_rng(0).shuffle(vectors)
    started = time.process_time()
    hnsw.add(vectors)
    building, flat = time.process_time() - started, hnsw.storage
    wanted = flat.search(points[:, 0], 10)[1]
    table: list[Row] = []
    efforts = iter(EFFORTS)
    reached = 0.0
    for aim in sorted({TARGET_RECALL, max(recall, TARGET_RECALL)}):
        while reached < aim and (effort := next(efforts, None)):
            hnsw.hnsw.efSearch = effort
            reached = overlap(hnsw.search(points[:, 0], 10)[1], wanted)
        title = f"FAISS HNSW tuned to {aim:.3f} (efSearch {hnsw.hnsw.efSearch})"
        table.append((title, seconds(lambda point: hnsw.search(point, 10), points), reached))
    return [
        *table,
        ("FAISS flat", seconds(lambda one: flat.search(one, 10), points[:10]), 1),
    ], building


def time_structures(index: Index) -> tuple[float, float]:
    """Fitting and filling the IVF index, with the exact answers that tune it; and the graph."""
    collection, fusion, ivf = index.collection, index.ranker.fusion, index.ranker.ivf
    live = np.random.default_rng(0).permutation(np.flatnonzero(collection.live))
    started, sample = time.process_time(), live[: quantizer.sample_size(len(live))]
    blocks = (
        fusion.linearise(*fusion.place(collection.features(sample[at : at + quantizer.MIN_SAMPLE])))
        for at in range(0, len(sample), quantizer.MIN_SAMPLE)
    )
    pca = quantizer.fit_quantizer(blocks, quantizer.count_lists(len(live)), 0)
    probes = fusion.place(collection.features(live[:N_QUERIES]))
    for _, features in collection.feature_blocks(live):
        placed = fusion.place(features)
        pca.quantize(fusion.linearise(*placed))
        fusion.placed_scores(probes, placed)
    quantized, points = time.process_time(), ivf.points(0, slice(BLOCK))
    knn_graph.nearest_rows(ivf, index.ranker.everything, points, 0)
    return quantized - started, (time.process_time() - quantized) / len(points)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("index")
    parser.add_argument("originals", nargs="+", type=Path)
    parser.add_argument("--queries", type=int, default=300)
    parser.add_argument("--no-faiss", action="store_true", help="HNSW takes minutes on 100,000")
    given = parser.parse_args()
    index, photos = Index.open(given.index), find_photos(given.originals)
    images = [variant(photos, number, QUERY_SEED) for number in range(given.queries)]
    with tempfile.NamedTemporaryFile(suffix=".jpg") as file:
        Path(file.name).write_bytes(images[0])
        whole = median_run("search", file.name, "--index", given.index)
    queries = [index.describe(image) for image in images]
    with threadpool_limits(1):
        table, notes = time_ours(index, queries), []
        if not given.no_faiss:
            theirs, building = time_faiss(index, queries, table[0][2] or 0)
            quantizing, linking = time_structures(index)
            table += theirs
            notes.append(
                f"Building: IVF {quantizing:.1f} s, HNSW {building:.1f} s "
                f"({building / quantizing:.1f}x); the graph, {linking * 1e3:.3f} ms an image."
            )
    show_table(
        (f"{len(index):,} images", "ms a query", "times fused", "recall"),
        (
            (
                title,
                f"{time * 1e3:.3f}",
                f"{time / table[0][1]:.1f}",
                f"{recall:.3f}" if recall else "",
            )
            for title, time, recall in table
        ),
    )
    notes.append(f"`mngs search`: {whole.seconds:.2f} s, {whole.peak_bytes / 1e6:.0f} MB.")
    print("", *notes, sep="\n")


if __name__ == "__main__":
    main()
