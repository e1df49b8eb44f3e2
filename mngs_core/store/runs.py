"""A run's objects in the store: its lease against `prune`, its scratch and its checkpoints."""

import contextlib
import json
import re
import secrets
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from mngs_core.store.bundle import Bundle, Record, write_bundle
from mngs_core.store.storage import open_storage
from mngs_core.store.storage.base import Storage
from mngs_core.store.versions import claim_location

_RUN_FOLDER = re.compile(r"[a-z]+/[0-9]{8}T[0-9]{6}[0-9a-f]{8}(-[0-9a-f]{12})?/")


class RunLease(Record):
    """Written before anything else, so that `prune` spares what the run makes and uses."""

    sources: tuple[str, ...] = ()
    folders: tuple[str, ...] = ()
    """The bundles of the version that it builds on."""
    adopted: tuple[str, ...] = ()
    """Unfinished runs whose work it may use."""


@dataclass(frozen=True)
class Workspace:
    """Where a run writes. It is small enough to send with every task."""

    location: str
    run: str
    adopted: tuple[str, ...] = ()
    skip_verify: bool = True
    """Whether earlier work may be used without being read first."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Workspace, (self.location, self.run, self.adopted, self.skip_verify)

    @cached_property
    def storage(self) -> Storage:
        return open_storage(self.location)

    def write(self, kind: str, items: Mapping[str, Any]) -> Bundle:
        """Write a bundle that a version may name. Each call has a folder of its own."""
        return write_bundle(self.storage, f"{kind}/{self.run}-{secrets.token_hex(6)}", items)

    def scratch(self, items: Mapping[str, Any], *, durable: bool = False) -> Bundle:
        """Write a bundle that is deleted when the run ends."""
        folder = f"runs/{self.run}/scratch/{secrets.token_hex(6)}"
        return write_bundle(self.storage, folder, items, durable=durable, scratch=True)

    def save_checkpoint(self, kind: str, name: str, result: Record) -> None:
        """Record finished work. If a task ran twice, its first checkpoint stays."""
        with contextlib.suppress(FileExistsError):
            key = f"runs/{self.run}/{kind}/{name}.json"
            self.storage.create(key, _dump_checkpoint(result))

    def checkpoints(self, kind: str) -> dict[str, str]:
        """Return the key of each checkpoint, by name, in this run and those that it adopted."""
        return {
            key.rpartition("/")[2].removesuffix(".json"): key
            for run in (*self.adopted, self.run)
            for key in sorted(self.storage.listing(f"runs/{run}/{kind}"))
            if key.endswith(".json")
        }

    def load_checkpoint[Result: Record](self, key: str, kind: type[Result]) -> Result | None:
        """Return a checkpoint, or None if it is unreadable: the work is then done again."""
        return _read_checkpoint(self.storage, key, kind)

    def discard(self) -> None:
        discard_run(self.storage, self.run)


def open_workspace(
    storage: Storage, sources: Iterable[str], needed: Iterable[Bundle], *, adopt: bool = True
) -> Workspace:
    """Start a run that builds on the `needed` bundles, and on the work of unfinished runs."""
    claim_location(storage)
    run = time.strftime("%Y%m%dT%H%M%S", time.gmtime()) + secrets.token_hex(4)
    others = tuple(read_leases(storage)) if adopt else ()
    folders = tuple(bundle.folder for bundle in needed)
    lease = RunLease(sources=tuple(sources), folders=folders, adopted=others)
    storage.create(lease_key(run), _dump_checkpoint(lease))
    # Only a run that is still leased now was protected from `prune` all along.
    still = read_leases(storage) if others else {}
    return Workspace(storage.location, run, tuple(other for other in others if other in still))


def read_leases(storage: Storage) -> dict[str, RunLease]:
    """Return the unfinished runs, whether alive or not, oldest first."""
    leases = {
        run: _read_checkpoint(storage, lease_key(run), RunLease) for run in storage.names("runs")
    }
    return {run: lease for run, lease in sorted(leases.items()) if lease}


def discard_run(storage: Storage, run: str) -> None:
    storage.delete([lease_key(run)])
    storage.delete(storage.listing(f"runs/{run}"))


def is_run_object(key: str) -> bool:
    """Return whether a key lies in a folder that a run made, and so is none of the user's."""
    return bool(_RUN_FOLDER.match(key))


def run_of(key: str) -> str:
    """Return the run that wrote an object."""
    return key.split("/")[1].partition("-")[0]


def lease_key(run: str) -> str:
    return f"runs/{run}/claim.json"


def _dump_checkpoint(checkpoint: Record) -> bytes:
    # Pydantic's own JSON refuses the surrogates of a path that is not UTF-8.
    return json.dumps(checkpoint.model_dump(mode="json")).encode()


def _read_checkpoint[Result: Record](
    storage: Storage, key: str, kind: type[Result]
) -> Result | None:
    try:
        return kind.model_validate(json.loads(bytes(storage.get(key))))
    except FileNotFoundError, ValueError:
        return None
