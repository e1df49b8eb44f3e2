"""Select the files of a tree by a source's glob, the user's exclusions, and clutter.

Patterns are matched a name at a time on the way down, so a folder that cannot hold a match is
never entered, and no pattern takes more than linear time.
"""

import fnmatch
import functools
import os
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from mngs_core.images.sources.entries import SKIPPED, Verdict
from mngs_core.images.sources.libraries import preview_folders
from mngs_core.images.sources.names import PREVIEWS, classify_name, clutter_reason, is_metadata_name

EXCLUDED = "excluded"
UNMATCHED = "outside the glob, unless it describes an image"

# The names that a pattern has yet to match; an empty one has matched.
Pattern = tuple[str, ...]


def _parse(text: str) -> Pattern:
    return tuple(p for p in unicodedata.normalize("NFC", text).split("/") if p not in ("", "."))


@functools.lru_cache(4096)
def _compile(part: str) -> re.Pattern[str]:
    """Compile a pattern. A name such as ``scans [old]`` also matches itself."""
    return re.compile(rf"{re.escape(part)}\Z|{fnmatch.translate(part)}", re.IGNORECASE)


def _advance(patterns: Iterable[Pattern], name: str) -> frozenset[Pattern]:
    """Return what remains of the patterns below this name."""
    name = unicodedata.normalize("NFC", name)
    remaining = set()
    for pattern in patterns:
        while len(pattern) > 1 and pattern[0] == "**":
            remaining.add(pattern)
            pattern = pattern[1:]
        if _compile(pattern[0]).match(name):
            remaining.add(pattern[1:])
    return frozenset(remaining)


def _previews_below(patterns: frozenset[Pattern], name: str) -> frozenset[Pattern]:
    return _advance(patterns, name).union(map(_parse, preview_folders(name)))


def _exclusions(text: str, root: Pattern) -> Iterable[Pattern]:
    pattern = _parse(text)
    if not pattern:
        return
    yield pattern if "/" in text.rstrip("/") else ("**", *pattern)
    # Shell completion spells the source's own folder too: photos/private, /home/me/photos/private.
    yield from (pattern[n:] for n in range(1, len(pattern)) if pattern[:n] == root[-n:])


@dataclass(frozen=True)
class FileSelection:
    """The rules in force inside one folder."""

    wanted: frozenset[Pattern] | None
    excluded: frozenset[Pattern]
    excluded_folders: frozenset[Pattern]
    previews: frozenset[Pattern]
    """Where the library that this folder lies in keeps its previews."""

    @classmethod
    def at_root(cls, root: str, exclude: Sequence[str], glob: str | None = None) -> FileSelection:
        def parse(folders_only: bool) -> frozenset[Pattern]:
            texts = (text for text in exclude if text.endswith("/") == folders_only)
            return frozenset(p for text in texts for p in _exclusions(text, _parse(root)))

        previews = frozenset[Pattern]()
        for name in _parse(root):
            # Whoever names a folder of previews as a source wants them.
            previews = _previews_below(previews, name) - {()}
        return cls(frozenset([_parse(glob)]) if glob else None, parse(False), parse(True), previews)

    def enter(self, name: str, *, tidy: bool = True) -> FileSelection | str | None:
        """Return a folder's rules, or why it is skipped, or None if the glob leaves it out."""
        wanted = None if self.wanted is None else _advance(self.wanted, name)
        if wanted is not None and not wanted:
            return None
        if tidy and (reason := clutter_reason(name)):
            return reason
        previews = _previews_below(self.previews, name) if tidy else self.previews
        if tidy and () in previews:
            return PREVIEWS
        excluded, folders = _advance(self.excluded, name), _advance(self.excluded_folders, name)
        if () in excluded or () in folders:
            return EXCLUDED
        wanted = None if wanted is None or () in wanted else wanted
        return FileSelection(wanted, excluded, folders, previews)

    @property
    def is_selective(self) -> bool:
        """Whether any pattern applies to the files here."""
        return self.wanted is not None or bool(self.excluded)

    def excludes(self, name: str) -> bool:
        return bool(self.excluded) and () in _advance(self.excluded, name)

    def classify(self, name: str, size: int) -> Verdict | None:
        """Return the status of a regular file here, or None if the glob leaves it out."""
        if self.wanted is not None and () not in _advance(self.wanted, name):
            is_kept = is_metadata_name(name) and not self.excludes(name)
            return (SKIPPED, UNMATCHED) if is_kept else None
        if self.excluded and self.excludes(name):
            return SKIPPED, EXCLUDED
        return classify_name(name, size)

    def inside(self, container: bytes) -> FileSelection:
        """Return a container's rules: members match by their own path or by the full one."""
        excluded, folders = self.excluded, self.excluded_folders
        for name in os.fsdecode(container).split("/"):
            excluded, folders = _advance(excluded, name) - {()}, _advance(folders, name) - {()}
        return replace(
            self,
            excluded=self.excluded | excluded,
            excluded_folders=self.excluded_folders | folders,
        )


class FlatTree:
    """Applies a rules to whole paths, as a bucket, an archive or a file list gives them."""

    def __init__(self, rules: FileSelection, *, tidy: bool = True) -> None:
        self._by_folder: dict[bytes, FileSelection | None] = {b"": rules}
        self._tidy = tidy
        self.skipped_folders: dict[bytes, str] = {}

    def rules_of(self, folder: bytes) -> FileSelection | None:
        """Return the rules in a folder, or None where it or one above it is not entered."""
        if folder not in self._by_folder:
            rules, names = self._by_folder[b""], folder.split(b"/")
            for depth, name in enumerate(names, 1):
                if rules is None:
                    break
                inner = rules.enter(os.fsdecode(name), tidy=self._tidy)
                if isinstance(inner, str):
                    self.skipped_folders[b"/".join(names[:depth])] = inner
                rules = inner if isinstance(inner, FileSelection) else None
            self._by_folder[folder] = rules
        return self._by_folder[folder]

    def classify(self, path: bytes, size: int) -> Verdict | None:
        folder, _, name = path.rpartition(b"/")
        rules = self.rules_of(folder)
        return rules.classify(os.fsdecode(name), size) if rules else None
