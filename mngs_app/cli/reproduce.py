"""`mngs reproduce`."""

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path

from mngs_app.cli import options
from mngs_app.cli.progress import watching
from mngs_app.output import say, show, show_json, show_table
from mngs_core.catalog import DEFAULT_NAME, Catalog, find_catalog, load_catalog
from mngs_core.evaluation import papers
from mngs_core.pipeline.events import Progress


def reproduce(parser: ArgumentParser) -> None:
    parser.set_defaults(run=_reproduce)
    add = parser.add_argument
    add(
        "experiments",
        nargs="*",
        metavar="EXPERIMENT",
        help=f"{', '.join(papers.EXPERIMENTS)} (all whose data is available)",
    )
    add(
        "--out", type=Path, default=Path("results"), metavar="DIR", help="for the results (results)"
    )
    add("--seeds", type=options.positive, default=10, metavar="N", help="runs of each setting (10)")
    add("--list", action="store_true", help="show the experiments and their data, and run none")
    add("--prefect", action="store_true", help="run as a Prefect flow, as $PREFECT_API_URL does")
    options.add_catalog(parser)
    options.add_json(parser)


def _reproduce(arguments: Namespace) -> None:
    path = find_catalog(arguments.catalog)
    catalog = load_catalog(path) if path else Catalog(Path(DEFAULT_NAME).absolute(), {})
    study = papers.ExperimentContext(catalog, arguments.seeds)
    if arguments.list:
        _show_experiments(study, arguments.json)
        return
    # An error is reported here, before a server is started for nothing.
    papers.plan(study, arguments.experiments)
    result = _run(catalog, arguments)
    if arguments.json:
        show_json(result.to_json())
    else:
        for report in result.reports:
            for line in report.markdown().splitlines():
                show(line)
            show()
    for line in result.missing:
        say(line)
    say(f"Wrote {result.summary}, and each experiment's tables and images beside it")


def _run(catalog: Catalog, arguments: Namespace) -> papers.Reproduction:
    names, seeds = arguments.experiments, arguments.seeds
    with watching() as observer:
        if arguments.prefect or os.getenv("PREFECT_API_URL"):
            from mngs_flows.reproduce import reproduce_papers
            from mngs_flows.steps import watched_by

            with watched_by(observer):
                return reproduce_papers(str(catalog.path), str(arguments.out), names, seeds)
        return papers.reproduce(
            catalog,
            arguments.out,
            experiments=names,
            seeds=seeds,
            progress=lambda label, done, total: observer(Progress(label, done, total, "seeds")),
        )


def _show_experiments(study: papers.ExperimentContext, as_json: bool) -> None:
    experiments = [
        {"name": name, "title": one.title, "datasets": one.datasets}
        | {"at_hand": study.at_hand(one.datasets)}
        for name, one in papers.EXPERIMENTS.items()
    ]
    if as_json:
        show_json({"experiments": experiments, "missing": study.absences})
        return
    rows = [
        (one["name"], f"{len(one['at_hand'])} of {len(one['datasets'])}", one["title"])
        for one in experiments
    ]
    show_table(("experiment", "data sets", "title"), rows)
    for line in study.absences:
        show(line)
