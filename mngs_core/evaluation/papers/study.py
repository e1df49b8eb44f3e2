"""What a run's experiments have in common: the catalogue, the seeds and finished work."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any

from mngs_core.catalog import Catalog
from mngs_core.errors import UsageError

MAX_SEEDS = 1000


Progress = Callable[[str, int, int], None]
"""Called with what is being measured, the seeds done and their total."""


class ExperimentContext:
    """Experiments given the same study describe no image, and fit no model, twice."""

    def __init__(self, catalog: Catalog, seeds: int = 10, progress: Progress | None = None) -> None:
        if not 1 <= seeds <= MAX_SEEDS:
            raise UsageError(f"seeds must lie between 1 and {MAX_SEEDS}, not {seeds}")
        self.catalog, self.seeds = catalog, seeds
        self._progress = progress or (lambda label, done, total: None)
        self._results: dict[Hashable, Any] = {}
        self._absences: dict[str, str | None] = {}

    def once[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        """Return the result of `compute`, which runs only the first time that `key` is seen."""
        if key not in self._results:
            self._results[key] = compute()
        return self._results[key]

    def each_seed(self, label: str) -> Iterable[int]:
        """Yield the seeds, reporting progress."""
        self._progress(label, 0, self.seeds)
        for seed in range(self.seeds):
            yield seed
            self._progress(label, seed + 1, self.seeds)

    def absence(self, name: str) -> str | None:
        """Say why a data set is missing, and where to get it; None if it is there."""
        from mngs_core.evaluation.papers.datasets import absence

        if name not in self._absences:
            self._absences[name] = absence(self.catalog, name)
        return self._absences[name]

    @property
    def absences(self) -> tuple[str, ...]:
        """The `absence` of each data set that was looked for and not found."""
        return tuple(filter(None, self._absences.values()))

    def at_hand(self, names: Iterable[str]) -> list[str]:
        """Return those of the data sets that are available."""
        return [name for name in names if self.absence(name) is None]
