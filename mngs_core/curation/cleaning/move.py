"""Moving one file, so that its bytes are whole under at least one name at every moment."""

import errno
import hashlib
import os
import shutil
import stat
from contextlib import suppress

from mngs_core.errors import ImageError
from mngs_core.images.sources.folder import open_file
from mngs_core.store.segments import content_id
from mngs_core.store.storage.local import flush

_NO_HARD_LINKS = (errno.EPERM, errno.ENOTSUP, errno.ENOSYS, errno.EMLINK)


def id_on_disk(path: str) -> str | None:
    """Hash a file as the index does; None if it is no regular file."""
    try:
        with open_file(path) as file:
            return hashlib.file_digest(file, "sha256").digest()[:16].hex()  # type: ignore[call-overload]
    except ImageError:
        return None


def signature(status: os.stat_result) -> tuple[int, ...]:
    """Return what changes when a file is replaced or written to, but not when it is renamed."""
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


def hold_the_same(first: str, second: str) -> bool:
    """Return whether these are two links to one target, or two files with the same bytes."""
    if os.path.islink(first) and os.path.islink(second):
        return os.readlink(first) == os.readlink(second)
    regular = all(stat.S_ISREG(os.lstat(path).st_mode) for path in (first, second))
    return regular and id_on_disk(first) == id_on_disk(second)


def move_into_quarantine(path: str, target: str) -> None:
    """Move a file to a name that nobody else can take."""
    os.makedirs(os.path.dirname(target), exist_ok=True)
    try:
        # A link and an unlink could remove a file that was saved in between.
        os.rename(path, target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        if os.lstat(path).st_nlink > 1:
            reason = "it has further hard links, from which another file system would part it"
            raise OSError(errno.EXDEV, reason) from None
        _copy_and_remove(path, target)


def move_back(path: str, target: str) -> None:
    """Move a file out of the quarantine, or raise `FileExistsError` if its name is taken."""
    os.makedirs(os.path.dirname(target), exist_ok=True)
    try:
        _rename_if_free(path, target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        _copy_and_remove(path, target)


def remove_draft(target: str) -> None:
    """Remove the unfinished copy that a killed move to this name may have left."""
    with suppress(OSError):
        os.unlink(_draft_of(target))


def _draft_of(target: str) -> str:
    folder, name = os.path.split(target)
    return os.path.join(folder, f".mngs-{content_id(os.fsencode(name))[:8].hex()}.partial")


def _rename_if_free(path: str, target: str) -> None:
    try:
        os.link(path, target, follow_symlinks=False)
    except OSError as error:
        if error.errno not in _NO_HARD_LINKS:
            raise
        if os.path.lexists(target):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), target) from None
        os.rename(path, target)
    else:
        os.unlink(path)


def _copy_and_remove(path: str, target: str) -> None:
    """Cross file systems. The first name goes only once the second is durable and read back."""
    before, draft = os.lstat(path), _draft_of(target)
    remove_draft(target)
    try:
        shutil.copy2(path, draft, follow_symlinks=False)
        with suppress(OSError):
            os.chown(draft, before.st_uid, before.st_gid, follow_symlinks=False)
        if not os.path.islink(draft):
            flush(draft)
        if not hold_the_same(path, draft):
            raise OSError(errno.EIO, "its copy on the other file system differs")
        _rename_if_free(draft, target)
    finally:
        remove_draft(target)
    try:
        # The folders above the copy may be new as well.
        folder = target
        while not os.path.ismount(folder):
            flush(folder := os.path.dirname(folder))
    except PermissionError:
        pass
    if signature(os.lstat(path)) != signature(before):
        os.unlink(target)
        raise OSError(errno.EBUSY, "it changed while it was copied")
    try:
        os.unlink(path)
    except PermissionError:
        os.unlink(target)
        raise
