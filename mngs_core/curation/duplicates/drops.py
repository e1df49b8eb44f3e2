"""The files to drop, from the groups of copies and from the marks, each with the file it needs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mngs_core.curation.duplicates.file_state import DirectoryEntries
from mngs_core.curation.duplicates.groups import MARKED_DROP, MARKED_KEEP, Group, in_library
from mngs_core.images.sources.libraries import Libraries
from mngs_core.search.collection import Collection
from mngs_core.search.marks import DROP, KEEP


class Drop(NamedTuple):
    path: str
    id: str
    why: str
    kept: str | None
    """The file that stays in its place, and must be unchanged. A marked file may have none."""
    kept_id: str | None


def list_drops(
    collection: Collection, groups: Sequence[Group], mask: np.ndarray | None = None
) -> tuple[list[Drop], dict[str, str]]:
    """Return the files to drop, and the reason why each other copy or marked file stays.

    `collection` holds the copies. Marks count as they are now, even if the groups are older, for
    the files that `mask` flags.
    """
    verdicts = collection.marks.verdicts
    marked = {collection.path_of(file): verdict for file, verdict in verdicts.items()}
    drops, staying = {}, {}
    for group in groups:
        for copy in group.copies:
            if not copy.drop or marked.get(copy.path) == KEEP:
                staying[copy.path] = MARKED_KEEP if copy.drop else copy.why
            elif copy.same_as:
                drops[copy.path] = Drop(copy.path, copy.id, copy.why, copy.same_as, copy.id)
            elif marked.get(copy.path) == marked.get(group.keep) == DROP:
                drops[copy.path] = Drop(copy.path, copy.id, MARKED_DROP, None, None)
            else:
                drops[copy.path] = Drop(copy.path, copy.id, copy.why, group.keep, group.keep_id)

    needed, libraries = {drop.kept for drop in drops.values()}, Libraries()
    for file, verdict in verdicts.items():
        path = collection.path_of(file)
        if verdict != DROP or path in drops or path in staying or not (mask is None or mask[file]):
            continue
        if path in needed:
            staying[path] = "copies of it are dropped"
        elif program := libraries.program_of(path):
            staying[path] = in_library(program)
        else:
            id = collection.id_of(collection.rows_of_files[file])
            drops[path] = Drop(path, id, MARKED_DROP, None, None)
    _respect_identical_files(collection, drops, staying, marked)
    return list(drops.values()), staying


def _respect_identical_files(
    collection: Collection, drops: dict[str, Drop], staying: dict[str, str], marked: dict[str, str]
) -> None:
    """Spare what a staying link leads to, and tie a marked drop to an identical file that stays."""
    entries = DirectoryEntries()
    for id in {drop.id for drop in drops.values()}:
        row = collection.find_row(id)
        names = [] if row is None else map(collection.path_of, collection.files_of(row).tolist())
        dropped, others = list[str](), list[str]()
        for name in names:
            (dropped if name in drops else others).append(name)
        needed = {entry: name for name in others for entry in entries.needed_by(name)}
        for path in dropped:
            if link := needed.get(entries.entry(path)):
                staying[path] = f"{link} stays, and leads to it"
                del drops[path]
            elif others and marked.get(path) == DROP and drops[path].kept_id != id:
                drops[path] = drops[path]._replace(kept=others[0], kept_id=id)
