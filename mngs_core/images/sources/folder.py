"""Files on a local or mounted disk."""

from __future__ import annotations

import contextlib
import errno
import heapq
import os
import stat
import sys
from collections.abc import Sequence
from typing import BinaryIO

from mngs_core.addresses import address
from mngs_core.errors import ImageError, TransientError
from mngs_core.images.formats import HEAD_BYTES, MAX_FILE_BYTES, has_extension, refusal
from mngs_core.images.sources.entries import (
    FAILED,
    IMAGE,
    SKIPPED,
    FileStat,
    Listing,
    Row,
    Verdict,
    loose_row,
    member_stamp,
    plausible_time,
    to_table,
)
from mngs_core.images.sources.libraries import holds_previews
from mngs_core.images.sources.names import INDEX_MARKER, PREVIEWS, QUARANTINE_JOURNAL, TOO_LARGE
from mngs_core.images.sources.selection import FileSelection

NOT_REGULAR = "not a regular file"
DANGLING = "a link whose target is missing"
_LOOP = "link loop"
_ENCODING = sys.getfilesystemencoding(), sys.getfilesystemencodeerrors()


def file_stat(status: os.stat_result) -> FileStat:
    return FileStat(
        status.st_size, str(status.st_mtime_ns), plausible_time(status.st_mtime_ns // 10**9)
    )


def classify_mode(verdict: Verdict, status: os.stat_result) -> Verdict:
    """Fail a pipe or a device where a file of its name would have been read."""
    return (
        verdict if stat.S_ISREG(status.st_mode) or verdict[0] == SKIPPED else (FAILED, NOT_REGULAR)
    )


def list_folder(root: str, rules: FileSelection, ignore: Sequence[str]) -> Listing:
    walk = _Walk(root, ignore)
    walk.run(rules)
    mounts, permissions = tuple(sorted(walk.mounts)), frozenset(walk.permissions)
    return Listing(root, to_table(walk.rows), walk.unreachable, mounts, permissions)


class _Walk:
    def __init__(self, root: str, ignore: Sequence[str]) -> None:
        self.root = root
        self.rows: list[Row] = []
        self.unreachable: dict[bytes, str] = {}
        self.mounts: list[bytes] = []
        self.permissions: set[tuple[int, int]] = set()
        self._image_endings: set[str] = set()
        self._visited: set[tuple[int, int]] = set()
        self._ignored: set[tuple[int, int]] = set()
        for location in ignore:
            with contextlib.suppress(OSError):
                status = os.stat(location)
                self._ignored.add((status.st_dev, status.st_ino))
        # A heap of (is a link, path, rules, the parent's device). Links wait until no real folder
        # is left, so a folder is listed by its real path, and always by the same one.
        self._waiting: list[tuple[bool, bytes, FileSelection, int | None]] = []

    def run(self, rules: FileSelection) -> None:
        self._waiting.append((False, b"", rules, None))
        while self._waiting:
            is_link, path, rules, device = heapq.heappop(self._waiting)
            location = address(self.root, path)
            try:
                if is_link and self._leads_back(location):
                    self._skip(path, _LOOP)
                    continue
                descriptor = os.open(location, os.O_RDONLY | os.O_DIRECTORY)
                try:
                    self._visit(descriptor, path, rules, device)
                finally:
                    os.close(descriptor)
            except OSError as error:
                self.unreachable[path] = error.strerror or str(error)

    def _leads_back(self, link: str) -> bool:
        """Tell whether a link leads above the source, which would bring in all its siblings."""
        target = os.path.join(os.path.realpath(link), "")
        starts = (self.root, os.path.dirname(link))
        return any(os.path.join(os.path.realpath(p), "").startswith(target) for p in starts)

    def _skip(self, path: bytes, reason: str) -> None:
        self.rows.append(loose_row(path, FileStat(), (SKIPPED, reason)))

    def _visit(
        self, descriptor: int, folder: bytes, rules: FileSelection, device: int | None
    ) -> None:
        own = os.fstat(descriptor)
        identity = own.st_dev, own.st_ino
        if identity in self._ignored:
            return
        children = list(os.scandir(descriptor))
        names = [child.name for child in children]
        if INDEX_MARKER in names or QUARANTINE_JOURNAL in names:
            return
        if folder and holds_previews(os.fsdecode(os.path.basename(folder)), names):
            self._skip(folder, PREVIEWS)
            return
        if identity in self._visited:
            self._skip(folder, "a folder that is listed under another path")
            return
        self._visited.add(identity)
        self.permissions.add((own.st_mode, own.st_gid))
        if device not in (None, own.st_dev):
            self.mounts.append(folder)

        prefix = folder + b"/" if folder else b""
        encoding, errors = _ENCODING
        selective, images = rules.is_selective, self._image_endings
        for child in children:
            name = child.name
            path = prefix + name.encode(encoding, errors)
            try:
                status = child.stat()
            except OSError as error:
                self._lost(child, path, rules, error)
                continue
            # Nearly every file is an ordinary image with an ending met before. Sparing those the
            # calls below makes a listing about a fifth quicker.
            size, time, ending = status.st_size, status.st_mtime_ns, name[name.rfind(".") :]
            if (
                ending in images
                and not selective
                and name[0] != "."
                and stat.S_ISREG(status.st_mode)
                and size <= MAX_FILE_BYTES
                and 0 <= time < 1 << 63
            ):
                self.rows.append(
                    (path, None, None, size, str(time), time // 10**9, None, IMAGE, None)
                )
                self.permissions.add((status.st_mode, status.st_gid))
            elif stat.S_ISDIR(status.st_mode):
                inner = rules.enter(name)
                if isinstance(inner, FileSelection):
                    heapq.heappush(self._waiting, (child.is_symlink(), path, inner, own.st_dev))
                elif inner and (status.st_dev, status.st_ino) not in self._ignored:
                    self._skip(path, inner)
            elif verdict := rules.classify(name, size):
                if verdict[0] == IMAGE:
                    images.add(ending)
                if verdict[0] != SKIPPED:
                    self.permissions.add((status.st_mode, status.st_gid))
                self.rows.append(loose_row(path, file_stat(status), classify_mode(verdict, status)))

    def _lost(
        self, child: os.DirEntry[str], path: bytes, rules: FileSelection, error: OSError
    ) -> None:
        """Account for a name that may stand for a file or for a folder."""
        inner = rules.enter(child.name)
        if inner is None:
            return
        if isinstance(inner, str):
            self._skip(path, inner)
        elif error.errno == errno.ELOOP:
            self._skip(path, _LOOP)
        elif error.errno != errno.ENOENT:
            self.unreachable[path] = error.strerror or str(error)
        elif child.is_symlink():
            self.unreachable[path] = DANGLING


def open_file(location: str, stamp: str | None = None) -> BinaryIO:
    """Open a regular file, which must still give its members this stamp."""
    # Without O_NONBLOCK, opening a pipe waits for a writer.
    file = open(location, "rb", opener=lambda p, flags: os.open(p, flags | os.O_NONBLOCK))  # noqa: SIM115
    status = os.fstat(file.fileno())
    if not stat.S_ISREG(status.st_mode):
        file.close()
        raise ImageError(NOT_REGULAR)
    if stamp not in (None, member_stamp(*file_stat(status)[:2])):
        file.close()
        raise TransientError(f"{location} has changed since it was listed")
    return file


def read_file(location: str) -> bytes:
    with open_file(location) as file:
        if os.fstat(file.fileno()).st_size > MAX_FILE_BYTES:
            raise ImageError(TOO_LARGE)
        if not has_extension(location):  # of a large file that is no image, the start is enough
            if refusal(head := file.read(HEAD_BYTES)):
                return head
            file.seek(0)
        return file.read()
