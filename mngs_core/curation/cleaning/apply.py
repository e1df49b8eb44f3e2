"""Planning a clean, and carrying it out."""

import os
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from mngs_core import s3
from mngs_core.curation.cleaning import move
from mngs_core.curation.cleaning.plan import Step, plan_steps
from mngs_core.curation.cleaning.quarantine import Quarantine, remove_if_empty
from mngs_core.curation.cleaning.results import Cleaned, Left, Moved, space_of
from mngs_core.curation.duplicates import Group, find_duplicates
from mngs_core.curation.duplicates.file_state import CHANGED, DirectoryEntries, check_not_relocated
from mngs_core.errors import MngsError, UsageError
from mngs_core.executor import SerialExecutor
from mngs_core.images import sources
from mngs_core.images.sources.libraries import Libraries
from mngs_core.store.cleanups import forget_cleanup, record_cleanup
from mngs_core.store.segments import content_id
from mngs_core.store.storage.base import Storage

if TYPE_CHECKING:
    from mngs_core.search.searcher import Searcher


def clean(
    index: Searcher,
    *,
    apply: bool = False,
    to: str | os.PathLike[str] | None = None,
    where: str | None = None,
    groups: Sequence[Group] | None = None,
    executor: SerialExecutor | None = None,
    **rules: Any,
) -> Cleaned:
    """Plan to move the dropped files into a quarantine; with `apply`, move them.

    The quarantine is a new folder in `to`, by default in ``.mngs-quarantine`` of each source.
    `where`, `executor` and the `rules` (`drop`, `prefer`, `avoid`, `folder_labels`) are those of
    `find_duplicates`, which is called unless its `groups` are given.
    """
    collection, parent = index.collection, checked_parent(index, to)
    check_not_relocated(collection)
    if groups is None:
        groups = find_duplicates(index, where=where, executor=executor, **rules)
    steps, left = plan_steps(collection, groups, index.matches(where) if where else None)
    quarantines = {root: Quarantine.new(root, parent) for root in {step.root for step in steps}}
    moves = [_moves(step, quarantines[step.root]) for step in steps]
    sizes = {one.path: os.lstat(one.path) for some in moves for one in some}
    moved = [one for some in moves for one in some]
    if apply:
        mover = _Mover(left)
        records = _write_journals(collection.storage, steps, quarantines)
        try:
            for number, (step, some) in enumerate(zip(steps, moves, strict=True), 1):
                mover.take(step, some)
                if executor:
                    executor.report("move", number, len(steps), "files")
        finally:
            _remove_empty(collection.storage, records)
        moved = mover.moved
    folders = sorted(one.folder for one in quarantines.values())
    return Cleaned(
        moved,
        sorted(left, key=lambda one: one.path),
        space_of(sizes[one.path] for one in moved),
        apply,
        [folder for folder in folders if not apply or os.path.isdir(folder)],
    )


def checked_parent(index: Searcher, to: str | os.PathLike[str] | None) -> str | None:
    """Return the absolute form of the folder for quarantines, or refuse it."""
    if to is None:
        return None
    name = os.fspath(to)
    if not name or s3.is_s3(name):
        raise UsageError(f"a quarantine is a local folder, not {name!r}")
    parent = os.path.abspath(os.path.expanduser(name))
    if os.path.lexists(parent) and not os.path.isdir(parent):
        raise UsageError(f"{name} is no folder")
    if f"{os.path.realpath(parent)}/".startswith(f"{os.path.realpath(index.location)}/"):
        raise UsageError(f"{name} lies inside the index: choose another place")
    if program := Libraries().program_of(f"{parent}/"):
        raise UsageError(f"{name} lies in a library that {program} manages: choose another place")
    return parent


def _moves(step: Step, quarantine: Quarantine) -> list[Moved]:
    """Return the move of an image, and then those of its sidecars."""
    path, _, why, kept, _ = step.drop
    reason = f"it is a sidecar of {os.path.basename(path)}"
    sidecars = (Moved(one, quarantine.place_of(one), None, reason) for one in step.sidecars)
    return [Moved(path, quarantine.place_of(path), kept, why), *sidecars]


