"""Finding the copies in an index, or between two."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np
import pyarrow.compute as pc

from mngs_core.curation.duplicates.file_state import stale_files
from mngs_core.curation.duplicates.folders import backup_signs, folder_ranks
from mngs_core.curation.duplicates.groups import (
    Group,
    Matches,
    Member,
    Side,
    group_files,
    largest_first,
)
from mngs_core.curation.duplicates.image_set import ImageSet
from mngs_core.curation.duplicates.kinds import COMPANION, IDENTICAL, SIMILAR, VARIANT
from mngs_core.curation.duplicates.matching import match_across, match_within
from mngs_core.curation.duplicates.memo import Memo
from mngs_core.curation.duplicates.rules import REDUNDANT, DropRules, Folders
from mngs_core.executor import SerialExecutor
from mngs_core.search.collection import Collection
from mngs_core.search.gallery import Gallery, Row, Tile
from mngs_core.search.marks import DISTINCT, KEEP
from mngs_core.store.arrow_ops import index_in, to_mask

if TYPE_CHECKING:
    from mngs_core.search.searcher import Searcher

Members = dict[int, list[Member]]


def find_duplicates(
    index: Searcher,
    *,
    similar: bool = False,
    companions: bool = False,
    against: Searcher | None = None,
    drop: str = REDUNDANT,
    prefer: Folders = (),
    avoid: Folders = (),
    folder_labels: bool | None = None,
    where: str | None = None,
    executor: SerialExecutor | None = None,
) -> list[Group]:
    """Return the groups of copies, largest first. No file is a copy in two groups.

    `similar` also lists other shots of the same scene, and `companions` the images developed
    from a RAW file. With `against`, every kept file is in `index` and every copy in `against`.
    `drop`, `prefer`, `avoid` and `folder_labels` are the fields of `DropRules`. Only the index's
    files that pass `where` are compared. The `executor` runs the tasks and reports their
    progress; it does not change the result.
    """
    rules = DropRules.checked(drop, prefer, avoid, folder_labels)
    kinds = listed_kinds(similar, companions)
    matches = find_matches(index, kinds, rules, against=against, where=where, executor=executor)
    other = None if against is None else against.collection
    groups = group_files(matches, rules, index.collection, other)

    def thumbnail(id: str) -> bytes:
        return (
            index if against is None or index.collection.rows_starting(id) else against
        ).thumbnail(id)

    return Gallery(groups, _group_rows, thumbnail)


def listed_kinds(similar: bool, companions: bool) -> frozenset[str]:
    """Return the kinds of copy to list, besides identical ones."""
    return frozenset([VARIANT, *[SIMILAR] * similar, *[COMPANION] * companions])


def current_groups(index: Searcher, matches: Matches) -> list[Group]:
    """Do the quick half of `find_duplicates`, by the default rules and the current marks."""
    return group_files(matches, DropRules(), index.collection)


def updated_groups(
    index: Searcher, matches: Matches, groups: list[Group], revision: int
) -> list[Group]:
    """Return `current_groups`, given what they were at an earlier revision of the marks."""
    marks = index.collection.marks
    if marks.revision_of(DISTINCT) > revision:  # which may join or split groups
        return current_groups(index, matches)
    ids = {id.hex() for id in marks.log.filter(pc.field("batch") > revision)["id"].to_pylist()}
    rows = {marks.rows[id] for id in ids & marks.rows.keys()}
    same = [one for one in groups if ids.isdisjoint((one.keep_id, *(c.id for c in one.copies)))]
    return largest_first(same + group_files(matches, DropRules(), index.collection, None, rows))


def _group_rows(groups: list[Group]) -> Iterator[Row]:
    for group in groups:
        copies = [
            Tile(copy.id, copy.path, f"{'drop' if copy.drop else 'stay'}: {copy.why}")
            for copy in group.copies
        ]
        yield f"{len(copies) + 1} files", [Tile(group.keep_id, group.keep, "keep"), *copies]


def find_matches(
    index: Searcher,
    kinds: frozenset[str],
    rules: DropRules,
    *,
    against: Searcher | None = None,
    where: str | None = None,
    executor: SerialExecutor | None = None,
) -> Matches:
    """Do the slow half of `find_duplicates`: compare the images, and hash the files that match."""
    own, executor = index.collection, executor or SerialExecutor()
    mask = index.matches(where) if where else np.ones(len(index), bool)
    preference = _preference(own, mask, rules)
    if against is None:
        members = _within(own, mask, preference, kinds, executor)
        return Matches(members, _side(own, _copy_rows(members), mask), None)
    other, everything = against.collection, np.ones(len(against), bool)
    members = _across(own, _rows(own, mask), other, _rows(other, everything), kinds, executor)
    return Matches(
        members, _side(own, members, mask), _side(other, _copy_rows(members), everything)
    )


def _within(
    own: Collection,
    mask: np.ndarray,
    preference: np.ndarray,
    kinds: frozenset[str],
    executor: SerialExecutor,
) -> Members:
    rows = _rows(own, mask)
    repeated = np.flatnonzero(np.bincount(own.rows_of_files[mask]) > 1).tolist()
    members = {row: [_identical(row)] for row in repeated}
    image_set = ImageSet.of((own, rows)).with_preference(
        preference[rows], _tie_break(own, mask)[rows]
    )
    memo = Memo.read(own, kinds)
    matches = match_within(own, image_set, kinds, executor, memo)
    if mask.all():
        memo.write(own, kinds)
    for keep, copy, kind, score, loss in matches:
        kept, copied = int(rows[keep]), int(rows[copy])
        members.setdefault(kept, [_identical(kept)]).append(Member(copied, kind, score, loss))
        members.pop(copied, None)
    return members


def _across(
    own: Collection,
    own_rows: np.ndarray,
    other: Collection,
    other_rows: np.ndarray,
    kinds: frozenset[str],
    executor: SerialExecutor,
) -> Members:
    members: Members = defaultdict(list)
    held = index_in(other.contents["id"].take(other_rows), own.contents["id"].take(own_rows))
    for row, twin in zip(own_rows[held[held >= 0]], other_rows[held >= 0], strict=True):
        members[int(row)].append(_identical(int(twin)))
    image_set = ImageSet.of((own, own_rows), (other, other_rows[held < 0]))
    rows = np.concatenate([own_rows, other_rows[held < 0]])
    for keep, copy, kind, score, loss in match_across(image_set, len(own_rows), kinds, executor):
        members[int(rows[keep])].append(Member(int(rows[copy]), kind, score, loss))
    return dict(members)


def _identical(row: int) -> Member:
    return Member(row, IDENTICAL, 1.0, None)


def _rows(collection: Collection, mask: np.ndarray) -> np.ndarray:
    """Return the flagged files' contents by id, so that nothing depends on how they are stored."""
    rows = np.unique(collection.rows_of_files[mask])
    return rows[np.lexsort(collection.ids[rows].T)]


