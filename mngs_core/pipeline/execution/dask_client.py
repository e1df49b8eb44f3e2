"""Run tasks on a Dask cluster: check its workers, then submit a bounded number at a time."""

import asyncio
import contextlib
import logging
import os
import queue
import secrets
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from distributed import Client, Future, KilledWorker, performance_report
from distributed.client import ClosedClientError, FutureCancelledError
from distributed.protocol.pickle import dumps, loads

from mngs_core import __version__, s3
from mngs_core.errors import MngsError, TransientError
from mngs_core.executor import Job
from mngs_core.pipeline.events import Dashboard, Notice, Observer, PerformanceReport
from mngs_core.pipeline.execution.job_encoder import JobEncoder
from mngs_core.pipeline.execution.local_cluster import LocalWorkers

CONNECT_TIMEOUT_S = 15
NO_WORKER_TIMEOUT_S = 300
TELL_AFTER_S = 10
# One running and one waiting keep a local thread busy. An adaptive cluster grows only while it
# sees over five seconds of work for each thread.
LOCAL_TASKS_PER_THREAD, TASKS_PER_THREAD = 2, 16
TRANSIENT_TRIES = 3
COUNT_EVERY_S = 1.0
# A connection that breaks during the TLS handshake gives the second.
_BROKEN = (OSError, ValueError)


class DaskBackend:
    def __init__(self, client: Client, observer: Observer, local: LocalWorkers | None) -> None:
        self._client, self._observer, self._local = client, observer, local
        self._tasks_per_thread = LOCAL_TASKS_PER_THREAD if local else TASKS_PER_THREAD
        self._needs: tuple[str | None, Sequence[Sequence[str]]] | None = None
        self._inspected: set[str] = set()

    @property
    def is_lost(self) -> bool:
        return self._client.status != "running"

    def threads(self) -> int:
        """Wait for a worker, check those that are new, and count the threads of all."""
        began, told, demand = time.monotonic(), False, None
        while (waited := time.monotonic() - began) < NO_WORKER_TIMEOUT_S:
            if self._local:
                self._local.supervise()
            with self._translating_errors():
                if workers := self._client.nthreads():
                    self._inspect(sorted(workers.keys() - self._inspected))
                    return sum(workers.values())
                if not (demand or self._local):
                    # A cluster that adapts from zero starts a worker only for a waiting task.
                    demand = self._client.submit(int, key=f"start-{secrets.token_hex(16)}")
            if waited > TELL_AFTER_S and not told:
                told = True
                self._observer(Notice("Waiting for a Dask worker to join"))
            time.sleep(1 if told else 0.05)
        raise TransientError(f"the Dask cluster has had no worker for {NO_WORKER_TIMEOUT_S} s")

    def check(self, index: str | None, sources: Sequence[Sequence[str]]) -> None:
        """From now on, refuse a worker that runs another mngs, or cannot see this storage."""
        self._needs, self._inspected = (index, sources), set()
        self.threads()

    def run[Result](
        self, stage: str, task: Callable[..., Result], waiting: Iterator[tuple[int, Job]]
    ) -> Iterator[tuple[int, Result]]:
        """Yield each job's number and result as it finishes."""
        running: dict[Future, tuple[int, Job, int]] = {}
        finished: queue.SimpleQueue[Future] = queue.SimpleQueue()
        limit, counted = 0, -COUNT_EVERY_S
        # Dask would otherwise walk through every argument, in the client and in the scheduler.
        serialize = JobEncoder(dumps)

        def submit(number: int, job: Job, attempt: int) -> None:
            future = self._submit(stage, task, job)
            running[future] = number, job, attempt
            future.add_done_callback(finished.put)

        try:
            while True:
                if time.monotonic() - counted >= COUNT_EVERY_S:
                    limit, counted = self._tasks_per_thread * self.threads(), time.monotonic()
                for number, job in islice(waiting, max(limit - len(running), 0)):
                    submit(number, serialize(job), 1)
                if not running:
                    return
                for future in _drain(finished):
                    number, job, attempt = running.pop(future)
                    try:
                        result = self._collect(stage, future)
                    except TransientError:
                        if attempt == TRANSIENT_TRIES:
                            raise
                        submit(number, job, attempt + 1)
                    else:
                        yield number, result
        except KilledWorker:
            raise TransientError(
                f"workers kept dying during {stage}; they may be short of memory"
            ) from None
        finally:
            if running and not self.is_lost:
                with contextlib.suppress(*_BROKEN):
                    self._client.cancel(list(running))

    def _submit(self, stage: str, task: Callable[..., Any], job: Job) -> Future:
        # The dashboard groups tasks by what comes before the dash.
        key = f"{stage}-{secrets.token_hex(16)}"
        with self._translating_errors():
            return self._client.submit(_run_task, __version__, task, *job, key=key)

    def _collect(self, stage: str, future: Future) -> Any:
        try:
            return future.result()
        except FutureCancelledError:
            raise TransientError(f"the Dask scheduler dropped a task of {stage}") from None
        except Exception as error:
            # A worker that joined just now may be the cause, and the check says so more clearly.
            self.threads()
            if isinstance(error, ConnectionError | TimeoutError):
                raise TransientError(f"a connection failed during {stage}: {error}") from None
            raise
        finally:
            future.release()

    def _inspect(self, workers: list[str]) -> None:
        if not (workers and self._needs):
            return
        answers = self._client.run(
            _inspect_worker, *self._needs, workers=workers, on_error="return"
        )
        for worker, answer in sorted(answers.items()):
            if isinstance(answer, OSError | KeyError) and not isinstance(answer, MngsError):
                continue  # it has left meanwhile, or is asked again
            if answer != __version__:
                problem = answer if isinstance(answer, Exception) else f"it runs mngs {answer}"
                kind = TransientError if isinstance(answer, TransientError) else MngsError
                raise kind(f"worker {worker} cannot work for mngs {__version__}: {problem}")
            self._inspected.add(worker)

    @contextlib.contextmanager
    def _translating_errors(self) -> Iterator[None]:
        lost = TransientError("the connection to the Dask scheduler was lost")
        if self.is_lost:
            raise lost
        try:
            yield
        except MngsError:
            raise
        except (*_BROKEN, ClosedClientError):
            raise lost from None


