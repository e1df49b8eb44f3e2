"""`MNGS`: the whole method on arrays in memory, as a scikit-learn style estimator."""

import re
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClusterMixin, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted, check_random_state

from mngs_core.errors import UsageError
from mngs_core.models.mngs import first_order, fit, growth, kernel, nmf
from mngs_core.models.mngs.defaults import choose_sizes
from mngs_core.models.mngs.mixture import DirectionMixture
from mngs_core.models.mngs.spectral import paper_order
from mngs_core.settings import Settings

_DEFAULTS = Settings()
# The estimator's parameters that `Settings` knows by another name.
_RENAMED = {"rank": "n_components", "components": "n_gaussians", "clusters": "n_clusters"}
_SAME_NAME = ("graph_weight", "orthogonality_weight", "solver", "paper", "fit_size")


class MNGS(ClusterMixin, TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Multiview constrained NMF, a Gaussian mixture on its codes, and a merge of those.

    ``views`` is a list of (n_samples, width) matrices, or a single matrix. They are used as they
    come: histograms do better as their square roots, which is how an index holds them.

    Parameters
    ----------
    n_components, n_gaussians, n_clusters
        D, K and C; ``None`` chooses from the data.
    view_weights
        Each view's share of eq. 9; equal by default.
    graph_weight, orthogonality_weight
        Alpha and beta of eq. 13.
    solver
        ``"fast"``, or ``"multiplicative"`` for eq. 18 and 19.
    paper
        Follow the paper wherever the defaults depart from it, its solver included.
    fit_size
        The model is fitted on at most this many samples, drawn at random (or ``"all"``). The
        others are coded by eq. 32.
    random_state
        A seed, a ``RandomState`` or ``None``.

    Attributes
    ----------
    labels_, codes_, gaussian_labels_, log_densities_
        Each sample's cluster, code, Gaussian, and log density in that Gaussian.
    n_clusters_, cluster_of_
        The number of clusters, and each Gaussian's cluster.
    fit_rows_, kernel_, factors_, mixture_, tree_
        The samples that S was built on, and the results of the stages. ``tree_.cut(C)`` gives
        each Gaussian's group among C; under ``paper`` there is no tree.
    code_map_
        Eq. 30 and 32 as one matrix, if the kernel was taken to first order; else ``None``.
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        n_clusters: int | None = None,
        n_gaussians: int | None = None,
        view_weights: Sequence[float] | None = None,
        graph_weight: float = _DEFAULTS.graph_weight,
        orthogonality_weight: float = _DEFAULTS.orthogonality_weight,
        solver: str = _DEFAULTS.solver,
        paper: bool = False,
        fit_size: int | str = _DEFAULTS.fit_size,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.n_components = n_components
        self.n_clusters = n_clusters
        self.n_gaussians = n_gaussians
        self.view_weights = view_weights
        self.graph_weight = graph_weight
        self.orthogonality_weight = orthogonality_weight
        self.solver = solver
        self.paper = paper
        self.fit_size = fit_size
        self.random_state = random_state

    def fit(self, views: Sequence[ArrayLike] | np.ndarray, y: Any = None) -> Self:
        """Run every stage. ``y`` is ignored."""
        features, widths = _side_by_side(views)
        n = len(features)
        try:
            settings = self._settings()
            size = n if settings.fit_size == "all" else min(n, settings.fit_size)
            choose_sizes(size, settings)
        except UsageError as error:
            raise _in_own_words(error) from None
        rows = np.sort(np.random.default_rng(settings.seed).permutation(n)[:size])
        fitted = features if size == n else features[rows]

        self.fit_rows_ = rows
        self.kernel_ = kernel.fit_kernel(fitted, widths, settings.seed, self.view_weights)
        self.factors_ = self._factorize(fitted, settings)
        codes = self.factors_.codes
        self.mixture_, graph = fit.mix(codes, self.factors_.basis, settings)
        self.cluster_of_, self.tree_ = fit.merge(self.mixture_, graph, settings)

        others = np.setdiff1d(np.arange(n), rows)
        self.codes_ = np.empty((n, codes.shape[1]), np.float32)
        self.codes_[rows], self.codes_[others] = codes, self._encode(features[others])
        if growth.may_grow(settings):
            self._add_rare_subjects()
        self.n_clusters_ = int(self.cluster_of_.max()) + 1
        self.gaussian_labels_, self.log_densities_ = self.mixture_.assign(self.codes_)
        self.labels_ = self.cluster_of_[self.gaussian_labels_]
        return self

    def transform(self, views: Sequence[ArrayLike] | np.ndarray) -> np.ndarray:
        """Return the codes of any samples, (n_samples, D), by eq. 30 to 32."""
        check_is_fitted(self, "labels_")
        features, widths = _side_by_side(views)
        if widths != self.kernel_.widths:
            raise UsageError(f"the views have widths {widths}; fit saw {self.kernel_.widths}")
        return self._encode(features)

    def predict(self, views: Sequence[ArrayLike] | np.ndarray) -> np.ndarray:
        """Return the clusters of any samples."""
        codes = self.transform(views)
        return self.cluster_of_[self.mixture_.assign(codes)[0]]

    def rank(self, views: Sequence[ArrayLike] | np.ndarray) -> np.ndarray:
        """Order the fitted samples for each query, best first, as section 3.4 does."""
        codes = self.transform(views)
        return np.stack(
            [
                paper_order(query, self.cluster_of_, self.gaussian_labels_, self.log_densities_)
                for query in self.mixture_.log_densities(codes)
            ]
        )

    def _settings(self) -> Settings:
        seed = self.random_state
        if seed is None or isinstance(seed, np.random.RandomState):
            seed = int(check_random_state(seed).randint(2**31 - 1))
        changes = {key: getattr(self, name) for key, name in _RENAMED.items()}
        changes |= {name: getattr(self, name) for name in _SAME_NAME}
        return _DEFAULTS.changed({**changes, "seed": seed})

    def _factorize(self, fitted: np.ndarray, settings: Settings) -> nmf.FittedFactors:
        self.code_map_: np.ndarray | None = None
        if first_order.applies(first_order.expanded_width(self.kernel_), len(fitted), settings):
            rows = first_order.expand(self.kernel_, fitted)
            factors, self.code_map_ = first_order.fit_factors(self.kernel_, rows, settings)
            return factors
        self._fitted = kernel.prepare(self.kernel_, fitted)
        block = kernel.similarity_block(self.kernel_, self._fitted)
        S, graph = block.values, None
        if nmf.needs_graph(settings):
            weights = kernel.graph_weights(self.kernel_, block.row_sums)
            graph = kernel.graph_block(self.kernel_, weights, self._fitted)
        degrees = kernel.graph_degrees(self.kernel_, block.row_sums)
        return nmf.fit_factors(S, degrees, settings, graph=graph, squared_norm=block.squared_norm)

    def _add_rare_subjects(self) -> None:
        if self.tree_ and isinstance(self.mixture_, DirectionMixture):
            misfits = self.codes_[growth.find_misfits(self.mixture_, self.codes_)]
            fitted = growth.Clustering(self.mixture_, self.tree_, self.cluster_of_)
            grown = growth.grow(fitted, misfits, np.ones(len(misfits), bool))
            self.mixture_, self.tree_, self.cluster_of_ = (
                grown.mixture,
                grown.tree,
                grown.cluster_of,
            )

    def _encode(self, features: np.ndarray) -> np.ndarray:
        if self.code_map_ is not None:
            return first_order.encode(self.kernel_, features, self.code_map_)
        return kernel.encode(self.kernel_, features, [self._fitted], self.factors_.projection)


def _side_by_side(views: Sequence[ArrayLike] | np.ndarray) -> tuple[np.ndarray, tuple[int, ...]]:
    several = isinstance(views, list | tuple) or getattr(views, "ndim", None) == 3
    matrices = []
    for number, view in enumerate(views if several else [views]):
        try:
            matrices.append(check_array(view, dtype=np.float32))
        except (TypeError, ValueError) as error:
            reason = str(error).splitlines()[0].rstrip(":.")
            raise UsageError(
                f"view {number} must be a dense, finite (n_samples, width) matrix: {reason}"
            ) from None
    if not matrices:
        raise UsageError("give at least one view")
    lengths = [len(matrix) for matrix in matrices]
    if len(set(lengths)) > 1:
        raise UsageError(f"every view needs one row a sample, but they have {lengths} rows")
    return np.hstack(matrices), tuple(matrix.shape[1] for matrix in matrices)


def _in_own_words(error: UsageError) -> UsageError:
    message = str(error).replace("images", "samples")
    for key, name in {**_RENAMED, "seed": "random_state"}.items():
        message = re.sub(rf"\b{key}\b", name, message)
    return UsageError(message)
