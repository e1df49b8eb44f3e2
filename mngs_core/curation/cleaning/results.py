"""What `clean` and `undo_clean` return."""

import os
import stat
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Moved:
    path: str
    to: str
    kept: str | None = None
    """The file that stays in its place."""
    why: str | None = None


@dataclass(frozen=True)
class Left:
    path: str
    reason: str
    failed: bool = False
    """Whether it was to be moved, and the file system refused."""


@dataclass(frozen=True)
class Cleaned:
    moved: list[Moved]
    left: list[Left]
    bytes: int
    """The space that the moved files take: deleting the quarantine frees it."""
    applied: bool
    """False for a plan, in which nothing has moved yet."""
    quarantines: list[str]


def space_of(files: Iterable[os.stat_result]) -> int:
    """Return the bytes that are freed with these names: none for a file that keeps another."""
    regular = [status for status in files if stat.S_ISREG(status.st_mode)]
    names = Counter((status.st_dev, status.st_ino) for status in regular)
    by_inode = {(status.st_dev, status.st_ino): status for status in regular}
    return sum(one.st_size for inode, one in by_inode.items() if names[inode] >= one.st_nlink)
