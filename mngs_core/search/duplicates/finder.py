"""Finding the copies in an index, between two indexes, or among a search's hits."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from mngs_core.search.duplicates.album import Album
from mngs_core.search.duplicates.groups import Group, Grouper, Member
from mngs_core.search.duplicates.kinds import COMPANION, IDENTICAL, SIMILAR, VARIANT
from mngs_core.search.duplicates.tasks import Progress, Runner, Spread
from mngs_core.store.files import find

if TYPE_CHECKING:
    from mngs_core.search.index import Hit, Index


def find_duplicates(
    index: "Index",
    *,
    similar: bool = False,
    companions: bool = False,
    against: "Index | None" = None,
    progress: Progress | None = None,
    spread: Spread | None = None,
    wave: int = 1,
) -> list[Group]:
    """The groups of copies, largest first. No file is in two groups.

    `similar` also lists other shots of the same scene, and `companions` the pictures developed
    from a RAW file. With `against`, every kept file is in `index` and every copy in `against`.
    `spread(task, jobs)` runs `wave` jobs at a time elsewhere; the result is the same.
    """
    from mngs_core.search.duplicates.matching import match

    own = index.collection
    other = against.collection if against is not None else own
    # By id, so that nothing depends on how the contents were filed.
    own_rows, other_rows = (
        live[np.lexsort(one.ids[live].T)]
        for one in (own, other)
        for live in [np.flatnonzero(one.live)]
    )
    members: dict[int, list[Member]] = defaultdict(list)
    if against is None:
        for row in np.flatnonzero(own.file_counts > 1).tolist():
            members[row].append((row, IDENTICAL, 1.0))
        album, rows = Album.of((own, own_rows)), own_rows
    else:
        held = find(other.contents["id"].take(other_rows), own.contents["id"].take(own_rows))
        for row, twin in zip(own_rows[held[held >= 0]], other_rows[held >= 0], strict=True):
            members[int(row)].append((int(twin), IDENTICAL, 1.0))
        other_rows = other_rows[held < 0]
        album = Album.of((own, own_rows), (other, other_rows))
        rows = np.concatenate([own_rows, other_rows])

    file_sizes = np.zeros(len(own.live), np.int64)
    file_sizes[own.rows_of_files] = own.files["size"].to_numpy()
    sizes = np.pad(file_sizes[own_rows], (0, len(rows) - len(own_rows)))
    kinds = {VARIANT, *[SIMILAR] * similar, *[COMPANION] * companions}
    for keep, copy, kind, score in match(album, kinds, Runner(spread, progress, wave), sizes):
        row = int(rows[copy])
        members[int(rows[keep])].append((row, kind, score))
        if against is None:
            members.pop(row, None)
    grouper = Grouper(own, other)
    groups = filter(None, (grouper.group(row, found) for row, found in members.items()))
    return sorted(groups, key=lambda group: (-len(group.copies), group.keep))


def collapse(index: "Index", hits: "Sequence[Hit]") -> "list[Hit]":
    """The hits that are no copy of a better one. The others' paths join its `other_paths`."""
    from mngs_core.search.duplicates.matching import match

    rows = np.array([index.collection.row_of(hit.id) for hit in hits], np.int64)
    kept = dict(enumerate(hits))
    for keep, copy, _, _ in sorted(match(Album.of((index.collection, rows)), {VARIANT}, Runner())):
        dropped = kept.pop(copy)
        paths = (*kept[keep].other_paths, dropped.path, *dropped.other_paths)
        kept[keep] = replace(kept[keep], other_paths=paths)
    return list(kept.values())
