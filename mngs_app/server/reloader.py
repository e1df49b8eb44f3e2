"""Switch to each new version of an index."""

import gc
import math
import threading
import time
from collections.abc import Container
from typing import Any

from mngs_app.output import say
from mngs_app.server.recent import Recent
from mngs_app.server.served_index import ServedIndex
from mngs_app.server.snapshot import IndexSnapshot
from mngs_core import s3
from mngs_core.store.outcomes import OUTCOMES, RunHistory, read_history
from mngs_core.store.storage import open_storage
from mngs_core.store.storage.base import Stat
from mngs_core.store.versions import list_versions

POLL_S = 1.0
# Each listing of a bucket is billed.
BUCKET_POLL_S = 5.0
_BACKOFF_FACTOR = 10
# A replaced version is held while pinned requests come. Each takes as much memory as the newest.
HELD_VERSIONS, HELD_IDLE_S = 2, 300.0


class VersionGone(Exception):
    """A request is pinned to a version that is no longer held."""


class VersionWatcher:
    """Opens and warms up a new version beside the old one, and then swaps them.

    Requests in flight hold the snapshot that they began with, so none sees the change.
    """

    def __init__(self, location: str, read_only: bool = False) -> None:
        self._storage, self._read_only = open_storage(location), read_only
        self._seen, self._has_garbage = _newest(list_versions(self._storage)), False
        self.snapshot = IndexSnapshot(ServedIndex(location, read_only))
        self._replaced = Recent[IndexSnapshot](HELD_VERSIONS, HELD_IDLE_S)
        self._last_pinned = -math.inf
        self.runs, self._runs_seen = RunHistory(), dict[str, Stat]()
        self._read_runs()
        self._error: str | None = None
        self._stopping = threading.Event()

    @property
    def index(self) -> ServedIndex:
        return self.snapshot.index

    @property
    def current(self) -> bool:
        return self._error is None

    def pinned(self, pin: str) -> IndexSnapshot:
        """Return the snapshot that has this pin, or raise `VersionGone`."""
        if (snapshot := self.snapshot).pin == pin:
            self._last_pinned = time.monotonic()
            return snapshot
        if held := self._replaced.get(pin):
            return held
        raise VersionGone

    def health(self) -> dict[str, Any]:
        """Describe how the runs that update the index have fared."""
        return self.runs.summary(self.index.manifest.created)

    def start(self) -> None:
        threading.Thread(target=self._watch, name="mngs-version-watcher", daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()
        self.snapshot.jobs.stop()
        self._release(kept=())

    def catch_up(self) -> None:
        """Move to the newest version. If that fails, for whatever reason, the old one stays."""
        try:
            self._read_runs()
            kept = list_versions(self._storage)
            if (newest := _newest(kept)) != self._seen:
                self._replace(IndexSnapshot(ServedIndex(self._storage.location, self._read_only)))
                self._seen = newest
                say(f"Serving version {self.index.version}, with {len(self.index):,} images")
            self._release(kept)
            self._error = None
        except Exception as error:
            if str(error) != self._error:
                say(f"mngs: still serving version {self.index.version}: {error}")
            self._error = str(error)

    def _replace(self, new: IndexSnapshot) -> None:
        old = self.snapshot
        is_rebuilt = new.identity != old.identity or new.index.version <= old.index.version
        is_wanted = time.monotonic() - self._last_pinned < HELD_IDLE_S and not is_rebuilt
        if is_wanted:
            self._replaced.put(old.pin, old)
        self.snapshot, self._has_garbage = new, True
        if not is_wanted:
            old.jobs.stop()
        if is_rebuilt:
            self._release(kept=())

    def _release(self, kept: Container[int]) -> None:
        """Let replaced versions go. One that was pruned may hold images that had to be erased."""
        for snapshot in self._replaced.expire(lambda one: one.index.version not in kept):
            snapshot.jobs.stop()
            self._has_garbage = True

    def _read_runs(self) -> None:
        if (listed := self._storage.listing(OUTCOMES)) != self._runs_seen:
            self.runs, self._runs_seen = read_history(self._storage), listed

    def _watch(self) -> None:
        pause = BUCKET_POLL_S if s3.is_s3(self._storage.location) else POLL_S
        while not self._stopping.wait(pause * (1 if self.current else _BACKOFF_FACTOR)):
            # An old version's tables and maps form reference cycles, too few to trigger the GC.
            if self._has_garbage:
                self._has_garbage = False
                gc.collect()
            self.catch_up()


def _newest(kept: dict[int, Stat]) -> tuple[int, Stat] | None:
    """Return the number and the time, since a rebuilt index can repeat a number."""
    return max(kept.items(), default=None)
