"""Compare the indexed files of two files tables."""

from collections import defaultdict, deque
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from mngs_core.store.arrow_ops import index_in, rows_where, same_rows
from mngs_core.store.files import having


@dataclass(frozen=True)
class Changes:
    """Rows of the newer table, but for `removed` and `moved_from`."""

    added: pa.Table
    changed: pa.Table
    """The same address, with other bytes or other metadata."""
    moved_from: pa.Table
    moved: pa.Table
    removed: pa.Table

    def counts(self) -> dict[str, int]:
        return {name: len(getattr(self, name)) for name in ("added", "changed", "moved", "removed")}


def compare_files(old: pa.Table, new: pa.Table) -> Changes:
    """Match files by address; one that left and one that came with the same bytes is a move."""
    columns = ["source", "address", "id", "metadata", "status"]
    old, new = having(old.select(columns), "indexed"), having(new.select(columns), "indexed")
    rows = index_in(new["address"], old["address"])
    changed = (rows >= 0) & ~same_rows(new, old, rows, ("id", "metadata"))
    left = np.ones(len(old), bool)
    left[rows[rows >= 0]] = False
    gone, came = rows_where(old, left), rows_where(new, rows < 0)
    origins, targets = _pair(gone["id"], came["id"])
    return Changes(
        added=_without(came, targets),
        changed=new.filter(changed),
        moved_from=gone.take(origins),
        moved=came.take(targets),
        removed=_without(gone, origins),
    )


def _pair(gone: pa.ChunkedArray, came: pa.ChunkedArray) -> tuple[np.ndarray, np.ndarray]:
    """Pair rows with equal ids, and use each row once."""
    groups = index_in(came, gone)
    waiting: defaultdict[int, deque[int]] = defaultdict(deque)
    for row, group in enumerate(index_in(gone, gone).tolist()):
        waiting[group].append(row)
    pairs = [
        (queue.popleft(), row)
        for row in np.flatnonzero(groups >= 0).tolist()
        if (queue := waiting[int(groups[row])])
    ]
    origins, targets = np.array(pairs, np.int64).reshape(-1, 2).T
    return origins.copy(), targets.copy()


def _without(table: pa.Table, rows: np.ndarray) -> pa.Table:
    kept = np.ones(len(table), bool)
    kept[rows] = False
    return rows_where(table, kept)
