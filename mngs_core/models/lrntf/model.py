"""Fit and apply LRNTF, as plain functions for the pipeline and the estimator.

Images are the rows that `unit_rows` makes. `fit` reads them twice a step, as ``rows @ P`` and
``rows.T @ C``, so they may be stored in blocks. The model holds the fit set's codes, in its order,
but not its images. A copy of a fitted image gets exactly that image's code and cluster. Only `fit`
imports more than NumPy. The method is reconstructed from the introduction of Wang et al. (2011):
see docs/reference/lrntf.md.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from mngs_core.errors import UsageError
from mngs_core.models import neighbours
from mngs_core.models.kmeans import kmeans
from mngs_core.models.lrntf import ntf
from mngs_core.models.neighbours import Neighbours
from mngs_core.settings import Settings

N_NEIGHBOURS = 5
_MAX_CHOSEN_CLUSTERS = 64
_TRANSFORM_STEPS = 50


@dataclass(frozen=True)
class LrntfParams:
    """What `Settings` leaves open."""

    graph_weight: float = 100.0
    """Lambda, for images of unit length and edges of mean weight 1."""
    one_way_weight: float = 0.1
    """The weight of an edge that only one end chose, against 1 where both did."""
    n_steps: int = 10
    """Few, since each step also diffuses the codes over the graph, which blurs the clusters."""
    init: Literal["spectral", "random"] = "spectral"


DEFAULT_PARAMS = LrntfParams()


@dataclass(frozen=True)
class LrntfModel:
    """A fitted LRNTF."""

    bases: tuple[np.ndarray, ...]
    """A, B, ...: (length of the axis, rank) each."""
    codes: np.ndarray
    """C: (n_fitted, rank)."""
    centres: np.ndarray
    """(n_clusters, rank), among codes of unit length; the largest cluster first."""
    graph_weight: float
    n_neighbours: int

    @property
    def rank(self) -> int:
        return self.centres.shape[1]

    @property
    def n_clusters(self) -> int:
        return len(self.centres)

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the model as named arrays, of at least one dimension each."""
        return {
            "bases": np.vstack(self.bases),
            "shape": np.array([len(basis) for basis in self.bases]),
            "codes": self.codes,
            "centres": self.centres,
            "graph_weight": np.array([self.graph_weight]),
            "n_neighbours": np.array([self.n_neighbours]),
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """Read what `to_arrays` returned."""
        return cls(
            tuple(np.split(arrays["bases"], np.cumsum(arrays["shape"])[:-1])),
            arrays["codes"],
            arrays["centres"],
            float(arrays["graph_weight"][0]),
            int(arrays["n_neighbours"][0]),
        )


def unit_rows(pixels: np.ndarray) -> np.ndarray:
    """Flatten nonnegative (n, ...) to float32 rows of length 1. Black counts as a flat grey."""
    rows = np.array(pixels, np.float64, order="C").reshape(len(pixels), math.prod(pixels.shape[1:]))
    rows[~rows.any(1)] = 1
    return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)


def choose_sizes(n: int, n_distinct: int, settings: Settings) -> tuple[int, int]:
    """Return the rank R and cluster count C: as set, or C = sqrt(n_distinct / 2) and R = C."""
    if settings.clusters and settings.clusters > n:
        raise UsageError(
            f"clusters ({settings.clusters}) cannot exceed the number of images fitted ({n})"
        )
    chosen = min(round(math.sqrt(n_distinct / 2)), _MAX_CHOSEN_CLUSTERS)
    n_clusters = min(settings.clusters or chosen, n_distinct)
    return settings.rank or n_clusters, n_clusters


def fit(
    rows: ntf.ImageTensor,
    shape: Sequence[int],
    near: Neighbours,
    settings: Settings,
    params: LrntfParams = DEFAULT_PARAMS,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> tuple[LrntfModel, np.ndarray]:
    """Return the model, and J after each step. `near` lists each image among its neighbours.

    Of `settings`, this reads ``rank``, ``clusters`` and ``seed``. There are never more clusters
    than distinct images.
    """
    from mngs_core.models.lrntf.init import spectral_codes

    first_copy = near.indices[:, 0]
    rank, n_clusters = choose_sizes(len(first_copy), len(np.unique(first_copy)), settings)
    graph = neighbours.graph(near, params.one_way_weight)
    start = ntf.random_start(len(first_copy), shape, rank, settings.seed)
    if params.init == "spectral":
        start = ntf.TensorFactors(
            start.bases, spectral_codes(graph, n_clusters, rank, settings.seed)
        )
    factors, history = start, np.empty(params.n_steps)
    steps = ntf.descend(rows, start, len(first_copy), params.graph_weight * graph)
    progress(0, params.n_steps)
    for done in range(params.n_steps):
        factors, history[done] = next(steps)
        progress(done + 1, params.n_steps)
    # Copies differ in their initial codes and their edges, yet must share a cluster.
    codes = factors.codes[first_copy]
    centres = cluster_centres(codes, n_clusters, settings.seed)
    n_neighbours = max(near.indices.shape[1] - 1, 1)
    return LrntfModel(factors.bases, codes, centres, params.graph_weight, n_neighbours), history


def cluster_centres(codes: np.ndarray, n_clusters: int, seed: int) -> np.ndarray:
    """Return k-means' centres for the codes' directions, the largest cluster first."""
    points = unit_rows(codes).astype(np.float64)
    labels = kmeans(points, n_clusters, np.random.default_rng(seed), starts=3)
    centres = np.stack([points[labels == label].mean(0) for label in range(labels.max() + 1)])
    sizes = np.bincount(neighbours.nearest(points, centres, 1).indices[:, 0])
    return centres[np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]]


def transform(model: LrntfModel, rows: np.ndarray, near: Neighbours) -> np.ndarray:
    """Encode new images. `near` lists their neighbours in the fit set.

    Each image joins the graph alone, and J is minimised over its code with all else fixed. Its
    edges weigh the inverse of their squared length, so as it nears a fitted image, its code
    nears that image's.
    """
    is_copy = near.distances[:, :1] == 0
    lengths = np.where(is_copy, 1, near.distances).astype(np.float64)
    weights = lengths[:, -1:] / lengths
    degrees = weights.sum(1, keepdims=True)
    pull = np.einsum("nk,nkr->nr", weights, model.codes[near.indices])
    gain = rows @ ntf.basis_images(model.bases) + model.graph_weight * pull
    gram = ntf.gram(model.bases)
    codes = pull / degrees
    for _ in range(_TRANSFORM_STEPS):
        codes = ntf.rescale(codes, gain, codes @ gram + model.graph_weight * degrees * codes)
    return np.where(is_copy, model.codes[near.indices[:, 0]], codes.astype(np.float32))


def predict(model: LrntfModel, codes: np.ndarray) -> np.ndarray:
    """Return the cluster of each code."""
    return neighbours.nearest(unit_rows(codes), model.centres, 1).indices[:, 0].astype(np.int32)
