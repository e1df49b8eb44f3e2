"""The files that describe an image and lie beside it under its name."""

import filecmp
import os
import re
from collections import defaultdict
from functools import cached_property

from mngs_core.images.formats import is_image_name
from mngs_core.search.collection import Collection
from mngs_core.store.arrow_ops import texts
from mngs_core.store.files import having, read_files

# After an image's whole name (a.jpg.xmp), any ending makes a sidecar. After its stem (a.xmp), these
# do: metadata, edits, annotations, map coordinates, a voice note and a Live Photo's film.
_ENDINGS = frozenset(
    (
        *("xmp", "json", "yml", "yaml", "xml", "txt", "md", "caption", "cls", "csv", "pts", "mat"),
        *("aae", "acr", "arp", "dop", "on1", "pp3", "tfw", "jgw", "pgw", "wld", "prj"),
        *("wav", "mov", "mp4"),
    )
)
# Google Takeout describes a(1).jpg in a.jpg(1).json.
_NUMBERED = re.compile(r"(\.\w+)(?:\.[\w-]*)?(\(\d+\))\.json$")


class Sidecars:
    """Finds sidecars on the disk as it is now; in archives and on S3, as the index saw them."""

    def __init__(self, collection: Collection) -> None:
        self._collection = collection
        self._folders: dict[str, dict[str, list[str]]] = {}

    def of(self, path: str) -> list[str]:
        """Return the sidecars of an image. One named for its stem may be another image's too."""
        folder, name = os.path.split(path)
        if folder not in self._folders:
            self._folders[folder] = _by_owner(self._names_in(folder))
        owners = self._folders[folder]
        names = (one for key in owner_keys(name) for one in owners.get(key, ()))
        return [f"{folder.rstrip('/')}/{one}" for one in sorted(names)]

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


def owner_keys(image_name: str) -> tuple[str, str]:
    """Return the two names under which an image's sidecars go: its whole name and its stem."""
    name = image_name.lower()
    return name, os.path.splitext(name)[0]


def first_unmatched(sidecars: list[str], others: list[str]) -> str | None:
    """Return the first of `sidecars` whose bytes none of `others` provably has."""
    return next((one for one in sidecars if not any(_equal(one, o) for o in others)), None)


def _equal(first: str, second: str) -> bool:
    try:
        return first == second or filecmp.cmp(first, second, shallow=False)
    except OSError:
        return False


def _by_owner(names: list[str]) -> dict[str, list[str]]:
    owners = defaultdict(list)
    for name in names:
        if is_image_name(name):
            continue
        parts = _NUMBERED.sub(r"\2\1.json", name.lower()).split(".")
        prefixes = [".".join(parts[:count]) for count in range(len(parts) - 1, 0, -1)]
        if whole := next(filter(is_image_name, prefixes), None):
            owners[whole].append(name)
        elif prefixes and parts[-1] in _ENDINGS:
            owners[prefixes[0]].append(name)
    return owners
