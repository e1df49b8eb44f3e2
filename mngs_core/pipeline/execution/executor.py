"""Where a run's tasks execute: in this process, or on a Dask cluster once that pays."""

import json
import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import chain
from typing import TYPE_CHECKING, Self, get_type_hints

import numpy as np
import pyarrow as pa
import xxhash
from pydantic import BaseModel

from mngs_core import __version__
from mngs_core.errors import UsageError
from mngs_core.executor import Job, SerialExecutor, usable_cores
from mngs_core.memory import VARIABLE, WORKER_BYTES, memory_budget
from mngs_core.pipeline.events import Observer, Progress, ignore
from mngs_core.pipeline.execution.job_encoder import JobEncoder
from mngs_core.store.bundle import Record
from mngs_core.store.runs import Workspace

if TYPE_CHECKING:
    from mngs_core.pipeline.execution.dask_client import DaskBackend


# Starting local workers costs about this much, in seconds of one core.
WORTH_A_CLUSTER_S = 4.0
# A worker must be able to read one of this many files of a source: any single one may be locked.
SAMPLE_FILES = 8


class Executor(SerialExecutor):
    """Runs tasks and reports their progress. Close it to stop the processes that it started.

    With neither `workers` nor a `scheduler`, local workers start only for work that repays them:
    one for each core, or as many as the memory budget holds. Their dashboard listens on
    `dashboard_port`, or on any free one. With `profile`, the observer gets a `PerformanceReport`.
    """

    def __init__(
        self,
        workers: int | None = None,
        scheduler: str | None = None,
        observer: Observer = ignore,
        *,
        dashboard_port: int = 0,
        profile: bool = False,
    ) -> None:
        if workers and workers > _affordable_workers():
            raise UsageError(
                f"{workers} workers need {workers * WORKER_BYTES >> 20:,} MiB of memory, and the "
                f"budget is {memory_budget() >> 20:,} MiB: give fewer, or set {VARIABLE}"
            )
        self.observer = observer
        self.exits = ExitStack()
        self._workers, self._scheduler = workers, scheduler
        self._dashboard_port, self._profile = dashboard_port, profile
        self._cluster: DaskBackend | None = None
        self._needs: tuple[str | None, Sequence[Sequence[str]]] = None, ()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.exits.close()

    @property
    def size(self) -> int:
        """How many tasks could run at once."""
        return self._join().threads() if self._scheduler else self._local_size

    @property
    def _local_size(self) -> int:
        return self._workers or min(usable_cores(), _affordable_workers())

    def is_distributed(self, seconds: float = 0) -> bool:
        """Whether work of this many core-seconds would go to Dask workers."""
        worth_it = seconds > WORTH_A_CLUSTER_S and self._local_size > 1
        return bool(self._cluster or self._workers or self._scheduler or worth_it)

    def expect(self, seconds: float) -> None:
        """Start local workers if work of this many core-seconds repays them."""
        if seconds and self.is_distributed(seconds):
            self._join()

    def report(self, stage: str, done: int, total: int, unit: str) -> None:
        self.observer(Progress(stage, done, total, unit))

    def check(self, index: str | None, sources: Sequence[Sequence[str]] = ()) -> None:
        """Make sure that a given cluster's workers can read an index, and a file of each source."""
        if self._scheduler:
            samples = [files[:: len(files) // SAMPLE_FILES + 1] for files in sources if files]
            cluster, self._needs = self._join(), (index, samples)
            cluster.check(*self._needs)

    def map[Result](
        self,
        stage: str,
        task: Callable[..., Result],
        jobs: Sequence[Job],
        *,
        sizes: Sequence[int] | None = None,
        unit: str | None = "blocks",
        seconds: float = 0,
    ) -> list[Result]:
        """Return ``task(*job)`` for each job, in order. Progress counts `sizes` in `unit`, if any.

        `seconds` is the work that only more processes would speed up: not BLAS, which uses every
        core from here.
        """
        self.expect(seconds if len(jobs) > 1 else 0)
        return list(self.imap(stage, task, jobs, sizes or [1] * len(jobs), unit))

    def map_checkpointed[Checkpointed: Record](
        self,
        stage: str,
        workspace: Workspace,
        task: Callable[..., Checkpointed],
        jobs: Sequence[Job],
        *,
        sizes: Sequence[int] | None = None,
        unit: str | None = "blocks",
    ) -> list[Checkpointed]:
        """Return ``task(workspace, *job)`` for each job, reusing unfinished runs' checkpoints."""
        prefix = f"{__version__} {task.__qualname__} ".encode()
        digests = map(JobEncoder(_fingerprint), jobs)
        names = [xxhash.xxh3_128_hexdigest(prefix + b"".join(digest)) for digest in digests]
        saved, kind = workspace.checkpoints("done"), get_type_hints(task)["return"]
        saved = saved if workspace.skip_verify else {}
        results = {
            name: workspace.load_checkpoint(saved[name], kind) for name in names if name in saved
        }
        todo = [number for number, name in enumerate(names) if not results.get(name)]
        calls = self._timed([(workspace, names[number], task, *jobs[number]) for number in todo])
        sizes = [sizes[number] if sizes else 1 for number in todo]
        fresh = self.imap(stage, _run_and_checkpoint, calls, sizes, unit)
        results |= {names[number]: result for number, result in zip(todo, fresh, strict=True)}
        return [results[name] for name in names]  # type: ignore[misc]

    def _as_completed[Result](
        self, stage: str, task: Callable[..., Result], jobs: Iterable[Job]
    ) -> Iterator[tuple[int, Result]]:
        numbered = enumerate(jobs)
        for number, job in numbered:
            if self.is_distributed():  # workers may start midway, and take the rest
                yield from self._join().run(stage, task, chain([(number, job)], numbered))
            else:
                yield number, task(*job)

    def _timed(self, jobs: Sequence[Job]) -> Iterator[Job]:
        """Yield jobs, and start workers once those that ran here show that the rest repay them."""
        fastest = math.inf
        for number, job in enumerate(jobs):
            # The first job may have spent its time on compiling.
            if 2 <= number < len(jobs) - 1 and not self.is_distributed():
                self.expect(fastest * (len(jobs) - number))
            started = time.thread_time()
            yield job
            fastest = min(fastest, time.thread_time() - started)

    def _join(self) -> DaskBackend:
        """Connect to the cluster, again if its scheduler has restarted."""
        if self._cluster is None or self._cluster.is_lost:
            from mngs_core.pipeline.execution.dask_client import open_cluster

            local = self._local_size, self._dashboard_port
            opened = open_cluster(self._scheduler, *local, self.observer, profile=self._profile)
            self._cluster = self.exits.enter_context(opened)
            if self._scheduler:
                self._cluster.check(*self._needs)
        return self._cluster


def _affordable_workers() -> int:
    return max(1, memory_budget() // WORKER_BYTES)


def _run_and_checkpoint[Checkpointed: Record](
    workspace: Workspace, name: str, task: Callable[..., Checkpointed], *job: object
) -> Checkpointed:
    result = task(workspace, *job)
    workspace.save_checkpoint("done", name, result)
    return result


def _fingerprint(argument: object) -> bytes:
    def plain(value: object) -> object:
        if isinstance(value, BaseModel):
            return value.__dict__
        if isinstance(value, np.ndarray):
            return xxhash.xxh3_128_hexdigest(value.tobytes())
        if isinstance(value, pa.Table):
            return repr(value.to_pydict())
        raise TypeError(f"a job cannot hold {type(value).__name__}")

    return xxhash.xxh3_128_digest(json.dumps(argument, default=plain).encode())
