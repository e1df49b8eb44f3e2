"""The named experiments, and running them into a folder."""

import json
import os
import threading
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from mngs_core.catalog import Catalog
from mngs_core.errors import MngsError, UsageError
from mngs_core.evaluation.papers.report import Findings, PaperReport
from mngs_core.evaluation.papers.study import ExperimentContext, Progress

SUMMARY = "results.md"
_PHOTOS = ("caltech256", "cifar10", "cifar100")
_ALIGNED = ("coil20", "pie", "orl")
# CPU time and the BLAS thread limit both belong to the process, so its experiments take turns.
_TURN = threading.Lock()


@dataclass(frozen=True)
class Experiment:
    title: str
    module: str
    """Holds a function of the experiment's name, from a study and data sets to `Findings`."""
    datasets: tuple[str, ...]


EXPERIMENTS = {
    "table1": Experiment("MNGS, Table 1: the code's length D", "sweeps", _PHOTOS),
    "table2": Experiment("MNGS, Table 2: the number of Gaussians K", "sweeps", _PHOTOS),
    "table3": Experiment("MNGS, Table 3: the graph's weight alpha", "sweeps", _PHOTOS),
    "table4": Experiment("MNGS, Table 4: the orthogonality weight beta", "sweeps", _PHOTOS),
    "table5": Experiment("MNGS, Table 5: full and compact views", "comparison", _PHOTOS),
    "starts": Experiment("MNGS: the same images from other random starts", "sweeps", _PHOTOS),
    "figure2": Experiment("MNGS, Figure 2: retrieval against its baselines", "comparison", _PHOTOS),
    "figure3": Experiment("MNGS, Figure 3: time against its baselines", "comparison", _PHOTOS),
    "jnmf": Experiment("JNMF on its own paper's digits", "clustering", ("handwritten",)),
    "lrntf": Experiment("LRNTF: clustering against its baselines", "clustering", _ALIGNED),
    "noise": Experiment("LRNTF: clustering under noise", "clustering", _ALIGNED),
    "few": Experiment("LRNTF: clustering five images a class", "clustering", _ALIGNED),
    "bases": Experiment("LRNTF: basis images", "clustering", _ALIGNED),
}


@dataclass(frozen=True)
class Reproduction:
    """A finished run."""

    summary: Path
    """One Markdown page with every report."""
    reports: tuple[PaperReport, ...]
    missing: tuple[str, ...]
    """A line for each data set that was looked for and not found, saying where to get it."""

    def to_json(self) -> dict[str, Any]:
        reports = [report.to_json() for report in self.reports]
        return {"summary": str(self.summary), "experiments": reports, "missing": self.missing}


def reproduce(
    catalog: Catalog,
    out_dir: str | os.PathLike[str],
    *,
    experiments: Sequence[str] | None = None,
    seeds: int = 10,
    progress: Progress | None = None,
) -> Reproduction:
    """Run the experiments (see `plan`), writing NAME.md, .json and .png for each, and a summary."""
    study = ExperimentContext(catalog, seeds, progress)
    reports = [run_experiment(study, name, out_dir) for name in plan(study, experiments)]
    return summarize(study, reports, out_dir)


def plan(study: ExperimentContext, experiments: Sequence[str] | None = None) -> list[str]:
    """Return the experiments to run: those named, or else all that have a data set available.

    An unknown name, or a named experiment without any of its data, raises before any work is done.
    """
    names = list(dict.fromkeys(name.strip().lower() for name in experiments or ()))
    for name in names:
        if name not in EXPERIMENTS:
            raise UsageError(f"unknown experiment {name!r}; choose from {', '.join(EXPERIMENTS)}")
    ready = [name for name in names or EXPERIMENTS if study.at_hand(EXPERIMENTS[name].datasets)]
    if lacking := [name for name in names if name not in ready]:
        raise MngsError(f"{lacking[0]} has no data. {'; '.join(_missing(study, lacking[:1]))}")
    if not ready:
        raise MngsError(
            "none of the papers' data sets is available; `mngs reproduce --list` names them all. "
            f"For example, {study.absence('cifar10')}"
        )
    return ready


def run_experiment(
    study: ExperimentContext, name: str, out_dir: str | os.PathLike[str]
) -> PaperReport:
    """Run one experiment on one thread, with those of its data sets that are available."""
    from threadpoolctl import threadpool_limits

    (name,) = plan(study, [name])
    experiment = EXPERIMENTS[name]
    # An empty write finds a folder that cannot take the results before they are computed.
    _write(Path(out_dir, f"{name}.md"), b"", mode="ab")
    # Imported first, so that the limit reaches the libraries that it loads.
    run = getattr(import_module(f"{__package__}.{experiment.module}"), name)
    with _TURN, threadpool_limits(1):
        started = time.process_time()
        found: Findings = run(study, study.at_hand(experiment.datasets))
        seconds = time.process_time() - started
    notes = (*found.notes, *_missing(study, [name]))
    picture = f"{name}.png" if found.picture else None
    report = PaperReport(
        name, experiment.title, study.seeds, seconds, (*found.tables,), notes, picture
    )
    if found.picture:
        _write(Path(out_dir, f"{name}.png"), found.picture)
    _write(Path(out_dir, f"{name}.json"), json.dumps(report.to_json(), indent=1).encode())
    _write(Path(out_dir, f"{name}.md"), report.markdown().encode())
    return report


def summarize(
    study: ExperimentContext, reports: Sequence[PaperReport], out_dir: str | os.PathLike[str]
) -> Reproduction:
    """Write the reports as one page."""
    page = Path(out_dir, SUMMARY)
    parts = ["# The papers, reproduced\n", *(report.markdown() for report in reports)]
    _write(page, "\n".join(parts).encode())
    return Reproduction(page, tuple(reports), study.absences)


def _missing(study: ExperimentContext, experiments: Iterable[str]) -> list[str]:
    datasets = (dataset for name in experiments for dataset in EXPERIMENTS[name].datasets)
    return [absence for dataset in datasets if (absence := study.absence(dataset))]


def _write(path: Path, data: bytes, mode: str = "wb") -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open(mode) as file:
            file.write(data)
    except OSError as error:
        raise MngsError(f"cannot write {path}: {error.strerror}") from None