def _run_task[Result](version: str, task: Callable[..., Result], *job: bytes) -> Result:
    """Compare versions first: a worker that has just joined may get a task before its check."""
    if version != __version__:
        raise MngsError(f"a worker runs mngs {__version__}, and this is mngs {version}")
    return task(*map(loads, job))


@contextlib.contextmanager
def open_cluster(
    scheduler: str | None, workers: int, dashboard_port: int, observer: Observer, *, profile: bool
) -> Iterator[DaskBackend]:
    """Join a scheduler, with TLS if Dask is configured for it, or start local workers."""
    with contextlib.ExitStack() as stack:
        # Log levels hold for the whole process, so they are left alone where a user runs Dask.
        if not (scheduler or _user_has_client()):
            for logger in map(logging.getLogger, ("distributed", "bokeh")):
                stack.callback(logger.setLevel, logger.level)
                logger.setLevel(logging.CRITICAL)
        local = None if scheduler else stack.enter_context(LocalWorkers(workers, dashboard_port))
        try:
            client = Client(
                local.cluster if local else scheduler,
                timeout=CONNECT_TIMEOUT_S,
                set_as_default=False,
            )
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            cause = str(error.__cause__ or error).partition("\n")[0]
            # A time-out or a cut handshake is transient; a wrong address or certificate is not.
            is_transient = str(error).startswith("Timed out") or "EOF" in cause
            kind = TransientError if is_transient else MngsError
            raise kind(f"cannot join the Dask scheduler {scheduler}: {cause}") from None
        stack.callback(_leave, client)
        observer(Dashboard(client.dashboard_link, lasting=not local))
        if profile:
            stack.enter_context(_profiling(client, observer))
        yield DaskBackend(client, observer, local)


@contextlib.contextmanager
def _profiling(client: Client, observer: Observer) -> Iterator[None]:
    """Report on the tasks that run in the block. A report that fails never fails the run."""

    @contextlib.contextmanager
    def trying() -> Iterator[None]:
        try:
            with client.as_current():
                yield
        except Exception as error:
            observer(Notice(f"Dask gave no performance report: {error}"))

    with tempfile.TemporaryDirectory() as folder:
        # Inline, or the page would fetch its scripts from the web.
        report = performance_report(str(path := Path(folder, "report.html")), mode="inline")
        with trying():
            report.__enter__()
        try:
            yield
        finally:
            if client.status == "running":
                with trying():
                    report.__exit__(None, None, None)
                    observer(PerformanceReport(path.read_bytes()))


def _user_has_client() -> bool:
    with contextlib.suppress(ValueError):
        return bool(Client.current())
    return False


def _leave(client: Client) -> None:
    """Disconnect. A scheduler that is lost by now must not fail the work that was done."""
    try:
        client.close()
    except _BROKEN:
        client.status = "closed"  # or it tries again when it is collected


def _drain(finished: queue.SimpleQueue[Future]) -> Iterator[Future]:
    """Yield what has finished, after waiting a moment for the first."""
    with contextlib.suppress(queue.Empty):
        yield finished.get(timeout=COUNT_EVERY_S)
        while True:
            yield finished.get_nowait()


async def _inspect_worker(index: str | None, sources: Sequence[Sequence[str]]) -> str:
    # Storage may be slow to answer, and the worker's own loop must not wait for it.
    await asyncio.to_thread(_look_at_storage, index, sources)
    return __version__


def _look_at_storage(index: str | None, sources: Sequence[Sequence[str]]) -> None:
    from mngs_core.store.storage import open_storage
    from mngs_core.store.versions import MARKER

    try:
        if index:
            open_storage(index).get(MARKER)
    except OSError as error:
        raise MngsError(f"it cannot see the index {index}: {error.strerror or error}") from None
    for files in sources:
        if (problem := _read_problem(files[0])) and all(map(_read_problem, files[1:])):
            raise problem


def _read_problem(file: str) -> MngsError | None:
    """Ask only for the right to read a file: a worker never lists a source."""
    from mngs_core.images.sources.s3.listing import stat_object

    try:
        if stat_object(file) if s3.is_s3(file) else os.access(file, os.R_OK):
            return None
    except TransientError:
        raise
    except MngsError as error:
        return error
    return MngsError(f"it cannot see the source's file {file}")
