"""The capacity table: counts and processor times at two sizes, extended along a straight line.

`benchmarks.scale_out` prints it. Both sizes fill the default fit set, so the fit is a constant.
"""

import resource
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
from distributed import Client

from benchmarks.measure import folder_bytes, mngs, show_table
from deploy.plain import Stack
from mngs_app.output import format_bytes, format_seconds
from mngs_core.pipeline.execution.executor import Executor

SMALL = 10_000
EMPTY_TASKS = 2000
SIZES = (1_000_000, 10_000_000, 100_000_000)
CORES = (16, 128, 1024)


class Cost(NamedTuple):
    tasks: float
    worker_s: float
    client_s: float
    stored: float


def show(stack: Stack, scheduler: str, source: Path, large: int) -> None:
    mngs(
        "index", source, "--index", stack.folder / "warm", "--limit", 512, "--scheduler", scheduler
    )
    small, big = (np.array(_cost(stack, scheduler, source, count)) for count in (SMALL, large))
    slope = (big - small) / (large - SMALL)
    per_task_s = _scheduler_cost(stack, scheduler)
    costs = [Cost(*(big + slope * (size - large))) for size in SIZES]

    def elapsed(cost: Cost, cores: int) -> float:
        """The client's work is counted as serial; the scheduler works beside the workers."""
        return cost.client_s + max(cost.worker_s / cores, cost.tasks * per_task_s)

    rows = {
        "Dask tasks": [f"{round(cost.tasks, -2):,.0f}" for cost in costs],
        "scheduler time": [format_seconds(cost.tasks * per_task_s) for cost in costs],
        "serial time, in the client": [format_seconds(cost.client_s) for cost in costs],
        "worker time, all cores together": [format_seconds(cost.worker_s) for cost in costs],
        **{
            f"first run on {cores:,} cores": [format_seconds(elapsed(one, cores)) for one in costs]
            for cores in CORES
        },
        "size of the index": [format_bytes(cost.stored) for cost in costs],
    }
    more = Cost(*(1000 * slope))
    print(
        f"\nEach further 1,000 images take {more.tasks:.1f} tasks, {more.worker_s:.2f} s of a "
        f"worker's core and {more.client_s:.3f} s of the client's. A task costs the scheduler "
        f"{1000 * per_task_s:.1f} ms.\n"
    )
    header = ["projection", *(f"{size // 10**6} million images" for size in SIZES)]
    show_table(header, [[name, *cells] for name, cells in rows.items()])


def _cost(stack: Stack, scheduler: str, source: Path, count: int) -> Cost:
    index = stack.folder / str(count)
    with Client(scheduler, set_as_default=False) as client:

        def totals() -> np.ndarray:
            tasks = client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)
            ended = resource.getrusage(resource.RUSAGE_CHILDREN)
            return np.array([tasks, _cpu_s(stack, "worker"), ended.ru_utime + ended.ru_stime])

        before = totals()
        words = ["--limit", count, "--scheduler", scheduler, "--json"]
        if mngs("index", source, "--index", index, *words).json["images"] != count:
            raise SystemExit(f"{source} holds fewer than {count:,} images")
        return Cost(*(totals() - before), folder_bytes(index))


def _scheduler_cost(stack: Stack, scheduler: str) -> float:
    with Executor(scheduler=scheduler) as executor:
        executor.map("empty", time.time, [()])
        before = _cpu_s(stack, "scheduler")
        executor.map("empty", time.time, [()] * EMPTY_TASKS)
        return (_cpu_s(stack, "scheduler") - before) / EMPTY_TASKS


def _cpu_s(stack: Stack, service: str) -> float:
    tops = [psutil.Process(process.pid) for process in stack.processes[service]]
    everyone = [one for top in tops for one in (top, *top.children(recursive=True))]
    return sum(sum(one.cpu_times()[:4]) for one in everyone)
