"""The duplicates of a version, found once and stored with it.

What is stored describes the version, and says nothing of what has since become of the files. So
it may be listed, but nothing is ever moved or left off a keep-list on its word.
"""

import os
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa

from mngs_core.curation.duplicates.find import find_matches
from mngs_core.curation.duplicates.groups import Group, Matches, Member, Side, group_files
from mngs_core.curation.duplicates.kinds import IDENTICAL, VARIANT
from mngs_core.curation.duplicates.memo import code_digest
from mngs_core.curation.duplicates.rules import DropRules
from mngs_core.errors import MngsError
from mngs_core.executor import SerialExecutor
from mngs_core.search.collection import Collection
from mngs_core.search.marks import DROP, KEEP
from mngs_core.store.arrow_ops import index_in
from mngs_core.store.derived import read_derived, write_derived

if TYPE_CHECKING:
    from mngs_core.search.searcher import Searcher

Members = dict[int, list[Member]]

_NAME = f"duplicates-{code_digest()}"
# A read-only index is searched once for each time that it is opened.
_remembered: WeakKeyDictionary[Collection, Members] = WeakKeyDictionary()


class Copies(NamedTuple):
    groups: list[Group]
    group_of: np.ndarray
    """Each file's position in `groups`, or -1."""
    is_copy: np.ndarray
    """True for the files of a group but the one to keep, and any that are marked keep."""


def stored_matches(index: Searcher, executor: SerialExecutor | None = None) -> Matches:
    """Return `find_matches`' identical files and variants. Only a version's first call is slow."""
    collection = index.collection
    if not has_stored_matches(index):
        _remembered[collection] = _find(index, executor)
    return _with_files(collection, _remembered[collection])


def has_stored_matches(index: Searcher) -> bool:
    """Return whether `stored_matches` can answer without a search."""
    collection = index.collection
    if collection not in _remembered:
        if (table := read_derived(collection.storage, index.manifest, _NAME)) is None:
            return False
        _remembered[collection] = _from_table(table)
    return True


def remember_matches(index: Searcher, matches: Matches) -> None:
    """Take over the `stored_matches` of another process, which may not have been stored."""
    _remembered[index.collection] = matches.members


def identical_matches(collection: Collection) -> Matches:
    """Return only the files that have equal bytes, which takes no search."""
    repeated = np.flatnonzero(collection.file_counts > 1).tolist()
    return _with_files(collection, {row: [Member(row, IDENTICAL, 1.0, None)] for row in repeated})


def group_copies(collection: Collection, matches: Matches) -> Copies:
    """Group the files under the marks as they are now, which may be newer than the matches."""
    groups = group_files(matches, DropRules(), collection)
    paths = [path for one in groups for path in (one.keep, *(copy.path for copy in one.copies))]
    files = index_in(pa.array(map(os.fsencode, paths), pa.large_binary()), collection.addresses)
    sizes = [1 + len(group.copies) for group in groups]
    group_of, is_copy = (
        np.full(len(collection.addresses), -1),
        np.zeros(len(collection.addresses), bool),
    )
    group_of[files], is_copy[files] = np.repeat(np.arange(len(groups)), sizes), True
    verdicts = collection.marks.verdicts
    for members in np.split(files, np.cumsum(sizes, dtype=np.int64))[:-1]:
        marked = [file for file in members.tolist() if verdicts.get(file) == KEEP]
        undropped = [file for file in members.tolist() if verdicts.get(file) != DROP]
        is_copy[marked or undropped[:1] or members[:1]] = False
    return Copies(groups, group_of, is_copy)


def _find(index: Searcher, executor: SerialExecutor | None) -> Members:
    members = find_matches(index, frozenset([VARIANT]), DropRules(), executor=executor).members
    rows = [{"keep": row, **one._asdict()} for row, found in members.items() for one in found]
    with suppress(MngsError, OSError):  # the index may be read-only
        write_derived(index.collection.storage, index.manifest, _NAME, pa.Table.from_pylist(rows))
    return members


def _from_table(table: pa.Table) -> Members:
    members: Members = {}
    for row in table.to_pylist():
        members.setdefault(row.pop("keep"), []).append(Member(**row))
    return members


def _with_files(collection: Collection, members: Members) -> Matches:
    rows = (member.row for found in members.values() for member in found)
    return Matches(
        members, Side({row: collection.files_of(row).tolist() for row in rows}, {}), None
    )
