"""Keep an index as private as its sources: its thumbnails show what they hold."""

import os
import stat
from collections.abc import Iterable

from mngs_core import s3
from mngs_core.errors import MngsError
from mngs_core.pipeline.events import Notice, Observer
from mngs_core.pipeline.state import Listed
from mngs_core.store.manifest import Readers

_CLOSED_BITS: dict[Readers, int] = {"all": 0o000, "group": 0o007, "owner": 0o077}


def readers_of(root: str, index: str, permissions: Iterable[tuple[int, int]]) -> Readers:
    """Return who may read all of a source, given the mode and group of each thing in it.

    The folders above the source count too, except those that also lie above the index.
    """
    if s3.is_s3(root) or s3.is_s3(index):
        return "all"
    folder, index = os.path.realpath(root), os.path.realpath(index)
    needs = [(mode, gid, 0o5 if stat.S_ISDIR(mode) else 0o4) for mode, gid in permissions]
    while os.path.commonpath([folder, index]) != folder:
        if os.path.exists(folder):
            status = os.stat(folder)
            needs.append((status.st_mode, status.st_gid, 0o1))
        folder = os.path.dirname(folder)
    closed = [(mode >> 3 & bits == bits, gid) for mode, gid, bits in needs if mode & bits != bits]
    if not closed:
        return "all"
    while not os.path.exists(index):
        index = os.path.dirname(index)
    return "group" if set(closed) == {(True, os.stat(index).st_gid)} else "owner"


def restrict_index(run: Listed, observer: Observer) -> None:
    """Close the index's folder to those who may not read a source.

    It is done once, when a source turns out more private than before, so a later chmod lasts.
    """
    base, index = run.baseline.base, run.request.index
    before = (
        max((_CLOSED_BITS[source.readers] for source in base.sources), default=0) if base else 0
    )
    closed = max((_CLOSED_BITS[source.readers] for source in run.sources), default=0)
    if closed <= before or not (mode := stat.S_IMODE(os.stat(index).st_mode)) & closed:
        return
    try:
        os.chmod(index, mode & ~closed)
    except OSError as error:
        raise MngsError(
            f"a source is private, and {index} cannot be made so ({error.strerror}): "
            "keep the index in a folder of your own"
        ) from None
    if base:
        observer(Notice(f"a source is private, so {index} now has mode {mode & ~closed:o}"))
