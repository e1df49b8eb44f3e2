"""Serialise or hash jobs, without doing so again for what they share."""

from collections.abc import Callable

from mngs_core.executor import Job


class JobEncoder:
    """Encodes each argument of a job, unless it is the very object that the last job had there.

    The jobs of a stage share its model, or the list of every segment of the index.
    """

    def __init__(self, encode: Callable[[object], bytes]) -> None:
        self._encode = encode
        self._last: dict[int, tuple[object, bytes]] = {}

    def __call__(self, job: Job) -> tuple[bytes, ...]:
        for place, argument in enumerate(job):
            if place not in self._last or self._last[place][0] is not argument:
                self._last[place] = argument, self._encode(argument)
        return tuple(self._last[place][1] for place in range(len(job)))
