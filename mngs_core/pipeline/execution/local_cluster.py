"""A Dask scheduler in this process, with workers as child processes.

Dask's own clusters each miss a need. `LocalCluster`'s workers import the main module again, so a
script would need a main guard. `SubprocessCluster` starts as fast as this, but leaves its
scheduler and workers running when the parent is killed, and never restarts a worker.
"""

import asyncio
import contextlib
import gc
import logging
import os
import shutil
import signal
import tempfile
from typing import Self

import psutil

from mngs_core.child import LOST, Channel, Child
from mngs_core.errors import MngsError
from mngs_core.memory import memory_budget

LOOPBACK = "127.0.0.1"
MAX_RESTARTS = 20
# An orphaned worker has this long to remove the temporary folder.
GRACE_S = 5
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), "1"
)
# Keeps glibc from handing each block's memory back, only to fault it in again for the next.
KEEP_MEMORY = {"MALLOC_TRIM_THRESHOLD_": str(128 << 20), "MALLOC_MMAP_THRESHOLD_": str(32 << 20)}
# Dask's samplers wake a hundred times a second, and take the interpreter from the work.
QUIET = {"distributed.worker.profile.enabled": False, "distributed.admin.tick.interval": "500ms"}
# Dask would count the index's mapped files as memory, and pause a worker for good.
NO_SPILLING = {f"distributed.worker.memory.{name}": False for name in ("target", "spill", "pause")}


class LocalWorkers:
    def __init__(self, count: int, dashboard_port: int = 0) -> None:
        self._count, self._dashboard_port, self._restarts = count, dashboard_port, 0
        self._budget = memory_budget()

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            self._folder = tempfile.mkdtemp(prefix="mngs-workers-")
            self._workers: list[Child] = []
            stack.callback(self._stop)
            # They load their libraries while the scheduler starts.
            self._workers += (self._launch() for _ in range(self._count))
            self._start_scheduler()
            stack.pop_all()
        for worker in self._workers:
            self._connect(worker)
        return self

    def __exit__(self, *error: object) -> None:
        self._stop()
        self.cluster.close()

    def supervise(self) -> None:
        """Replace dead workers. Over the memory budget, first kill the largest."""
        sizes = [_private_bytes(worker) for worker in self._workers]
        if sum(sizes) > self._budget:
            self._workers[sizes.index(max(sizes))].close()
        for number, worker in enumerate(self._workers):
            if worker.process.poll() is not None:
                self._restarts += 1
                if self._restarts > MAX_RESTARTS:
                    raise MngsError(f"local workers keep ending ({worker.describe_exit()})")
                worker.close()
                self._workers[number] = self._launch()
                self._connect(self._workers[number])

    def _start_scheduler(self) -> None:
        import dask
        from distributed import LocalCluster, Security

        with dask.config.set({**QUIET, "temporary-directory": self._folder}):
            self.cluster = LocalCluster(
                n_workers=0,
                host=LOOPBACK,
                protocol="tcp://",
                # Dask's configuration may demand TLS, and mean another cluster.
                security=Security(require_encryption=False),
                dashboard_address=f"{LOOPBACK}:{self._dashboard_port}",
                silence_logs=False,
            )

    def _launch(self) -> Child:
        worker = Child(_work, grace_s=GRACE_S, env=KEEP_MEMORY | os.environ | ONE_THREAD)
        worker.send((self._folder, self._budget // self._count))
        return worker

    def _connect(self, worker: Child) -> None:
        with contextlib.suppress(*LOST):  # `supervise` will replace it
            worker.send(self.cluster.scheduler_address)

    def _stop(self) -> None:
        for worker in self._workers:
            worker.close()
        shutil.rmtree(self._folder, ignore_errors=True)


def _private_bytes(worker: Child) -> int:
    """Return a worker's resident memory, less mapped files, which the system can drop."""
    with contextlib.suppress(psutil.Error):
        memory = psutil.Process(worker.process.pid).memory_info()
        return memory.rss - getattr(memory, "shared", 0)
    return 0


def _work(parent: Channel) -> None:
    folder, memory_limit = parent.receive()

    def leave(*_: object) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(0)

    signal.signal(signal.SIGTERM, leave)
    gc.disable()  # importing makes many objects and no garbage
    import dask
    from distributed import Security, Worker

    gc.freeze()
    gc.enable()
    dask.config.set(QUIET | NO_SPILLING)
    logging.getLogger("distributed").setLevel(logging.CRITICAL)

    async def serve(scheduler: str) -> None:
        async with Worker(
            scheduler,
            nthreads=1,
            host=LOOPBACK,
            dashboard_address=f"{LOOPBACK}:0",
            local_directory=folder,
            memory_limit=memory_limit,
            security=Security(require_encryption=False),
        ) as worker:
            await worker.finished()
        await asyncio.sleep(1)  # if the scheduler went with the parent, SIGTERM is on its way

    try:
        asyncio.run(serve(parent.receive()))
    except EOFError:
        leave()
