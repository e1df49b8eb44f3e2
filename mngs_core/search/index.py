"""`Index`: one published version, open for searching."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Self

import numpy as np

from mngs_core.errors import UsageError
from mngs_core.models.kernel import normalize_weights
from mngs_core.search.clusters import Cluster, list_clusters
from mngs_core.search.collection import Collection
from mngs_core.search.query import Features, Query, describe
from mngs_core.search.rankings import DEFAULT_RANKING, RANKINGS, Ask, Ranked, Ranker
from mngs_core.settings import Settings
from mngs_core.store.manifest import Manifest
from mngs_core.store.storage import Storage, locate_index, open_storage
from mngs_core.store.versions import read_version


@dataclass(frozen=True)
class Hit:
    path: str
    id: str
    score: float
    """1 for the same picture; about 0 for two that have nothing in common."""
    cluster: int
    view_scores: dict[str, float]
    other_paths: tuple[str, ...]
    """Further files with the same bytes."""


class Index:
    """An immutable version of an index. It may be shared between threads."""

    def __init__(self, storage: Storage, manifest: Manifest) -> None:
        self.manifest = manifest
        self.collection = Collection(storage, manifest)
        self.views = tuple(view.name for view in manifest.views)

    @classmethod
    def open(cls, location: str | os.PathLike[str], version: int | None = None) -> Self:
        """Open a folder or an ``s3://`` address, at its newest version unless one is given."""
        storage = open_storage(location, cached=True)
        return cls(storage, read_version(storage, version))

    def __len__(self) -> int:
        """The number of indexed files."""
        return self.manifest.counts.images

    def __repr__(self) -> str:
        return f"Index({self.location!r}, version={self.version}, images={len(self)})"

    @property
    def location(self) -> str:
        return self.collection.storage.location

    @property
    def version(self) -> int:
        return self.manifest.version

    @property
    def settings(self) -> Settings:
        return self.manifest.settings

    @cached_property
    def ranker(self) -> Ranker:
        return Ranker(self.collection)

    def describe(self, query: Query) -> Features:
        """The views of a path, a file's bytes, a PIL image or an array, to search with later."""
        return describe(query, self.manifest)

    def describe_id(self, id: str) -> Features:
        """The stored views of an indexed image."""
        row = self.collection.row_of(id)
        values = self.collection.features(np.array([row]))[0].astype(np.float32)
        return Features(self.manifest.views, values, self.collection.id_of(row))

    def search(
        self,
        query: Query,
        k: int = 10,
        *,
        ranking: str | None = None,
        weights: Mapping[str, float] | None = None,
        mask: np.ndarray | None = None,
        exact: bool = False,
    ) -> list[Hit]:
        """The `k` best pictures for a query, best first; files with equal bytes are one hit.

        `weights` gives views their shares of the score. `mask` has a flag for each of `paths()`,
        and only flagged files are ranked. `exact` scores every picture instead of a shortlist.
        """
        if isinstance(k, bool) or not isinstance(k, Integral) or k < 1:
            raise UsageError(f"k must be a whole number of 1 or more, not {k!r}")
        rank = RANKINGS.get(ranking or DEFAULT_RANKING)
        if rank is None:
            raise UsageError(f"unknown ranking {ranking!r}; choose from {', '.join(RANKINGS)}")
        features = self.describe(query)
        selection = self.ranker.everything
        if mask is not None:
            mask = np.asarray(mask)
            if mask.dtype != bool or mask.shape != (len(self),):
                raise UsageError(f"a mask holds one boolean for each of the {len(self)} files")
            allowed = np.zeros(len(selection.allowed), bool)
            allowed[self.collection.rows_of_files[mask]] = True
            selection = self.ranker.shortlist.select(allowed)
        own = self.collection.find_row(features.id) if features.id else None
        count = min(int(k), selection.count)
        ask = Ask(features.values, count, selection, self._weights(weights), own, exact)
        return self._hits(rank(self.ranker, ask), mask, features.path) if count else []

    def search_by_id(self, id: str, k: int = 10, **options: object) -> list[Hit]:
        """`search` for an indexed image. Nothing is decoded, and its source may be offline."""
        return self.search(self.describe_id(id), k, **options)  # type: ignore[arg-type]

    def paths(self) -> list[str]:
        """The indexed files."""
        return [os.fsdecode(address) for address in self.collection.addresses.to_pylist()]

    def clusters(self, examples: int = 5) -> list[Cluster]:
        return list_clusters(self.collection, examples)

    def cluster_labels(self) -> np.ndarray:
        """The cluster of each of `paths()`."""
        return self.collection.clusters[self.collection.rows_of_files]

    def thumbnail(self, id: str) -> bytes:
        """A small JPEG of an indexed image."""
        return self.collection.thumbnail(self.collection.row_of(id))

    def _weights(self, given: Mapping[str, float] | None) -> np.ndarray:
        if given is None:
            return self.ranker.fusion.weights
        if unknown := sorted(set(given).difference(self.views)):
            raise UsageError(f"the index has no view {unknown[0]!r}, only {', '.join(self.views)}")
        shares = [given.get(name, 0) for name in self.views]
        return np.array(normalize_weights(shares, len(shares)), np.float32)

    def _hits(self, ranked: Ranked, mask: np.ndarray | None, asked: str | None) -> list[Hit]:
        collection, hits = self.collection, []
        asked = asked and locate_index(asked)
        columns = ranked.rows.tolist(), ranked.scores.tolist(), ranked.view_scores.tolist()
        for row, score, by_view in zip(*columns, strict=True):
            files = collection.files_of(row)
            files = files if mask is None else files[mask[files]]
            paths = [collection.path_of(file) for file in files.tolist()]
            paths.sort(key=lambda path: (path != asked, path))
            scores = dict(zip(self.views, by_view, strict=True))
            cluster = int(collection.clusters[row])
            hits.append(Hit(paths[0], collection.id_of(row), score, cluster, scores, (*paths[1:],)))
        return hits
