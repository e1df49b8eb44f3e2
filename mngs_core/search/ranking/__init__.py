"""The orders in which contents can answer a query."""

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

CLUSTERS_REMEMBERED = 64


class Ranker:
    def __init__(self, collection: Collection) -> None:
        self.collection, manifest = collection, collection.manifest
        self.ivf = IVFIndex(collection.storage, manifest.model, manifest.parts)
        self.fusion = self.ivf.fusion
        self.features = FeatureRows(collection)
        self.everything = self.ivf.select(collection.live)
        self._inside = lru_cache(CLUSTERS_REMEMBERED)(self._select_cluster)

    @cached_property
    def encoder(self) -> "Encoder":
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
        target: QueryVector,
        selection: RowFilter,
        count: int,
        own_row: int | None,
        exact: bool,
    ) -> Ranked:
        """The best `count` rows of a selection, or all of them, by the ranking of this name."""
        scorer = Scorer(self.features, self.ivf, target, own_row, exact)
        if not selection.count:
            return scorer.score(selection.rows)
        return getattr(self, f"_{name}")(scorer, selection, min(count, selection.count))

    def _manifold(self, scorer: Scorer, selection: RowFilter, count: int) -> Ranked:
        """Diffusion over the neighbour graph, which knows images and no words."""
        if scorer.target.words:
            return self._fused(scorer, selection, count)
        return rank_by_manifold(scorer, self.graph, self.everything, selection, count)

    def _fused(self, scorer: Scorer, selection: RowFilter, count: int) -> Ranked:
        """Eq. 30, centred: shortlist, then score exactly."""
        return scorer.best(scorer.score(scorer.candidates(selection, max(count, 10))), count)

    def _cluster(self, scorer: Scorer, selection: RowFilter, count: int) -> Ranked:
        """The paper's abstract: the nearest inside the query's cluster, then the next clusters."""
        from mngs_core.models.mngs.spectral import cluster_order

        codes = self.encoder.encode(scorer.target.values[:1])
        clusters = self.collection.clusters
        first = self.encoder.cluster_of[self.encoder.assign(codes)[0][0]]
        first = first if scorer.own_row is None else clusters[scorer.own_row]
        order = cluster_order(self.encoder.log_densities(codes)[0], self.encoder.cluster_of)
        found = []
        for number in [first, *order[order != first]]:
            found.append(self._fused(scorer, self._inside(selection, int(number)), count))
            if not (count := count - len(found[-1].rows)):
                break
        return Ranked.join(found)

    def _select_cluster(self, selection: RowFilter, number: int) -> RowFilter:
        return self.ivf.select(selection.allowed & (self.collection.clusters == number))

    def _paper(self, scorer: Scorer, selection: RowFilter, count: int) -> Ranked:
        """Section 3.4, which orders a component's members without looking at the query."""
        from mngs_core.models.mngs.spectral import paper_order

        densities = self.encoder.log_densities(self.encoder.encode(scorer.target.values[:1]))[0]
        rows, contents = selection.rows, self.collection.contents
        components, own = (contents[name].to_numpy()[rows] for name in ("component", "log_density"))
        order = paper_order(densities, self.encoder.cluster_of, components, own, count)
        return scorer.score(rows[order])
