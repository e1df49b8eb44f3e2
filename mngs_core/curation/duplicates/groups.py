"""From matched contents to groups of files: the one to keep, and whether each copy is dropped."""

import os
from collections.abc import Set
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from mngs_core.curation.duplicates.file_info import FileInfo, describe_files
from mngs_core.curation.duplicates.file_state import DirectoryEntries
from mngs_core.curation.duplicates.kinds import COMPANION, IDENTICAL, SIMILAR
from mngs_core.curation.duplicates.rules import VARIANTS, DropRules
from mngs_core.curation.duplicates.sidecars import sidecar_loss
from mngs_core.search.collection import Collection
from mngs_core.search.marks import DISTINCT, DROP

SAME_FILE = "it is the kept file itself, which both sides name"
MARKED_KEEP, MARKED_DROP = "it is marked keep", "it is marked drop"
SAME_BYTES = "it has the same bytes as the kept file"
SAME_IMAGE = "the kept file holds the same whole image, at no lower quality"
SAME_AS_COPY = "it has the same bytes as a copy that stays"
# A copy is compared with this many identical files that stay, so that the work stays linear.
_MAX_TWINS = 8
_NEVER_DROPPED = {
    SIMILAR: "it may be another image of the same scene",
    COMPANION: "it was developed from the RAW file",
}


@dataclass(frozen=True)
class Copy:
    path: str
    id: str
    kind: str
    """``identical``, ``variant``, ``similar`` or ``companion``: how it relates to the kept file."""
    score: float
    """1 for the same bytes; otherwise the share of detail that agrees once both are aligned."""
    drop: bool
    """Whether it is left off the keep-list, and moved by `clean`."""
    why: str
    """The reason why it is dropped, or why it stays."""
    same_as: str | None = None
    """The identical copy that stays in its place, if it is dropped for that and not for `keep`."""


@dataclass(frozen=True)
class Group:
    keep: str
    keep_id: str
    copies: tuple[Copy, ...]
    """Each was compared with `keep` itself. The best score comes first."""


class Member(NamedTuple):
    """A content that is a copy of a kept one, with the fields of its `Match`."""

    row: int
    kind: str
    score: float
    loss: str | None


class Side(NamedTuple):
    """The files of one collection that take part in a comparison."""

    files: dict[int, list[int]]
    """Those of each matched content, by its row."""
    stale: dict[int, str]
    """The problem of each that is no longer as it was indexed."""


@dataclass(frozen=True)
class Matches:
    """All that is slow to find out about the copies in one version. It can be pickled."""

    members: dict[int, list[Member]]
    """The copies of each kept content, by its row. Within an index, it is its own first member."""
    own: Side
    other: Side | None
    """The side that holds the copies, if that is another collection."""


def group_files(
    matches: Matches,
    rules: DropRules,
    own: Collection,
    other: Collection | None = None,
    touching: Set[int] | None = None,
) -> list[Group]:
    """Return the groups, largest first. `other` is the collection of `matches.other`.

    Within one collection, `touching` asks only for the groups that hold any of these rows.
    """
    members, kept_side = _without_distinct(matches, own, other), matches.own
    copy_side = matches.other or kept_side
    copy_files = [
        [file for member in found for file in copy_side.files[member.row]]
        for found in members.values()
    ]
    if other is None:
        only = None
        if touching is not None:
            members = {
                row: found
                for row, found in members.items()
                if any(member.row in touching for member in found)
            }
            only = [kept_side.files[one.row] for found in members.values() for one in found]
        kept_info = copy_info = describe_files(own, copy_files, kept_side.stale, rules, only)
    else:
        kept_info = describe_files(own, [*kept_side.files.values()], kept_side.stale, rules)
        copy_info = describe_files(other, copy_files, copy_side.stale, DropRules(rules.drop))

    entries, groups = DirectoryEntries(), []
    for row, found in members.items():
        keep = min((kept_info[file] for file in kept_side.files[row]), key=FileInfo.keep_order)
        itself, copies = entries.needed_by(keep.path), []
        for member in found:
            files = [copy_info[file] for file in copy_side.files[member.row]]
            staying: list[FileInfo] = []
            for copy in sorted(files, key=FileInfo.keep_order):
                listed = partial(Copy, copy.path, copy.id, member.kind, member.score)
                if entries.entry(copy.path) in itself:
                    copies += [] if other is None else [listed(False, SAME_FILE)]
                    continue
                drop, why = _decide(keep, copy, member, rules)
                if not drop and (twin := _twin_that_holds(copy, staying)):
                    copies.append(listed(True, SAME_AS_COPY, twin.path))
                    continue
                copies.append(listed(drop, why))
                if not drop and other is None and len(staying) < _MAX_TWINS:
                    staying.append(copy)
        if copies:
            copies.sort(key=lambda copy: (copy.kind != IDENTICAL, -copy.score, copy.path))
            groups.append(Group(keep.path, keep.id, tuple(copies)))
    groups = [_spare_link_targets(group, entries) for group in groups]
    return largest_first(groups)


