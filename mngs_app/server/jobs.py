"""Work that takes longer than a request, done once for each version.

A job has a process of its own, which soon takes a low priority. In a thread it would hold the
interpreter's lock against every search, and could not be stopped when its version is replaced.
"""

import os
import signal
import threading
from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, NoReturn

from threadpoolctl import threadpool_limits

from mngs_core.child import LOST, Channel, Child
from mngs_core.errors import MngsError, TransientError, UsageError
from mngs_core.index import Index
from mngs_core.store.storage.base import Storage

Task = Callable[..., Any]
"""Called as ``task(index, report, *arguments)``; `report` takes what `JobProgress` holds."""

_NICENESS = 10
# Someone waits for a job that needs less CPU time than this. On a busy machine, a low priority
# would make it take ten times as long.
_PROMPT_S = 5.0


@dataclass(frozen=True)
class JobProgress:
    step: str
    done: int = 0
    total: int = 0
    """0 while it is not known."""


class JobPending(Exception):
    def __init__(self, progress: JobProgress) -> None:
        self.progress = progress


class Jobs:
    def __init__(self, location: str, version: int, read_only: bool = False) -> None:
        self._snapshot = location, version, read_only
        self._states: dict[tuple[Hashable, ...], Any] = {}
        self._revisions: dict[tuple[Hashable, ...], int] = {}
        # One of a kind at a time: that bounds the memory, and no kind waits for a slower one.
        self._turns: defaultdict[Task, threading.Lock] = defaultdict(threading.Lock)
        self._running: set[Child] = set()
        self._lock = threading.Lock()
        self._stopped = False

    def result(
        self, task: Task, *arguments: Hashable, revision: int = 0, renew: bool = True
    ) -> Any:
        """Return the task's result, or raise `JobPending`. The first call starts the task.

        A task that reads marks gets their `revision`, and if `renew`, runs again for a newer one.
        """
        key = (task, *arguments)
        with self._lock:
            is_running = isinstance(self._states.get(key), JobProgress)
            is_old = renew and not is_running and self._revisions.get(key, revision) < revision
            if key not in self._states or is_old:
                self._states[key], self._revisions[key] = JobProgress("Starting"), revision
                threading.Thread(
                    target=self._run, args=(self._turns[task], key), daemon=True
                ).start()
            state = self._states[key]
            if isinstance(state, MngsError) and not isinstance(state, UsageError):
                del self._states[key]  # whoever asks next tries again
        if isinstance(state, JobProgress):
            raise JobPending(state)
        if isinstance(state, MngsError):
            raise state.with_traceback(None)
        return state

    def has_started(self, task: Task, *arguments: Hashable) -> bool:
        return (task, *arguments) in self._states

    def finished(self, task: Task, *arguments: Hashable) -> Any:
        """Return the task's result if it has one, and start nothing."""
        state = self._states.get((task, *arguments))
        return None if isinstance(state, JobProgress | MngsError) else state

    def stop(self) -> None:
        """End what is running. A request that still waits is told to ask again."""
        with self._lock:
            self._stopped = True
            for child in self._running:
                child.process.kill()

    def _run(self, turn: threading.Lock, key: tuple[Any, ...]) -> None:
        with turn:
            try:
                self._follow(key)
            except LOST:
                if not self._stopped:
                    cause = "its process died, perhaps for lack of memory"
                    self._states[key] = TransientError(f"the work was not finished: {cause}")

    def _follow(self, key: tuple[Any, ...]) -> None:
        with self._lock:
            if self._stopped:
                return
            self._running.add(child := Child(_work))
        try:
            child.send((*self._snapshot, *key))
            while isinstance(self._states[key], JobProgress):
                self._states[key] = child.receive()
        finally:
            child.close()
            with self._lock:
                self._running.discard(child)


def refuse_writes(storage: Storage) -> None:
    """Make this handle act like one without the right to write, which every cache allows for."""

    def refuse(*_: object, **__: object) -> NoReturn:
        raise PermissionError("the server is read-only")

    for method in ("create", "write", "replace", "delete"):
        setattr(storage, method, refuse)


def _work(parent: Channel) -> None:
    signal.signal(signal.SIGVTALRM, lambda *_: os.nice(_NICENESS))
    signal.setitimer(signal.ITIMER_VIRTUAL, _PROMPT_S)
    threadpool_limits(1)
    location, version, read_only, task, *arguments = parent.receive()

    def report(step: str, done: int = 0, total: int = 0) -> None:
        parent.send(JobProgress(step, int(done), int(total)))

    try:
        index = Index.open(location, version)
        if read_only:
            refuse_writes(index.collection.storage)
        parent.send(task(index, report, *arguments))
    except MngsError as error:
        parent.send(error)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
