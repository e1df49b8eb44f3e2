"""Search one published version. `mngs_core.index.Index` adds curation to it."""

import itertools
import math
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from functools import cached_property
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from mngs_core.errors import UsageError
from mngs_core.models.mngs.weights import reweigh
from mngs_core.search.collection import Collection
from mngs_core.search.gallery import Gallery
from mngs_core.search.hits import Hit, gallery_rows
from mngs_core.search.query import Decoder, Features, Query, describe, describe_text
from mngs_core.search.query_vector import (
    MAX_EXAMPLES,
    QueryVector,
    TextEmbedding,
    make_batch,
    make_query_vector,
)
from mngs_core.settings import Settings, parse_weights
from mngs_core.store.manifest import Manifest
from mngs_core.store.storage import open_storage
from mngs_core.store.storage.base import Location, Storage
from mngs_core.store.versions import read_version

if TYPE_CHECKING:
    from mngs_core.search.filters.cache import FilterCache, FilterResult
    from mngs_core.search.issues import IssueFinder
    from mngs_core.search.ranking import Ranker
    from mngs_core.search.ranking.exact import Ranked

# The first is the default.
RANKINGS = ("manifold", "fused", "cluster", "paper")
ONE_EXAMPLE_RANKINGS = ("cluster", "paper")
# Float32 leaves the same image this short of 1.
SCORE_ROUNDING = 1e-6
# Two decodings of one image, whole and at a reduced scale, score at least this.
SAME_IMAGE_SCORE = 0.97
# So many spread Python's time for a call of the kernels, and still share the work out evenly.
HITS_PER_BATCH = 500
_NONE = ()
_BATCH_OPTIONS = {"ranking", "where", "mask", "min_score"}


