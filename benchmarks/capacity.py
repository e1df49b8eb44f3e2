"""How a first build grows: the client's, the scheduler's and the workers' shares, at some sizes.

    python -m benchmarks.capacity SHARDS --index DIR [--sizes 100000 ...] [--views classic]

The first images of SHARDS are indexed at each of the sizes, and then all of them, into DIR. The
shares are processor times. The serial time is elapsed time, so the machine must be idle.
"""

import argparse
import json
import logging
import os
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil
from distributed import Client, get_task_stream

from benchmarks.measure import MNGS, folder_bytes, show_table, stored_bytes, watched_memory
from mngs_app.output import format_bytes, format_seconds
from mngs_core.executor import usable_cores
from mngs_core.pipeline.execution.local_cluster import LocalWorkers

CORES = (16, 128)
WARM_UP_IMAGES = 3000


class Cost(NamedTuple):
    images: float
    tasks: float
    scheduler_s: float
    worker_s: float
    elapsed_s: float
    serial_s: float
    client_s: float
    client_bytes: float
    all_bytes: float
    stored: float
    besides_thumbnails: float

    def cells(self) -> dict[str, str]:
        """The projection spreads all but the serial time; the scheduler works beside that."""
        spread = (self.elapsed_s - self.serial_s) * usable_cores()
        elapsed = {n: self.serial_s + max(spread / n, self.scheduler_s) for n in CORES}
        return {
            "elapsed": format_seconds(self.elapsed_s),
            "serial: at most one task runs": format_seconds(self.serial_s),
            "Dask tasks": f"{round(self.tasks, -1):,.0f}",
            "the client's time": format_seconds(self.client_s),
            "the client's peak memory": format_bytes(self.client_bytes),
            "all processes' peak memory": format_bytes(self.all_bytes),
            "the scheduler's time": format_seconds(self.scheduler_s),
            "the workers' time, together": format_seconds(self.worker_s),
            "size of the index": format_bytes(self.stored),
            "bytes an image, thumbnails aside": f"{self.besides_thumbnails / self.images:,.0f}",
            **{f"projected on {n:,} cores": format_seconds(elapsed[n]) for n in CORES},
        }


def parallel_seconds(tasks: list[dict[str, Any]]) -> float:
    """How long two or more of a task stream's tasks ran together."""
    spans = [one for task in tasks for one in task["startstops"] if one["action"] == "compute"]
    times = np.array([[one["start"], one["stop"]] for one in spans]).ravel()
    order = np.argsort(times)
    running = np.cumsum(np.where(order % 2, -1, 1))
    return float(np.diff(times[order])[running[:-1] > 1].sum())


def measure(index: Path, *words: object) -> Cost:
    """Build an index on a new cluster, whose scheduler is a thread of this process."""
    with LocalWorkers(usable_cores()) as local, Client(local.cluster) as client:
        client.wait_for_workers(usable_cores())

        def totals() -> np.ndarray:
            tasks = client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)
            workers = sum(sum(one.cpu_times()[:4]) for one in psutil.Process().children(True))
            return np.array([tasks, client.run_on_scheduler(time.thread_time), workers])

        before, scheduler = totals(), local.cluster.scheduler_address
        argv = [MNGS, "index", *map(str, words), "--index", index, "--scheduler", scheduler]
        started = time.perf_counter()
        with (
            get_task_stream(client) as stream,
            watched_memory(os.getpid(), 0.5) as sizes,
            subprocess.Popen([*argv, "--json"], stdout=subprocess.PIPE) as process,
        ):
            output = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
            elapsed = time.perf_counter() - started
        if status:
            raise SystemExit(f"{argv} failed")
        cost = Cost(
            json.loads(output)["images"],
            *(totals() - before).tolist(),
            elapsed,
            elapsed - parallel_seconds(stream.data),
            usage.ru_utime + usage.ru_stime,
            1024 * usage.ru_maxrss,
            max(sizes),
            folder_bytes(index),
            stored_bytes(index),
        )
    print(cost, output.decode(), flush=True)
    return cost


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("shards", type=Path)
    parser.add_argument("--index", type=Path, required=True)
    parser.add_argument("--sizes", type=int, nargs="*", default=[100_000])
    parser.add_argument("--views", default="classic")
    given = parser.parse_args()
    if given.index.exists():
        parser.error(f"{given.index} exists: a first build needs a new folder")
    logging.disable(logging.ERROR)  # the scheduler's
    words, costs = (given.shards, "--views", given.views), []
    warm_up = given.shards, "--views", "classic", "--limit", WARM_UP_IMAGES
    for own in (warm_up, *((*words, "--limit", size) for size in given.sizes)):
        with tempfile.TemporaryDirectory(dir=given.index.parent) as folder:
            costs.append(measure(Path(folder), *own))
    costs = [*costs[1:], measure(given.index, *words)]
    heads = [f"{cost.images:,.0f} images" for cost in costs]
    columns = [cost.cells() for cost in costs]
    show_table(("", *heads), [(name, *(one[name] for one in columns)) for name in columns[0]])


if __name__ == "__main__":
    main()
