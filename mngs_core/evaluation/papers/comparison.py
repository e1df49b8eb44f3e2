"""Figures 2 and 3 and Table 5 of the MNGS paper: baselines, times, and the compact views."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from mngs_core.evaluation.papers import figures, published
from mngs_core.evaluation.papers.corpus import corpus_of
from mngs_core.evaluation.papers.datasets import TITLES
from mngs_core.evaluation.papers.report import Cell, Findings, Table
from mngs_core.evaluation.papers.study import ExperimentContext
from mngs_core.evaluation.papers.sweeps import recall_and_precision
from mngs_core.evaluation.papers.trials import LENGTHS, Trial, chosen, mngs_trial, run_trial
from mngs_core.models.baselines.base import Retriever
from mngs_core.models.baselines.jnmf import JNMF
from mngs_core.models.baselines.kl_gmm import KLGMM
from mngs_core.models.baselines.mah import MAH
from mngs_core.models.baselines.rankings import ClusterRanking, FusedRanking
from mngs_core.models.mngs.estimator import MNGS

_PAPER = "MNGS (paper)"
# The paper gives none. Longer codes cost JNMF in proportion, and gain it little.
_JNMF_RANK = 16
_TIMES = "Times are one thread's CPU time, and include reading and describing the images."


def figure2(study: ExperimentContext, datasets: Sequence[str]) -> Findings:
    tables, curves = [], {}
    for name in datasets:
        trials = _compare(study, name)
        printed = {_PAPER: published.TABLE5[name]["classic"]}
        rows = {
            method: recall_and_precision(results, printed.get(method, (None, None)))
            | {"mAP": Cell.of(trial.average_precision for trial in results)}
            for method, results in trials.items()
        }
        tables.append(Table(f"{TITLES[name]}, top 10%", "method", rows))
        for measure in "recall", "precision":
            rows = {
                method: {
                    f"{x:g}": Cell.of(getattr(t, measure)[x] for t in results) for x in LENGTHS
                }
                for method, results in trials.items()
            }
            curves[measure, name] = Table(f"{TITLES[name]}, {measure} by length", "method", rows)
    grid = [[curves[measure, name] for name in datasets] for measure in ("recall", "precision")]
    notes = [corpus_of(study, name).note for name in datasets]
    figure = figures.curves(grid, "retrieval length", ["recall", "precision"])
    return Findings([*tables, *curves.values()], notes, figure)


def figure3(study: ExperimentContext, datasets: Sequence[str]) -> Findings:
    tables = [
        Table(TITLES[name], "method", {m: _times(t) for m, t in _compare(study, name).items()}, 2)
        for name in datasets
    ]
    return Findings(tables, [_TIMES], figures.bars(tables))


def table5(study: ExperimentContext, datasets: Sequence[str]) -> Findings:
    tables, notes = [], [_TIMES]
    for name in datasets:
        rows, printed = {}, published.TABLE5[name]
        for views in printed:
            given = replace(chosen(name), views=views)
            seeds = study.each_seed(f"{views} views: {name}")
            trials = [mngs_trial(study, name, seed, seed, given) for seed in seeds]
            rows[views] = recall_and_precision(trials, printed[views]) | _times(trials)
        tables.append(Table(f"{TITLES[name]}, top 10%", "views", rows))
        (*_, training, test), (*_, compact_training, compact_test) = printed.values()
        notes.append(
            f"{corpus_of(study, name).note} The published times, on a Core 2 Duo in MATLAB, fall "
            f"from {training} to {compact_training} (training) and {test} to {compact_test} (test)."
        )
    return Findings(tables, notes)


def _times(trials: Sequence[Trial]) -> dict[str, Cell]:
    return {
        "training, s": Cell.of(trial.training_seconds for trial in trials),
        "a query, ms": Cell.of(1000 * trial.query_seconds for trial in trials),
    }


def _compare(study: ExperimentContext, name: str) -> dict[str, list[Trial]]:
    corpus, trials = corpus_of(study, name), defaultdict(list)
    for seed in study.each_seed(f"baselines: {name}"):
        trials[_PAPER].append(mngs_trial(study, name, seed, seed, chosen(name)))
        defaults = MNGS(n_clusters=corpus.n_classes, random_state=seed)
        methods: dict[str, tuple[Retriever, str]] = {
            "KL-GMM": (KLGMM(seed), "colours"),
            "JNMF": (JNMF(_JNMF_RANK, seed), "classic"),
            "MAH": (MAH(chosen(name).rank, seed), "classic"),
            "eq. 30 alone": (FusedRanking(seed, centred=False), "classic"),
            "mngs, ranking cluster": (ClusterRanking(defaults, FusedRanking(seed)), "roots"),
            "mngs, ranking fused": (FusedRanking(seed), "roots"),
        }
        for label, method in methods.items():
            run = partial(run_trial, corpus, seed, *method)
            trials[label].append(study.once(("baseline", name, seed, label), run))
    return trials
