"""Prometheus metrics."""

import time

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mngs_app.server.reloader import VersionWatcher
from mngs_core.store.outcomes import Outcome

_BUCKETS_S = (0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)


def index_metrics(watcher: VersionWatcher) -> CollectorRegistry:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    gauges = {
        "version": ("The version being served", lambda: watcher.index.version),
        "images": ("Its indexed files", lambda: len(watcher.index)),
        "failed_files": ("Its failed files", lambda: watcher.index.manifest.counts.failed),
        "published_timestamp_seconds": (
            "When it was published",
            lambda: watcher.index.manifest.created.timestamp(),
        ),
        "current": ("0 while the newest version cannot be opened", lambda: watcher.current),
        "last_success_timestamp_seconds": (
            "When an update last succeeded, or 0",
            lambda: _timestamp(watcher.runs.last_success),
        ),
        "last_failure_timestamp_seconds": (
            "When a run last failed, or 0",
            lambda: _timestamp(watcher.runs.last_failure),
        ),
        "staleness_seconds": (
            "Since the index was last known to be up to date",
            lambda: watcher.health()["staleness_seconds"],
        ),
        "failing": ("1 until a success follows a failure", lambda: watcher.health()["failing"]),
        "stale": ("1 while a scheduled update is overdue", lambda: watcher.health()["stale"]),
        "unreachable_files": (
            "Files or folders that the last update could not reach",
            lambda: watcher.health()["unreachable"],
        ),
    }
    for name, (meaning, read) in gauges.items():
        Gauge(f"mngs_index_{name}", meaning, registry=registry).set_function(read)
    return registry


def _timestamp(outcome: Outcome | None) -> float:
    return outcome.finished.timestamp() if outcome else 0


class MetricsMiddleware:
    """Counts and times requests by their route's pattern, so no client can add a label."""

    def __init__(self, app: ASGIApp, registry: CollectorRegistry) -> None:
        self._app = app
        self._answered = Counter(
            "mngs_http_requests", "Requests answered", ("route", "status"), registry=registry
        )
        self._seconds = Histogram(
            "mngs_http_request_seconds",
            "Time to answer",
            ("route",),
            buckets=_BUCKETS_S,
            registry=registry,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status = time.perf_counter(), 500

        async def send_recorded(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            return await self._app(scope, receive, send_recorded)
        finally:
            route = getattr(scope.get("route"), "path", "other")
            self._answered.labels(route, status).inc()
            self._seconds.labels(route).observe(time.perf_counter() - started)
