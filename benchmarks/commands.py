"""Every command, Python call and HTTP route, on indexes of several sizes.

    python -m benchmarks.commands QUERY INDEX... [--only KIND] [--skip REGEX] [--add FOLDER]

Each index is used through a copy made of hard links. Commands are whole processes, and run once.
A Python or HTTP call shows its first time, then its median. Each of the three kinds starts without
the index's caches and marks; within a kind, a later row uses what an earlier one stored.
"""

import argparse
import contextlib
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import httpx

import mngs_core
from benchmarks.measure import MNGS, mngs, run_measured, show_table
from benchmarks.serve import serving
from mngs_core import Index

QUICK_S, REPEATS = 0.5, 15
FLOOR = "import numpy, pyarrow.parquet, pyarrow.compute, pydantic"
ZIPPED = 100
Rows = Iterator[tuple[str, Callable[[], str]]]
"""Each row's name, and what measures it."""


def process(*argv: object) -> str:
    run = run_measured(argv)
    return f"{run.seconds:.2f} s" + (run.seconds > 0.3) * f", {run.peak_bytes >> 20:,} MB"


def commands(index: Path, given: argparse.Namespace) -> Rows:
    out, query, version = index.parent, given.query, Index.open(index).version
    lines = {
        "index": [],
        "index --dry-run": [],
        "search": [query],
        "search --where": ["cluster = 0", query],
        "clusters": [],
        "clusters --level": [0],
        "files": [],
        "mark --where": ["cluster = 0", "--tag", "a"],
        "marks": [],
        "marks --export": [out / "marks.csv"],
        "marks --import": [out / "marks.csv"],
        "marks --undo": [],
        "outliers": [],
        "audit --no-duplicates": [],
        "export --no-duplicates": [out / "out.parquet"],
        "report --no-duplicates": [out / "report.html"],
        "evaluate": ["--labels", "folder", "--ranking", "manifold"],
        "duplicates": [],
        "clean": [],
        "audit": [],
        "rollback": [version],
        "versions": [],
        "diff": [version, version + 1],
        "verify": [],
        "prune": [],
    }
    yield "Python with NumPy, Arrow and pydantic", partial(process, sys.executable, "-c", FLOOR)
    for name, words in lines.items():
        yield f"`mngs {name}`", partial(process, MNGS, *name.split(), *words, "--index", index)


def milliseconds(call: Callable[[], object]) -> float:
    started = time.perf_counter()
    call()
    return 1000 * (time.perf_counter() - started)


def written(ms: float) -> str:
    return f"{ms:,.0f}" if ms >= 10 else f"{ms:.2g}"


def once(call: Callable[[], object]) -> str:
    return f"{written(milliseconds(call))} ms"


def first_and_median(call: Callable[[], object]) -> str:
    first, later = milliseconds(call), [milliseconds(call)]
    while len(later) < REPEATS and sum(later) < 1000 * QUICK_S:
        later.append(milliseconds(call))
    return f"{written(first)} / {written(statistics.median(later))} ms"


def python_calls(location: Path, given: argparse.Namespace) -> Rows:
    index = Index.open(location)
    features, id = index.describe(given.query), index.collection.id_of(0)
    calls = {
        "Index.open": lambda: Index.open(location),
        "describe": lambda: index.describe(given.query),
        "search(features)": lambda: index.search(features),
        'ranking="fused"': lambda: index.search(features, ranking="fused"),
        'ranking="cluster"': lambda: index.search(features, ranking="cluster"),
        'ranking="paper"': lambda: index.search(features, ranking="paper"),
        "k=1000": lambda: index.search(features, 1000),
        "where=": lambda: index.search(features, where="cluster = 0"),
        "weights=": lambda: index.search(features, weights={"color": 3}),
        "collapse=True": lambda: index.search(features, collapse=True),
        "search_by_id": lambda: index.search_by_id(id),
        "thumbnail": lambda: index.thumbnail(id),
        "preview": lambda: index.preview(id),
        "details": lambda: index.details(id),
        "images": lambda: list(index.images()[:60]),
        "facets": lambda: index.facets("folder"),
        "filter_hints": lambda: index.filter_hints("folder = nowhere"),
        "clusters": index.clusters,
        "clusters(level=0)": lambda: index.clusters(level=0),
        "mark": lambda: mngs_core.mark(index, id, tag="a"),
        "list_marks": lambda: mngs_core.list_marks(index),
        "features": index.features,
        "similarity": index.similarity,
    }
    for name, call in calls.items():
        yield f"`{name}`", partial(first_and_median, call)
    yield "`table(duplicates=False)`", partial(once, lambda: index.table(duplicates=False))


