"""The files that describe an image and lie beside it under its name."""

import filecmp
import os
import re
from collections import defaultdict
from functools import cached_property
from typing import NamedTuple

from mngs_core.images.formats import is_image_name
from mngs_core.images.sources.names import container_kind
from mngs_core.search.collection import Collection
from mngs_core.store.arrow_ops import texts
from mngs_core.store.files import having, read_files

# After an image's whole name (a.jpg.xmp), any ending makes a sidecar. After its stem (a.xmp), these
# do: metadata, edits, annotations, map coordinates, a voice note and a Live Photo's film.
_RECORDINGS = ("wav", "mov", "mp4")
_ENDINGS = frozenset(
    (
        *("xmp", "json", "yml", "yaml", "xml", "txt", "md", "caption", "cls", "pts", "mat"),
        *("aae", "acr", "arp", "dop", "on1", "pp3", "tfw", "jgw", "pgw", "wld", "prj"),
        *_RECORDINGS,
    )
)
# Google Takeout describes a(1).jpg in a.jpg(1).json.
_NUMBERED = re.compile(r"(\.\w+)(?:\.[\w-]*)?(\(\d+\))\.json$")


class _Folder(NamedTuple):
    """The names in one folder, by the keys that tie a sidecar to its images."""

    sidecars: dict[str, list[str]]
    others: dict[str, list[str]]


class Sidecars:
    """Finds sidecars on the disk as it is now; in archives and on S3, as the index saw them."""

    def __init__(self, collection: Collection) -> None:
        self._collection = collection
        self._folders: dict[str, _Folder] = {}

    def of(self, path: str) -> list[str]:
        """Return the sidecars of an image. One named for its stem may be another image's too."""
        folder, name = os.path.split(path)
        sidecars = self._folder(folder).sidecars
        names = (one for key in _keys_of_image(name) for one in sidecars.get(key, ()))
        return [os.path.join(folder, one) for one in sorted(names)]

    def owners(self, sidecar: str) -> list[str]:
        """Return the files that a sidecar may describe, whether or not they are indexed."""
        folder, name = os.path.split(sidecar)
        names = self._folder(folder).others.get(_key_of_sidecar(name) or "", [])
        return [os.path.join(folder, one) for one in names]

    def _folder(self, path: str) -> _Folder:
        if path not in self._folders:
            folder = self._folders[path] = _Folder(defaultdict(list), defaultdict(list))
            keys = {name: _key_of_sidecar(name) for name in self._names_in(path)}
            for name, key in keys.items():
                if key:
                    folder.sidecars[key].append(name)
            for name in (name for name in keys if folder.sidecars and not keys[name]):
                for key in _keys_of_image(name):
                    folder.others[key].append(name)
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
            # Those that became metadata are compared as metadata.
            if reason != "metadata of an image":
                names[os.path.dirname(path)].append(os.path.basename(path))
        return names


def is_recording(sidecar: str) -> bool:
    return sidecar.lower().rpartition(".")[2] in _RECORDINGS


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


def _keys_of_image(name: str) -> set[str]:
    """Return an image's whole name and its stem; for a.jpg.png also the key of a.jpg.xmp."""
    stem = os.path.splitext(name.lower())[0]
    return {name.lower(), stem, _key_of_sidecar(f"{stem}.xmp") or stem}


def _key_of_sidecar(name: str) -> str | None:
    """Return the whole name or the stem of the image that this file describes, if it may."""
    if is_image_name(name) or container_kind(name):
        return None
    parts = _NUMBERED.sub(r"\2\1.json", name.lower()).split(".")
    prefixes = [".".join(parts[:count]) for count in range(len(parts) - 1, 0, -1)]
    if whole := next(filter(is_image_name, prefixes), None):
        return whole
    return prefixes[0] if prefixes and parts[-1] in _ENDINGS else None
