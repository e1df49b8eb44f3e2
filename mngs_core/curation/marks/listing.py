"""The marks that are in force, and the batches that made them."""

from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING

from mngs_core.search.marks import DROP, IDENTICAL, UNDO

if TYPE_CHECKING:
    from mngs_core.search.searcher import Searcher


@dataclass(frozen=True)
class Mark:
    path: str
    """The file's name now; if the version lacks it, the name under which it was marked."""
    id: str
    kind: str
    value: str | None
    """The label, tag or finding, or a name for the set that is ``distinct`` or ``reviewed``."""


@dataclass(frozen=True)
class Batch:
    batch: int
    time: datetime
    counts: dict[str, int]
    """How many marks of each kind it holds."""
    undoes: int | None
    undone: bool


def list_marks(index: Searcher, *, complete: bool = False) -> list[Mark]:
    """Return the marks that are in force on this version's images, by path.

    `complete` adds those of images that the version lacks, and an ``identical`` row for each
    unmarked file with the bytes of one that is to be dropped: all that an import needs.
    """
    collection = index.collection
    marks, found = collection.marks, []
    for kind, contents in marks.values.items():
        for id, values in contents.items():
            path = marks.last_paths[id]
            if id in marks.rows:
                names = [collection.path_of(file) for file in collection.files_of(marks.rows[id])]
                path = path if path in names else names[0]
            elif not complete:
                continue
            found += [Mark(path, id, kind, value) for value in values]
    if complete:
        for id, named in marks.named_verdicts.items():
            unmarked = IDENTICAL if DROP in named.values() else None
            verdicts = ((path, verdict or unmarked) for path, verdict in named.items())
            found += [Mark(path, id, verdict, None) for path, verdict in verdicts if verdict]
    else:
        for file, verdict in marks.verdicts.items():
            id = collection.id_of(collection.rows_of_files[file])
            found.append(Mark(collection.path_of(file), id, verdict, None))
    return sorted(found, key=lambda one: (one.path, one.kind, one.value or ""))


def list_batches(index: Searcher) -> list[Batch]:
    """Return the log's batches, oldest first."""
    marks = index.collection.marks
    summary = marks.log.group_by(["batch", "time", "kind"], use_threads=False)
    batches: dict[int, Batch] = {}
    for row in summary.aggregate([([], "count_all"), ("value", "first")]).to_pylist():
        number, kind = row["batch"], row["kind"]
        undoes = int(row["value_first"]) if kind == UNDO else None
        batch = batches.setdefault(
            number, Batch(number, row["time"], {}, undoes, number in marks.undone)
        )
        if kind not in (IDENTICAL, UNDO):
            batch.counts[kind] = row["count_all"]
    return [batches[number] for number in sorted(batches)]
