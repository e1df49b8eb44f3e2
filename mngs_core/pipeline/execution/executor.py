"""Where a run's tasks execute: in this process, or on a Dask cluster once that pays."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Self, TypeVar, get_type_hints

import numpy as np
import pyarrow as pa
import xxhash
from pydantic import BaseModel

from mngs_core import __version__
from mngs_core.executor import Job, Result, SerialExecutor, usable_cores
from mngs_core.pipeline.events import Observer, Progress, ignore
from mngs_core.store.bundle import Record
from mngs_core.store.runs import Workspace

if TYPE_CHECKING:
    from mngs_core.pipeline.execution.dask_client import DaskBackend

Checkpointed = TypeVar("Checkpointed", bound=Record)

# Starting local workers costs about this much, in seconds of one core.
WORTH_A_CLUSTER_S = 4.0


class Executor(SerialExecutor):
    """Runs tasks and reports their progress. Close it to stop the processes that it started.

    With neither `workers` nor a `scheduler`, local workers start only for work that repays them.
    """

    def __init__(
        self, workers: int | None = None, scheduler: str | None = None, observer: Observer = ignore
    ) -> None:
        self.observer = observer
        self.exits = ExitStack()
        self._workers, self._scheduler = workers, scheduler
        self._cluster: DaskBackend | None = None
        self._needs: tuple[str | None, Sequence[str]] = None, ()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.exits.close()

    @property
    def size(self) -> int:
        """How many tasks could run at once."""
        if self._scheduler:
            return self._join().threads()
        return self._workers or usable_cores()

    def is_distributed(self, seconds: float = 0) -> bool:
        """Whether work of this many core-seconds would go to Dask workers."""
        worth_it = seconds > WORTH_A_CLUSTER_S and usable_cores() > 1
        return bool(self._cluster or self._workers or self._scheduler or worth_it)

    def expect(self, seconds: float) -> None:
        """Start local workers if work of this many core-seconds repays them."""
        if seconds and self.is_distributed(seconds):
            self._join()

    def report(self, stage: str, done: int, total: int, unit: str) -> None:
        self.observer(Progress(stage, done, total, unit))

    def check(self, index: str | None, sources: Sequence[str] = ()) -> None:
        """Make sure that the workers of a given cluster can see an index and its sources."""
        if self._scheduler:
            cluster, self._needs = self._join(), (index, sources)
            cluster.check(index, sources)

    def map(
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

    def map_checkpointed(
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
        names = [_fingerprint(task.__qualname__, job) for job in jobs]
        saved, kind = workspace.checkpoints("done"), get_type_hints(task)["return"]
        saved = saved if workspace.skip_verify else {}
        results = {
            name: workspace.load_checkpoint(saved[name], kind) for name in names if name in saved
        }
        todo = [number for number, name in enumerate(names) if not results.get(name)]
        fresh = self.map(
            stage,
            _run_and_checkpoint,
            [(workspace, names[number], task, jobs[number]) for number in todo],
            sizes=sizes and [sizes[number] for number in todo],
            unit=unit,
        )
        results |= {names[number]: result for number, result in zip(todo, fresh, strict=True)}
        return [results[name] for name in names]  # type: ignore[misc]

    def _as_completed(
        self, stage: str, task: Callable[..., Result], jobs: Iterable[Job]
    ) -> Iterator[tuple[int, Result]]:
        if self.is_distributed():
            return self._join().run(stage, task, jobs)
        return super()._as_completed(stage, task, jobs)

    def _join(self) -> "DaskBackend":
        """Connect to the cluster, again if its scheduler has restarted."""
        if self._cluster is None or self._cluster.is_lost:
            from mngs_core.pipeline.execution.dask_client import open_cluster

            opened = open_cluster(self._scheduler, self._workers or usable_cores(), self.observer)
            self._cluster = self.exits.enter_context(opened)
            if self._scheduler:
                self._cluster.check(*self._needs)
        return self._cluster


def _run_and_checkpoint(
    workspace: Workspace, name: str, task: Callable[..., Checkpointed], job: Job
) -> Checkpointed:
    result = task(workspace, *job)
    workspace.save_checkpoint("done", name, result)
    return result


def _fingerprint(task: str, job: Job) -> str:
    def plain(value: object) -> object:
        if isinstance(value, BaseModel):
            return value.__dict__
        if isinstance(value, np.ndarray):
            return xxhash.xxh3_128_hexdigest(value.tobytes())
        if isinstance(value, pa.Table):
            return repr(value.to_pydict())
        raise TypeError(f"a job cannot hold {type(value).__name__}")

    return xxhash.xxh3_128_hexdigest(json.dumps([__version__, task, job], default=plain).encode())
