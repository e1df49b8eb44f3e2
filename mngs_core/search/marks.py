"""The marks that are in force: the log replayed, and joined to one version's files.

A keep or a drop is about one file. Every other mark is about a content, under all its names.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import groupby
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mngs_core.store.arrow_ops import binary_paths, index_in, texts

KEEP, DROP, LABEL, TAG, UNTAG = "keep", "drop", "label", "tag", "untag"
DISTINCT, DISMISS, REVIEWED, CLEAR, UNDO = "distinct", "dismiss", "reviewed", "clear", "undo"
# Names a further file of a content beside a keep or a drop, which is then not taken for it.
IDENTICAL = "identical"
# A content has a set of values for each of these kinds. Those of DISTINCT and REVIEWED name the
# set of contents that were marked together.
CONTENT_KINDS = (LABEL, TAG, DISTINCT, DISMISS, REVIEWED)

Verdicts = dict[str, str | None]
"""`KEEP`, `DROP` or None for each known name of one content."""


class Files(Protocol):
    """What marks need of a `Collection`."""

    addresses: pa.Array

    def find_rows(self, ids: Sequence[str]) -> list[int | None]: ...

    def files_of(self, row: int) -> np.ndarray: ...

    def path_of(self, file: int) -> str: ...


class Marks:
    """An immutable reading of the log. Contents are known by their ids, as hexadecimal text."""

    def __init__(self, log: pa.Table, files: Files, former: Marks | None = None) -> None:
        """`former` read the start of this log, which is then not replayed, unless for an undo."""
        self.log, self._files = log, files
        self.revision: int = pc.max(log["batch"]).as_py() or 0
        """The number of the newest batch."""
        self.undone = _undone_batches(log)
        self.values: dict[str, dict[str, set[str]]] = {kind: {} for kind in CONTENT_KINDS}
        """For each of `CONTENT_KINDS`, the values of each content that has any."""
        self.last_paths: dict[str, str] = {}
        """The name under which each content was last marked."""
        self._verdicts: dict[str, Verdicts] = {}
        self._looked_up: dict[str, int | None] = former._looked_up if former else {}
        if former and former.undone == self.undone:
            self.values = {kind: dict(contents) for kind, contents in former.values.items()}
            self.last_paths, self._verdicts = dict(former.last_paths), dict(former._verdicts)
            log = log.slice(len(former.log))
        for _, rows in groupby(_rows(log, self.undone), key=lambda row: row[0]):
            self._replay([row[1:] for row in rows])

    def of(self, kind: str, id: str) -> set[str]:
        """Return a content's label, tags, dismissed findings or sets, as `kind` says."""
        return self.values[kind].get(id, set())

    def revision_of(self, *kinds: str) -> int:
        """Return the newest batch that may have changed the marks of these kinds."""
        return max(self._last_batches.get(kind, 0) for kind in (*kinds, CLEAR, UNDO))

    @cached_property
    def _last_batches(self) -> dict[str, int]:
        last = self.log.group_by("kind", use_threads=False).aggregate([("batch", "max")])
        return dict(zip(last["kind"].to_pylist(), last["batch_max"].to_pylist(), strict=True))

    def by_row(self, kind: str) -> dict[int, set[str]]:
        """Return the values of one kind for this version's contents, by their rows."""
        rows = self.rows
        return {rows[id]: some for id, some in self.values[kind].items() if id in rows}

    def together(self, kind: str, ids: Iterable[str]) -> bool:
        """Return whether one `DISTINCT` or `REVIEWED` mark named all these contents."""
        return bool(set.intersection(*(self.of(kind, id) for id in ids)))

    @cached_property
    def rows(self) -> dict[str, int]:
        """The row of each marked content that this version holds."""
        known = self._looked_up
        new = [*self.last_paths.keys() - known.keys()]
        known |= dict(zip(new, self._files.find_rows(new), strict=True))
        return {id: row for id in self.last_paths if (row := known[id]) is not None}

    @cached_property
    def named_verdicts(self) -> dict[str, Verdicts]:
        """Each content's verdicts under the names that it has now, and those that it has lost."""
        return {
            id: _follow(known, self._names(id)) if id in self.rows else known
            for id, known in self._verdicts.items()
        }

    @cached_property
    def verdicts(self) -> dict[int, str]:
        """`KEEP` or `DROP` for each of this version's files that has one, by its position."""
        found, edited = dict[int, str](), []
        for id, named in self.named_verdicts.items():
            names = self._names(id) if id in self.rows else {}
            edited += [path for path in named if named[path] == KEEP and path not in names]
            # To drop one of several identical files is no decision to drop the last of them.
            if {named[path] for path in names} != {DROP} or set(named.values()) == {DROP}:
                found |= {file: verdict for path, file in names.items() if (verdict := named[path])}
        # A file that was edited in place is still to be kept, but not to be dropped.
        paths = binary_paths(edited)
        files = index_in(paths, self._files.addresses).tolist() if edited else []
        return {file: KEEP for file in files if file >= 0} | found

    def _names(self, id: str) -> dict[str, int]:
        files = self._files
        return {files.path_of(file): file for file in files.files_of(self.rows[id]).tolist()}

    def _replay(self, batch: list[tuple[str, str, str, str | None]]) -> None:
        names = defaultdict(list)
        for kind, id, path, value in batch:
            if kind in (KEEP, DROP, IDENTICAL) or (kind == CLEAR and clears_verdict(value)):
                names[id].append(path)
        for id, paths in names.items():
            followed, named = _follow(self._verdicts.get(id, {}), paths), set(paths)
            # Whoever marks a content now does not count on a file that it has already lost.
            self._verdicts[id] = {p: v for p, v in followed.items() if p in named or v == DROP}
        for kind, id, path, value in batch:
            if kind != IDENTICAL or id not in self.last_paths:
                self.last_paths[id] = path
            self._apply(kind, id, path, value or "")

    def _apply(self, kind: str, id: str, path: str, value: str) -> None:
        if kind in (KEEP, DROP):
            self._verdicts[id][path] = kind
        elif kind == LABEL:
            self.values[LABEL][id] = {value}
        elif kind in CONTENT_KINDS:
            self.values[kind][id] = self.of(kind, id) | {value}
        elif kind == UNTAG:
            tags = self.values[TAG].pop(id, set())
            if others := {tag for tag in tags if tag.casefold() != value.casefold()}:
                self.values[TAG][id] = others
        elif kind == CLEAR:
            if clears_verdict(value):
                self._verdicts[id][path] = None
            for cleared in CONTENT_KINDS:
                if value in ("", cleared):
                    self.values[cleared].pop(id, None)


