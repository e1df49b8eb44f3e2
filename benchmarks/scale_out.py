"""Scaling out, on the services of deploy/compose.yaml as plain processes.

    python -m benchmarks.scale_out PHOTOS                        # workers, s3 and flow
    python -m benchmarks.scale_out LARGE --parts fit             # a minute or more

PHOTOS is a folder of 4,096 images or more, and LARGE any source of 30,000: `benchmarks.photos`
makes both. docker-compose, weed and PostgreSQL's programs must be on PATH.
"""

import argparse
import contextlib
import os
import secrets
import shutil
import statistics
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

import dask
import psutil
from distributed import Client

from benchmarks.bucket import upload
from benchmarks.measure import MNGS, run_measured, show_table
from benchmarks.photos import find_photos
from benchmarks.relay import Relay
from deploy.plain import Stack
from mngs_core.pipeline.execution.executor import Executor
from mngs_core.pipeline.request import Request
from mngs_core.pipeline.stages import STAGES
from mngs_core.pipeline.state import RunState

DELAY_S = 0.03
LARGE = 30_000
Row = tuple[str, str, str]


@contextlib.contextmanager
def on_core(number: int) -> Iterator[None]:
    """Processes and threads that are started here stay on one core."""
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, [cores[number % len(cores)]])
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


@contextlib.contextmanager
def workers(stack: Stack, count: int, threads: int = 1, **variables: str) -> Iterator[str]:
    """Yields the scheduler's address. Each worker, with its decoder, is held to one core."""
    address, command = stack.address(8786, "tls"), stack.services["worker"]["command"]
    command[command.index("--nthreads") + 1] = str(threads)
    for number in range(count):
        with on_core(number):
            stack.launch("worker", **variables)
    with Client(address, set_as_default=False) as client:
        client.wait_for_workers(count)
    try:
        yield address
    finally:
        stack.stop("worker")


def extraction_rate(scheduler: str, source: str, indexes: str, times: int) -> float:
    """Images a second over the whole extract stage: the best of `times`, after a warm-up."""
    rates = []
    for limit in (512, *[None] * times):
        index = f"{indexes}/{secrets.token_hex(4)}"
        run = RunState(
            Request.checked(index=index, sources=[source], scheduler=scheduler, limit=limit)
        )
        with Executor(scheduler=scheduler) as executor:
            for stage in STAGES[:2]:
                run = stage(run, executor)
        rates.append(run.summary.extracted / run.seconds["extract"])
    return max(rates[1:])


def two_against_one(stack: Stack, given: argparse.Namespace) -> Row:
    rates = []
    for count in (1, 2):
        with workers(stack, count) as scheduler:
            rates.append(
                extraction_rate(scheduler, _sample(stack, given), str(stack.folder), given.times)
            )
    result = f"{rates[1] / rates[0]:.2f}x ({rates[1]:,.0f} against {rates[0]:,.0f} images a second)"
    return "extraction, two workers against one", result, "1.8x"


def slow_s3(stack: Stack, given: argparse.Namespace) -> Row:
    folder = _sample(stack, given)
    with contextlib.ExitStack() as exits:
        with on_core(1):  # a real server would not take the worker's core
            stack.up("s3")
            relay = exits.enter_context(Relay(stack.ports[9000], DELAY_S))
        source = upload(stack, Path(folder), "photos")
        os.environ["AWS_ENDPOINT_URL"] = relay.address()
        results = []
        for threads in (1, 2):
            with workers(stack, 1, threads, AWS_ENDPOINT_URL=relay.address()) as scheduler:
                local = extraction_rate(scheduler, folder, str(stack.folder), given.times)
                remote = extraction_rate(scheduler, source, "s3://mngs/indexes", given.times)
            results.append(f"{remote / local:.0%} ({remote:,.0f} against {local:,.0f} a second)")
    stack.stop("s3")
    result = "one thread: {}; two threads: {}".format(*results)
    return "extraction on one core, S3 with 30 ms a request against disk", result, "70%"


