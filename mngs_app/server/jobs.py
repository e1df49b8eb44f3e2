"""Work that takes longer than a request, done once for each version.

A job has a process of its own, at a low priority. In a thread it would hold the interpreter's lock
against every search, and could not be stopped when its version is replaced.
"""

import os
import threading
from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

from threadpoolctl import threadpool_limits

from mngs_core.child import LOST, Channel, Child
from mngs_core.errors import MngsError, TransientError, UsageError
from mngs_core.index import Index

Task = Callable[..., Any]
"""Called as ``task(index, report, *arguments)``; `report` takes what `JobProgress` holds."""

_NICENESS = 10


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
    def __init__(self, location: str, version: int) -> None:
        self._snapshot = location, version
        self._states: dict[tuple[Hashable, ...], Any] = {}
        self._revisions: dict[tuple[Hashable, ...], int] = {}
        # One of a kind at a time: that bounds the memory, and no kind waits for a slower one.
        self._turns: defaultdict[Task, threading.Lock] = defaultdict(threading.Lock)
        self._running: set[Child] = set()
        self._lock = threading.Lock()
        self._stopped = False

    def result(self, task: Task, *arguments: Hashable, revision: int = 0) -> Any:
        """Return the task's result, or raise `JobPending`. The first call starts the task.

        A task that reads marks gets their `revision`, and runs again once there is a newer one.
        """
        key = (task, *arguments)
        with self._lock:
            is_running = isinstance(self._states.get(key), JobProgress)
            if key not in self._states or (self._revisions[key] < revision and not is_running):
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


def _work(parent: Channel) -> None:
    os.nice(_NICENESS)
    threadpool_limits(1)
    location, version, task, *arguments = parent.receive()

    def report(step: str, done: int = 0, total: int = 0) -> None:
        parent.send(JobProgress(step, int(done), int(total)))

    try:
        parent.send(task(Index.open(location, version), report, *arguments))
    except MngsError as error:
        parent.send(error)
