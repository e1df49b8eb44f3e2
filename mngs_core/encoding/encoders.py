"""Encoders map features to a code, a component and a cluster, for queries and images alike."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from mngs_core.models import neighbours
from mngs_core.models.lrntf import model as lrntf_model
from mngs_core.models.lrntf.inputs import image_rows
from mngs_core.models.mngs import first_order, kernel
from mngs_core.models.mngs.mixture import Mixture, mixture_from_arrays
from mngs_core.models.mngs.tree import ClusterTree
from mngs_core.store.manifest import Model
from mngs_core.store.samples import sample_features
from mngs_core.store.storage.base import Storage


class Encoder(ABC):
    """A stored model, loaded as far as it is used."""

    def __init__(self, storage: Storage, model: Model) -> None:
        self._storage, self._model = storage, model

    @cached_property
    def cluster_of(self) -> np.ndarray:
        """Each component's cluster."""
        return self._model.pieces["clusters"].array(self._storage, "cluster_of")

    @cached_property
    def tree(self) -> ClusterTree | None:
        """The tree over the components. The paper's model, LRNTF and format 1 have none."""
        stored = self._model.pieces.get("tree")
        return stored.fields(self._storage, ClusterTree) if stored else None

    @abstractmethod
    def encode(self, features: np.ndarray) -> np.ndarray:
        """Return the codes (n, D) of any features."""

    @abstractmethod
    def embed(self, codes: np.ndarray) -> np.ndarray:
        """Return the codes as points (n, d) of the space in which the components lie."""

    @abstractmethod
    def log_densities(self, codes: np.ndarray) -> np.ndarray:
        """Return the log density of each code under each component, (n, n_components)."""

    @abstractmethod
    def assign(self, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each code's component, and its log density there."""

    def _fit_blocks(self) -> list[np.ndarray]:
        return [sample_features(self._storage, block) for block in self._model.fit_set]


class MngsEncoder(Encoder):
    """Eq. 30 to 32, then the mixture."""

    def encode(self, features: np.ndarray) -> np.ndarray:
        if self._code_map is not None:
            return first_order.encode(self._kernel, features, self._code_map)
        projection = self._model.pieces["factors"].array(self._storage, "projection")
        return kernel.encode(self._kernel, features, self._prepared, projection)

    def embed(self, codes: np.ndarray) -> np.ndarray:
        return self._mixture.embed(codes)

    def log_densities(self, codes: np.ndarray) -> np.ndarray:
        return self._mixture.log_densities(codes)

    def assign(self, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._mixture.assign(codes)

    @cached_property
    def _kernel(self) -> kernel.Kernel:
        return self._model.pieces["kernel"].fields(self._storage, kernel.Kernel)

    @cached_property
    def _mixture(self) -> Mixture:
        return mixture_from_arrays(self._model.pieces["mixture"].arrays(self._storage))

    @cached_property
    def _code_map(self) -> np.ndarray | None:
        stored = self._model.pieces.get("code_map")
        return stored.array(self._storage, "values") if stored else None

    @cached_property
    def _prepared(self) -> list[np.ndarray | kernel.Prepared]:
        """The first blocks ready for products; past 16,000 rows that would cost too much memory."""
        blocks = self._fit_blocks()
        return [*(kernel.prepare(self._kernel, block) for block in blocks[:8]), *blocks[8:]]


class LrntfEncoder(Encoder):
    """LRNTF's `transform`, then the nearest of k-means' centres."""

    def encode(self, features: np.ndarray) -> np.ndarray:
        rows, count = image_rows(features), self._fitted.n_neighbours
        found, start = [], 0
        for block in self._fit_blocks():
            found.append(neighbours.nearest(rows, image_rows(block), count, start))
            start += len(block)
        return lrntf_model.transform(self._fitted, rows, neighbours.merge(found, count))

    def embed(self, codes: np.ndarray) -> np.ndarray:
        return lrntf_model.unit_rows(codes)

    def log_densities(self, codes: np.ndarray) -> np.ndarray:
        points, centres = self.embed(codes), self._fitted.centres
        return 2 * points @ centres.T - np.vecdot(centres, centres) - 1

    def assign(self, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        components = lrntf_model.predict(self._fitted, codes)
        own = np.take_along_axis(self.log_densities(codes), components[:, None], axis=1)
        return components, own[:, 0].astype(np.float32)

    @cached_property
    def _fitted(self) -> lrntf_model.LrntfModel:
        arrays = self._model.pieces["tensor"].arrays(self._storage)
        return lrntf_model.LrntfModel.from_arrays(arrays)


def open_encoder(storage: Storage, model: Model) -> Encoder:
    return (LrntfEncoder if "tensor" in model.pieces else MngsEncoder)(storage, model)
