"""A Dask cluster as a run uses it: checked first, then fed a bounded number of tasks."""

import contextlib
import logging
import os
import queue
import secrets
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from distributed import Client, Future, KilledWorker
from distributed.client import FutureCancelledError

from mngs_core import __version__, s3
from mngs_core.errors import MngsError, PassingError
from mngs_core.pipeline.local_workers import LocalWorkers

Result = TypeVar("Result")

CONNECT_TIMEOUT_S = 15
NO_WORKER_TIMEOUT_S = 300
# One running and one waiting keeps a thread busy; more would only grow the scheduler's graph.
TASKS_PER_THREAD = 2
PASSING_TRIES = 3


class Cluster:
    def __init__(self, client: Client, tend: Callable[[], None] = lambda: None) -> None:
        self._client, self._tend = client, tend

    @property
    def dashboard_link(self) -> str:
        return self._client.dashboard_link

    def threads(self) -> int:
        """The threads of all workers, once there is one."""
        for _ in range(NO_WORKER_TIMEOUT_S):
            self._tend()
            with contextlib.suppress(TimeoutError):
                if threads := sum(self._client.nthreads().values()):
                    return threads
                self._client.wait_for_workers(1, timeout=1)
        raise PassingError(f"the cluster has had no worker for {NO_WORKER_TIMEOUT_S} s")

    def check(self, index: str | None, sources: Sequence[str]) -> None:
        """Refuse a cluster with a worker that runs another mngs, or cannot see the storage."""
        self.threads()
        answers = self._client.run(_inspect_worker, index, sources, on_error="return")
        for worker, answer in sorted(answers.items()):
            if answer != __version__:
                problem = answer if isinstance(answer, Exception) else f"it runs mngs {answer}"
                raise MngsError(f"worker {worker} cannot work for mngs {__version__}: {problem}")

    def run(
        self, stage: str, task: Callable[..., Result], jobs: Sequence[tuple[Any, ...]]
    ) -> Iterator[tuple[int, Result]]:
        """Each job's number and result, as they finish."""
        waiting = [(number, 1) for number in reversed(range(len(jobs)))]
        running: dict[Future, tuple[int, int]] = {}
        finished: queue.SimpleQueue[Future] = queue.SimpleQueue()
        try:
            while waiting or running:
                limit = TASKS_PER_THREAD * self.threads()
                while waiting and len(running) < limit:
                    number, attempt = waiting.pop()
                    # The dashboard groups tasks by what comes before the dash.
                    key = f"{stage}-{secrets.token_hex(16)}"
                    future = self._client.submit(_Call(task, jobs[number]), key=key)
                    running[future] = number, attempt
                    future.add_done_callback(finished.put)
                for future in _drain(finished):
                    number, attempt = running.pop(future)
                    try:
                        yield number, future.result()
                    except (PassingError, FutureCancelledError) as error:
                        if attempt == PASSING_TRIES:
                            raise PassingError(str(error).splitlines()[0]) from None
                        waiting.append((number, attempt + 1))
                    finally:
                        future.release()
        except KilledWorker:
            raise PassingError(
                f"workers kept dying during {stage}; they may be short of memory"
            ) from None
        except OSError as error:
            raise PassingError(f"the cluster failed during {stage}: {error}") from None
        finally:
            with contextlib.suppress(OSError, RuntimeError):
                self._client.cancel(list(running))


class _Call:
    """A task with its arguments, which Dask would otherwise search for futures and rebuild."""

    def __init__(self, task: Callable[..., Any], job: tuple[Any, ...]) -> None:
        self.task, self.job, self.version = task, job, __version__

    def __call__(self) -> Any:
        # A worker may join after the cluster was checked.
        if self.version != __version__:
            raise MngsError(f"a worker runs mngs {__version__}, and this is mngs {self.version}")
        return self.task(*self.job)


@contextlib.contextmanager
def open_cluster(scheduler: str | None, workers: int) -> Iterator[Cluster]:
    """Join a scheduler, with TLS if Dask is configured for it, or start local workers."""
    with contextlib.ExitStack() as stack:
        logger = logging.getLogger("distributed")
        stack.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.CRITICAL)
        local = None if scheduler else stack.enter_context(LocalWorkers(workers))
        try:
            client = Client(
                local.cluster if local else scheduler,
                timeout=CONNECT_TIMEOUT_S,
                set_as_default=False,
            )
        except (OSError, ValueError, TypeError) as error:
            raise PassingError(f"cannot join the Dask scheduler {scheduler}: {error}") from None
        stack.callback(client.close)
        yield Cluster(client, local.tend) if local else Cluster(client)


def _drain(finished: "queue.SimpleQueue[Future]") -> Iterator[Future]:
    """What has finished, after waiting up to a second for the first."""
    with contextlib.suppress(queue.Empty):
        yield finished.get(timeout=1)
        while True:
            yield finished.get_nowait()


def _inspect_worker(index: str | None, sources: Sequence[str]) -> str:
    from mngs_core.store.storage import open_storage
    from mngs_core.store.versions import MARKER

    if index and MARKER not in open_storage(index).names():
        raise MngsError(f"it cannot see the index {index}")
    for root in sources:
        if s3.is_s3(root):
            open_storage(root).listing("mngs-probe")
        elif not os.path.exists(root):
            raise MngsError(f"it cannot see the source {root}")
    return __version__
