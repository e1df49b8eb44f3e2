"""The events that a run reports to its observer: a terminal, or a flow."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    stage: str
    done: int
    total: int
    unit: str


@dataclass(frozen=True)
class Notice:
    text: str


@dataclass(frozen=True)
class Dashboard:
    """A cluster has been started or joined."""

    link: str
    lasting: bool
    """Whether the dashboard outlasts the run."""


@dataclass(frozen=True)
class PerformanceReport:
    """Dask's page about the tasks of a cluster that is being left. Only flows ask for it."""

    html: bytes


Event = Progress | Notice | Dashboard | PerformanceReport
Observer = Callable[[Event], None]


def ignore(event: Event) -> None:
    """Discard an event. This is the default observer."""
