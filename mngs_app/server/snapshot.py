"""The version that is being served, with its cached results."""

import hashlib
import threading
from collections.abc import Callable
from functools import cached_property, lru_cache

import numpy as np
import pyarrow as pa
from pydantic_core import to_json

from mngs_app.server import tasks
from mngs_app.server.audit import Audit
from mngs_app.server.review import Review, review_groups
from mngs_app.server.schemas import Scope
from mngs_app.server.served_index import ServedIndex
from mngs_core.curation.browse import ImageList
from mngs_core.curation.clusters import Cluster
from mngs_core.curation.duplicates import Group
from mngs_core.curation.duplicates.find import current_groups, updated_groups
from mngs_core.curation.facets import DATE, Facet
from mngs_core.curation.marks import list_marks
from mngs_core.curation.typed_text import filter_for, is_filter
from mngs_core.errors import UsageError
from mngs_core.index import Index
from mngs_core.search.filters.fields import BUILT_IN, fold
from mngs_core.search.labels import FOLDER
from mngs_core.search.marks import DROP, LABEL, TAG, UNTAG
from mngs_core.store import history
from mngs_core.store.storage import open_storage
from mngs_core.store.versions import read_identity

CLUSTER_EXAMPLES = 6
# So many new images get their cells on the map in about a second.
_PLACED_IN_A_REQUEST = 10_000


