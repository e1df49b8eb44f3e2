"""The reproduction flow: each of the papers' experiments as a Prefect task."""

from dataclasses import replace
from functools import partial

from prefect import flow, get_run_logger
from prefect.artifacts import create_markdown_artifact

from mngs_core.catalog import load_catalog
from mngs_core.evaluation import papers
from mngs_core.pipeline.events import Progress
from mngs_flows.artifacts import as_text
from mngs_flows.steps import Steps


@flow(name="mngs-reproduce", persist_result=False)
def reproduce_papers(
    catalog: str, out_dir: str, experiments: list[str] | None = None, seeds: int = 10
) -> papers.Reproduction:
    """Repeat the named experiments, or all whose data the catalogue has, into a folder."""
    steps = Steps()
    study = papers.ExperimentContext(
        load_catalog(catalog),
        seeds,
        lambda label, done, total: steps(Progress(label, done, total, "seeds")),
    )

    def run(name: str) -> papers.PaperReport:
        report = papers.run_experiment(study, name, out_dir)
        # The server cannot see the image's file, and the notes quote users' paths and classes.
        shown = replace(report, picture=None, notes=tuple(map(as_text, report.notes)))
        create_markdown_artifact(shown.markdown(), f"reproduce-{name}", report.title)
        return report

    reports = [
        steps.run(name, papers.EXPERIMENTS[name].title, partial(run, name))
        for name in papers.plan(study, experiments)
    ]
    result = papers.summarize(study, reports, out_dir)
    for line in result.missing:
        get_run_logger().warning("%s", line)
    return result
