"""The choices that decide which file of a group is kept, and which copies are dropped."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from mngs_core.errors import UsageError

REDUNDANT, VARIANTS = "redundant", "variants"

Folders = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


@dataclass(frozen=True)
class DropRules:
    drop: str = REDUNDANT
    """``redundant``: only copies that hold nothing of their own. ``variants``: edited ones too."""
    prefer: tuple[str, ...] = ()
    """Folders whose files are kept before others, the best first."""
    avoid: tuple[str, ...] = ()
    """Folders whose files are kept only after others, the worst last."""
    folder_labels: bool | None = None
    """Whether the names of folders are labels; ``None`` tells it from the collection."""

    @classmethod
    def checked(
        cls, drop: str, prefer: Folders, avoid: Folders, folder_labels: bool | None
    ) -> Self:
        """Make the rules from a caller's arguments, where one folder may stand for a list."""
        if drop not in (REDUNDANT, VARIANTS):
            raise UsageError(f"drop is {REDUNDANT} or {VARIANTS}, not {drop!r}")
        return cls(drop, listed_paths(prefer), listed_paths(avoid), folder_labels)


def listed_paths(paths: Folders) -> tuple[str, ...]:
    """Return one path, or several, as a tuple of texts."""
    return tuple(map(os.fsdecode, [paths] if isinstance(paths, str | os.PathLike) else paths))