class IndexSnapshot:
    def __init__(self, index: ServedIndex) -> None:
        self.index, self.jobs = index, index.jobs
        self.storage, manifest = open_storage(index.location, cached=True), index.manifest
        self.identity = _digest(index.location, read_identity(self.storage))
        self.pin = f"{index.version}-{_digest(self.identity, manifest.created)}"
        self.fit = _digest(manifest.model.pieces["fusion"].folder)
        self._images = lru_cache(16)(lambda _marks_revision, *query: index.images(*query))
        self.clusters = self._until_marked(self._clusters, 8, LABEL)
        self._named_clusters: list[Cluster] = []
        self._hints = self._until_marked(self._find_hints, 16)
        self._facets = self._until_marked(index.facets, 16)
        self._whole_facets: dict[str, Callable[..., list[Facet]]] = {
            LABEL: self._until_marked(index.facets, 1, LABEL),
            TAG: self._until_marked(index.facets, 1, TAG, UNTAG),
        } | dict.fromkeys((FOLDER, DATE), lru_cache(2)(index.facets))
        self.marks = self._until_marked(lambda: list_marks(index), 1)
        self.duplicates = lru_cache(4)(self._duplicates)
        self.marked_drop = lru_cache(1)(self._marked_drop)
        self.component_examples = lru_cache(1)(index.component_examples)
        self.searches: Callable[..., dict] = lru_cache(8)(lambda *_search: {})
        self.changes = lru_cache(2)(self._changes)
        self.left_out = lru_cache(2)(self._left_out)
        self.other_version = lru_cache(2)(lambda version: Index.open(index.location, version))
        self._stored_map = lru_cache(1)(self._read_map)
        self._groups: dict[tuple[bool, bool], tuple[list[Group], int]] = {}
        self._reviews: dict[tuple[bool, bool], Review] = {}
        # A page asks for several things at once, and each is to be worked out only once.
        self.opening, self._mapping, self._reviewing = (threading.Lock() for _ in range(3))
        # A first search loads what all others need, and shows that the version can be read.
        for image in self.images(Scope.model_validate({}))[:1]:
            index.search_by_id(image.id)
            index.thumbnail(image.id)

    def filter(self, where: str | None, q: str | None) -> str | None:
        """Return one filter for a filter and a search box's text."""
        collection, fields = self.index.collection, self.index.filter_fields
        typed = filter_for(collection, fields, q) if q and q.strip() else None
        return f"({where}) and ({typed})" if typed and where and where.strip() else typed or where

    def passing(self, where: str | None, q: str | None) -> np.ndarray:
        return self.index.matches(self.filter(where, q) or "")

    def images(self, scope: Scope) -> ImageList:
        """Return `Index.images`, cached until a new mark may change what passes the filter."""
        where = self.filter(scope.where, scope.q)
        revision = where and self.index.marks_revision
        return self._images(revision, where, scope.cluster, scope.component, scope.level)

    def hints(self, where: str | None, q: str | None) -> list[str]:
        """Return "did you mean" for each value of a filter that no file has."""
        return self._hints(where, q) if where or q else []

    def facets(self, name: str, where: str | None) -> list[Facet]:
        return self._facets(name, where) if where else self._whole_facets[name](name)

    def cluster_name(self, number: int) -> str:
        """Return the name that was last listed, so that no new label makes a viewer wait."""
        clusters = self._named_clusters or self.clusters(self.index.cluster_level)
        return next(one.name for one in clusters if one.cluster == number)

    def cluster(self, number: int, level: int | None = None) -> Cluster | None:
        clusters = self.clusters(self.index.cluster_level if level is None else level)
        return next((one for one in clusters if one.cluster == number), None)

    def map(self) -> bytes:
        """Return the map as JSON. To take over a stored one is quicker than to start a job."""
        with self._mapping:
            stored = self._stored_map()
        return stored or self.jobs.result(tasks.layout)

    def review(self, similar: bool, companions: bool) -> Review:
        with self._reviewing:
            revision, former = self.index.marks_revision, self._reviews.get((similar, companions))
            if former and former.revision == revision:
                return former
            cleaned = self.duplicates(revision, False, False)
            groups = self.duplicates(revision, similar, companions)
            review = review_groups(self.index.collection, revision, groups, cleaned, former)
            self._reviews[similar, companions] = review
            return review

    def audit(self, labels: str | None, duplicates: bool, refresh: bool = False) -> Audit:
        if labels is not None:
            self.check_label_column(labels)
        if duplicates:
            self.index.require_copies()
        revision = self.index.marks_revision
        return self.jobs.result(tasks.audit, labels, duplicates, revision=revision, renew=refresh)

    def audit_so_far(self) -> tuple[Audit, bool] | None:
        """Return the fullest default audit that is ready, and whether it looked for copies."""
        for duplicates in (True, False):
            if audit := self.jobs.finished(tasks.audit, None, duplicates):
                return audit, duplicates
        return None

    @cached_property
    def label_columns(self) -> list[str]:
        return [FOLDER, *(name for name in self.index.metadata_keys() if name not in BUILT_IN)]

    def check_label_column(self, column: str) -> None:
        if column not in self.label_columns:
            known = ", ".join(self.label_columns)
            raise UsageError(f"no file has the label column {column!r}; choose from {known}")

    def _until_marked[Result](
        self, function: Callable[..., Result], size: int, *kinds: str
    ) -> Callable[..., Result]:
        """Cache a function's results until the next batch of marks, or of these kinds of mark."""
        cached = lru_cache(size)(lambda _marks_revision, *arguments: function(*arguments))

        def current(*arguments: object) -> Result:
            marks = self.index.collection.marks
            return cached(marks.revision_of(*kinds) if kinds else marks.revision, *arguments)

        return current

    def _find_hints(self, where: str | None, q: str | None) -> list[str]:
        typed = q if q and is_filter(self.index.filter_fields, q) else None
        return self.index.filter_hints(self.filter(where, typed) or "")

    def _read_map(self) -> bytes | None:
        from mngs_core.curation.layout import describe_layout
        from mngs_core.curation.layout_updates import stored_layout

        grid = stored_layout(self.index, _PLACED_IN_A_REQUEST)
        return to_json(describe_layout(self.index.collection, grid)) if grid else None

    def _clusters(self, level: int) -> list[Cluster]:
        clusters = self.index.clusters(CLUSTER_EXAMPLES, level)
        if level == self.index.cluster_level:
            self._named_clusters = clusters
        return clusters

    def _duplicates(self, revision: int, similar: bool, companions: bool) -> list[Group]:
        matches = self.jobs.result(tasks.duplicates, similar, companions)
        if former := self._groups.get((similar, companions)):
            groups = updated_groups(self.index, matches, *former)
        else:
            groups = current_groups(self.index, matches)
        self._groups[similar, companions] = groups, revision
        return groups

    def _marked_drop(self, _marks_revision: int) -> set[str]:
        return {mark.path for mark in list_marks(self.index) if mark.kind == DROP}

    def _changes(self, old: int, new: int) -> pa.Table:
        """Return the changed files, with a column of their paths as a filter compares them."""
        table = history.changed_files(self.index.location, old, new)
        texts = (fold(path.decode(errors="replace")) for path in table["path"].to_pylist())
        return table.append_column("text", pa.array(texts, pa.large_string()))

    def _left_out(self, version: int) -> list[history.LeftOut]:
        files = history.left_out(self.index.location, version)
        return sorted(files, key=lambda file: file.status != "failed")


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii([*map(str, parts)]).encode()).hexdigest()[:12]
