"""The executor interface that every layer can use, and its in-process implementation.

`pipeline.execution.executor.Executor` extends it with Dask workers.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

Job = tuple[Any, ...]


class SerialExecutor:
    """Runs tasks in this process, and calls ``progress(stage, done, total)`` as they finish."""

    def __init__(self, progress: Callable[[str, int, int], None] | None = None) -> None:
        self._progress = progress

    def imap[Result](
        self,
        stage: str,
        task: Callable[..., Result],
        jobs: Iterable[Job],
        sizes: Sequence[int],
        unit: str | None,
        *,
        done: int = 0,
        total: int | None = None,
    ) -> Iterator[Result]:
        """Yield ``task(*job)`` for each job, in order. Tasks and jobs must be picklable.

        Jobs are drawn only as they are needed. Each adds its entry of `sizes` to the progress,
        which is counted in `unit`, or not reported if that is None. A stage that takes several
        calls passes how much of it is `done`, and its `total`.
        """
        total = sum(sizes) if total is None else total
        if unit and sizes:
            self.report(stage, done, total, unit)
        early, expected = dict[int, Result](), 0
        for number, result in self._as_completed(stage, task, jobs) if sizes else ():
            early[number], done = result, done + sizes[number]
            if unit:
                self.report(stage, done, total, unit)
            while expected in early:
                yield early.pop(expected)
                expected += 1

    def expect(self, seconds: float) -> None:
        """Prepare for work of this many core-seconds. In this process there is nothing to do."""

    def report(self, stage: str, done: int, total: int, unit: str) -> None:
        if self._progress:
            self._progress(stage, done, total)

    def _as_completed[Result](
        self, stage: str, task: Callable[..., Result], jobs: Iterable[Job]
    ) -> Iterator[tuple[int, Result]]:
        return enumerate(task(*job) for job in jobs)


def usable_cores() -> int:
    """Return the cores that this process may use, within its affinity and a container's quota.

    The first call imports Dask, so the path of a search must not make it.
    """
    from dask.system import CPU_COUNT

    return CPU_COUNT
