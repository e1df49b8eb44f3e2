"""A Dask scheduler in this process, with workers as child processes.

Dask's own clusters each miss a need. `LocalCluster`'s workers import the main module again, so a
script would need a main guard. `SubprocessCluster` leaves its scheduler and workers running when
the parent is killed, and starts them one after the other.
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

from mngs_core.child import LOST, Channel, Child
from mngs_core.errors import MngsError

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


class LocalWorkers:
    def __init__(self, count: int) -> None:
        self._count, self._restarts = count, 0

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

    def restart_dead(self) -> None:
        """Replace the workers that have died."""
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
                dashboard_address=f"{LOOPBACK}:0",
                silence_logs=False,
            )

    def _launch(self) -> Child:
        worker = Child(_work, grace_s=GRACE_S, env=KEEP_MEMORY | os.environ | ONE_THREAD)
        worker.send(self._folder)
        return worker

    def _connect(self, worker: Child) -> None:
        with contextlib.suppress(*LOST):  # `restart_dead` will replace it
            worker.send(self.cluster.scheduler_address)

    def _stop(self) -> None:
        for worker in self._workers:
            worker.close()
        shutil.rmtree(self._folder, ignore_errors=True)


def _work(parent: Channel) -> None:
    folder = parent.receive()

    def leave(*_: object) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(0)

    signal.signal(signal.SIGTERM, leave)
    gc.disable()  # importing makes many objects and no garbage
    import dask
    from distributed import Security, Worker

    gc.freeze()
    gc.enable()
    dask.config.set(QUIET)
    logging.getLogger("distributed").setLevel(logging.CRITICAL)

    async def serve(scheduler: str) -> None:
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
        await asyncio.sleep(1)  # if the scheduler went with the parent, SIGTERM is on its way

    try:
        asyncio.run(serve(parent.receive()))
    except EOFError:
        leave()
