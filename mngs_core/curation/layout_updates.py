"""The map across versions: it is stored, and an image keeps its cell.

A version takes over the newest stored map, and gives each new image the free cell nearest to the
mapped image that is most like it. Everything is placed again once the collection has outgrown it.
"""

import json
from contextlib import suppress
from copy import replace
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from mngs_core._jit import jit_entry
from mngs_core.curation.layout import GridLayout, compute_layout, read_codes, sample_rows
from mngs_core.errors import MngsError
from mngs_core.search.collection import Collection
from mngs_core.store.derived import read_newest_derived, write_derived

if TYPE_CHECKING:
    from mngs_core.search.searcher import Searcher

# New images sit at the edges of their groups, and a new subject has no place of its own. So a map
# is drawn again when the images that came or went are this share of those that it was drawn for.
MAX_CHANGE = 0.25
# Codes that are compared with a new image's: a near image serves as well as the nearest.
_SCANNED = 512
# Raise the number when the table changes.
_NAME = "map-1"
_FACTS = ("width", "height", "name", "last_key", "drawn_for", "added")


def current_layout(index: Searcher) -> GridLayout:
    """Return the version's map, which is drawn only if no stored one can be taken over."""
    return stored_layout(index) or _store(index.collection, compute_layout(index.collection))


def stored_layout(index: Searcher, max_new: int | None = None) -> GridLayout | None:
    """Return the stored map with this version's images, unless it is outgrown or lacks too many."""
    collection = index.collection
    if (table := read_newest_derived(collection.storage, index.manifest, _NAME)) is None:
        return None
    facts = json.loads(table.schema.metadata[b"map"])
    if facts.pop("views") != _views(collection):
        return None
    rows = sample_rows(collection, facts["last_key"])
    keys, stored_keys = collection.ids[rows, 0], table["key"].to_numpy()
    at = stored_keys.searchsorted(keys).clip(max=len(stored_keys) - 1)
    is_new = stored_keys[at] != keys
    cells = np.column_stack([table[name].to_numpy()[at] for name in ("column", "line")])
    grid, new = GridLayout(rows, cells, **facts), int(is_new.sum())
    grid = replace(grid, added=grid.added + new)
    removed = grid.drawn_for + grid.added - len(rows)
    if max(grid.added, removed) > MAX_CHANGE * grid.drawn_for or new > (max_new or new):
        return None
    if new:
        _place(index, grid, is_new)
    # Stored with each version, the map outlasts the pruning of the earlier ones.
    is_own = int(table.schema.metadata[b"version"]) == index.version
    return grid if is_own else _store(collection, grid)


def _place(index: Searcher, grid: GridLayout, is_new: np.ndarray) -> None:
    ivf, cell_of = index.ranker.ivf, np.full((len(index.collection.live), 2), -1, np.int32)
    old_cells = grid.cells[~is_new]
    cell_of[grid.rows[~is_new]] = old_cells
    mapped = ivf.select(cell_of[:, 0] >= 0)
    points = read_codes(index.collection, grid.rows[is_new])
    nearest = ivf.search(points, mapped, _SCANNED, 1)[:, 0]
    taken = np.zeros((grid.width, grid.height), bool)
    taken[*old_cells.T] = True
    cells = cell_of[nearest]
    _move_to_free_cells(cells, taken)
    grid.cells[is_new] = cells


@jit_entry
def _move_to_free_cells(cells: np.ndarray, taken: np.ndarray) -> None:
    """Search ever larger squares, until none of their cells can be nearer than the best."""
    width, height = taken.shape
    for at in range(len(cells)):
        x, y, best, reach = cells[at, 0], cells[at, 1], 1 << 60, 1
        while reach * reach < best:
            for i in range(max(x - reach, 0), min(x + reach + 1, width)):
                step = 1 if abs(i - x) == reach else 2 * reach
                for j in range(y - reach, y + reach + 1, step):
                    distance = (i - x) ** 2 + (j - y) ** 2
                    if distance < best and 0 <= j < height and not taken[i, j]:
                        best, cells[at, 0], cells[at, 1] = distance, i, j
            reach += 1
        taken[cells[at, 0], cells[at, 1]] = True


def _store(collection: Collection, grid: GridLayout) -> GridLayout:
    facts = {name: getattr(grid, name) for name in _FACTS} | {"views": _views(collection)}
    about = {"map": json.dumps(facts), "version": str(collection.manifest.version)}
    columns, lines = grid.cells.astype(np.int32).T
    table = pa.table({"key": collection.ids[grid.rows, 0], "column": columns, "line": lines})
    with suppress(MngsError, OSError):  # the index may be read-only
        write_derived(
            collection.storage, collection.manifest, _NAME, table.replace_schema_metadata(about)
        )
    return grid


def _views(collection: Collection) -> list[str]:
    return [view.name for view in collection.manifest.views]
