"""Files on a local or mounted disk."""

import errno
import heapq
import os
import re
import stat
import sys
from collections.abc import Sequence
from typing import BinaryIO, NamedTuple

from mngs_core.addresses import address
from mngs_core.errors import ImageError, TransientError
from mngs_core.images.formats import HEAD_BYTES, MAX_FILE_BYTES, has_extension, refusal
from mngs_core.images.sources.entries import (
    CHANGE_PATTERN,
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
from mngs_core.images.sources.names import (
    INDEX_MARKER,
    PREVIEWS,
    QUARANTINE_JOURNAL,
    TOO_LARGE,
    is_metadata_name,
    is_metadata_table,
)
from mngs_core.images.sources.selection import EXCLUDED, FileSelection
from mngs_core.images.sources.sidecars.naming import FolderSidecars

NOT_REGULAR = "not a regular file"
DANGLING = "a link whose target is missing"
_LOOP = "link loop"
_ENCODING = sys.getfilesystemencoding(), sys.getfilesystemencodeerrors()


def file_stat(status: os.stat_result) -> FileStat:
    return FileStat(status.st_size, _stamp(status), plausible_time(status.st_mtime_ns // 10**9))


def _stamp(status: os.stat_result) -> str:
    """A program can set the modification time back after an edit, but not the change time."""
    return f"{status.st_mtime_ns}@{status.st_ctime_ns}#{status.st_ino}"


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


class _Folder(NamedTuple):
    """A folder that waits in a heap. Links wait until no real folder is left, so a folder is listed
    by its real path, and always by the same one.
    """

    is_link: bool
    path: bytes
    real_path: str
    rules: FileSelection
    parent_device: int | None
    ancestors: tuple[object, ...]
    """What each folder above it looks like. A server may show a link loop as plain folders."""


class _Walk:
    def __init__(self, root: str, ignore: Sequence[str]) -> None:
        self.root = root
        self.rows: list[Row] = []
        self.unreachable: dict[bytes, str] = {}
        self.mounts: list[bytes] = []
        self.permissions: set[tuple[int, int]] = set()
        self._image_endings: set[str] = set()
        # Inode numbers repeat, as on Btrfs subvolumes over NFS, so a folder is known by its path.
        self._visited: set[str] = set()
        self._ignored = {os.path.realpath(location) for location in ignore}
        self._waiting: list[_Folder] = []

    def run(self, rules: FileSelection) -> None:
        self._waiting.append(_Folder(False, b"", os.path.realpath(self.root), rules, None, ()))
        while self._waiting:
            folder = heapq.heappop(self._waiting)
            location = address(self.root, folder.path)
            try:
                if folder.is_link and self._leads_back(location):
                    self._skip(folder.path, _LOOP)
                    continue
                descriptor = os.open(location, os.O_RDONLY | os.O_DIRECTORY)
                try:
                    self._visit(descriptor, folder)
                finally:
                    os.close(descriptor)
            except OSError as error:
                self.unreachable[folder.path] = error.strerror or str(error)

    def _leads_back(self, link: str) -> bool:
        """Tell whether a link leads above the source, which would bring in all its siblings."""
        target = os.path.join(os.path.realpath(link), "")
        starts = (self.root, os.path.dirname(link))
        return any(os.path.join(os.path.realpath(p), "").startswith(target) for p in starts)

    def _skip(self, path: bytes, reason: str) -> None:
        self.rows.append(loose_row(path, FileStat(), (SKIPPED, reason)))

    def _visit(self, descriptor: int, place: _Folder) -> None:
        _, folder, real_path, rules, device, ancestors = place
        if real_path in self._ignored:
            return
        own = os.fstat(descriptor)
        children = list(os.scandir(descriptor))
        names = [child.name for child in children]
        if INDEX_MARKER in names or QUARANTINE_JOURNAL in names:
            return
        if folder and holds_previews(os.fsdecode(os.path.basename(folder)), names):
            self._skip(folder, PREVIEWS)
            return
        looks = own.st_dev, own.st_ino, own.st_ctime_ns, hash(frozenset(names))
        if real_path in self._visited or looks in ancestors:
            self._skip(folder, "a folder that is listed under another path")
            return
        self._visited.add(real_path)
        self.permissions.add((own.st_mode, own.st_gid))
        if device not in (None, own.st_dev):
            self.mounts.append(folder)

        prefix = folder + b"/" if folder else b""
        encoding, errors = _ENCODING
        selective, images = rules.is_selective, self._image_endings
        metadata_files: dict[str, tuple[int, int]] = {}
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
                    (path, None, None, size, _stamp(status), time // 10**9, None, IMAGE, None)
                )
                self.permissions.add((status.st_mode, status.st_gid))
            elif stat.S_ISDIR(status.st_mode):
                inner = rules.enter(name)
                real, is_link = os.path.join(real_path, name), child.is_symlink()
                real = os.path.realpath(real) if is_link else real
                if isinstance(inner, FileSelection):
                    below = _Folder(is_link, path, real, inner, own.st_dev, (*ancestors, looks))
                    heapq.heappush(self._waiting, below)
                elif inner and real not in self._ignored:
                    self._skip(path, inner)
            elif verdict := rules.classify(name, size):
                if verdict[0] == IMAGE:
                    images.add(ending)
                if verdict[0] != SKIPPED:
                    self.permissions.add((status.st_mode, status.st_gid))
                elif verdict[1] != EXCLUDED and is_metadata_name(name):
                    metadata_files[name] = status.st_mode, status.st_gid
                self.rows.append(loose_row(path, file_stat(status), classify_mode(verdict, status)))
        # The index holds what a sidecar says, so it may be no more open than the sidecar.
        if others := [name for name, one in metadata_files.items() if one not in self.permissions]:
            sidecars = FolderSidecars(names)
            read = (name for name in others if is_metadata_table(name) or sidecars.owners(name))
            self.permissions.update(metadata_files[name] for name in read)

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
    """Open a regular file, which must still have the size and time in this stamp."""
    # Without O_NONBLOCK, opening a pipe waits for a writer.
    file = open(location, "rb", opener=lambda p, flags: os.open(p, flags | os.O_NONBLOCK))  # noqa: SIM115
    status = os.fstat(file.fileno())
    if not stat.S_ISREG(status.st_mode):
        file.close()
        raise ImageError(NOT_REGULAR)
    listed = stamp and re.sub(CHANGE_PATTERN, "", stamp)
    if listed not in (None, member_stamp(status.st_size, str(status.st_mtime_ns))):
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
