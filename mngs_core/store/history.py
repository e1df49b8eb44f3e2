"""List and compare an index's versions, and roll back to one."""

from dataclasses import dataclass
from datetime import UTC, datetime

import pyarrow as pa

from mngs_core.errors import ConflictError, CorruptionError, MngsError
from mngs_core.store.arrow_ops import texts
from mngs_core.store.changes import Changes, compare_files
from mngs_core.store.files import read_files
from mngs_core.store.integrity import find_damage
from mngs_core.store.manifest import Manifest
from mngs_core.store.outcomes import read_run_files
from mngs_core.store.runs import open_workspace
from mngs_core.store.storage import open_storage
from mngs_core.store.storage.base import Location, Storage
from mngs_core.store.versions import list_versions, newest_version, publish_version, read_version

CHANGE_KINDS = ("removed", "changed", "moved", "added")
"""The rarer ones first."""


@dataclass(frozen=True)
class Difference:
    """The paths that differ from one version to another."""

    added: list[str]
    changed: list[str]
    moved: list[tuple[str, str]]
    removed: list[str]
    refitted: bool


@dataclass(frozen=True)
class LeftOut:
    """A file that was seen and not indexed."""

    path: str
    status: str
    reason: str


def versions(index: Location) -> dict[int, Manifest | None]:
    """Return the versions that are kept, oldest first; ``None`` where a manifest is damaged."""
    storage = open_storage(index)
    found: dict[int, Manifest | None] = {}
    for number in list_versions(storage) or [0]:
        try:
            found[number] = read_version(storage, number)
        except CorruptionError:
            found[number] = None
    return found


def diff(index: Location, old: int, new: int) -> Difference:
    storage = open_storage(index, cached=True)
    before, after = read_version(storage, old), read_version(storage, new)
    changes = _compare(storage, before, after)
    moves = zip(texts(changes.moved_from["address"]), texts(changes.moved["address"]), strict=True)
    return Difference(
        added=texts(changes.added["address"]),
        changed=texts(changes.changed["address"]),
        moved=list(moves),
        removed=texts(changes.removed["address"]),
        refitted=before.model.pieces["fusion"] != after.model.pieces["fusion"],
    )


def changed_files(index: Location, old: int, new: int) -> pa.Table:
    """Return each difference's ``kind``, ``path``, ``id`` and, if it moved, ``origin``."""
    storage = open_storage(index, cached=True)
    changes = _compare(storage, read_version(storage, old), read_version(storage, new))
    tables = []
    for kind in CHANGE_KINDS:
        files, origins = getattr(changes, kind), changes.moved_from["address"]
        columns = {"kind": pa.repeat(kind, len(files)), "path": files["address"], "id": files["id"]}
        origins = origins if kind == "moved" else pa.nulls(len(files), origins.type)
        tables.append(pa.table(columns | {"origin": origins}))
    return pa.concat_tables(tables)


def left_out(index: Location, version: int | None = None) -> list[LeftOut]:
    """Return the files that a version skipped or failed on, each with its reason.

    By default it is the newest version, with what the last run found besides: the files that were
    ``unreachable``, and the failures of a run that published nothing.
    """
    storage = open_storage(index, cached=True)
    rows = read_run_files(storage) if version is None else []
    if not rows or newest_version(storage):
        files = read_files(storage, read_version(storage, version), ("status", "reason"))
        files = files.filter(files["reason"].is_valid())
        columns = texts(files["address"]), files["status"].to_pylist(), files["reason"].to_pylist()
        rows = [*zip(*columns, strict=True), *rows]
    by_path = {row[0]: row for row in rows}
    return [LeftOut(*by_path[path]) for path in sorted(by_path)]


def rollback(index: Location, version: int) -> Manifest:
    """Publish a new version that repeats an older one."""
    storage = open_storage(index)
    target = read_version(storage, version)
    workspace = open_workspace(storage, (), target.bundles(), adopt=False)
    try:
        # Had `prune` missed the lease, it would have marked the version as pruned by now.
        read_version(storage, version)
        since = list_versions(storage)[version].modified
        if damage := find_damage(storage, target.bundles(), since=since):
            raise MngsError(f"version {version} cannot be restored: {damage[0]}")
        while True:
            try:
                return _restore(storage, target)
            except ConflictError:
                continue
    finally:
        workspace.discard()


def _restore(storage: Storage, target: Manifest) -> Manifest:
    newest = newest_version(storage)
    try:
        changes = _compare(storage, read_version(storage, newest), target).counts()
    except CorruptionError:  # which may be the very reason for going back
        changes = dict.fromkeys(("added", "changed", "moved", "removed"), 0)
    manifest = target.model_copy(
        update={
            "version": newest + 1,
            "created": datetime.now(UTC),
            "restores": target.version,
            "counts": target.counts.model_copy(update=changes),
        }
    )
    publish_version(storage, manifest)
    return manifest


def _compare(storage: Storage, old: Manifest, new: Manifest) -> Changes:
    columns = ("id", "metadata", "status")
    return compare_files(read_files(storage, old, columns), read_files(storage, new, columns))