def http_calls(location: Path, given: argparse.Namespace) -> Rows:
    index = Index.open(location)
    id, name = index.collection.id_of(0), Path(index.collection.path_of(0)).name
    reads = [
        *("index", "search?id=ID", "search?id=ID&k=60&offset=9900", "images", "images?q=NAME"),
        *("suggest?q=NAME", "facets/folder", "facets/label", "facets/date", "ids?cluster=0"),
        *("images/ID", "images/ID/thumbnail", "images/ID/preview", "clusters", "versions", "marks"),
        *("map", "outliers", "audit?duplicates=false", "audit/blurry?duplicates=false"),
        *("images?where=issue=outlier", "duplicates", "review", "cleaning", "audit"),
    ]
    with contextlib.ExitStack() as stack:
        client = stack.enter_context(httpx.Client(timeout=600, trust_env=False))

        def start() -> None:
            url, _ = stack.enter_context(serving(location, stderr=subprocess.DEVNULL))
            client.base_url = f"{url}api/"
            client.get(f"{url}healthz")

        def get(route: str) -> httpx.Response:
            route = route.replace("ID", id).replace("NAME", name)
            while (answer := client.get(route).raise_for_status()).status_code == 202:
                time.sleep(0.05)
            return answer

        def upload() -> None:
            client.post("search", files={"image": given.query.read_bytes()}).raise_for_status()

        def download(format: str, selection: object) -> None:
            order = client.post("downloads", json={"selection": selection, "format": format})
            get(order.json()["url"].removeprefix("api/"))

        def mark_and_get(route: str) -> None:
            tag = {"kind": "tag", "value": "a", "selection": {"ids": [id]}}
            client.post("marks", json={"marks": [tag]}).raise_for_status()
            get(route)

        def map_after_update() -> str:
            sources = [source.location for source in index.manifest.sources]
            mngs("index", *sources, given.add, "--index", location)
            while get("index").json()["version"] == index.version:
                time.sleep(0.2)
            return once(lambda: get("map"))

        def map_after_restart() -> str:
            start()
            return once(lambda: get("map"))

        yield "`mngs serve`, until it answers", partial(once, start)
        yield "`POST /api/search`", partial(first_and_median, upload)
        for route in reads:
            yield f"`/api/{route}`", partial(first_and_median, partial(get, route))
        some = {"ids": [image.id for image in index.images()[:ZIPPED]]}
        yield f"a zip of {ZIPPED} images", partial(once, lambda: download("zip", some))
        yield "a CSV list of all", partial(once, lambda: download("csv", {"sets": [{}]}))
        for route in ("images", "clusters", "review"):
            measure = partial(first_and_median, partial(mark_and_get, route))
            yield f"`POST /api/marks`, then `/api/{route}`", measure
        yield "`/api/map` after a restart", map_after_restart
        if given.add:
            yield "`/api/map` after adding images", map_after_update
            changes = partial(get, f"versions/{index.version + 1}/changes")
            yield (
                "`/api/versions/V/changes` after adding images",
                partial(first_and_median, changes),
            )


KINDS = {"commands": commands, "python": python_calls, "http": http_calls}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("query", type=Path)
    parser.add_argument("indexes", nargs="+", type=Path)
    parser.add_argument("--only", choices=KINDS, action="append", help="may be repeated")
    parser.add_argument("--skip", type=re.compile, help="leaves out the rows that it matches")
    parser.add_argument("--add", type=Path, help="images to add while serving")
    given = parser.parse_args()
    columns: dict[str, dict[str, str]] = {}
    fresh = shutil.ignore_patterns("derived", "marks")
    for location in given.indexes:
        column = columns[f"{len(Index.open(location)):,} images"] = {}
        for kind in given.only or KINDS:
            with tempfile.TemporaryDirectory(dir=location.resolve().parent) as scratch:
                copy = shutil.copytree(location, Path(scratch, "index"), False, fresh, os.link)
                for name, measure in KINDS[kind](copy, given):
                    column[name] = (
                        "not run" if given.skip and given.skip.search(name) else measure()
                    )
                    print(f"{name}: {column[name]}", file=sys.stderr, flush=True)
    names = next(iter(columns.values()))
    show_table(("", *columns), [(name, *(one[name] for one in columns.values())) for name in names])


if __name__ == "__main__":
    main()
