"""From the description of a selection to the files that it stands for."""

from collections.abc import Sequence

import numpy as np

from mngs_app.server.audit import OPEN
from mngs_app.server.schemas import Scope, Selection, Subset
from mngs_app.server.snapshot import IndexSnapshot
from mngs_core.errors import UsageError
from mngs_core.search.collection import Collection
from mngs_core.search.issues import issue_named
from mngs_core.store.arrow_ops import binary_paths, index_in


def selected_files(snapshot: IndexSnapshot, selection: Selection) -> np.ndarray:
    """Return positions in `Index.paths()`. Ids and paths that the version lacks are ignored."""
    collection = snapshot.index.collection
    chosen = _with_ids(collection, selection.ids)
    if selection.paths:
        try:
            paths = binary_paths(selection.paths)
        except UnicodeError:
            raise UsageError("paths: one of them can be no file's name") from None
        chosen |= index_in(collection.addresses, paths) >= 0
    for subset in selection.sets:
        chosen |= files_in(snapshot, subset)
    if selection.where or selection.q:
        chosen &= snapshot.passing(selection.where, selection.q)
    return np.flatnonzero(chosen)


def files_in(snapshot: IndexSnapshot, scope: Scope) -> np.ndarray:
    """Return whether each file meets all of a scope's conditions."""
    index, collection = snapshot.index, snapshot.index.collection
    flags = snapshot.passing(scope.where, scope.q)
    if scope.cluster is not None:
        flags &= index.cluster_labels(scope.level) == scope.cluster
    if scope.component is not None:
        flags &= index.column("component").to_numpy() == scope.component
    if isinstance(scope, Subset) and scope.issue is not None:
        issue, audit = issue_named(scope.issue), snapshot.audit(scope.labels, scope.duplicates)
        is_open = audit.states(issue, collection, collection.marks) == OPEN
        found = np.zeros_like(flags)
        found[audit.issues[issue].files[is_open]] = True
        flags &= found
    return flags


def ids_of(collection: Collection, files: np.ndarray) -> list[str]:
    """Return the ids of some files' images, each once."""
    digits = collection.ids[np.unique(collection.rows_of_files[files])].tobytes().hex()
    return [digits[start : start + 32] for start in range(0, len(digits), 32)]


def _with_ids(collection: Collection, ids: Sequence[str]) -> np.ndarray:
    flags = np.zeros(len(collection.live), bool)
    flags[[row for row in collection.find_rows(ids) if row is not None]] = True
    return flags[collection.rows_of_files]