def largest_first(groups: list[Group]) -> list[Group]:
    return sorted(groups, key=lambda group: (-len(group.copies), group.keep))


def in_library(program: str) -> str:
    return f"it lies in a library that {program} manages"


def _without_distinct(
    matches: Matches, own: Collection, other: Collection | None
) -> dict[int, list[Member]]:
    """Return the members, such that no group holds two contents that were marked distinct."""
    marks, members = own.marks, dict[int, list[Member]]()
    if not marks.values[DISTINCT]:
        return matches.members
    for row, found in matches.members.items():
        taken, members[row] = set(marks.of(DISTINCT, own.id_of(row))), []
        for member in found:
            sets = marks.of(DISTINCT, (other or own).id_of(member.row))
            if member.kind == IDENTICAL or not sets & taken:
                members[row].append(member)
                taken |= sets
            elif other is None:
                members[member.row] = [Member(member.row, IDENTICAL, 1.0, None)]
    return members


def _decide(keep: FileInfo, copy: FileInfo, member: Member, rules: DropRules) -> tuple[bool, str]:
    """Return whether a copy is dropped, and why. The first rule that applies decides."""
    if copy.problem:
        return False, f"it {copy.problem}"
    if keep.problem:
        return False, f"the kept file {keep.problem}"
    if copy.library:
        return False, in_library(copy.library)
    if copy.verdict:
        return (True, MARKED_DROP) if copy.verdict == DROP else (False, MARKED_KEEP)
    if keep.verdict == DROP:
        return False, "the best file is marked drop"
    if member.kind in _NEVER_DROPPED:
        return False, _NEVER_DROPPED[member.kind]
    if images := set(copy.annotates) - set(keep.annotates):
        return False, f"it annotates another image ({os.path.basename(min(images))})"
    if conflict := _label_conflict(keep, copy):
        return False, conflict
    if loss := member.loss or _carried_only_by(copy, keep):
        if rules.drop == VARIANTS:
            return True, f"variants are dropped, though {loss}"
        return False, loss
    return True, SAME_BYTES if member.kind == IDENTICAL else SAME_IMAGE


def _twin_that_holds(copy: FileInfo, staying: list[FileInfo]) -> FileInfo | None:
    """Return an identical file that stays and makes the copy redundant: an edit needs no backup."""
    identical, strict = Member(-1, IDENTICAL, 1.0, None), DropRules()
    return next((twin for twin in staying if _decide(twin, copy, identical, strict)[0]), None)


def _label_conflict(keep: FileInfo, copy: FileInfo) -> str | None:
    # Whoever ranks one folder above another has said which of their names is right.
    if copy.label is None or (copy.label_is_folder and keep.rank < copy.rank):
        return None
    kept_label = keep.label or os.path.basename(os.path.dirname(keep.path))
    if copy.label.casefold() == kept_label.casefold():
        return None
    if keep.label is None:
        return f"it has the label {copy.label!r}, and the kept file has none"
    return f"label conflict: it is labelled {copy.label!r}, and the kept file {keep.label!r}"


def _carried_only_by(copy: FileInfo, keep: FileInfo) -> str | None:
    if tags := copy.tags - keep.tags:
        return f"it has a tag that the kept file lacks ({min(tags)})"
    for key, value in copy.metadata.items():
        if keep.metadata.get(key) != value:
            return f"it has metadata that the kept file lacks ({key})"
    if copy.named_in:
        return f"it may have annotations of its own (in {os.path.basename(copy.named_in)})"
    return sidecar_loss(copy.sidecars, keep.sidecars)


def _spare_link_targets(group: Group, entries: DirectoryEntries) -> Group:
    """Keep what a file that stays leads to. Links and their targets are always in one group."""
    staying = (copy.path for copy in group.copies if not copy.drop)
    needed = {entry: path for path in staying for entry in entries.needed_by(path)}

    def spared(copy: Copy) -> Copy:
        if copy.drop and (link := needed.get(entries.entry(copy.path))):
            return replace(copy, drop=False, why=f"{link} stays, and leads to it", same_as=None)
        return copy

    return replace(group, copies=tuple(map(spared, group.copies))) if needed else group