def flow_cost(stack: Stack, given: argparse.Namespace) -> Row:
    stack.up("prefect")
    direct = {name: text for name, text in os.environ.items() if "PREFECT" not in name}
    variables = stack.environment("schedule")
    as_flow = direct | {name: text for name, text in variables.items() if "PREFECT" in name}

    def seconds(environment: dict[str, str]) -> float:
        index = stack.folder / secrets.token_hex(4)
        words = [MNGS, "index", _sample(stack, given), "--index", index, "--limit", 200]
        return run_measured(words, env=environment).seconds

    pairs = [(seconds(direct), seconds(as_flow)) for _ in range(given.times + 2)][1:]
    stack.stop("prefect")
    stack.stop("postgres")
    plain, flow = map(statistics.median, zip(*pairs, strict=True))
    result = f"{flow - plain:.1f} s ({flow:.1f} s against {plain:.1f} s)"
    return "what the flow adds to `mngs index`, on a live server", result, "3 s"


def fit_all(stack: Stack, given: argparse.Namespace) -> Row:
    peaks: dict[int, int] = {}
    ended = threading.Event()

    def watch() -> None:
        """A worker is its nanny's child, and has the decoder as its own."""
        while not ended.wait(0.1):
            for nanny in stack.processes["worker"]:
                with contextlib.suppress(psutil.Error):
                    for worker in psutil.Process(nanny.pid).children():
                        if "spawn_main" in " ".join(worker.cmdline()):
                            size = sum(
                                one.memory_info().rss for one in (worker, *worker.children())
                            )
                            peaks[worker.pid] = max(peaks.get(worker.pid, 0), size)

    with workers(stack, 2) as scheduler:
        threading.Thread(target=watch, daemon=True).start()
        words = ["--limit", LARGE, "--fit-size", "all", "--scheduler", scheduler, "--json"]
        run = run_measured([MNGS, "index", given.source, "--index", stack.folder / "all", *words])
        ended.set()
    result = (
        f"{run.json['model']['fitted']:,} fitted in {run.seconds:.0f} s; the largest worker "
        f"{max(peaks.values()) / 1e9:.2f} GB, the client {run.peak_bytes / 1e9:.2f} GB; "
        f"{len(peaks) - 2} restarts"
    )
    return "`--fit-size all`, two workers limited to 1 GB", result, "30,000"


def _sample(stack: Stack, given: argparse.Namespace) -> str:
    folder = stack.folder / "sample"
    if not folder.exists():
        photos = find_photos([given.source])[: given.images]
        if len(photos) < given.images:
            raise SystemExit(f"{given.source} holds fewer than {given.images:,} loose images")
        folder.mkdir()
        for number, photo in enumerate(photos):
            shutil.copy(photo, folder / f"{number}{photo.suffix}")
    return str(folder)


PARTS = {"workers": two_against_one, "s3": slow_s3, "flow": flow_cost, "fit": fit_all}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("source", type=Path)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS)[:3])
    parser.add_argument("--images", type=int, default=4096, help="for the extraction rates")
    parser.add_argument("--times", type=int, default=2)
    given = parser.parse_args()
    with (
        tempfile.TemporaryDirectory(prefix="mngs-scale-") as folder,
        Stack(Path(folder), MNGS_WORKER_MEMORY="1GB") as stack,
    ):
        os.chmod(folder, 0o711)  # under root, PostgreSQL runs as another user
        variables = stack.environment("schedule")
        for name in [name for name in os.environ if name.startswith(("AWS_", "PREFECT_API"))]:
            del os.environ[name]
        os.environ |= {
            name: variables[name] for name in variables if name.startswith(("AWS", "DASK"))
        }
        dask.config.refresh()
        stack.up("scheduler")
        show_table(
            ("what", "measured", "target"), [PARTS[one](stack, given) for one in given.parts]
        )


if __name__ == "__main__":
    main()
