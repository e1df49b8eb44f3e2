"""The rankings: the orders in which contents can answer a query."""

from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

from mngs_core.search.ann.ivf import IVFIndex, RowFilter
from mngs_core.search.ann.knn_graph import KnnGraph
from mngs_core.search.ann.mapped_rows import FeatureRows
from mngs_core.search.collection import Collection
from mngs_core.search.query_vector import QueryVector
from mngs_core.search.ranking.exact import Ranked, Scorer
from mngs_core.search.ranking.manifold import rank_by_manifold

if TYPE_CHECKING:
    from mngs_core.encoding.encoders import Encoder

CACHED_CLUSTERS = 64


class Ranker:
    def __init__(self, collection: Collection) -> None:
        self.collection, manifest = collection, collection.manifest
        self.ivf = IVFIndex(collection.storage, manifest.model, manifest.parts)
        self.fusion = self.ivf.fusion
        self.features = FeatureRows(collection)
        self.everything = self.ivf.select(collection.live)
        self._inside = lru_cache(CACHED_CLUSTERS)(self._select_cluster)

    @cached_property
    def encoder(self) -> Encoder:
        from mngs_core.encoding.encoders import open_encoder

        return open_encoder(self.collection.storage, self.collection.manifest.model)

    @cached_property
    def graph(self) -> KnnGraph:
        return KnnGraph(
            self.collection.storage, self.collection.manifest.parts, self.collection.ids
        )

    def rank(
        self,
        name: str,
        query: QueryVector,
        row_filter: RowFilter,
        count: int,
        own_row: int | None,
        exact: bool,
    ) -> Ranked:
        """Return the best `count` rows that the filter allows, by the ranking of this name."""
        scorer = Scorer(self.features, self.ivf, query, own_row, exact)
        if not row_filter.count:
            return scorer.score(row_filter.rows)
        return _RANKINGS[name](self, scorer, row_filter, min(count, row_filter.count))

    def _manifold(self, scorer: Scorer, row_filter: RowFilter, count: int) -> Ranked:
        """Rank by diffusion over the neighbour graph. Text has no place in that graph."""
        if scorer.query.text:
            return self._fused(scorer, row_filter, count)
        return rank_by_manifold(scorer, self.graph, self.everything, row_filter, count)

    def _fused(self, scorer: Scorer, row_filter: RowFilter, count: int) -> Ranked:
        """Rank by eq. 30, centred: take candidates from the IVF index, and re-rank them."""
        return scorer.best(scorer.score(scorer.candidates(row_filter, max(count, 10))), count)

    def _cluster(self, scorer: Scorer, row_filter: RowFilter, count: int) -> Ranked:
        """Rank the query's cluster first, then the next ones, as the paper's abstract does."""
        from mngs_core.models.mngs.spectral import cluster_order

        codes = self.encoder.encode(scorer.query.values[:1])
        clusters = self.collection.clusters
        first = self.encoder.cluster_of[self.encoder.assign(codes)[0][0]]
        first = first if scorer.own_row is None else clusters[scorer.own_row]
        order = cluster_order(self.encoder.log_densities(codes)[0], self.encoder.cluster_of)
        found = []
        for number in [first, *order[order != first]]:
            found.append(self._fused(scorer, self._inside(row_filter, int(number)), count))
            if not (count := count - len(found[-1].rows)):
                break
        return Ranked.join(found)

    def _select_cluster(self, row_filter: RowFilter, number: int) -> RowFilter:
        return self.ivf.select(row_filter.allowed & (self.collection.clusters == number))

    def _paper(self, scorer: Scorer, row_filter: RowFilter, count: int) -> Ranked:
        """Rank by section 3.4, which orders a component's members regardless of the query."""
        from mngs_core.models.mngs.spectral import paper_order

        densities = self.encoder.log_densities(self.encoder.encode(scorer.query.values[:1]))[0]
        rows, contents = row_filter.rows, self.collection.contents
        components, own = (contents[name].to_numpy()[rows] for name in ("component", "log_density"))
        order = paper_order(densities, self.encoder.cluster_of, components, own, count)
        return scorer.score(rows[order])


_RANKINGS = {
    "manifold": Ranker._manifold,
    "fused": Ranker._fused,
    "cluster": Ranker._cluster,
    "paper": Ranker._paper,
}
