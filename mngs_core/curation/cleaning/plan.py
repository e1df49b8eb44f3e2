"""Which dropped files can be moved, in which order, and which sidecars go with them."""

import os
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mngs_core import s3
from mngs_core.curation.cleaning.results import Left
from mngs_core.curation.duplicates.drops import Drop, list_drops
from mngs_core.curation.duplicates.file_state import MISSING, DirectoryEntries
from mngs_core.curation.duplicates.groups import SAME_AS_COPY, SAME_BYTES, SAME_IMAGE, Group
from mngs_core.curation.duplicates.sidecars import Sidecars, is_recording, sidecar_loss
from mngs_core.search.collection import Collection
from mngs_core.search.originals import source_roots
from mngs_core.store.arrow_ops import binary_paths, index_in


class Step(NamedTuple):
    drop: Drop
    root: str
    """That of the file's source."""
    sidecars: dict[str, list[str]]
    """Those that go with it, each with all the images that it describes."""
    kept_entry: pa.Table | None
    """The kept file's row of the files table, with its ``root``, if that is no local file."""


def plan_steps(
    collection: Collection, groups: Sequence[Group], mask: np.ndarray | None
) -> tuple[list[Step], list[Left]]:
    """Return the moves in their order, and the copies and marked files that stay."""
    drops, staying = list_drops(collection, groups, mask)
    # A file that is missing was most likely moved by the last run.
    left = [Left(path, why) for path, why in staying.items() if why != f"it {MISSING}"]
    files = _rows(collection, [drop.path for drop in drops]).select(("root", "container"))
    sidecars, movable = Sidecars(collection), {}
    for drop, file in zip(drops, files.to_pylist(), strict=True):
        if file["container"] is not None:
            left.append(Left(drop.path, "it is a member of an archive, which is never rewritten"))
        elif s3.is_s3(drop.path):
            left.append(Left(drop.path, "it is an object on S3, which is never moved"))
        elif drop.why in (SAME_BYTES, SAME_IMAGE, SAME_AS_COPY) and (
            loss := sidecar_loss(sidecars.of(drop.path), sidecars.of(drop.kept or ""))
        ):  # it is newer than the groups
            left.append(Left(drop.path, loss))
        elif os.path.lexists(drop.path):
            movable[drop.path] = drop, os.fsdecode(file["root"])

    # A link goes before what it leads to, and any file before the one that it needs.
    entries, needed = DirectoryEntries(), {drop.kept for drop in drops}
    order = sorted(movable, key=lambda p: (p in needed, -len(entries.needed_by(p)), p))
    kept = _rows(collection, [movable[path][0].kept or path for path in order])
    is_member = kept["container"].is_valid().to_pylist()
    steps, waiting = [], set(order)
    for number, path in enumerate(order):
        drop, root = movable[path]
        waiting.remove(path)
        own = {
            sidecar: owners
            for sidecar, owners in _movable_sidecars(drop, sidecars, entries).items()
            if all(owner in movable and owner not in waiting for owner in owners)
        }
        is_remote = is_member[number] or s3.is_s3(drop.kept or path)
        steps.append(Step(drop, root, own, kept.slice(number, 1) if is_remote else None))
    return steps, left


def _rows(collection: Collection, paths: list[str]) -> pa.Table:
    files = collection.files.take(index_in(binary_paths(paths), collection.addresses))
    roots, names = source_roots(collection.manifest), files["source"].to_pylist()
    return files.append_column("root", binary_paths(roots[name] for name in names))


def _movable_sidecars(
    drop: Drop, sidecars: Sidecars, entries: DirectoryEntries
) -> dict[str, list[str]]:
    kept = sidecars.of(drop.kept) if drop.kept else []
    needed = {entry for sidecar in kept for entry in entries.needed_by(sidecar)}
    return {
        sidecar: sidecars.owners(sidecar)
        for sidecar in sidecars.of(drop.path)
        if os.path.isfile(sidecar)
        and entries.entry(sidecar) not in needed
        # The image may be a film's poster, so a film goes only if the kept file has the same.
        and not (is_recording(sidecar) and sidecar_loss([sidecar], kept))
    }
