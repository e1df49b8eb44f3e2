"""The indexing flow: every stage of the pipeline as a Prefect task."""

from prefect import flow, get_run_logger

from mngs_core.catalog import load_catalog
from mngs_core.pipeline.events import Observer, ignore
from mngs_core.pipeline.execution.executor import Executor
from mngs_core.pipeline.request import Report, Request
from mngs_core.pipeline.stages import Stage, run_stages
from mngs_core.pipeline.state import Finished, RunState
from mngs_flows.artifacts import describe_stage
from mngs_flows.steps import Steps, watched_by


def build(request: Request, observer: Observer = ignore) -> Report:
    """Run the flow on the configured Prefect server, or on one that lasts as long as the run."""
    with watched_by(observer):
        return index_images(request)


@flow(name="mngs-index", persist_result=False)
def index_images(request: Request) -> Report:
    """Create an index of images, or bring one up to date."""
    return _run(request)


@flow(name="mngs-update", persist_result=False)
def update_dataset(
    dataset: str, catalog: str, scheduler: str | None = None, workers: int | None = None
) -> Report:
    """Bring the index of a data set up to date, as the catalogue describes it now."""
    entry = load_catalog(catalog).dataset(dataset)
    return _run(Request.for_dataset(entry, scheduler=scheduler or None, workers=workers))


def _run(request: Request) -> Report:
    steps = Steps()

    def call(stage: Stage, run: RunState, executor: Executor) -> RunState:
        def work() -> RunState:
            after = stage(run, executor)
            if not isinstance(run, Finished):
                describe_stage(stage.name, after)
            return after

        return steps.run(stage.name, stage.purpose, work)

    with Executor(request.workers, request.scheduler, steps) as executor:
        report = run_stages(request, executor, call)
    if not report.published:
        get_run_logger().info("No change: version %d is still current", report.version)
    return report
