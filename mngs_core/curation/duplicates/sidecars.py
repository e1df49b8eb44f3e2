"""The files that describe an image and have its name, beside it or in a parallel folder."""

import filecmp
import os
import re
from collections import defaultdict
from functools import cache, cached_property

from mngs_core.images.formats import is_image_name
from mngs_core.images.sources.sidecars.joining import USED
from mngs_core.images.sources.sidecars.naming import RECORDINGS, FolderSidecars, kind_of
from mngs_core.search.collection import Collection
from mngs_core.store.arrow_ops import texts
from mngs_core.store.files import having, read_files

# Data sets keep the annotations of images/train/a.jpg in labels/train/a.txt or masks/train/a.png.
_IMAGE_FOLDER = re.compile(r"(jpeg|\w+_)?(images?|imgs?)(_dir)?", re.IGNORECASE)
ANNOTATION_FOLDER = re.compile(
    r"(\w+_)?(labels?|labelTxt|ann|annotations?|masks?|gt|truth|segmentation\w*|captions?)(_dir)?",
    re.IGNORECASE,
)


class Sidecars:
    """Finds sidecars on the disk as it is now; in archives and on S3, as the index saw them."""

    def __init__(self, collection: Collection) -> None:
        self._collection = collection
        self.names_in = cache(self._list)
        self._folder = cache(lambda path: FolderSidecars(self.names_in(path)))
        self._by_stem = cache(self._list_by_stem)
        self._parallel_to = cache(self._find_parallel)

    def of(self, path: str) -> list[str]:
        """Return the sidecars of an image. One named for its stem may be another image's too."""
        folder, name = os.path.split(path)
        return sorted(os.path.join(folder, one.name) for one in self._folder(folder).of(name))

    def owners(self, sidecar: str) -> list[str]:
        """Return the files that a sidecar may describe, whether or not they are indexed."""
        folder, name = os.path.split(sidecar)
        return [os.path.join(folder, one) for one in self._folder(folder).owners(name)]

    def possible(self, path: str) -> list[str]:
        """Return the further files that may describe an image. They are compared, never moved."""
        beside = self._namesakes(path, [os.path.dirname(path)])
        parallel = self._parallel_to(os.path.dirname(path), _IMAGE_FOLDER, ANNOTATION_FOLDER)
        unknown = [one for one in beside if not (is_image_name(one) or self.owners(one))]
        return [*unknown, *self._namesakes(path, parallel)]

    def annotated_by(self, path: str) -> list[str]:
        """Return the images that this one is the mask of."""
        parallel = self._parallel_to(os.path.dirname(path), ANNOTATION_FOLDER, _IMAGE_FOLDER)
        return self._namesakes(path, parallel)

    def _namesakes(self, path: str, folders: list[str]) -> list[str]:
        stem = os.path.splitext(os.path.basename(path))[0].lower()
        return [one for folder in folders for one in self._by_stem(folder).get(stem, ())]

    def _list_by_stem(self, folder: str) -> dict[str, list[str]]:
        """Return a folder's files under each part of their names that a dot follows."""
        found = defaultdict(list)
        for name in sorted(self.names_in(folder)):
            stem = name.lower()
            while stem := stem.rpartition(".")[0]:
                found[stem].append(os.path.join(folder, name))
        return found

    def _find_parallel(
        self, folder: str, own: re.Pattern[str], other: re.Pattern[str]
    ) -> list[str]:
        """Return the folder's path with its last name like `own` replaced by each like `other`."""
        names = folder.split("/")
        for at in reversed(range(1, len(names))):
            if own.fullmatch(names[at]):
                siblings = filter(other.fullmatch, self.names_in("/".join(names[:at]) or "/"))
                return ["/".join([*names[:at], one, *names[at + 1 :]]) for one in sorted(siblings)]
        return []

    def _list(self, folder: str) -> list[str]:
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
