"""Dask workers on this machine, as plain child processes that end with their parent.

`LocalCluster`'s own workers re-import the main module, so a script would need a main guard.
"""

import asyncio
import contextlib
import gc
import logging
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from typing import TYPE_CHECKING, Self

from mngs_core.errors import MngsError

if TYPE_CHECKING:
    from distributed import LocalCluster

LOOPBACK = "127.0.0.1"
MAX_RESTARTS = 20
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), "1"
)
# Keeps glibc from handing each block's memory back, only to fault it in again for the next.
KEEP_MEMORY = {"MALLOC_TRIM_THRESHOLD_": str(128 << 20), "MALLOC_MMAP_THRESHOLD_": str(32 << 20)}
# Dask's samplers wake a hundred times a second, and take the interpreter from the work.
QUIET = {"distributed.worker.profile.enabled": False, "distributed.admin.tick.interval": "500ms"}


class LocalWorkers:
    cluster: "LocalCluster"

    def __init__(self, count: int) -> None:
        self._count, self._restarts = count, 0
        self._processes: list[subprocess.Popen[str]] = []

    def __enter__(self) -> Self:
        import dask
        from distributed import LocalCluster, Security

        self._folder = tempfile.mkdtemp(prefix="mngs-workers-")
        with contextlib.ExitStack() as stack:
            stack.callback(self._stop)
            # They load their libraries while the scheduler starts.
            self._processes = [_launch(self._folder) for _ in range(self._count)]
            with dask.config.set({**QUIET, "temporary-directory": self._folder}):
                self.cluster = LocalCluster(
                    n_workers=0,
                    host=LOOPBACK,
                    protocol="tcp://",
                    # Dask's configuration may demand TLS, and mean another cluster.
                    security=Security(require_encryption=False),
                    dashboard_address=f"{LOOPBACK}:0",
                    silence_logs=False,
                )
            stack.pop_all()
        for process in self._processes:
            self._introduce(process)
        return self

    def __exit__(self, *error: object) -> None:
        self._stop()
        self.cluster.close()

    def restart_dead(self) -> None:
        """Replace the workers that have died."""
        for number, process in enumerate(self._processes):
            if process.poll() is not None:
                self._restarts += 1
                if self._restarts > MAX_RESTARTS:
                    raise MngsError(f"local workers keep ending, with status {process.returncode}")
                _end(process)
                self._processes[number] = _launch(self._folder)
                self._introduce(self._processes[number])

    def _introduce(self, process: "subprocess.Popen[str]") -> None:
        with contextlib.suppress(BrokenPipeError):  # `restart_dead` will replace it
            print(self.cluster.scheduler_address, file=process.stdin, flush=True)

    def _stop(self) -> None:
        for process in self._processes:
            _end(process)
        shutil.rmtree(self._folder, ignore_errors=True)


def _launch(folder: str) -> "subprocess.Popen[str]":
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, folder],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        text=True,
        env=KEEP_MEMORY | os.environ | ONE_THREAD,
        # Ctrl-C is for the parent, which then ends them.
        process_group=0,
    )


def _end(process: "subprocess.Popen[str]") -> None:
    """A worker holds nothing that is worth saving."""
    process.kill()
    process.communicate()


async def _work(folder: str) -> None:
    gc.disable()  # importing makes many objects and no garbage
    import dask
    from distributed import Security, Worker

    gc.freeze()
    gc.enable()
    dask.config.set(QUIET)
    logging.getLogger("distributed").setLevel(logging.CRITICAL)

    def end_with_parent() -> None:
        sys.stdin.read()
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(0)

    scheduler = sys.stdin.readline().strip()
    if not scheduler:
        end_with_parent()
    threading.Thread(target=end_with_parent, daemon=True).start()
    async with Worker(
        scheduler,
        nthreads=1,
        host=LOOPBACK,
        dashboard_address=f"{LOOPBACK}:0",
        local_directory=folder,
        memory_limit=0,
        security=Security(require_encryption=False),
    ) as worker:
        await worker.finished()
    time.sleep(1)  # if the scheduler went with the parent, the thread is about to clean up


if __name__ == "__main__":
    asyncio.run(_work(sys.argv[1]))