class Searcher(ABC):
    """The search methods of an immutable version. It may be shared between threads."""

    def __init__(self, storage: Storage, manifest: Manifest) -> None:
        self.manifest = manifest
        self.collection = Collection(storage, manifest)
        self.views = tuple(view.name for view in manifest.views)

    @classmethod
    def open(cls, location: Location, version: int | None = None) -> Self:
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
        return RANKINGS

    @property
    def default_ranking(self) -> str:
        return RANKINGS[0]

    @property
    def weights(self) -> dict[str, float]:
        """Each view's share of the score, unless a search sets its own."""
        return dict(zip(self.views, self.ranker.fusion.weights.tolist(), strict=True))

    @cached_property
    def ranker(self) -> Ranker:
        from mngs_core.search.ranking import Ranker

        return Ranker(self.collection)

    def describe(self, query: Query, *, decoder: Decoder | None = None) -> Features:
        """Compute the views of a path, a file, bytes, a PIL image or an array, to search with."""
        return describe(query, self.manifest, self.collection.storage, self._stored, decoder)

    def describe_id(self, id: str) -> Features:
        """Return the stored views of an indexed image."""
        row = self.collection.row_of(id)
        values = self.collection.features(np.array([row]))[0].astype(np.float32)
        views, distillation = self.manifest.views, self.manifest.distillation
        return Features(views, values, self.collection.id_of(row), distillation=distillation)

    def search(
        self,
        query: Query | None = None,
        k: int = 10,
        *,
        text: str | None = None,
        like: Iterable[Query] = _NONE,
        unlike: Iterable[Query] = _NONE,
        ranking: str | None = None,
        weights: Mapping[str, float] | str | None = None,
        where: str | None = None,
        mask: np.ndarray | None = None,
        min_score: float | None = None,
        collapse: bool = False,
        exact: bool = False,
    ) -> list[Hit]:
        """Return the `k` best images for a query, best first; files with equal bytes are one hit.

        `text` and `like` add to the query or stand for it, and `unlike` counts against an image.
        `weights` gives views their shares of the score. Only files that pass `where`, and that are
        flagged in `mask` (one flag for each of `paths()`), are ranked. `collapse` folds edited
        copies into their best hit. `exact` scores every image, without the IVF index.
        """
        _check_numbers(k, min_score)
        ranking, passing = self._ranking(ranking), self._filters.apply(where, mask)
        is_plain = like is unlike is _NONE and text is weights is None and not collapse
        if is_plain and query is not None:
            [hits] = self._search_alike(
                [self.describe(query)], k, ranking, passing, min_score, exact
            )
            return hits
        shares = self._weights(weights)
        like = self._examples(_listed(like) if query is None else [query, *_listed(like)])
        unlike = self._examples(_listed(unlike))
        query_vector = self._query_vector(shares, like, unlike, text)
        if ranking in ONE_EXAMPLE_RANKINGS and not query_vector.single:
            raise UsageError(f"the {ranking} ranking takes one example image and nothing else")
        own = self._own_rows(like) if query_vector.single else np.full(1, -1, np.int32)
        refused = {self._same_image(one) for one in unlike} - {None}
        count, asked = int(k) + len(refused), [like[0].path if like else None]
        while True:
            count = 2 * count + 4 if collapse else count
            ranked = self.ranker.rank(ranking, query_vector, passing.row_filter, count, own, exact)
            hits = _at_least(self.ranker.hits.make(ranked, passing.files, asked)[0], min_score)
            hits = [hit for hit in hits if hit.id not in refused] if refused else hits
            if not collapse:
                break
            exhausted = count >= passing.row_filter.count or len(hits) + len(refused) < count
            hits = self._collapse(hits)
            # With a hit to spare, the copies of the last one have had their turn.
            if len(hits) > k or exhausted:
                break
        return Gallery(hits[:k], gallery_rows, self.thumbnail)

    def rank(
        self,
        query: Query,
        k: int,
        *,
        ranking: str | None = None,
        mask: np.ndarray | None = None,
        exact: bool = False,
    ) -> Ranked:
        """Search for one example, and return rows of `collection`. `k` may be as large as all."""
        _check_numbers(k, None)
        features, row_filter = self.describe(query), self._filters.apply(None, mask).row_filter
        query_vector = self._query_vector(self.ranker.fusion.weights, [features], [], None)
        name, own = self._ranking(ranking), self._own_rows([features])
        ranked = self.ranker.rank(name, query_vector, row_filter, int(k), own, exact)
        return ranked._replace(rows=ranked.rows[0], table=ranked.table[0])

    def search_by_id(self, id: str, k: int = 10, **options: Any) -> list[Hit]:
        """Search for an indexed image. Nothing is decoded, and its source may be offline."""
        return self.search(self.describe_id(id), k, **options)

    def search_many(
        self, queries: Iterable[Query], k: int = 10, *, threads: int | None = None, **options: Any
    ) -> list[list[Hit]]:
        """Search for each query, in order and with the same options, by default on all cores."""
        from concurrent.futures import ThreadPoolExecutor

        _check_numbers(k, options.get("min_score"))
        if threads is not None and not (isinstance(threads, Integral) and threads > 0):
            raise UsageError(f"threads must be a whole number of 1 or more, not {threads!r}")
        for name in ("like", "unlike"):
            if examples := _listed(options.pop(name, ())):
                options[name] = self._examples(examples)
        queries, threads = _listed(queries), threads or os.process_cpu_count() or 1
        size = max(min(math.ceil(len(queries) / threads), HITS_PER_BATCH // k), 1)
        batches = itertools.batched(queries, size, strict=False)
        self.ranker  # noqa: B018 (made once, before the threads ask for it)
        with ThreadPoolExecutor(threads) as pool:
            found = pool.map(lambda batch: self._search_batch(batch, k, options), batches)
            return [hits for batch in found for hits in batch]

    def matches(self, where: str) -> np.ndarray:
        """Return whether each of `paths()` passes a filter."""
        files = self._filters.apply(where, None).files
        return np.ones(len(self), bool) if files is None else files.copy()

    def filter_hints(self, where: str) -> list[str]:
        """Return "did you mean" for each folder or text in a filter that no file has."""
        from mngs_core.search.filters.hints import filter_hints

        return filter_hints(self._filters.fields, where) if where.strip() else []

    def fields(self) -> list[str]:
        """Return the names that `where` knows."""
        return self._filters.fields.names()

    def metadata_keys(self) -> list[str]:
        """Return the columns of the files' metadata."""
        return self._filters.fields.metadata_keys

    def paths(self) -> list[str]:
        """Return the paths of the indexed files."""
        return [os.fsdecode(address) for address in self.collection.addresses.to_pylist()]

    def cluster_labels(self) -> np.ndarray:
        """Return the cluster of each of `paths()`."""
        return self.collection.clusters[self.collection.rows_of_files]

    def thumbnail(self, id: str) -> bytes:
        """Return a small JPEG of an indexed image."""
        return self.collection.thumbnail(self.collection.row_of(id))

    @abstractmethod
    def _collapse(self, hits: list[Hit]) -> list[Hit]:
        """Return the hits that are no copy of a better hit."""

    @abstractmethod
    def _issue_finder(self) -> IssueFinder:
        """Return what finds the audit's issues for one condition of a filter."""

    @cached_property
    def _filters(self) -> FilterCache:
        from mngs_core.search.filters.cache import FilterCache

        return FilterCache(
            self.collection, self.ranker.ivf, self.ranker.everything, self._issue_finder
        )

    def _search_batch(
        self, queries: Iterable[Query], k: int, options: dict[str, Any]
    ) -> list[list[Hit]]:
        """Answer queries in one call of each kernel, or one by one if their options need that."""
        examples = [None if query is None else self.describe(query) for query in queries]
        whole = [one for one in examples if one and not one.only]
        ranking = self._ranking(options.get("ranking"))
        if (
            len(whole) < len(examples)
            or options.keys() - _BATCH_OPTIONS
            or ranking in ONE_EXAMPLE_RANKINGS
        ):
            return [self.search(one, k, **options) for one in examples]
        passing = self._filters.apply(options.get("where"), options.get("mask"))
        return self._search_alike(whole, k, ranking, passing, options.get("min_score"), False)

    def _search_alike(
        self,
        examples: list[Features],
        k: int,
        ranking: str,
        passing: FilterResult,
        min_score: float | None,
        exact: bool,
    ) -> list[list[Hit]]:
        """Answer queries of one example each, which hold the same views."""
        ranker, own = self.ranker, self._own_rows(examples)
        batch = make_batch(ranker.fusion, ranker.fusion.weights, examples)
        ranked = ranker.rank(ranking, batch, passing.row_filter, int(k), own, exact)
        found = ranker.hits.make(ranked, passing.files, [one.path for one in examples])
        return [Gallery(_at_least(hits, min_score), gallery_rows, self.thumbnail) for hits in found]

    def _ranking(self, name: str | None) -> str:
        if name and name not in RANKINGS:
            raise UsageError(f"unknown ranking {name!r}; choose from {', '.join(RANKINGS)}")
        return name or self.default_ranking

    def _weights(self, given: Mapping[str, float] | str | None) -> np.ndarray:
        if given is not None and not isinstance(given, str | Mapping):
            raise UsageError('weights take names and numbers, as in {"color": 3}')
        if not given:
            return self.ranker.fusion.weights
        return reweigh(self.weights, parse_weights(given) if isinstance(given, str) else given)

    def _examples(self, queries: list[Query]) -> list[Features]:
        if len(queries) > MAX_EXAMPLES:
            raise UsageError(f"a search takes at most {MAX_EXAMPLES} examples of each kind")
        return [self.describe(query) for query in queries]

    def _own_rows(self, examples: list[Features]) -> np.ndarray:
        """Return the row of the content with each example's bytes, or -1."""
        rows = [self.collection.find_row(one.id) if one.id else None for one in examples]
        return np.array([-1 if row is None else row for row in rows], np.int32)

    def _same_image(self, features: Features) -> str | None:
        """Return the id of an example, even if it was given as pixels or saved again."""
        if (row := self._own_rows([features])[0]) < 0:
            best = self.rank(features, 1, ranking="fused")
            if not (len(best.rows) and best.scores[0] >= SAME_IMAGE_SCORE):
                return None
            row = best.rows[0]
        return self.collection.id_of(row)

    def _stored(self, id: str) -> np.ndarray | None:
        row = self.collection.find_row(id)
        return None if row is None else self.collection.features(np.array([row]))[0]

    def _query_vector(
        self, weights: np.ndarray, like: list[Features], unlike: list[Features], text: str | None
    ) -> QueryVector:
        if text is not None and not isinstance(text, str):
            raise UsageError(f"text takes words, not {type(text).__name__}")
        if not (text and text.strip()):
            if not like:
                raise UsageError("give something to search for: an example image, or text")
            return make_query_vector(self.ranker.fusion, weights, like, unlike)
        described = describe_text(text, self.manifest)
        [view], sample = described.only, None
        if like or unlike:
            sample = self.manifest.model.pieces["probes"].array(self.collection.storage, "features")
        embedding = TextEmbedding(self.views.index(view), described[view])
        return make_query_vector(self.ranker.fusion, weights, like, unlike, embedding, sample)


def _at_least(hits: list[Hit], score: float | None) -> list[Hit]:
    return hits if score is None else [hit for hit in hits if hit.score >= score - SCORE_ROUNDING]


def _listed(queries: Any) -> list[Query]:
    """Return the examples as a list. A lone one is not split into its letters, lines or rows."""
    if queries is None or isinstance(queries, list | tuple):
        return list(queries or ())
    whole = isinstance(queries, str | bytes | bytearray | memoryview) or hasattr(queries, "read")
    lone = whole or not isinstance(queries, Iterable)
    if isinstance(queries, np.ndarray):
        lone = queries.dtype.kind in "uifb" and queries.ndim < 4
    return [queries] if lone else list(queries)


def _check_numbers(k: object, min_score: object) -> None:
    if isinstance(k, bool) or not isinstance(k, (int, Integral)) or k < 1:
        raise UsageError(f"k must be a whole number of 1 or more, not {k!r}")
    if min_score is not None and not (isinstance(min_score, Real) and -2 <= float(min_score) <= 1):
        raise UsageError(f"the minimum score must be a number from -2 to 1, not {min_score!r}")
