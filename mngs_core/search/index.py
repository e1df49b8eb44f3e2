"""`Index`: one published version, open for searching."""

import math
import os
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral, Real
from typing import Any, Self

import numpy as np

from mngs_core.errors import UsageError
from mngs_core.models.weights import reweigh
from mngs_core.search.clusters import Cluster, list_clusters
from mngs_core.search.collection import Collection
from mngs_core.search.query import Features, Query, describe
from mngs_core.search.rankings import DEFAULT_RANKING, RANKINGS, Ask, Ranked, Ranker
from mngs_core.search.scopes import Scopes
from mngs_core.search.target import MAX_EXAMPLES, Target, make_target
from mngs_core.settings import Settings, parse_weights
from mngs_core.store.manifest import Manifest
from mngs_core.store.storage import Storage, locate_index, open_storage
from mngs_core.store.versions import read_version

ONE_EXAMPLE_RANKINGS = ("cluster", "paper")
# Float32 leaves the same picture this short of 1.
SCORE_ROUNDING = 1e-6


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

    @property
    def rankings(self) -> tuple[str, ...]:
        """The names that `search` takes as `ranking`, the default first."""
        return tuple(RANKINGS)

    @property
    def default_ranking(self) -> str:
        return DEFAULT_RANKING

    @property
    def weights(self) -> dict[str, float]:
        """Each view's share of the score, unless a search sets its own."""
        return dict(zip(self.views, self.ranker.fusion.weights.tolist(), strict=True))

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
        query: "Query | None" = None,
        k: int = 10,
        *,
        text: str | None = None,
        like: Iterable[Query] = (),
        unlike: Iterable[Query] = (),
        ranking: str | None = None,
        weights: Mapping[str, float] | str | None = None,
        where: str | None = None,
        mask: np.ndarray | None = None,
        min_score: float | None = None,
        collapse: bool = False,
        exact: bool = False,
    ) -> list[Hit]:
        """The `k` best pictures for a query, best first; files with equal bytes are one hit.

        `text` and `like` add to the query or stand for it, and `unlike` counts against a picture.
        `weights` gives views their shares of the score. Only files that pass `where`, and that are
        flagged in `mask` (one flag for each of `paths()`), are ranked. `collapse` folds edited
        copies into their best hit. `exact` scores every picture instead of a shortlist.
        """
        _check_numbers(k, min_score)
        rank = self._ranking(ranking)
        shares, scope = self._weights(weights), self._scopes.scope(where, mask)
        like = self._examples([*(() if query is None else (query,)), *_listed(like)])
        unlike = self._examples(_listed(unlike))
        target = self._target(shares, like, unlike, text)
        if ranking in ONE_EXAMPLE_RANKINGS and not target.single:
            raise UsageError(f"the {ranking} ranking takes one example picture and nothing else")
        own = self._row(like[0]) if target.single else None
        refused = {self._row(one) for one in unlike} - {self._row(one) for one in like} - {None}
        count, floor = int(k) + len(refused), -math.inf if min_score is None else min_score
        while True:
            count = min(count, scope.selection.count)
            if not count:
                return []
            ranked = rank(self.ranker, Ask(target, count, scope.selection, own, exact))
            hits = self._hits(ranked, floor, refused, scope.files, like[0].path if like else None)
            if not collapse:
                return hits[:k]
            from mngs_core.search import duplicates

            exhausted = count == scope.selection.count or len(hits) + len(refused) < count
            hits = duplicates.collapse(self, hits)
            # With a hit to spare, the copies of the last one have had their turn.
            if len(hits) > k or exhausted:
                return hits[:k]
            count = 2 * count + 4

    def rank(
        self,
        query: Query,
        k: int,
        *,
        ranking: str | None = None,
        mask: np.ndarray | None = None,
        exact: bool = False,
    ) -> Ranked:
        """`search` for one example, as rows of `collection`. No hit is built, so `k` may be all."""
        _check_numbers(k, None)
        features, selection = self.describe(query), self._scopes.scope(None, mask).selection
        target = self._target(self.ranker.fusion.weights, [features], [], None)
        ask = Ask(target, min(int(k), selection.count), selection, self._row(features), exact)
        return self._ranking(ranking)(self.ranker, ask)

    def search_by_id(self, id: str, k: int = 10, **options: Any) -> list[Hit]:
        """`search` for an indexed image. Nothing is decoded, and its source may be offline."""
        return self.search(self.describe_id(id), k, **options)

    def search_many(self, queries: Iterable[Query], k: int = 10, **options: Any) -> list[list[Hit]]:
        """`search` for each query, in order and with the same options."""
        for name in ("like", "unlike"):
            options[name] = self._examples(_listed(options.get(name, ())))
        return [self.search(query, k, **options) for query in _listed(queries)]

    def matches(self, where: str) -> np.ndarray:
        """Whether each of `paths()` passes a filter."""
        files = self._scopes.scope(where, None).files
        return np.ones(len(self), bool) if files is None else files.copy()

    def fields(self) -> list[str]:
        """The names that `where` knows."""
        return self._scopes.fields.names()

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

    @cached_property
    def _scopes(self) -> Scopes:
        return Scopes(self.collection, self.ranker.shortlist, self.ranker.everything)

    def _ranking(self, name: str | None) -> Callable[[Ranker, Ask], Ranked]:
        if rank := RANKINGS.get(name or self.default_ranking):
            return rank
        raise UsageError(f"unknown ranking {name!r}; choose from {', '.join(RANKINGS)}")

    def _weights(self, given: Mapping[str, float] | str | None) -> np.ndarray:
        if not given:
            return self.ranker.fusion.weights
        return reweigh(self.weights, parse_weights(given) if isinstance(given, str) else given)

    def _examples(self, queries: list[Query]) -> list[Features]:
        if len(queries) > MAX_EXAMPLES:
            raise UsageError(f"a search takes at most {MAX_EXAMPLES} examples of each kind")
        return [self.describe(query) for query in queries]

    def _row(self, features: Features) -> int | None:
        return self.collection.find_row(features.id) if features.id else None

    def _target(
        self, weights: np.ndarray, like: list[Features], unlike: list[Features], text: str | None
    ) -> Target:
        if text is not None and text.strip():
            raise UsageError("this index has no view that understands text")
        if not like:
            raise UsageError("give something to search for: an example picture, or text")
        return make_target(self.ranker.fusion, weights, like, unlike)

    def _hits(
        self,
        ranked: Ranked,
        floor: float,
        refused: Container[int | None],
        mask: np.ndarray | None,
        asked: str | None,
    ) -> list[Hit]:
        collection, hits = self.collection, []
        asked = asked and locate_index(asked)
        columns = ranked.rows.tolist(), ranked.scores.tolist(), ranked.view_scores.tolist()
        for row, score, by_view in zip(*columns, strict=True):
            if score < floor - SCORE_ROUNDING or row in refused:
                continue
            files = collection.files_of(row)
            files = files if mask is None else files[mask[files]]
            paths = [collection.path_of(file) for file in files.tolist()]
            paths.sort(key=lambda path: (path != asked, path))
            scores = dict(zip(self.views, by_view, strict=True))
            cluster = int(collection.clusters[row])
            hits.append(Hit(paths[0], collection.id_of(row), score, cluster, scores, (*paths[1:],)))
        return hits


def _listed(queries: Iterable[Query]) -> list[Query]:
    """A lone example stands for a list of one, not for its letters or its rows of pixels."""
    lone = isinstance(queries, str | bytes | bytearray | memoryview) or not isinstance(
        queries, Iterable
    )
    if lone or (
        isinstance(queries, np.ndarray) and queries.dtype.kind in "uifb" and queries.ndim < 4
    ):
        return [] if queries is None else [queries]
    return list(queries)


def _check_numbers(k: object, min_score: object) -> None:
    if isinstance(k, bool) or not isinstance(k, Integral) or k < 1:
        raise UsageError(f"k must be a whole number of 1 or more, not {k!r}")
    if min_score is not None and not (isinstance(min_score, Real) and -2 <= float(min_score) <= 1):
        raise UsageError(f"the minimum score must be a number from -2 to 1, not {min_score!r}")
