"""How the last runs on an index ended, for whoever watches the index and not the runs.

These small objects are replaced in place, and no version depends on them.
"""

import contextlib
import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

from mngs_core.errors import MngsError
from mngs_core.store.bundle import Record
from mngs_core.store.storage.base import Storage
from mngs_core.store.versions import MARKER

log = logging.getLogger(__name__)

Kind = Literal["update", "maintenance"]

OUTCOMES = "outcomes"
FILES, SCHEDULE = f"{OUTCOMES}/files.json", f"{OUTCOMES}/schedule.json"
MAX_FILES = 100_000
MAX_ERROR_CHARACTERS = 2000


class Outcome(Record):
    kind: Kind
    finished: datetime
    error: str | None = None
    unreachable: int = 0
    """The files or folders that were out of reach, and kept their earlier entries."""


@dataclass(frozen=True)
class RunHistory:
    """The last success and the last failure of each kind of run."""

    outcomes: tuple[Outcome, ...] = ()
    max_age_s: float | None = None
    """How long the schedule may leave the index without a successful update."""

    @property
    def last_success(self) -> Outcome | None:
        """The last update that succeeded, whether or not anything had changed."""
        return next((one for one in self.outcomes if one.kind == "update" and not one.error), None)

    @property
    def last_failure(self) -> Outcome | None:
        """The last failure that no success of its kind has followed, or else the last of all."""
        failures = [one for one in self.outcomes if one.error]
        return max(failures, key=lambda one: (self._stands(one), one.finished), default=None)

    def summary(self, published: datetime | None) -> dict[str, Any]:
        """Describe the index's health now, given when its newest version was published."""
        success, failure = self.last_success, self.last_failure
        now = datetime.now(UTC)
        age_s = (now - (success.finished if success else published or now)).total_seconds()
        problems = {
            "failing": bool(failure and self._stands(failure)),
            "stale": self.max_age_s is not None and age_s > self.max_age_s,
            "incomplete": bool(success and success.unreachable),
        }
        return {
            "status": next((name for name, holds in problems.items() if holds), "ok"),
            "last_success": success and success.finished.isoformat(),
            "last_failure": failure and failure.finished.isoformat(),
            "staleness_seconds": max(round(age_s), 0),
            "failing": problems["failing"],
            "stale": problems["stale"],
            "unreachable": success.unreachable if success else 0,
        }

    def _stands(self, failure: Outcome) -> bool:
        later = [one.kind for one in self.outcomes if one.finished > failure.finished]
        return failure.kind not in later


def record_outcome(
    storage: Storage,
    kind: Kind,
    error: str | None = None,
    files: Sequence[tuple[str, str, str]] | None = None,
) -> None:
    """Record a run's end, with the (path, status, reason) of `files` that no version accounts for.

    Nothing is written where there is no index, and a failed write is only logged.
    """
    outcome = Outcome(
        kind=kind,
        finished=datetime.now(UTC),
        error=error and error[:MAX_ERROR_CHARACTERS],
        unreachable=sum(status == "unreachable" for _, status, _ in files or ()),
    )
    objects: dict[str, Any] = {} if files is None else {FILES: files[:MAX_FILES]}
    key = f"{OUTCOMES}/{kind}-{'failure' if error else 'success'}.json"
    _replace(storage, objects | {key: outcome.model_dump() | {"finished": str(outcome.finished)}})


def record_schedule(storage: Storage, max_age_s: float | None) -> None:
    """Record after how long without a successful update the index is stale; None for never."""
    _replace(storage, {SCHEDULE: max_age_s})


def read_history(storage: Storage) -> RunHistory:
    outcomes = []
    for key in storage.listing(OUTCOMES):
        if key.endswith(("-success.json", "-failure.json")):
            with contextlib.suppress(ValueError):  # the next run replaces a damaged one
                outcomes.append(Outcome.model_validate(_read(storage, key)))
    max_age_s = _read(storage, SCHEDULE)
    return RunHistory(tuple(outcomes), max_age_s if isinstance(max_age_s, int | float) else None)


def read_run_files(storage: Storage) -> list[tuple[str, str, str]]:
    """Return the `files` that a run last recorded."""
    return [*map(tuple, _read(storage, FILES) or ())]


def _read(storage: Storage, key: str) -> Any:
    with contextlib.suppress(FileNotFoundError, ValueError):
        return json.loads(bytes(storage.get(key)))
    return None


def _replace(storage: Storage, objects: Mapping[str, Any]) -> None:
    try:
        with contextlib.suppress(FileNotFoundError):
            storage.get(MARKER)
            for key, value in objects.items():
                storage.replace(key, json.dumps(value).encode())
    except (MngsError, OSError) as error:
        log.warning("the run's outcome was not recorded: %s", error)
