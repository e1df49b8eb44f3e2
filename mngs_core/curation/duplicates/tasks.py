"""How the search for copies hands out its work."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

Job = tuple[Any, ...]
Spread = Callable[[Callable[..., Any], Sequence[Job]], Iterable[Any]]
"""Gives ``task(*job)`` for each job, in order. Tasks and jobs can be pickled."""
Progress = Callable[[str, int, int], None]
"""Hears a step's name, and how many of how many images or pairs it has done."""


@dataclass(frozen=True)
class Runner:
    spread: Spread | None = None
    progress: Progress | None = None
    wave: int = 1
    """Jobs handed out together. Only these are in memory at once."""

    def report(self, step: str, done: int, total: int) -> None:
        if self.progress:
            self.progress(step, done, total)

    def within(self, before: int, total: int) -> "Runner":
        """For a round of a step whose `total` is known, and of which `before` are done."""
        return replace(self, progress=lambda step, done, _: self.report(step, before + done, total))

    def run(
        self, step: str, task: Callable[..., Any], jobs: Iterable[Job], sizes: Sequence[int]
    ) -> Iterator[Any]:
        waiting, done, total = iter(jobs), 0, sum(sizes)
        for start in range(0, len(sizes), self.wave):
            if not start:
                self.report(step, 0, total)
            wave = list(islice(waiting, self.wave))
            yield from self.spread(task, wave) if self.spread else (task(*job) for job in wave)
            done += sum(sizes[start : start + self.wave])
            self.report(step, done, total)
