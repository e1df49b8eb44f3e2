"""Finding the copies in an index, or between two."""

from collections import defaultdict
from typing import TYPE_CHECKING

import numpy as np

from mngs_core.curation.duplicates.groups import Group, Grouper, Member
from mngs_core.curation.duplicates.image_set import ImageSet
from mngs_core.curation.duplicates.kinds import COMPANION, IDENTICAL, SIMILAR, VARIANT
from mngs_core.curation.duplicates.matching import match_across, match_within
from mngs_core.executor import SerialExecutor
from mngs_core.store.arrow_ops import index_in

if TYPE_CHECKING:
    from mngs_core.search.searcher import Searcher


def find_duplicates(
    index: "Searcher",
    *,
    similar: bool = False,
    companions: bool = False,
    against: "Searcher | None" = None,
    executor: SerialExecutor | None = None,
) -> list[Group]:
    """The groups of copies, largest first. No file is in two groups.

    `similar` also lists other shots of the same scene, and `companions` the images developed
    from a RAW file. With `against`, every kept file is in `index` and every copy in `against`.
    The `executor` runs the tasks and reports their progress; it does not change the result.
    """
    own = index.collection
    other = against.collection if against is not None else own
    # By id, so that nothing depends on how the contents were filed.
    own_rows, other_rows = (
        live[np.lexsort(one.ids[live].T)]
        for one in (own, other)
        for live in [np.flatnonzero(one.live)]
    )
    kinds = frozenset([VARIANT, *[SIMILAR] * similar, *[COMPANION] * companions])
    executor = executor or SerialExecutor()
    members: dict[int, list[Member]] = defaultdict(list)
    if against is None:
        for row in np.flatnonzero(own.file_counts > 1).tolist():
            members[row].append((row, IDENTICAL, 1.0))
        rows, matches = own_rows, match_within(ImageSet.of((own, own_rows)), kinds, executor)
    else:
        held = index_in(other.contents["id"].take(other_rows), own.contents["id"].take(own_rows))
        for row, twin in zip(own_rows[held[held >= 0]], other_rows[held >= 0], strict=True):
            members[int(row)].append((int(twin), IDENTICAL, 1.0))
        image_set = ImageSet.of((own, own_rows), (other, other_rows[held < 0]))
        rows = np.concatenate([own_rows, other_rows[held < 0]])
        matches = match_across(image_set, len(own_rows), kinds, executor)
    for keep, copy, kind, score, _ in matches:
        row = int(rows[copy])
        members[int(rows[keep])].append((row, kind, score))
        if against is None:
            members.pop(row, None)
    grouper = Grouper(own, other)
    groups = filter(None, (grouper.group(row, found) for row, found in members.items()))
    return sorted(groups, key=lambda group: (-len(group.copies), group.keep))
