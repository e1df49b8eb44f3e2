"""`Index` is the public object for one version: it searches, browses and lists clusters."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from mngs_core.curation.browse import ImageDetails, ImageList, image_details, list_images
from mngs_core.curation.clusters import Cluster, Clusters
from mngs_core.search.gallery import Gallery, Row, Tile
from mngs_core.search.labels import FOLDER, labels_of
from mngs_core.search.searcher import Hit, Searcher

if TYPE_CHECKING:
    import dask.array

    from mngs_core.curation.audit import Findings
    from mngs_core.curation.facets import Facet
    from mngs_core.search.filters.fields import Fields
    from mngs_core.search.issues import IssueFinder


class Index(Searcher):
    """An immutable version of an index. It may be shared between threads."""

    @property
    def marks_revision(self) -> int:
        """A number that rises with each batch of marks, whichever process wrote it."""
        return self.collection.marks.revision

    def clusters(
        self, examples: int = 5, level: int | None = None, *, count: int | None = None
    ) -> list[Cluster]:
        """Return the clusters by number, each with its name and this many example images.

        `level` picks coarser or finer groups (see `cluster_levels`), and `count` cuts the tree
        into that many.
        """
        return Gallery(
            self._clusters.describe(examples, level, count), _cluster_rows, self.thumbnail
        )

    def cluster_labels(self, level: int | None = None, *, count: int | None = None) -> np.ndarray:
        """Return the cluster of each of `paths()`, among the groups that `clusters` would list."""
        if level is None and count is None:
            return super().cluster_labels()
        return self._clusters.labels(level, count)

    def cluster_levels(self) -> list[int]:
        """Return the number of clusters at each level, from level 0, the coarsest."""
        return self._clusters.level_sizes()

    @property
    def cluster_level(self) -> int:
        """The level of the index's own clusters, which searches, filters and exports name."""
        return self._clusters.default_level

    def audit(
        self, where: str | None = None, *, labels: str | None = None, duplicates: bool = True
    ) -> Findings:
        """Find faulty images, copies, wrong labels and outliers; see `audit.find_issues`."""
        from mngs_core.curation.audit import find_issues

        return find_issues(self, duplicates=duplicates, labels=labels, where=where)

    def component_examples(self) -> dict[int, str]:
        """Return the id of the most typical image of each Gaussian component."""
        rows = self._typical_first
        components = self.collection.contents["component"].to_numpy()[rows]
        numbers, first = np.unique(components, return_index=True)
        return dict(zip(numbers.tolist(), map(self.collection.id_of, rows[first]), strict=True))

    def images(
        self,
        where: str | None = None,
        cluster: int | None = None,
        component: int | None = None,
        level: int | None = None,
    ) -> ImageList:
        """List the images that pass a filter; files with equal bytes count once.

        Within a `cluster` or `component` the most typical come first. Otherwise they are
        ordered by id, which is a stable shuffle. `level` is that of the cluster.
        """
        grouped = cluster is not None or component is not None
        rows = self._typical_first if grouped else np.argsort(self.collection.ids[:, 0])
        passing = self.matches(where or "")
        if cluster is not None:
            passing &= self.cluster_labels(level) == cluster
        if component is not None:
            passing &= self.column("component").to_numpy() == component
        return list_images(self.collection, rows, passing)

    def facets(self, name: str, where: str | None = None) -> list[Facet]:
        """Count the files that pass a filter by ``folder``, ``label``, ``tag`` or ``date``."""
        from mngs_core.curation.facets import list_facets

        return list_facets(self.collection, self.filter_fields, name, self.matches(where or ""))

    @property
    def filter_fields(self) -> Fields:
        """The columns that filters compare with."""
        return self._filters.fields

    def entries(self, positions: np.ndarray) -> ImageList:
        """List the files at these positions of `paths()`, each with its id and cluster."""
        return ImageList(self.collection, positions)

    def details(self, id: str, max_files: int = 20) -> ImageDetails:
        """Return an image's size, properties and cluster, and up to `max_files` of its files."""
        return image_details(self.collection, self.collection.row_of(id), max_files)

    def preview(self, id: str, longest_side: int = 1024) -> bytes | None:
        """Return a JPEG made from the source file, or ``None`` if that is gone or slow to read."""
        from mngs_core.search.originals import read_preview

        return read_preview(self.collection, self.collection.row_of(id), longest_side)

    def column(self, name: str) -> pa.ChunkedArray:
        """Return a stored column, such as ``size`` or ``width``, for each of `paths()`."""
        collection = self.collection
        if name in collection.files.column_names:
            return collection.files[name]
        return collection.contents[name].take(collection.rows_of_files)

    def labels(self, column: str = FOLDER) -> tuple[np.ndarray, list[str]]:
        """Return a label's number for each of `paths()`, or -1 for none, and the labels' names."""
        return labels_of(self.collection.files, column)

    def table(self, *, vectors: str | None = None, duplicates: bool = True) -> pa.Table:
        """Return what a Parquet export holds, with a row for each of `paths()`."""
        from mngs_core.curation.export import best_vectors, find_issues, table_blocks

        findings, vectors = find_issues(self, duplicates=duplicates), vectors or best_vectors(self)
        return pa.concat_tables(table_blocks(self, findings, np.ones(len(self), bool), vectors))

    def features(self, view: str = "features") -> dask.array.Array:
        """Return all views side by side, one view or ``codes``, lazily, in the table's order."""
        from mngs_core.curation.export.arrays import lazy_features

        return lazy_features(self, view)

    def similarity(self) -> dask.array.Array:
        """Return the fused similarity of every two files (eq. 9), lazily, in the table's order."""
        from mngs_core.curation.export.arrays import lazy_similarity

        return lazy_similarity(self)

    def layout(self) -> dict[str, object]:
        """Place similar images in nearby cells of a grid, and return it as `/api/map` does."""
        from mngs_core.curation.layout import describe_layout
        from mngs_core.curation.layout_updates import current_layout

        return describe_layout(self.collection, current_layout(self))

    def holds(self, id: str) -> bool:
        """Tell whether exactly one indexed image has this id, or an id with this prefix."""
        return len(self.collection.rows_starting(id)) == 1

    @cached_property
    def _clusters(self) -> Clusters:
        return Clusters(self.collection)

    @cached_property
    def _typical_first(self) -> np.ndarray:
        return self._clusters.typical_first()

    def _issue_finder(self) -> IssueFinder:
        from mngs_core.curation.audit import Auditor

        return Auditor(self).flags_for_filter

    def _collapse(self, hits: list[Hit]) -> list[Hit]:
        from mngs_core.curation.duplicates import collapse

        return collapse(self, hits)


def _cluster_rows(clusters: list[Cluster]) -> list[Row]:
    return [
        (f"{one.title} ({one.size:,} files)", [Tile(e.id, e.path) for e in one.examples])
        for one in clusters
    ]
