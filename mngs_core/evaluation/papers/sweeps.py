"""Tables 1 to 4 of the MNGS paper, and the noise against which to read them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.stats import friedmanchisquare

from mngs_core.evaluation.papers import figures, published
from mngs_core.evaluation.papers.corpus import corpus_of
from mngs_core.evaluation.papers.datasets import TITLES
from mngs_core.evaluation.papers.report import Cell, Findings, Table
from mngs_core.evaluation.papers.study import ExperimentContext
from mngs_core.evaluation.papers.trials import TABLE_LENGTH, Trial, chosen, mngs_trial

_SYMBOLS = {"rank": "D", "gaussians": "K", "alpha": "alpha", "beta": "beta"}
# The mean range of six normal values, in standard deviations.
_RANGE_OF_SIX = 2.534


def table1(study: ExperimentContext, datasets: Sequence[str]) -> Findings:
    return _sweep(study, datasets, "rank")


def table2(study: ExperimentContext, datasets: Sequence[str]) -> Findings:
    return _sweep(study, datasets, "gaussians")


def table3(study: ExperimentContext, datasets: Sequence[str]) -> Findings:
    return _sweep(study, datasets, "alpha")


def table4(study: ExperimentContext, datasets: Sequence[str]) -> Findings:
    return _sweep(study, datasets, "beta")


def starts(study: ExperimentContext, datasets: Sequence[str]) -> Findings:
    """Measure how much single runs differ, as each cell of the paper's tables is one run."""
    rows, notes = {}, []
    for name in datasets:
        seeds = study.each_seed(f"starts: {name}")
        trials = [mngs_trial(study, name, 0, seed, chosen(name)) for seed in seeds]
        rows[TITLES[name]] = cells = recall_and_precision(trials)
        ranges = [
            np.ptp([p for _, p in published.SWEEPS[x][name].values()]) for x in ("alpha", "beta")
        ]
        notes.append(
            f"{TITLES[name]}: six runs that differ only in their start would span about "
            f"{_RANGE_OF_SIX * cells['precision'].spread:.3f} in precision. The published "
            f"Table 3 spans {ranges[0]:.3f}, and Table 4 {ranges[1]:.3f}."
        )
    return Findings([Table("The first draw, at the paper's parameters", "data set", rows)], notes)


def recall_and_precision(
    trials: Sequence[Trial], printed: Sequence[float | None] = (None, None)
) -> dict[str, Cell]:
    """Return the two measures of the paper's tables."""
    return {
        "recall": Cell.of((trial.recall[TABLE_LENGTH] for trial in trials), printed[0]),
        "precision": Cell.of((trial.precision[TABLE_LENGTH] for trial in trials), printed[1]),
    }


def _sweep(study: ExperimentContext, datasets: Sequence[str], parameter: str) -> Findings:
    symbol, tables, notes = _SYMBOLS[parameter], [], []
    for name in datasets:
        printed, fixed = published.SWEEPS[parameter][name], chosen(name)
        if parameter == "rank":
            fixed = replace(fixed, gaussians=published.TABLE1_GAUSSIANS[name])
        trials: dict[float, list[Trial]] = {value: [] for value in printed}
        for seed in study.each_seed(f"{symbol}: {name}"):
            for value, results in trials.items():
                change: dict[str, Any] = {parameter: value}
                results.append(mngs_trial(study, name, seed, seed, replace(fixed, **change)))
        rows = {
            f"{x:g}": recall_and_precision(results, printed[x]) for x, results in trials.items()
        }
        tables.append(Table(f"{TITLES[name]}, top 10%", symbol, rows))
        notes += [_verdict(name, symbol, rows), corpus_of(study, name).note]
    return Findings(tables, notes, figures.sweep(tables))


def _verdict(name: str, symbol: str, rows: Mapping[str, Mapping[str, Cell]]) -> str:
    cells = {label: row["precision"] for label, row in rows.items()}
    best = max(cells, key=lambda label: cells[label].mean)
    values = np.array([cell.values for cell in cells.values()])
    text = (
        f"{TITLES[name]}: precision is highest at {symbol} = {best}. The means span "
        f"{np.ptp(values.mean(1)):.4f}, and one setting's standard deviation over seeds is "
        f"{np.mean([cell.spread for cell in cells.values()]):.4f}"
    )
    if values.shape[1] < 2 or not np.ptp(values, axis=0).any():
        return f"{text}."
    return f"{text} (Friedman's test, paired by seed: p = {friedmanchisquare(*values).pvalue:.2g})."
