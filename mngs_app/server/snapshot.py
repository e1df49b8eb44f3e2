"""The version that is being served, with its cached results."""

from functools import cached_property, lru_cache

from mngs_app.server import tasks
from mngs_app.server.jobs import Jobs
from mngs_core.curation.browse import ImageList
from mngs_core.curation.clusters import Cluster
from mngs_core.curation.duplicates import Group
from mngs_core.curation.duplicates.find import current_groups
from mngs_core.curation.marks import list_marks
from mngs_core.index import Index
from mngs_core.search.filters.fields import BUILT_IN
from mngs_core.search.labels import FOLDER
from mngs_core.search.marks import DROP
from mngs_core.store import history
from mngs_core.store.storage import open_storage

CLUSTER_EXAMPLES = 6


class IndexSnapshot:
    def __init__(self, index: Index) -> None:
        self.index, self.storage = index, open_storage(index.location, cached=True)
        self.jobs = Jobs(index.location, index.version)
        self._images = lru_cache(16)(lambda _marks_revision, *query: index.images(*query))
        self._clusters = lru_cache(1)(lambda _marks_revision: index.clusters(CLUSTER_EXAMPLES))
        self.duplicates = lru_cache(4)(self._duplicates)
        self.marked_drop = lru_cache(1)(self._marked_drop)
        self.component_examples = lru_cache(1)(index.component_examples)
        self.details = lru_cache(4096)(index.details)
        self.changes = lru_cache(2)(self._changes)
        self.left_out = lru_cache(2)(self._left_out)
        # A first search loads what all others need, and shows that the version can be read.
        for image in self.images(None, None, None)[:1]:
            index.search_by_id(image.id)
            index.thumbnail(image.id)

    def images(self, where: str | None, cluster: int | None, component: int | None) -> ImageList:
        """Return `Index.images`, cached until a new mark may change what passes the filter."""
        return self._images(where and self.index.marks_revision, where, cluster, component)

    @property
    def clusters(self) -> list[Cluster]:
        return self._clusters(self.index.marks_revision)

    @cached_property
    def label_columns(self) -> list[str]:
        return [FOLDER, *(name for name in self.index.metadata_keys() if name not in BUILT_IN)]

    def _duplicates(self, _marks_revision: int, similar: bool, companions: bool) -> list[Group]:
        return current_groups(self.index, self.jobs.result(tasks.duplicates, similar, companions))

    def _marked_drop(self, _marks_revision: int) -> set[str]:
        return {mark.path for mark in list_marks(self.index) if mark.kind == DROP}

    def _changes(self, old: int, new: int) -> list[tuple[str, str, str | None]]:
        """Return each change's kind, path and origin if it moved; the rarer kinds first."""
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
