"""Delete old versions, and the objects that nothing needs any more."""

import time
from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise

from mngs_core.errors import CorruptionError, MngsError, UsageError
from mngs_core.store import derived
from mngs_core.store.runs import is_run_object, lease_key, read_leases, run_of
from mngs_core.store.storage import open_storage
from mngs_core.store.storage.base import Location, Stat, Storage
from mngs_core.store.versions import PRUNED, list_versions, read_version, version_key

DEFAULT_KEEP = 5
DEFAULT_GRACE_S = 3600.0
ABANDONED_AFTER_S = 7 * 86400.0
FOLDERS = ("files", "models", "parts", "properties", "runs", "segments")


@dataclass(frozen=True)
class Pruned:
    versions: list[int]
    spared: list[int]
    """Old versions that stay because a reader may still hold them."""
    objects: int
    bytes: int


def prune(
    index: Location,
    keep: int = DEFAULT_KEEP,
    *,
    grace_s: float = DEFAULT_GRACE_S,
    abandoned_after_s: float = ABANDONED_AFTER_S,
    dry_run: bool = False,
) -> Pruned:
    """Keep the newest `keep` versions, and those superseded less than `grace_s` ago.

    The order of the steps is what makes this safe beside writers: objects are listed first, then
    the runs' leases, then the versions. Whatever was listed belongs to a run that was either
    still leased, or had published, by the time that is asked.
    """
    if not (keep >= 1 and grace_s >= 0 and abandoned_after_s >= 0):
        raise UsageError("prune keeps at least 1 version, and its periods are not negative")
    storage = open_storage(index)
    read_version(storage)
    now = time.time()
    objects = {key: stat for folder in FOLDERS for key, stat in storage.listing(folder).items()}
    objects = {key: stat for key, stat in objects.items() if is_run_object(key)}
    tables = storage.listing(derived.FOLDER)

    kept = list_versions(storage)
    old = list(pairwise(kept))[: max(len(kept) - keep, 0)]
    dropped = [number for number, after in old if now - kept[after].modified >= grace_s]
    abandoned = {
        run for run, seen in _last_seen(objects).items() if now - seen >= abandoned_after_s
    }
    if not dry_run:
        for number in dropped:
            storage.replace(version_key(number), PRUNED)
        storage.delete(lease_key(run) for run in abandoned)

    runs, folders = _in_use(storage, abandoned, set(dropped))
    garbage = [
        key
        for key, stat in objects.items()
        if run_of(key) not in runs
        and "/".join(key.split("/")[:2]) not in folders
        # A lease that is being written is a draft for a moment.
        and not (key.endswith(".draft") and now - stat.modified < DEFAULT_GRACE_S)
    ]
    objects |= tables
    remaining = kept.keys() - dropped
    garbage += [key for key in tables if derived.is_orphan(key, remaining)]
    if not dry_run:
        storage.delete(garbage)
    spared = [number for number, _ in old if number not in dropped]
    return Pruned(dropped, spared, len(garbage), sum(objects[key].size for key in garbage))


def _last_seen(objects: dict[str, Stat]) -> dict[str, float]:
    """Return when each run that has a folder last wrote to it."""
    seen: defaultdict[str, float] = defaultdict(float)
    for key, stat in objects.items():
        if key.startswith("runs/"):
            seen[run_of(key)] = max(seen[run_of(key)], stat.modified)
    return seen


def _in_use(storage: Storage, abandoned: set[str], dropped: set[int]) -> tuple[set[str], set[str]]:
    """Return the runs whose objects must all stay, and the bundles that must."""
    runs: set[str] = set()
    folders: set[str] = set()
    for run, lease in read_leases(storage).items():
        if run not in abandoned:
            runs.update((run, *lease.adopted))
            folders.update(lease.folders)
    for number in list_versions(storage).keys() - dropped:
        try:
            folders.update(bundle.folder for bundle in read_version(storage, number).bundles())
        except CorruptionError:
            raise MngsError(
                f"the manifest of version {number} is damaged, so what it needs is unknown: "
                "no data was deleted; prune with a lower --keep or --grace to drop it"
            ) from None
    return runs, folders
