"""The groups of copies as a list of work, in which no mark moves a group or a file."""

from collections.abc import Mapping, Sequence
from copy import replace
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from mngs_core.curation.duplicates import Group
from mngs_core.curation.duplicates.drops import list_drops
from mngs_core.search.collection import Collection
from mngs_core.search.marks import DISTINCT, REVIEWED
from mngs_core.store.arrow_ops import binary_paths, index_in

OPEN = "open"


class Entry(NamedTuple):
    file: int
    """Its position in `Index.paths()`."""
    path: str
    id: str
    kind: str | None
    """How it relates to the best file; None for that one."""
    score: float | None


@dataclass(frozen=True)
class Item:
    """One group."""

    files: tuple[Entry, ...]
    state: str
    """`OPEN`, `REVIEWED`, or `DISTINCT` once its files are no longer a group."""
    settled_at: int = 0
    """The marks' revision at which it was first seen not to be open."""

    @property
    def best(self) -> Entry:
        return next(one for one in self.files if one.kind is None)


@dataclass(frozen=True)
class Review:
    revision: int
    items: list[Item]
    dropped: Mapping[str, str]
    """Why each file is dropped that `mngs clean` would drop."""
    staying: Mapping[str, str]
    """Why each other copy stays."""
    dropped_bytes: int

    @cached_property
    def positions(self) -> dict[str, int]:
        """The position in `items` of each id. A group outranks what once was one."""
        order = sorted(enumerate(self.items), key=lambda pair: pair[1].state != DISTINCT)
        return {one.id: at for at, item in order for one in item.files}

    def kept(self, item: Item) -> list[Entry]:
        return [one for one in item.files if one.path not in self.dropped]


def review_groups(
    collection: Collection,
    revision: int,
    groups: Sequence[Group],
    cleaned: Sequence[Group],
    former: Review | None,
) -> Review:
    """List `groups` in the places that they had in the `former` review.

    What is dropped follows from `cleaned`, the groups as `mngs clean` finds them. So to list
    similar images as well never changes it.
    """
    marks, earlier = collection.marks, former.items if former else []
    items = [replace(item, state=DISTINCT) for item in earlier]
    for files in _entries(collection, groups):
        state = REVIEWED if marks.together(REVIEWED, {one.id for one in files}) else OPEN
        known = (former.positions.get(one.id) for one in files) if former else ()
        at = next((at for at in known if at is not None and items[at].state == DISTINCT), None)
        if at is None:
            items.append(Item(tuple(files), state))
        else:
            order = {one.file: place for place, one in enumerate(earlier[at].files)}
            files.sort(key=lambda one: order.get(one.file, len(order)))
            items[at] = replace(items[at], files=tuple(files), state=state)
    for at, item in enumerate(earlier):
        if item.state == OPEN:
            items[at] = replace(items[at], settled_at=revision)

    drops, staying = list_drops(collection, cleaned)
    reasons = {copy.path: copy.why for group in groups for copy in group.copies if not copy.drop}
    files_dropped = index_in(binary_paths(drop.path for drop in drops), collection.addresses)
    size = int(collection.files["size"].to_numpy()[files_dropped].sum())
    return Review(revision, items, {one.path: one.why for one in drops}, reasons | staying, size)


def _entries(collection: Collection, groups: Sequence[Group]) -> list[list[Entry]]:
    listed = [
        [
            (one.keep, one.keep_id, None, None),
            *((c.path, c.id, c.kind, c.score) for c in one.copies),
        ]
        for one in groups
    ]
    paths = binary_paths(file[0] for files in listed for file in files)
    positions = iter(index_in(paths, collection.addresses).tolist())
    return [[Entry(next(positions), *file) for file in files] for files in listed]
