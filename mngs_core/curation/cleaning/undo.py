"""Putting quarantined files back."""

import glob
import os
from typing import TYPE_CHECKING

from mngs_core import s3
from mngs_core.curation.cleaning import move
from mngs_core.curation.cleaning.apply import checked_parent
from mngs_core.curation.cleaning.quarantine import Quarantine, remove_if_empty
from mngs_core.curation.cleaning.results import Cleaned, Left, Moved, space_of
from mngs_core.curation.duplicates.file_state import check_not_relocated
from mngs_core.images.sources.names import QUARANTINE, QUARANTINE_JOURNAL
from mngs_core.store.cleanups import forget_cleanup, read_cleanups

if TYPE_CHECKING:
    from mngs_core.search.searcher import Searcher


def undo_clean(index: Searcher, *, to: str | os.PathLike[str] | None = None) -> Cleaned:
    """Put back the files of every earlier `clean`, or of those whose quarantines are in `to`.

    A file whose name has been taken since stays in its quarantine, for a later call.
    """
    check_not_relocated(index.collection)
    storage, parent = index.collection.storage, checked_parent(index, to)
    recorded = {one.quarantine: one for one in read_cleanups(storage)}
    roots = [source.root for source in index.manifest.sources if not s3.is_s3(source.root)]
    parents = [parent] if parent else [os.path.join(root, QUARANTINE) for root in roots]
    # A quarantine is found by its journal too: the index may be new, or the source may have moved.
    patterns = (os.path.join(glob.escape(one), "*", QUARANTINE_JOURNAL) for one in parents)
    folders = {os.path.dirname(path) for pattern in patterns for path in glob.glob(pattern)}
    ours = {one for one in recorded if parent in (None, os.path.dirname(one))}
    # Several indexes may share one `to`.
    folders = ours if parent and ours else folders | ours

    moved: list[Moved] = []
    left: list[Left] = []
    for folder in sorted(folders, key=os.path.basename, reverse=True):
        above = os.path.dirname(folder)
        if os.path.isdir(folder):
            _put_back(folder, None if parent else roots, folder in recorded, moved, left)
        elif not os.path.isdir(above) and os.path.basename(above) != QUARANTINE:
            left.append(Left(folder, "this quarantine was deleted, or is out of reach"))
            continue
        was_there = os.path.isdir(folder)
        made_parent = folder in recorded and recorded[folder].made_parent
        # The record of a quarantine that was deleted still explains the files that are missing.
        if remove_if_empty(folder, with_parent=made_parent) and was_there:
            forget_cleanup(storage, folder)
    size = space_of(os.lstat(one.to) for one in moved)
    return Cleaned(moved, left, size, True, sorted(filter(os.path.isdir, folders)))


def _put_back(
    folder: str, roots: list[str] | None, recorded: bool, moved: list[Moved], left: list[Left]
) -> None:
    """Empty one quarantine. Unless the user named it, its source must be one of `roots`."""
    try:
        quarantine, entries = Quarantine.read(folder)
    except FileNotFoundError:  # the run was killed before its first move
        return
    except OSError, ValueError, LookupError, TypeError:
        left.append(Left(folder, "its journal cannot be read; move its files back by hand", True))
        return
    if not os.path.isdir(quarantine.root):
        left.append(Left(folder, f"its source {quarantine.root} is out of reach", True))
        return
    remedy = f"ask for it with --to {os.path.dirname(folder)}"
    if roots is not None and quarantine.root not in roots:
        left.append(Left(folder, f"{quarantine.root} is no source of this index now; {remedy}"))
        return
    image_is_back = True
    for entry in entries:
        path, place = entry["path"], quarantine.place_of(entry["path"])
        is_sidecar = "sidecar_of" in entry
        reason: str | None
        try:
            # A journal that merely lies in a source, which anyone may have written, stays in it.
            if not (recorded or roots is None or quarantine.holds(path)):
                reason = f"it belongs outside the source; {remedy}"
            elif is_sidecar and not image_is_back and os.path.lexists(place):
                reason = "its image stays in the quarantine"
            else:
                reason = _put_one_back(place, path, moved)
        except OSError as error:
            reason = f"it cannot be moved back: {error.strerror or error}"
            left.append(Left(place, reason, True))
        else:
            left += [Left(place, reason)] if reason else []
        image_is_back = image_is_back if is_sidecar else reason is None


def _put_one_back(place: str, path: str, moved: list[Moved]) -> str | None:
    """Move one file back, or return why it stays."""
    move.remove_draft(place)
    move.remove_draft(path)
    if not os.path.lexists(place):
        return None if os.path.lexists(path) else "it is no longer in the quarantine"
    if not os.path.lexists(path):
        move.move_back(place, path)
    elif move.hold_the_same(place, path) and not _is_one_name(place, path):
        # A move that was killed half-way leaves the file under both names.
        os.unlink(place)
    else:
        return f"another file is now at {path}"
    moved.append(Moved(place, path))
    return None


def _is_one_name(first: str, second: str) -> bool:
    return os.path.samefile(os.path.dirname(first), os.path.dirname(second))
