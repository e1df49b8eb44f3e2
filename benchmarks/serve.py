"""Search by id over HTTP from 16 clients, while a new version is published.

python -m benchmarks.serve --index DIR [--seconds 20]

The index is not changed: the server runs on a copy made of hard links. The baselines are the same
searches called in this process, and the server's emptiest answer, `/healthz`.
"""

import argparse
import asyncio
import contextlib
import itertools
import json
import os
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import numpy as np
import psutil

from benchmarks.measure import MNGS, show_table
from mngs_core import Index

CLIENTS = 16
TIMEOUT_S = 30


@contextlib.contextmanager
def serving(index: object, *words: str, **options: Any) -> Iterator[tuple[str, psutil.Popen]]:
    """`mngs serve` on a free port of loopback: its address, and its process."""
    command = [MNGS, "serve", "--index", str(index), "--port", "0", "--json", *words]
    with psutil.Popen(command, stdout=subprocess.PIPE, **options) as process:
        try:
            if not (line := process.stdout.readline()):
                raise RuntimeError("the server did not start")
            yield json.loads(line)["url"], process
        finally:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.terminate()


@dataclass
class Load:
    seconds: float = 0
    cpu_s: float = 0
    latencies: list[float] = field(default_factory=list)
    errors: int = 0
    versions: set[int] = field(default_factory=set)


async def _client(url: str, paths: Iterator[str], until: float, load: Load) -> None:
    """Plain sockets: an HTTP library would take more of the processors than the server does."""
    place = urlsplit(url)
    reader, writer = await asyncio.open_connection(place.hostname, place.port)
    while (started := time.perf_counter()) < until:
        writer.write(f"GET {next(paths)} HTTP/1.1\r\nHost: {place.netloc}\r\n\r\n".encode())
        try:
            async with asyncio.timeout(TIMEOUT_S):
                head = (await reader.readuntil(b"\r\n\r\n")).decode()
                headers = dict(re.findall(r"(?m)^([\w-]+): (.*)\r", head))
                body = json.loads(await reader.readexactly(int(headers["content-length"])))
        except OSError, EOFError:
            load.errors += 1
            break
        load.latencies.append(time.perf_counter() - started)
        load.errors += not (head.startswith("HTTP/1.1 200") and body.get("results", True))
        load.versions.add(int(headers.get("index-version") or body.get("version", 0)))
    writer.close()


def put_under_load(url: str, paths: list[str], seconds: float) -> Load:
    async def run() -> Load:
        load, started, endless = Load(), time.perf_counter(), itertools.cycle(paths)
        clients = (_client(url, endless, started + seconds, load) for _ in range(CLIENTS))
        await asyncio.gather(*clients)
        load.seconds = time.perf_counter() - started
        return load

    return asyncio.run(run())


def _in_process(index: Index, ids: list[str]) -> Load:
    load, before = Load(versions={index.version}), time.process_time()
    for id in ids:
        started = time.perf_counter()
        index.search_by_id(id)
        load.latencies.append(time.perf_counter() - started)
    load.seconds, load.cpu_s = sum(load.latencies), time.process_time() - before
    return load


def _row(name: str, load: Load, baseline: Load) -> list[object]:
    count = len(load.latencies)
    rate, usual = count / load.seconds, len(baseline.latencies) / baseline.seconds
    times = [*np.percentile(load.latencies, (50, 99)), load.cpu_s / count]
    figures = [f"{rate:,.0f}", f"{rate / usual:.2f}", *(f"{1000 * one:.1f}" for one in times)]
    return [name, *figures, load.errors, ", ".join(map(str, sorted(load.versions)))]


def measure(location: Path, seconds: float) -> None:
    index = Index.open(location)
    rows = np.random.default_rng(0).permutation(np.flatnonzero(index.collection.live))
    ids = [index.collection.id_of(row) for row in rows[:50_000]]
    searches = [f"/api/search?id={id}&k=10" for id in ids]
    _in_process(index, ids[-200:])
    baseline = _in_process(index, ids[:1000])
    loads = {"the library alone, one thread": baseline}
    with serving(location, stderr=subprocess.DEVNULL) as (url, server):

        def load(paths: list[str], seconds: float) -> Load:
            before = sum(server.cpu_times()[:2])
            found = put_under_load(url, paths, seconds)
            found.cpu_s = sum(server.cpu_times()[:2]) - before
            return found

        load(searches[::-1], 1)
        loads["`/healthz`"] = load(["/healthz"], seconds / 10)
        loads["search by id"] = load(searches, seconds / 2)
        command = [MNGS, "rollback", str(index.version), "--index", str(location)]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL):
            across = loads["search by id, across a publish"] = load(searches[::-1], seconds)
    print(f"{len(index):,} images, ranking {index.rankings[0]}, {CLIENTS} clients\n")
    header = ("", "requests/s", "ratio", "p50, ms", "p99, ms", "CPU, ms", "errors", "versions")
    show_table(header, (_row(name, found, baseline) for name, found in loads.items()))
    if across.errors or len(across.versions) != 2:
        raise SystemExit("requests failed, or the new version was not reached in time")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--index", type=Path, required=True)
    parser.add_argument("--seconds", type=float, default=20)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=given.index.resolve().parent) as scratch:
        copy = shutil.copytree(given.index, Path(scratch, "index"), copy_function=os.link)
        measure(copy, given.seconds)