def _write_journals(
    storage: Storage, steps: list[Step], quarantines: dict[str, Quarantine]
) -> dict[str, bool]:
    """Return for each new quarantine whether the folder above it is new too."""
    entries, made = defaultdict(list), {}
    for step in steps:
        entries[step.root].append(step.drop._asdict())
        entries[step.root] += [{"path": one, "sidecar_of": step.drop.id} for one in step.sidecars]
    try:
        for root, quarantine in quarantines.items():
            made[quarantine.folder] = not os.path.lexists(os.path.dirname(quarantine.folder))
            record_cleanup(storage, quarantine.folder, (one["path"] for one in entries[root]))
            quarantine.create(entries[root])
    except (OSError, MngsError) as error:
        _remove_empty(storage, made)
        cause = getattr(error, "strerror", None) or error
        raise MngsError(
            f"cannot make the quarantine {quarantine.folder}, so nothing was moved: {cause}"
        ) from None
    return made


def _remove_empty(storage: Storage, made: dict[str, bool]) -> None:
    for folder, made_parent in reversed(made.items()):
        if remove_if_empty(folder, with_parent=made_parent):
            forget_cleanup(storage, folder)


class _Mover:
    """Moves each file whose checks pass, and adds the others to `left`."""

    def __init__(self, left: list[Left]) -> None:
        self.moved: list[Moved] = []
        self._left, self._gone = left, set[str]()
        self._entries = DirectoryEntries()
        self._needed: dict[tuple[object, str], str] = {}

    def take(self, step: Step, moves: list[Moved]) -> None:
        image, *sidecars = moves
        try:
            reason = self._move_image(step, image.to)
        except OSError as error:
            self._leave(image.path, error)
            return
        if reason:
            self._leave(image.path, reason)
            return
        self.moved.append(image)
        self._gone.add(image.path)
        for sidecar in sidecars:
            if self._gone.issuperset(step.sidecars[sidecar.path]):
                try:
                    move.move_into_quarantine(sidecar.path, sidecar.to)
                    self.moved.append(sidecar)
                except OSError as error:
                    self._leave(sidecar.path, error)

    def _leave(self, path: str, cause: str | OSError) -> None:
        if isinstance(cause, OSError):
            self._left.append(Left(path, f"it cannot be moved: {cause.strerror or cause}", True))
        else:
            self._left.append(Left(path, cause))
        self._needed |= dict.fromkeys(self._entries.needed_by(path), path)

    def _move_image(self, step: Step, target: str) -> str | None:
        """Move the image, or return why it stays."""
        path, id, _, kept, _ = step.drop
        if link := self._needed.get(self._entries.entry(path)):
            return f"{link} stays, and leads to it"
        before, kept_before = move.signature(os.lstat(path)), _state_of_kept(step)
        if move.id_on_disk(path) != id:
            return f"it {CHANGED}"
        if kept and not _kept_is_unchanged(step):
            return f"the kept file is missing or {CHANGED}"
        if move.signature(os.lstat(path)) != before:
            return f"it {CHANGED}"
        move.move_into_quarantine(path, target)
        # The kept file may have been another name of this one, or a second run may have taken it.
        if _state_of_kept(step) != kept_before:
            move.move_back(target, path)
            return "the kept file would not be there without it"
        return None


def _state_of_kept(step: Step) -> tuple[int, ...] | None:
    try:
        return move.signature(os.stat(step.drop.kept)) if step.drop.kept else None
    except OSError:
        return None


def _kept_is_unchanged(step: Step) -> bool:
    if step.kept_entry is not None:
        [data] = sources.read(os.fsdecode(step.kept_entry["root"][0].as_py()), step.kept_entry)
        return isinstance(data, bytes) and content_id(data).hex() == step.drop.kept_id
    try:
        return move.id_on_disk(step.drop.kept or "") == step.drop.kept_id
    except OSError:
        return False
