"""Show a run's events: bars on a terminal, and occasional lines in a log."""

import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from mngs_app.output import format_seconds, say
from mngs_core.pipeline.events import Dashboard, Event, Notice, Observer, Progress

if TYPE_CHECKING:
    from mngs_core.pipeline.execution.executor import Executor

LOG_EVERY_S = 10.0


class _Display:
    def __init__(self, bars: Any = None) -> None:
        self._bars, self._bar = bars, None
        self._began = self._logged = time.monotonic()

    def __call__(self, event: Event) -> None:
        if isinstance(event, Notice):
            say(event.text)
        elif isinstance(event, Dashboard):
            say(f"Dask dashboard: {event.link}")
        elif not isinstance(event, Progress):
            return
        elif event.done == 0:
            self._began = self._logged = time.monotonic()
            if self._bars:
                self._bar = self._bars.add_task(event.stage, total=event.total, status="")
        else:
            self._advance(event)

    def _advance(self, event: Progress) -> None:
        now = time.monotonic()
        rate = event.done / max(now - self._began, 1e-3)
        left = format_seconds((event.total - event.done) / rate)
        status = f"{event.done:,}/{event.total:,} {event.unit}, {rate:,.1f} a second, {left} left"
        if self._bars:
            self._bars.update(self._bar, completed=event.done, total=event.total, status=status)
        elif event.done == event.total or now - self._logged > LOG_EVERY_S:
            self._logged = now
            say(f"{event.stage}: {status}")


@contextmanager
def watching() -> Iterator[Observer]:
    if not sys.stderr.isatty():
        yield _Display()
        return
    from rich import console, progress

    columns = "{task.description:<9}", progress.BarColumn(24), "{task.fields[status]}"
    terminal = console.Console(stderr=True)
    with progress.Progress(*columns, console=terminal, redirect_stdout=False) as bars:
        yield _Display(bars)


@contextmanager
def executing(arguments: Namespace, index: str) -> Iterator[Executor]:
    """Yield the executor that ``--workers`` or ``--scheduler`` asks for, and show its progress."""
    from mngs_core.pipeline.execution.executor import Executor
    from mngs_core.pipeline.request import Request

    asked = Request.checked(index=index, workers=arguments.workers, scheduler=arguments.scheduler)
    with watching() as observer, Executor(asked.workers, asked.scheduler, observer) as executor:
        executor.check(index)
        yield executor
