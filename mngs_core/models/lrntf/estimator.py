"""LRNTF as a scikit-learn estimator. The pipeline's plain functions are in `model.py`."""

from numbers import Integral, Real
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, check_random_state, validate_data

from mngs_core.errors import UsageError
from mngs_core.models import neighbours
from mngs_core.models.lrntf import model as lrntf_model
from mngs_core.models.lrntf import ntf
from mngs_core.models.lrntf.model import N_NEIGHBOURS, LrntfParams
from mngs_core.settings import Settings


class LRNTF(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):
    """Cluster aligned images by Laplacian regularised nonnegative tensor factorisation.

    A reconstruction of Wang et al. (2011), of which only the introduction was available.
    Images are nonnegative, (n, h, w) or (n, h, w, c), and each is scaled to unit length.
    Flattened ones, (n, n_pixels), get a free basis: that is GNMF.

    Parameters
    ----------
    n_components
        R, the length of a code. By default, the number of clusters.
    n_clusters
        C. By default sqrt(n / 2), up to 64; never more than the distinct images.
    random_state
        The seed of the initialisation and of k-means.
    n_neighbors
        The edges that each image chooses.
    graph_weight
        Lambda. With 0 and ``init="random"``, this is plain NTF.
    one_way_weight
        The weight of an edge that only one end chose, against 1 where both did.
    max_iter
        The number of steps; all are taken.
    init
        Whether the codes start from the graph's spectral clusters or at random.

    Attributes
    ----------
    labels_ : (n,)
        Each image's cluster; 0 is the largest.
    embedding_ : (n, n_components)
        The codes.
    components_ : (n_components, h, w[, c])
        The basis images, each of rank one.
    objective_ : (n_iter_,)
        J after each step. It never rises.
    model_
        The fitted `LrntfModel`.
    """

    def __init__(
        self,
        n_components: int | None = None,
        n_clusters: int | None = None,
        random_state: int | np.random.RandomState | None = 0,
        *,
        n_neighbors: int = N_NEIGHBOURS,
        graph_weight: float = LrntfParams.graph_weight,
        one_way_weight: float = LrntfParams.one_way_weight,
        max_iter: int = LrntfParams.n_steps,
        init: Literal["spectral", "random"] = LrntfParams.init,
    ) -> None:
        self.n_components = n_components
        self.n_clusters = n_clusters
        self.random_state = random_state
        self.n_neighbors = n_neighbors
        self.graph_weight = graph_weight
        self.one_way_weight = one_way_weight
        self.max_iter = max_iter
        self.init = init

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Factorise and cluster the images."""
        settings, params = self._settings(), self._params()
        images = self._checked(X, reset=True)
        rows, shape = lrntf_model.unit_rows(images), images.shape[1:]
        near = neighbours.nearest(rows, rows, self.n_neighbors + 1)
        self.model_, self.objective_ = lrntf_model.fit(rows, shape, near, settings, params)
        self.embedding_, self.n_iter_ = self.model_.codes, self.max_iter
        self.labels_ = lrntf_model.predict(self.model_, self.embedding_)
        self.components_ = ntf.basis_images(self.model_.bases).T.reshape(-1, *shape)
        self._rows, self._n_features_out = rows, self.model_.rank
        return self

    def fit_transform(self, X: ArrayLike, y: object = None) -> np.ndarray:
        """Fit, and return the codes."""
        return self.fit(X).embedding_.copy()

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Encode new images, from the bases and from their neighbours among the fitted ones."""
        return self._encode(X)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the cluster of each new image."""
        codes = self._encode(X)
        return lrntf_model.predict(self.model_, codes)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _encode(self, X: ArrayLike) -> np.ndarray:
        """Do what `transform` does, but return an array whatever `set_output` asks for."""
        check_is_fitted(self)
        images, shape = self._checked(X, reset=False), self.components_.shape[1:]
        if images.shape[1:] != shape:
            raise UsageError(
                f"the model was fitted on images of shape {shape}, not {images.shape[1:]}"
            )
        rows = lrntf_model.unit_rows(images)
        near = neighbours.nearest(rows, self._rows, self.model_.n_neighbours)
        return lrntf_model.transform(self.model_, rows, near)

    def _checked(self, X: ArrayLike, *, reset: bool) -> np.ndarray:
        try:
            return validate_data(self, X, reset=reset, allow_nd=True, ensure_non_negative=True)
        except ValueError as error:
            raise UsageError(
                f"give nonnegative images of one size, as (n, h, w) or (n, h, w, c): {error}"
            ) from None

    def _settings(self) -> Settings:
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31)
        sizes = {"rank": self.n_components, "clusters": self.n_clusters}
        return Settings().changed({**sizes, "seed": seed})

    def _params(self) -> LrntfParams:
        for name, least in ("n_neighbors", 1), ("max_iter", 0):
            value = getattr(self, name)
            if not isinstance(value, Integral) or int(value) < least:
                raise UsageError(f"{name} must be a whole number from {least}, not {value!r}")
        for name, most in ("graph_weight", 1e9), ("one_way_weight", 1):
            value = getattr(self, name)
            if not isinstance(value, Real) or not 0 <= float(value) <= most:
                raise UsageError(f"{name} must lie between 0 and {most:g}, not {value!r}")
        if self.init not in ("spectral", "random"):
            raise UsageError(f"init must be 'spectral' or 'random', not {self.init!r}")
        return LrntfParams(self.graph_weight, self.one_way_weight, self.max_iter, self.init)
