"""The two papers' experiments, run again. docs/results/papers.md gives the results.

    reproduce(catalog, "results")                       # everything whose data is available

Or one at a time, as a flow does:

    study = ExperimentContext(catalog, seeds=10)        # keeps what the experiments share
    reports = [run_experiment(study, name, folder) for name in plan(study)]
    summarize(study, reports, folder)
"""

from mngs_core.evaluation.papers.report import PaperReport
from mngs_core.evaluation.papers.runner import (
    EXPERIMENTS,
    Reproduction,
    plan,
    reproduce,
    run_experiment,
    summarize,
)
from mngs_core.evaluation.papers.study import ExperimentContext, Progress

__all__ = [
    "EXPERIMENTS",
    "ExperimentContext",
    "PaperReport",
    "Progress",
    "Reproduction",
    "plan",
    "reproduce",
    "run_experiment",
    "summarize",
]
