"""From matched contents to groups of files, each with the file to keep."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from mngs_core.curation.duplicates.image_set import file_times
from mngs_core.curation.duplicates.kinds import IDENTICAL
from mngs_core.search.collection import Collection


@dataclass(frozen=True)
class Copy:
    path: str
    id: str
    kind: str
    """``identical``, ``variant``, ``similar`` or ``companion``: how it relates to the kept file."""
    score: float
    """1 for the same bytes; otherwise the share of detail that agrees once both are aligned."""


@dataclass(frozen=True)
class Group:
    keep: str
    keep_id: str
    copies: tuple[Copy, ...]
    """Each was compared with `keep` itself. The best score comes first."""


Member = tuple[int, str, float]
"""A content's row, its kind and its score."""


class Grouper:
    """Keeps files of `own`. Their copies are files of `other`, which may be the same collection."""

    def __init__(self, own: Collection, other: Collection) -> None:
        self._own, self._other = own, other
        self._archived = own.files["container"].is_valid().to_numpy()
        self._times = file_times(own.files)
        self._folders: dict[str, str] = {}

    def group(self, row: int, members: Sequence[Member]) -> Group | None:
        """The group of a kept content, unless no other file is left to list."""
        files = self._own.files_of(row).tolist()
        keep = self._own.path_of(min(files, key=self._preference) if files[1:] else files[0])
        # Reached through a linked folder, a "copy" can be the kept file itself, or its target.
        itself = [self._entry(keep)]
        while os.path.islink(link := itself[-1]) and link not in itself[:-1]:
            itself.append(self._entry(os.path.join(os.path.dirname(link), os.readlink(link))))
        copies = [
            Copy(path, self._other.id_of(member), kind, score)
            for member, kind, score in members
            for path in map(self._other.path_of, self._other.files_of(member).tolist())
            if kind != IDENTICAL or self._entry(path) not in itself
        ]
        copies.sort(key=lambda copy: (copy.kind != IDENTICAL, -copy.score, copy.path))
        return Group(keep, self._own.id_of(row), tuple(copies)) if copies else None

    def _preference(self, file: int) -> tuple[object, ...]:
        """Among equal bytes: no link, a loose file, the oldest, and the plainest name."""
        path = self._own.path_of(file)
        return os.path.islink(path), self._archived[file], self._times[file], len(path), path

    def _entry(self, path: str) -> str:
        """What deleting this path would delete."""
        folder, name = os.path.split(path)
        if folder not in self._folders:
            self._folders[folder] = os.path.realpath(folder) if os.path.isabs(folder) else folder
        return os.path.join(self._folders[folder], name)