def _preference(collection: Collection, mask: np.ndarray, rules: DropRules) -> np.ndarray:
    """Return for each content the best rank among its flagged files. A mark outranks a folder."""
    ranks = folder_ranks(collection, rules.prefer, rules.avoid)
    for file, verdict in collection.marks.verdicts.items():
        ranks[file] = -len(rules.prefer) - 1 if verdict == KEEP else len(rules.avoid) + 1
    return _best_by_content(collection, mask, ranks)


def _tie_break(collection: Collection, mask: np.ndarray) -> np.ndarray:
    """Rank versions of equal quality: outside a backup first, then with metadata."""
    is_bare = to_mask(collection.files["metadata"].is_null())
    return _best_by_content(collection, mask, 2 * backup_signs(collection.addresses) + is_bare)


def _best_by_content(collection: Collection, mask: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    best = np.full(len(collection.live), ranks.max(initial=0))
    np.minimum.at(best, collection.rows_of_files[mask], ranks[mask])
    return best


def _copy_rows(members: Members) -> Iterable[int]:
    return (member.row for found in members.values() for member in found)


def _side(collection: Collection, rows: Iterable[int], mask: np.ndarray) -> Side:
    files = {row: [one for one in collection.files_of(row).tolist() if mask[one]] for row in rows}
    return Side(files, stale_files(collection, (one for some in files.values() for one in some)))
