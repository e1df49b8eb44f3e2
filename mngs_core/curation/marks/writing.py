"""Adding marks to the log, and undoing them."""

import os
import secrets
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa

from mngs_core.curation.marks.listing import list_batches
from mngs_core.curation.marks.paths import find_files
from mngs_core.errors import MngsError, UsageError
from mngs_core.search import marks as kinds
from mngs_core.search.collection import Collection
from mngs_core.search.issues import issue_named
from mngs_core.store.marks import ROWS, append_batch

if TYPE_CHECKING:
    from mngs_core.search.searcher import Searcher

MAX_VALUE_CHARS = 1000
_WITH_TEXT = (kinds.LABEL, kinds.TAG, kinds.UNTAG, kinds.DISMISS)
_OF_SETS = (kinds.DISTINCT, kinds.REVIEWED)
KINDS = (kinds.KEEP, kinds.DROP, *_OF_SETS, *_WITH_TEXT, kinds.CLEAR)

Row = tuple[str, str, str, str | None]
"""A kind, an id, a path and a value."""
Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


class Decision(NamedTuple):
    kind: str
    """One of `KINDS`."""
    files: Sequence[int]
    """Positions in `Index.paths()`."""
    value: str | None = None
    """The label, tag or finding; for ``clear``, one kind to clear in place of all."""


def mark(
    index: Searcher,
    paths: Paths,
    *,
    keep: bool = False,
    drop: bool = False,
    distinct: bool = False,
    label: str | None = None,
    tag: str | Iterable[str] = (),
    untag: str | Iterable[str] = (),
    dismiss: str | Iterable[str] = (),
    reviewed: bool = False,
    clear: bool = False,
) -> int:
    """Mark files, folders or ids in one batch, and return its number for `undo_marks`.

    `distinct` says that no two of them are copies, `dismiss` names findings that are false for
    them, and `clear` first removes all their marks.
    """
    if keep and drop:
        raise UsageError("a file is marked keep or drop, not both")
    names = [paths] if isinstance(paths, str | os.PathLike) else paths
    found = find_files(index.collection, [os.fsdecode(name) for name in names])
    files = list(dict.fromkeys(file for some in found for file in some))
    flags = {kinds.CLEAR: clear, kinds.KEEP: keep, kinds.DROP: drop}
    flags |= {kinds.DISTINCT: distinct, kinds.REVIEWED: reviewed}
    decisions = [Decision(kind, files) for kind, wanted in flags.items() if wanted]
    texts = {kinds.LABEL: () if label is None else str(label), kinds.UNTAG: untag}
    for kind, values in (texts | {kinds.TAG: tag, kinds.DISMISS: dismiss}).items():
        decisions += [
            Decision(kind, files, value)
            for value in ([values] if isinstance(values, str) else values)
        ]
    return add_marks(index, decisions)


def add_marks(index: Searcher, decisions: Iterable[Decision]) -> int:
    """Store decisions, in their order, as one batch that is undone as one. Return its number."""
    return write_rows(index.collection, rows_of(index.collection, decisions))


def undo_marks(index: Searcher, batch: int | None = None) -> int:
    """Undo a batch, by default the newest that is in force, and return the undone number.

    The undo is a batch itself: undoing that one brings the marks back.
    """
    batches = {one.batch: one for one in list_batches(index)}
    if batch is None:
        active = (n for n, one in batches.items() if not one.undone and one.undoes is None)
        if (batch := max(active, default=None)) is None:
            raise MngsError("there is no mark to undo")
    elif batch not in batches:
        raise MngsError(f"there is no batch {batch} of marks")
    elif batches[batch].undone:
        raise MngsError(f"batch {batch} has been undone already")
    write_undo(index, batch)
    return batch


def write_undo(index: Searcher, batch: int) -> int:
    """Undo a batch that is in force, and return the undo's own number."""
    row = {"kind": kinds.UNDO, "value": str(batch)}
    return append_batch(index.collection.storage, pa.Table.from_pylist([row], ROWS))


def rows_of(collection: Collection, decisions: Iterable[Decision]) -> list[Row]:
    """Return the log's rows for these decisions."""
    rows: list[Row] = []
    decided: set[int] = set()

    def add(kind: str, files: Iterable[int], value: str | None) -> None:
        for file in files:
            id = collection.id_of(collection.rows_of_files[file])
            rows.append((kind, id, collection.path_of(file), value))

    for kind, files, value in decisions:
        value = checked_value(kind, value)
        add(kind, files, value)
        if kind in (kinds.KEEP, kinds.DROP) or (
            kind == kinds.CLEAR and kinds.clears_verdict(value)
        ):
            decided.update(files)
        elif kind == kinds.DISTINCT:
            # Files with the same bytes are one image, so all that can be meant is that each stays.
            twins = _with_twins_among(collection, files)
            add(kinds.KEEP, twins, None)
            decided.update(twins)
    contents = set(collection.rows_of_files[list(decided)].tolist())
    others = {file for row in contents for file in collection.files_of(row).tolist()} - decided
    add(kinds.IDENTICAL, sorted(others), None)
    return rows


def checked_value(kind: str, value: str | None) -> str | None:
    """Return the value to store with a mark of this kind, or refuse the mark."""
    value = None if value is None else value.strip()
    if kind not in KINDS:
        raise UsageError(f"there is no mark {kind[:40]!r}; there are {', '.join(KINDS)}")
    if kind in _WITH_TEXT and not value:
        raise UsageError(f"a {kind} mark needs a text")
    if kind == kinds.DISMISS and value:
        return issue_named(value)
    if kind == kinds.CLEAR and value and value not in KINDS:
        raise UsageError(f"clear takes the kind of mark to clear, not {value[:40]!r}")
    if value and len(value) > MAX_VALUE_CHARS:
        raise UsageError(f"a {kind} has at most {MAX_VALUE_CHARS:,} characters")
    if value and value.encode(errors="replace").decode() != value:
        raise UsageError(f"the {kind} {value[:40]!r} is not valid UTF-8")
    return value or (f"set-{secrets.token_hex(6)}" if kind in _OF_SETS else None)


def write_rows(collection: Collection, rows: Sequence[Row]) -> int:
    if not rows:
        raise UsageError("nothing to mark: give files, and a mark such as keep, drop or a label")
    marked, ids, paths, values = zip(*rows, strict=True)
    columns = marked, [*map(bytes.fromhex, ids)], [*map(os.fsencode, paths)], values
    table = pa.table(dict(zip(ROWS.names, columns, strict=True)), ROWS)
    return append_batch(collection.storage, table)


def _with_twins_among(collection: Collection, files: Sequence[int]) -> list[int]:
    by_row: dict[int, list[int]] = {}
    for file in dict.fromkeys(files):
        by_row.setdefault(collection.rows_of_files[file], []).append(file)
    if sum(map(len, by_row.values())) < 2:
        raise UsageError("distinct needs two files or more")
    return [file for twins in by_row.values() if len(twins) > 1 for file in twins]
