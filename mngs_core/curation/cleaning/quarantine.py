"""A quarantine: the folder of one run's files from one source, with their journal."""

import json
import os
import secrets
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Self

from mngs_core.images.sources.names import QUARANTINE, QUARANTINE_JOURNAL
from mngs_core.store.storage.local import flush

# A file list may name files anywhere. Those outside its root lie here, under their whole paths.
_OUTSIDE = ".outside"
_DRAFT = f"{QUARANTINE_JOURNAL}.partial"


@dataclass(frozen=True)
class Quarantine:
    folder: str
    root: str
    """The folder whose files it holds, under their paths from there."""

    @classmethod
    def new(cls, root: str, parent: str | None) -> Self:
        """Name a quarantine in `parent`, by default within the source. Names sort by time."""
        name = f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}-{secrets.token_hex(2)}"
        return cls(os.path.join(parent or os.path.join(root, QUARANTINE), name), root)

    @classmethod
    def read(cls, folder: str) -> tuple[Self, list[dict[str, Any]]]:
        """Open a quarantine, and return it with its journal's entries."""
        with open(os.path.join(folder, QUARANTINE_JOURNAL), "rb") as file:
            journal = json.load(file)
        # One within its source moves with it.
        root = os.path.dirname(os.path.dirname(folder)) if journal["within"] else journal["root"]
        quarantine = cls(folder, root)
        return quarantine, [
            one | {"path": os.path.normpath(os.path.join(root, one["path"]))}
            for one in journal["files"]
        ]

    def holds(self, path: str) -> bool:
        """Return whether a file lies below the root."""
        return path.startswith(os.path.join(self.root, ""))

    def place_of(self, path: str) -> str:
        inner = self._relative(path) if self.holds(path) else _OUTSIDE + path
        return os.path.join(self.folder, inner)

    def create(self, entries: Sequence[dict[str, Any]]) -> None:
        """Make the folder, with a durable journal of the files that are about to be moved."""
        parent = os.path.dirname(self.folder)
        journal = {
            "root": self.root,
            "within": parent == os.path.join(self.root, QUARANTINE),
            "files": [one | {"path": self._relative(one["path"])} for one in entries],
        }
        os.makedirs(parent, exist_ok=True)
        os.mkdir(self.folder, 0o700)
        with open(draft := os.path.join(self.folder, _DRAFT), "x", encoding="ascii") as file:
            json.dump(journal, file, indent=1)
        flush(draft)
        os.rename(draft, os.path.join(self.folder, QUARANTINE_JOURNAL))
        for folder in (self.folder, parent, os.path.dirname(parent)):
            with suppress(PermissionError):
                flush(folder)

    def _relative(self, path: str) -> str:
        return path.removeprefix(os.path.join(self.root, ""))


def remove_if_empty(folder: str, *, with_parent: bool) -> bool:
    """Remove a quarantine that holds nothing but its journal, and return whether it is gone."""
    for inner, _, _ in os.walk(folder, topdown=False):
        with suppress(OSError):
            os.rmdir(inner)
    with suppress(OSError):
        if set(names := os.listdir(folder)) <= {QUARANTINE_JOURNAL, _DRAFT}:
            for name in names:
                os.unlink(os.path.join(folder, name))
            os.rmdir(folder)
    parent = os.path.dirname(folder)
    if with_parent or os.path.basename(parent) == QUARANTINE:
        with suppress(OSError):
            os.rmdir(parent)
    return not os.path.lexists(folder)
