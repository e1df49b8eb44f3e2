"""The rankings: the orders in which contents can answer a query."""

from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

import numpy as np

from mngs_core.search.ann.ivf import RowFilter
from mngs_core.search.collection import Collection
from mngs_core.search.query_vector import QueryVector
from mngs_core.search.ranking.exact import Ranked, Scorer, SearchData
from mngs_core.search.ranking.manifold import rank_by_manifold
from mngs_core.search.ranking.to_hits import HitMaker

if TYPE_CHECKING:
    from mngs_core.encoding.encoders import Encoder

CACHED_CLUSTERS = 64


class Ranker(SearchData):
    def __init__(self, collection: Collection) -> None:
        super().__init__(collection)
        self._inside = lru_cache(CACHED_CLUSTERS)(self._select_cluster)

    @cached_property
    def encoder(self) -> Encoder:
        from mngs_core.encoding.encoders import open_encoder

        return open_encoder(self.collection.storage, self.collection.manifest.model)

    @cached_property
    def hits(self) -> HitMaker:
        return HitMaker(self.collection)

    def rank(
        self,
        name: str,
        query: QueryVector,
        row_filter: RowFilter,
        count: int,
        own_rows: np.ndarray,
        exact: bool,
    ) -> Ranked:
        """Return each query's best `count` rows that the filter allows, by the named ranking."""
        scorer = Scorer(self, query, own_rows, exact)
        if not row_filter.count:
            return scorer.score(scorer.all_of(row_filter))
        return _RANKINGS[name](self, scorer, row_filter, min(count, row_filter.count))

    def _manifold(self, scorer: Scorer, row_filter: RowFilter, count: int) -> Ranked:
        """Rank by diffusion over the neighbour graph. Text has no place in that graph."""
        if scorer.query.text:
            return self._fused(scorer, row_filter, count)
        return rank_by_manifold(scorer, row_filter, count)

    def _fused(self, scorer: Scorer, row_filter: RowFilter, count: int) -> Ranked:
        """Rank by eq. 30, centred: take candidates from the IVF index, and re-rank them."""
        candidates = scorer.candidates(row_filter, max(count, 10))
        # Among all rows, the query's own does not come first, and might be abandoned.
        hits = count if candidates.shape[1] < row_filter.count else 0
        return scorer.best(scorer.score(candidates, hits), count)

    def _cluster(self, scorer: Scorer, row_filter: RowFilter, count: int) -> Ranked:
        """Rank the query's cluster first, then the next ones, as the paper's abstract does."""
        from mngs_core.models.mngs.spectral import cluster_order

        codes = self.encoder.encode(scorer.query.values[0])
        clusters = self.collection.clusters
        first = self.encoder.cluster_of[self.encoder.assign(codes)[0][0]]
        first = first if scorer.own_rows[0] < 0 else clusters[scorer.own_rows[0]]
        order = cluster_order(self.encoder.log_densities(codes)[0], self.encoder.cluster_of)
        found = []
        for number in [first, *order[order != first]]:
            inside = self._inside(row_filter, int(number))
            found.append(self._fused(scorer, inside, min(count, inside.count)))
            if (count := count - inside.count) <= 0:
                break
        return Ranked.join(found)

    def _select_cluster(self, row_filter: RowFilter, number: int) -> RowFilter:
        return self.ivf.select(row_filter.allowed & (self.collection.clusters == number))

    def _paper(self, scorer: Scorer, row_filter: RowFilter, count: int) -> Ranked:
        """Rank by section 3.4, which orders a component's members regardless of the query."""
        from mngs_core.models.mngs.spectral import paper_order

        densities = self.encoder.log_densities(self.encoder.encode(scorer.query.values[0]))[0]
        rows, contents = row_filter.rows, self.collection.contents
        components, own = (contents[name].to_numpy()[rows] for name in ("component", "log_density"))
        order = paper_order(densities, self.encoder.cluster_of, components, own, count)
        return scorer.score(rows[order][None])


_RANKINGS = {
    "manifold": Ranker._manifold,
    "fused": Ranker._fused,
    "cluster": Ranker._cluster,
    "paper": Ranker._paper,
}
