"""One version as it is served: its index, and what has been worked out from it."""

from functools import cached_property, lru_cache

import numpy as np
from fastapi import HTTPException

from mngs_app.server.jobs import Jobs
from mngs_core.curation.clusters import Cluster
from mngs_core.errors import MngsError
from mngs_core.index import Index
from mngs_core.search.filters.fields import BUILT_IN
from mngs_core.search.labels import FOLDER
from mngs_core.store import history

CLUSTER_EXAMPLES = 6


class IndexSnapshot:
    def __init__(self, index: Index) -> None:
        self.index, self.collection = index, index.collection
        self.jobs = Jobs(index.location, index.version)
        self.listing = lru_cache(16)(self._listing)
        self.changes = lru_cache(2)(self._changes)
        self.left_out = lru_cache(2)(self._left_out)
        # A first search loads what all others need, and shows that the version can be read.
        for row in np.flatnonzero(self.collection.live)[:1]:
            index.search_by_id(self.collection.id_of(row))
            self.collection.thumbnail(row)

    @cached_property
    def clusters(self) -> list[Cluster]:
        return self.index.clusters(CLUSTER_EXAMPLES)

    @cached_property
    def typical_first(self) -> np.ndarray:
        """The rows of the indexed contents, by falling density under their component."""
        rows = np.flatnonzero(self.collection.live)
        return rows[np.argsort(-self._column("log_density")[rows], kind="stable")]

    @cached_property
    def component_examples(self) -> dict[int, str]:
        rows = self.typical_first
        components, first = np.unique(self._column("component")[rows], return_index=True)
        return dict(zip(components.tolist(), map(self.collection.id_of, rows[first]), strict=True))

    @cached_property
    def label_columns(self) -> list[str]:
        return [FOLDER, *(name for name in self.index.fields() if name not in BUILT_IN)]

    def row_of(self, id: str) -> int:
        try:
            return self.collection.row_of(id)
        except MngsError as error:
            raise HTTPException(404, str(error)) from None

    def _listing(self, where: str | None, cluster: int | None, component: int | None) -> np.ndarray:
        """One file for each image that passes. The order of the ids is a lasting shuffle."""
        collection = self.collection
        files = np.flatnonzero(self.index.matches(where or ""))[::-1]
        chosen = np.full(len(collection.live), -1)
        chosen[collection.rows_of_files[files]] = files
        for name, wanted in (("cluster", cluster), ("component", component)):
            if wanted is not None:
                chosen[self._column(name) != wanted] = -1
        grouped = cluster is not None or component is not None
        chosen = chosen[self.typical_first if grouped else np.argsort(collection.ids[:, 0])]
        return chosen[chosen >= 0]

    def _changes(self, old: int, new: int) -> list[tuple[str, str, str | None]]:
        """Each change's kind and path, and where a moved file was. The rarer kinds come first."""
        found = history.diff(self.index.location, old, new)
        return [
            *(("removed", path, None) for path in found.removed),
            *(("changed", path, None) for path in found.changed),
            *(("moved", path, origin) for origin, path in found.moved),
            *(("added", path, None) for path in found.added),
        ]

    def _left_out(self, version: int) -> list[history.LeftOut]:
        files = history.left_out(self.index.location, version)
        return sorted(files, key=lambda file: file.status != "failed")

    def _column(self, name: str) -> np.ndarray:
        return self.collection.contents[name].to_numpy()