def clears_verdict(value: str | None) -> bool:
    """Return whether a `CLEAR` with this value, the kind to clear or none, ends a keep or drop."""
    return not value or value in (KEEP, DROP)


def _undone_batches(log: pa.Table) -> set[int]:
    """An undo is a batch too, so that it can be undone in turn."""
    undone: set[int] = set()
    for undo in reversed(log.filter(pc.equal(log["kind"], UNDO)).to_pylist()):
        if undo["batch"] not in undone:
            undone.add(int(undo["value"]))
    return undone


def _rows(log: pa.Table, undone: set[int]) -> Iterator[tuple[int, str, str, str, str | None]]:
    active = index_in(log["batch"], pa.array(undone, pa.int64())) < 0
    log = log.filter(active).filter(pc.field("kind") != UNDO)
    ids = (id.hex() for id in log["id"].to_pylist())
    batches, kinds, values = (log[name].to_pylist() for name in ("batch", "kind", "value"))
    return zip(batches, kinds, ids, texts(log["path"]), values, strict=True)


def _follow(known: Verdicts, names: Iterable[str]) -> Verdicts:
    """Carry one content's verdicts over to its new names, wherever the pairing is unambiguous."""
    present = dict.fromkeys(names)
    new = {name for name in present if name not in known}
    if not new:
        return known
    followed, lost = dict(known), {name for name in known if name not in present}
    for key in _pairing_keys(lost):
        arrivals = _only_by(key, new)
        for shared, old in _only_by(key, lost).items():
            if name := arrivals.get(shared):
                followed[name] = followed.pop(old)
                lost.remove(old)
                new.remove(name)
    # In doubt a keep goes to every candidate, and a drop to none.
    return followed | dict.fromkeys(new, KEEP if KEEP in map(known.get, lost) else None)


def _pairing_keys(lost: set[str]) -> Iterator[Callable[[str], object]]:
    """Pair by the longest common ending of the paths, then by the folder, then as the last two."""
    if lost:
        for depth in range(max(name.count("/") for name in lost), 0, -1):
            yield lambda path, depth=depth: tuple(path.split("/")[-depth:])  # type: ignore[misc]
        yield os.path.dirname
        yield lambda _: None


def _only_by(key: Callable[[str], object], paths: set[str]) -> dict[object, str]:
    """Return the paths that share their key with no other, by that key."""
    found = defaultdict(list)
    for path in paths:
        found[key(path)].append(path)
    return {shared: some[0] for shared, some in found.items() if len(some) == 1}
