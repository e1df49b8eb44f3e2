"""What has become of indexed files since they were read, and which paths name one file."""

import os
from collections.abc import Iterable

import numpy as np
import pyarrow.compute as pc

from mngs_core.errors import MngsError
from mngs_core.images import sources
from mngs_core.search.collection import Collection
from mngs_core.search.originals import source_roots
from mngs_core.store.relocation import relocated_sources
from mngs_core.store.segments import content_id

MISSING = "is missing"
CHANGED = "has changed since it was indexed"
UNREADABLE = "cannot be read"


def stale_files(collection: Collection, files: Iterable[int]) -> dict[int, str]:
    """Hash these files, and return the problem of each one that no longer has its indexed bytes.

    A size and a time are no proof: some tools restore the time of a file that they rewrite.
    """
    positions = np.unique(np.fromiter(files, np.int64))
    table = collection.files.take(positions).append_column("file", [positions])
    table = table.sort_by([(name, "ascending") for name in ("container", "position")])
    stale = {}
    for source, root in source_roots(collection.manifest).items():
        own = table.filter(pc.equal(table["source"], source))
        expected = zip(own["file"].to_pylist(), own["id"].to_pylist(), strict=True)
        for (file, id), data in zip(expected, sources.read(root, own), strict=True):
            if isinstance(data, FileNotFoundError | NotADirectoryError):
                stale[file] = MISSING
            elif isinstance(data, Exception):
                stale[file] = UNREADABLE
            elif content_id(data) != id:
                stale[file] = CHANGED
    return stale


def check_not_relocated(collection: Collection) -> None:
    """Refuse to act for a copy of a project while its index still names the original's files."""
    for old, new in relocated_sources(collection.manifest, collection.storage.location).items():
        raise MngsError(
            f"the index was copied or moved with {old}, which is now {new}: run `mngs index` first"
        )


class DirectoryEntries:
    """Resolves paths to what deleting them would delete.

    Through a linked folder or a second mount, a "copy" can be the kept file itself.
    """

    def __init__(self) -> None:
        self._folders: dict[str, object] = {}

    def entry(self, path: str) -> tuple[object, str]:
        """Return the identity of the path's folder, and its name there."""
        folder, name = os.path.split(path)
        if folder not in self._folders:
            try:
                status = os.stat(folder)
                self._folders[folder] = status.st_dev, status.st_ino
            except OSError:
                self._folders[folder] = folder
        return self._folders[folder], name

    def needed_by(self, path: str) -> list[tuple[object, str]]:
        """Return the path's own entry and, if it is a link, each one that it leads through."""
        entries = [self.entry(path)]
        while os.path.islink(path):
            path = os.path.join(os.path.dirname(path), os.readlink(path))
            if self.entry(path) in entries:
                break
            entries.append(self.entry(path))
        return entries
