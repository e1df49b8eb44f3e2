"""The files that describe an image and lie beside it under its name."""

import filecmp
import os
from collections import defaultdict
from functools import cached_property

from mngs_core.images.sources.sidecars.joining import USED
from mngs_core.images.sources.sidecars.naming import RECORDINGS, FolderSidecars, kind_of
from mngs_core.search.collection import Collection
from mngs_core.store.arrow_ops import texts
from mngs_core.store.files import having, read_files


class Sidecars:
    """Finds sidecars on the disk as it is now; in archives and on S3, as the index saw them."""

    def __init__(self, collection: Collection) -> None:
        self._collection = collection
        self._folders: dict[str, FolderSidecars] = {}

    def of(self, path: str) -> list[str]:
        """Return the sidecars of an image. One named for its stem may be another image's too."""
        folder, name = os.path.split(path)
        return sorted(os.path.join(folder, one.name) for one in self._folder(folder).of(name))

    def owners(self, sidecar: str) -> list[str]:
        """Return the files that a sidecar may describe, whether or not they are indexed."""
        folder, name = os.path.split(sidecar)
        return [os.path.join(folder, one) for one in self._folder(folder).owners(name)]

    def _folder(self, path: str) -> FolderSidecars:
        if path not in self._folders:
            self._folders[path] = FolderSidecars(self._names_in(path))
        return self._folders[path]

    def _names_in(self, folder: str) -> list[str]:
        try:
            return os.listdir(folder)
        except OSError:
            return self._listed.get(folder, [])

    @cached_property
    def _listed(self) -> dict[str, list[str]]:
        files = read_files(self._collection.storage, self._collection.manifest)
        skipped, names = having(files, "skipped"), defaultdict(list)
        reasons = skipped["reason"].to_pylist()
        for path, reason in zip(texts(skipped["address"]), reasons, strict=True):
            # Those that became metadata are compared as metadata, but XMP holds edits too.
            if reason != USED or kind_of(path) == "xmp":
                names[os.path.dirname(path)].append(os.path.basename(path))
        return names


def is_recording(sidecar: str) -> bool:
    return kind_of(sidecar) in RECORDINGS


def sidecar_loss(sidecars: list[str], kept: list[str]) -> str | None:
    """Name the first of a copy's sidecars whose bytes none of the kept file's provably has."""
    for sidecar in sidecars:
        if not any(_equal(sidecar, other) for other in kept):
            return f"it has a sidecar that the kept file lacks ({os.path.basename(sidecar)})"
    return None


def _equal(first: str, second: str) -> bool:
    try:
        return first == second or filecmp.cmp(first, second, shallow=False)
    except OSError:
        return False
