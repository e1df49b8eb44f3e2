"""What all flows here share: how a step becomes a task, and how its events reach Prefect."""

import contextlib
import logging
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, cast
from uuid import UUID

from prefect import State, get_run_logger, task
from prefect.artifacts import (
    create_link_artifact,
    create_progress_artifact,
    update_progress_artifact,
)
from prefect.cache_policies import NO_CACHE
from prefect.runtime import flow_run

from mngs_core.errors import MngsError, TransientError
from mngs_core.pipeline.events import Dashboard, Event, Notice, Observer, Progress, ignore
from mngs_flows.session import flow_session, server_address

RETRY_DELAYS_S = [5.0, 30.0, 120.0]
PROGRESS_EVERY_S = 5.0

# A flow's parameters are stored on the server, so whoever watches cannot be one of them.
_watcher: ContextVar[Observer] = ContextVar("watcher", default=ignore)


@contextlib.contextmanager
def watched_by(observer: Observer) -> Iterator[None]:
    """For calling a flow from a command."""
    token = _watcher.set(observer)
    try:
        with flow_session(observer):
            yield
    finally:
        _watcher.reset(token)


class Steps:
    """Runs a flow's steps as tasks, each depending on the last, and observes their work."""

    def __init__(self) -> None:
        self._watcher = _watcher.get()
        self._last: State[Any] | None = None
        self._bar: UUID | None = None
        self._shown = 0.0
        self._watcher(Notice(f"Prefect flow run {flow_run.name} on {server_address()}"))

    def run[Result](self, name: str, purpose: str, work: Callable[[], Result]) -> Result:
        """Prefect sees neither `work` nor its result: it would walk through both for futures."""
        results: list[Result] = []

        def step() -> None:
            try:
                results.append(work())
            except TransientError as error:
                self._watcher(Notice(f"{name} met a transient error: {error}"))
                raise

        step_task = task(
            name=name,
            task_run_name=name,
            description=purpose,
            cache_policy=NO_CACHE,
            persist_result=False,
            retries=len(RETRY_DELAYS_S),
            retry_delay_seconds=RETRY_DELAYS_S,
            retry_condition_fn=_is_transient,
        )(step)
        state = step_task(wait_for=self._last and [self._last], return_state=True)
        self._last = state if state.is_completed() else None
        state.result()  # raises what the step raised
        return results[0]

    def __call__(self, event: Event) -> None:
        self._watcher(event)
        if isinstance(event, Notice):
            get_run_logger().info("%s", event.text)
        elif isinstance(event, Dashboard):
            get_run_logger().info("Dask dashboard: %s", event.link)
            if event.lasting:
                create_link_artifact(event.link, "Dask dashboard", description="Dask dashboard")
        elif isinstance(event, Progress):
            self._show_progress(event)

    def _show_progress(self, event: Progress) -> None:
        """Only work that takes a while gets a bar: each update is a request to the server."""
        now = time.monotonic()
        if event.done == 0:
            self._bar, self._shown = None, now
        elif now - self._shown > PROGRESS_EVERY_S or (self._bar and event.done == event.total):
            self._shown = now
            text = f"{event.stage}: {event.done:,} of {event.total:,} {event.unit}"
            get_run_logger().info("%s", text)
            percent = min(100 * event.done / event.total, 100)
            if self._bar:
                update_progress_artifact(self._bar, percent, text)
            else:
                self._bar = cast(UUID, create_progress_artifact(percent, description=text))


def _is_transient(task: object, task_run: object, state: State[Any]) -> bool:
    return isinstance(state.data, TransientError)


def _without_traceback(record: logging.LogRecord) -> bool:
    """Our own errors name their cause; a traceback would only bury it."""
    if record.exc_info and isinstance(record.exc_info[1], MngsError):
        record.exc_info = None
    return True


for _name in ("prefect.flow_runs", "prefect.task_runs"):
    logging.getLogger(_name).addFilter(_without_traceback)
