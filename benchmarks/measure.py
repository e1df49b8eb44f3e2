"""Timing calls, and whole processes with the peak memory of all their children together."""

import contextlib
import itertools
import json
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import psutil

MNGS = str(Path(sys.executable).with_name("mngs"))


class Measured(NamedTuple):
    seconds: float
    peak_bytes: int
    """The largest sum of resident sizes: shared libraries count once for each process."""
    stdout: str

    @property
    def json(self) -> Any:
        return json.loads(self.stdout)


def timed[Result](run: Callable[[], Result], repeats: int = 1) -> tuple[float, Result]:
    """The least CPU time of a call in this process, and its result."""
    times = []
    for _ in range(repeats):
        started = time.process_time()
        result = run()
        times.append(time.process_time() - started)
    return min(times), result


@contextlib.contextmanager
def watched_memory(pid: int, every_s: float = 0.1) -> Iterator[list[int]]:
    """Yield a list that collects the summed resident sizes of a process and its descendants."""
    sizes, ended = [0], threading.Event()

    def watch() -> None:
        while not ended.wait(every_s):
            with contextlib.suppress(psutil.Error):
                root = psutil.Process(pid)
                family = [root, *root.children(recursive=True)]
                sizes.append(sum(member.memory_info().rss for member in family))

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield sizes
    finally:
        ended.set()


def run_measured(argv: Sequence[object], **options: Any) -> Measured:
    with tempfile.TemporaryFile("w+") as errors:
        started = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, argv)), stdout=subprocess.PIPE, stderr=errors, text=True, **options
        )
        with watched_memory(process.pid) as sizes:
            stdout = process.communicate()[0]
        seconds = time.perf_counter() - started
        if process.returncode:
            errors.seek(0)
            raise SystemExit(f"{argv} failed:\n{errors.read()[-2000:]}")
    return Measured(seconds, max(sizes), stdout)


def mngs(*words: object) -> Measured:
    return run_measured([MNGS, *words])


def median_run(*words: object, times: int = 5) -> Measured:
    return sorted(mngs(*words) for _ in range(times))[times // 2]


def folder_bytes(folder: Path, pattern: str = "*") -> int:
    return sum(path.stat().st_size for path in folder.rglob(pattern) if path.is_file())


def stored_bytes(index: Path) -> int:
    """The size of an index, thumbnails aside."""
    return folder_bytes(index) - folder_bytes(index, "thumbnails.bin")


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in itertools.chain((header, ["---"] * len(header)), rows):
        print(f"| {' | '.join(map(str, row))} |", flush=True)
