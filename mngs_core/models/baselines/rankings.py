"""MNGS's `fused` and `cluster` rankings as retrievers. `MNGS.rank` is its `paper` ranking."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mngs_core.models.baselines.base import Views, nearest_first
from mngs_core.models.mngs.estimator import MNGS
from mngs_core.models.mngs.fusion import fit_fusion
from mngs_core.models.mngs.kernel import fit_kernel
from mngs_core.models.mngs.spectral import cluster_order


@dataclass
class FusedRanking:
    """Ranks by the fused kernel alone. Without centring, that is eq. 30."""

    seed: int = 0
    centred: bool = True

    def fit(self, views: Views) -> Self:
        features, widths = np.hstack(views), tuple(view.shape[1] for view in views)
        kernel = fit_kernel(features, widths, self.seed)
        bandwidths, weights = np.array(kernel.bandwidths), np.array(kernel.weights)
        self._fusion = fit_fusion(features, widths, bandwidths, weights, centred=self.centred)
        self._placed = self._fusion.place(features)
        return self

    def rank(self, views: Views) -> np.ndarray:
        scores = self._fusion.placed_scores(self._fusion.place(np.hstack(views)), self._placed)
        return nearest_first(-scores, self.seed)


@dataclass
class ClusterRanking:
    """The query's cluster first, then the next likeliest; within each, as `within` ranks."""

    model: MNGS
    within: FusedRanking

    def fit(self, views: Views) -> Self:
        self.model.fit(views)
        self.within.fit(views)
        return self

    def rank(self, views: Views) -> np.ndarray:
        model, orders = self.model, self.within.rank(views)
        densities = model.mixture_.log_densities(model.transform(views))
        for order, query in zip(orders, densities, strict=True):
            positions = np.argsort(cluster_order(query, model.cluster_of_))
            order[:] = order[np.argsort(positions[model.labels_[order]], kind="stable")]
        return orders
