"""The files that annotate many images by name, as COCO's JSON or a table of labels does.

Their formats are countless, so none is parsed: whatever names an image may say something of it.
"""

import json
import os
import re
from functools import cache, cached_property, lru_cache

import pyarrow.compute as pc

from mngs_core.curation.duplicates.sidecars import ANNOTATION_FOLDER, Sidecars
from mngs_core.images.sources.sidecars.joining import USED
from mngs_core.search.collection import Collection
from mngs_core.store.arrow_ops import texts
from mngs_core.store.files import having, read_files

_ENDINGS = (".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".xml", ".txt")
# Beside a source, unlike within it, a file counts only if it has such a name.
_TELLING_NAME = re.compile("annot|label|coco|instances|captions|train|val|test", re.IGNORECASE)
# A name counts from its last separator on, so that quoting and escapes cannot hide it.
_SEPARATORS = bytes.maketrans(b"\"'/\\,;:<>=|#[]{}&", b" " * 17)
_IMAGE_NAME = re.compile(rb"(?<!\S)\S+\.[a-z][a-z0-9]{1,4}(?!\S)")
_OWN_OUTPUTS = (b'"path","id",', b'{"keep"', b'{"moved"')
_AROUND_STEM = r"^.*/|\.[^./]*$"
_CHUNK_BYTES, _LONGEST_NAME = 1 << 24, 1024


class AnnotationFiles:
    """Looks on the disk as it is now: in an image's folder, and up to the one above its source."""

    def __init__(self, collection: Collection, sidecars: Sidecars) -> None:
        self._collection, self._sidecars = collection, sidecars
        self._roots = [source.root.rstrip("/") + "/" for source in collection.manifest.sources]
        self._above = cache(self._find_above)

    def naming(self, path: str) -> str | None:
        """Return a file that names this image, or that cannot be read and so may name it."""
        folder, name = os.path.split(path)
        for file, names in self._above(folder):
            spellings = os.fsencode(name), json.dumps(name).encode()
            if names is None or any(
                names.intersection(_words(one).split()[-1:]) for one in spellings
            ):
                return file
        return None

    def _find_above(self, folder: str) -> list[tuple[str, frozenset[bytes] | None]]:
        is_inside = any(f"{folder}/".startswith(root) for root in self._roots)
        parent, files = os.path.dirname(folder), []
        for name in self._sidecars.names_in(folder):
            path = os.path.join(folder, name)
            if ANNOTATION_FOLDER.fullmatch(name):
                files += [os.path.join(path, one) for one in self._sidecars.names_in(path)]
            elif is_inside or _TELLING_NAME.search(name):
                files.append(path)
        found = [(file, _names_in(file)) for file in sorted(filter(self._is_annotation, files))]
        return found + (self._above(parent) if is_inside and parent != folder else [])

    def _is_annotation(self, path: str) -> bool:
        """Sidecars, and the tables that gave the index its metadata, are compared as such."""
        return (
            path.lower().endswith(_ENDINGS)
            and not self._sidecars.owners(path)
            and os.path.splitext(os.path.basename(path))[0] not in self._stems
            and path not in self._metadata_files
            and os.path.isfile(path)
        )

    @cached_property
    def _stems(self) -> set[str]:
        return set(texts(pc.replace_substring_regex(self._collection.addresses, _AROUND_STEM, "")))

    @cached_property
    def _metadata_files(self) -> set[str]:
        manifest = self._collection.manifest
        skipped = having(
            read_files(self._collection.storage, manifest, ("status", "reason")), "skipped"
        )
        used = skipped["address"].filter(pc.equal(skipped["reason"], USED))
        return {*texts(used), *(source.location for source in manifest.sources)}


def _words(text: bytes) -> bytes:
    return text.lower().translate(_SEPARATORS)


def _names_in(path: str) -> frozenset[bytes] | None:
    try:
        status = os.stat(path)
        return _read_names(path, (status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    except OSError:
        return None


@lru_cache(16)
def _read_names(path: str, _stamp: tuple[int, ...]) -> frozenset[bytes]:
    names, rest = set[bytes](), b""
    with open(path, "rb") as file:
        if file.peek().startswith(_OWN_OUTPUTS):
            return frozenset()
        while chunk := file.read(_CHUNK_BYTES):
            # Without its zeros, a Latin name in UTF-16 reads as in UTF-8.
            words = rest + _words(chunk).replace(b"\0", b"")
            names.update(_IMAGE_NAME.findall(words))
            rest = words[-_LONGEST_NAME:]
    return frozenset(names)
