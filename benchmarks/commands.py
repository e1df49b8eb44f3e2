"""Every command, Python call and HTTP route, on indexes of several sizes.

    python -m benchmarks.commands QUERY INDEX... [--skip NAME,...]

Each index is used through a copy made of hard links. Commands are whole processes, and run once
unless they are quick. A Python or HTTP call shows its first time, then its median.
"""

import argparse
import contextlib
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import httpx

from benchmarks.measure import MNGS, run_measured, show_table
from benchmarks.serve import serving
from mngs_core import Index

QUICK_S, REPEATS = 1.0, 15
FLOOR = "import numpy, pyarrow.parquet, pyarrow.compute, pydantic"
Row = tuple[str, str]


def commands(index: Path, query: Path, skipped: list[str]) -> Iterator[Row]:
    out, version = index.parent, Index.open(index).version
    lines = {
        "index": ["index"],
        "index --dry-run": ["index", "--dry-run"],
        "search": ["search", query],
        "search --where": ["search", query, "--where", "cluster = 1"],
        "clusters": ["clusters"],
        "files": ["files"],
        "rollback": ["rollback", version],
        "versions": ["versions"],
        "diff": ["diff", version, version + 1],
        "verify": ["verify"],
        "prune": ["prune"],
        "export": ["export", out / "out.parquet"],
        "outliers": ["outliers"],
        "evaluate": ["evaluate", "--labels", "folder", "--ranking", "manifold"],
        "report --no-duplicates": ["report", out / "report.html", "--no-duplicates"],
        "duplicates": ["duplicates"],
    }
    argvs = {"Python with NumPy, Arrow and pydantic": [sys.executable, "-c", FLOOR]}
    for name, words in lines.items():
        argvs[f"`mngs {name}`"] = [] if name in skipped else [MNGS, *words, "--index", index]
    for name, argv in argvs.items():
        if not argv:
            yield name, "not run"
            continue
        run = run_measured(argv)
        if run.seconds < QUICK_S:
            run = sorted([run, run_measured(argv), run_measured(argv)])[1]
        yield name, f"{run.seconds:.2f} s" + (run.seconds > 0.3) * f", {run.peak_bytes >> 20:,} MB"


def first_and_median(call: Callable[[], object]) -> str:
    times: list[float] = []
    while len(times) < REPEATS and (len(times) < 2 or sum(times[1:]) < 1000 * QUICK_S):
        started = time.perf_counter()
        call()
        times.append(1000 * (time.perf_counter() - started))
    first, later = times[0], statistics.median(times[1:])
    return " / ".join(f"{ms:,.0f}" if ms >= 100 else f"{ms:.2g}" for ms in (first, later)) + " ms"


def python_calls(location: Path, query: Path) -> Iterator[Row]:
    index = Index.open(location)
    features, id = index.describe(query), index.collection.id_of(0)
    calls = {
        "Index.open": lambda: Index.open(location),
        "describe": lambda: index.describe(query),
        "search(features)": lambda: index.search(features),
        'ranking="fused"': lambda: index.search(features, ranking="fused"),
        'ranking="cluster"': lambda: index.search(features, ranking="cluster"),
        'ranking="paper"': lambda: index.search(features, ranking="paper"),
        "k=1000": lambda: index.search(features, 1000),
        "where=": lambda: index.search(features, where="cluster = 1"),
        "weights=": lambda: index.search(features, weights={"color": 3}),
        "collapse=True": lambda: index.search(features, collapse=True),
        "search_by_id": lambda: index.search_by_id(id),
        "thumbnail": lambda: index.thumbnail(id),
        "clusters": index.clusters,
    }
    for name, call in calls.items():
        yield f"`{name}`", first_and_median(call)


def http_calls(location: Path, query: Path, skipped: list[str]) -> Iterator[Row]:
    id, started = Index.open(location).collection.id_of(0), time.perf_counter()
    routes = [
        *("/api/index", "/api/search?id=ID", "/api/images", "/api/images/ID"),
        *("/api/images/ID/thumbnail", "/api/images/ID/preview", "/api/clusters", "/api/versions"),
        *("/metrics", "/api/map", "/api/outliers", "/api/duplicates"),
    ]
    with contextlib.ExitStack() as stack:
        url, _ = stack.enter_context(serving(location, stderr=subprocess.DEVNULL))
        client = stack.enter_context(httpx.Client(base_url=url, timeout=120, trust_env=False))

        def get(route: str) -> None:
            while client.get(route.replace("ID", id)).raise_for_status().status_code == 202:
                time.sleep(0.1)

        def upload() -> None:
            client.post("/api/search", files={"image": query.read_bytes()}).raise_for_status()

        get("/healthz")
        yield "`mngs serve`, until it answers", f"{time.perf_counter() - started:.2f} s"
        yield "`POST /api/search`", first_and_median(upload)
        for route in routes:
            wanted = route not in skipped
            yield f"`{route}`", first_and_median(lambda r=route: get(r)) if wanted else "not run"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("query", type=Path)
    parser.add_argument("indexes", nargs="+", type=Path)
    parser.add_argument("--skip", type=lambda text: text.split(","), default=[])
    given = parser.parse_args()
    columns = {}
    for location in given.indexes:
        with tempfile.TemporaryDirectory(dir=location.resolve().parent) as scratch:
            copy = shutil.copytree(location, Path(scratch, "index"), copy_function=os.link)
            columns[f"{len(Index.open(copy)):,} images"] = {
                **dict(commands(copy, given.query, given.skip)),
                **dict(python_calls(copy, given.query)),
                **dict(http_calls(copy, given.query, given.skip)),
            }
    names = next(iter(columns.values()))
    show_table(("", *columns), [(name, *(one[name] for one in columns.values())) for name in names])


if __name__ == "__main__":
    main()
