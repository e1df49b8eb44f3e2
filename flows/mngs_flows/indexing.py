"""The indexing flow: every stage of the pipeline as a Prefect task."""

from typing import Any

from prefect import flow, get_run_logger

from mngs_core.catalog import load_catalog
from mngs_core.pipeline.events import Event, Observer, PerformanceReport, ignore
from mngs_core.pipeline.execution.executor import Executor
from mngs_core.pipeline.request import Report, Request
from mngs_core.pipeline.stages import Stage, run_stages
from mngs_core.pipeline.state import Finished, RunState
from mngs_core.store.outcomes import record_schedule
from mngs_core.store.storage import open_storage
from mngs_flows.alerts import failure_recorder, keep_webhook
from mngs_flows.artifacts import describe_stage, keep_performance_report
from mngs_flows.steps import Steps, watched_by
from mngs_flows.timing import max_age_s


def build(request: Request, observer: Observer = ignore) -> Report:
    """Run the flow on the configured Prefect server, or on one that lasts as long as the run."""
    with watched_by(observer):
        return index_images(request)


@flow(name="mngs-index", persist_result=False)
def index_images(request: Request) -> Report:
    """Create an index of images, or bring one up to date."""
    return _run(request)


_HOOKS: Any = [failure_recorder("update")]


@flow(name="mngs-update", persist_result=False, on_failure=_HOOKS, on_crashed=_HOOKS)
def update_dataset(
    dataset: str,
    catalog: str,
    scheduler: str | None = None,
    workers: int | None = None,
    dashboard_port: int = 0,
) -> Report:
    """Bring the index of a data set up to date, as the catalogue describes it now."""
    entry = load_catalog(catalog).dataset(dataset)
    keep_webhook(entry)
    request = Request.for_dataset(entry, scheduler=scheduler or None, workers=workers)
    stale_after_s = max_age_s(entry.schedule) if entry.schedule else None
    try:
        return _run(request, dashboard_port)
    finally:
        record_schedule(open_storage(entry.index), stale_after_s)


def _run(request: Request, dashboard_port: int = 0) -> Report:
    steps = Steps()

    def observe(event: Event) -> None:
        if isinstance(event, PerformanceReport):
            keep_performance_report(request.index, event.html)
        else:
            steps(event)

    def call(stage: Stage, run: RunState, executor: Executor) -> RunState:
        def work() -> RunState:
            after = stage(run, executor)
            if not isinstance(run, Finished):
                describe_stage(stage.name, after)
            return after

        return steps.run(stage.name, stage.purpose, work)

    with Executor(
        request.workers, request.scheduler, observe, dashboard_port=dashboard_port, profile=True
    ) as executor:
        report = run_stages(request, executor, call)
    if not report.published:
        get_run_logger().info("No change: version %d is still current", report.version)
    return report
