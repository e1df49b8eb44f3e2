"""LRNTF's baselines and controls on one set of images.

The factorisations follow GNMF's published recipe (Cai, He, Han and Huang 2011): images of unit
length, five neighbours with 0/1 weights, lambda 100, a rank equal to the number of classes, 100
steps from a random start, and bases normalised at the start and the end. Its k-means takes the best
of 20 random starts. k-means++ scores higher, so every other baseline gets that.
"""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.sparse import csr_array
from sklearn.cluster import KMeans, spectral_clustering

from mngs_core.models import neighbours
from mngs_core.models.lrntf import model as lrntf_model
from mngs_core.models.lrntf import ntf
from mngs_core.models.lrntf.estimator import LRNTF
from mngs_core.models.lrntf.init import spectral_codes
from mngs_core.models.lrntf.model import DEFAULT_PARAMS, N_NEIGHBOURS
from mngs_core.settings import Settings

_GRAPH_WEIGHT = 100
_STEPS = 100


class ClusteringBaselines:
    """One set of images and one seed, with what the methods share."""

    def __init__(self, images: np.ndarray, n_clusters: int, seed: int) -> None:
        self.images, self.n_clusters, self.seed = images, n_clusters, seed
        self.rows = lrntf_model.unit_rows(images)
        self._near = neighbours.nearest(self.rows, self.rows, N_NEIGHBOURS + 1)
        self.plain_graph = neighbours.graph(self._near)
        self.weighted_graph = neighbours.graph(self._near, DEFAULT_PARAMS.one_way_weight)
        self._factors: dict[tuple[bool, bool], ntf.TensorFactors] = {}

    def factors(self, *, flat: bool, graph: bool) -> ntf.TensorFactors:
        """Fit NMF, NTF, GNMF or LRNTF by GNMF's recipe."""
        if (flat, graph) not in self._factors:
            shape = (self.rows if flat else self.images).shape[1:]
            start = ntf.random_start(len(self.rows), shape, self.n_clusters, self.seed)
            penalty = _GRAPH_WEIGHT * self.plain_graph if graph else None
            factors = ntf.factorize(self.rows, start, _STEPS, penalty)
            self._factors[flat, graph] = ntf.normalize(factors)
        return self._factors[flat, graph]

    def kmeans(self, points: np.ndarray, starts: int = 10, init: str = "k-means++") -> np.ndarray:
        """Cluster by k-means, as the baselines' last step."""
        return KMeans(
            self.n_clusters, init=init, n_init=starts, random_state=self.seed
        ).fit_predict(points)

    def spectral(self, graph: csr_array, labels: str) -> np.ndarray:
        """Run scikit-learn's normalised cut, which takes only 32-bit indices."""
        parts = graph.data.astype(float), graph.indices.astype("i4"), graph.indptr.astype("i4")
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Graph is not fully connected")
            return spectral_clustering(
                csr_array(parts, shape=graph.shape),
                n_clusters=self.n_clusters,
                assign_labels=labels,
                random_state=self.seed,
            )

    @cached_property
    def lrntf(self) -> lrntf_model.LrntfModel:
        """LRNTF with its defaults."""
        settings = Settings(clusters=self.n_clusters, seed=self.seed)
        return lrntf_model.fit(self.rows, self.images.shape[1:], self._near, settings)[0]

    @cached_property
    def start(self) -> np.ndarray:
        """The codes from which `lrntf` starts."""
        return spectral_codes(self.weighted_graph, self.n_clusters, self.n_clusters, self.seed)

    def last_step(self, codes: np.ndarray) -> np.ndarray:
        """Cluster any codes as `lrntf` does its own."""
        centres = lrntf_model.cluster_centres(codes, self.n_clusters, self.seed)
        return lrntf_model.predict(replace(self.lrntf, centres=centres), codes)

    def lrntf_of(self, images: np.ndarray) -> np.ndarray:
        """Return the clusters of LRNTF with its defaults, on cleaned images."""
        model = LRNTF(n_clusters=self.n_clusters, random_state=self.seed)
        return model.fit_predict(images.reshape(self.images.shape))

    def rebuilt(self, *, flat: bool) -> np.ndarray:
        """Return the images as NMF or NTF approximates them."""
        factors = self.factors(flat=flat, graph=False)
        return factors.codes @ ntf.basis_images(factors.bases).T


def diffuse(graph: csr_array, codes: np.ndarray, n_steps: int) -> np.ndarray:
    """Apply the limit of LRNTF's update of the codes as lambda grows: C <- W C / D."""
    degrees = graph.sum(1)[:, None]
    for _ in range(n_steps):
        codes = graph @ codes / degrees
    return codes


def _random_codes(fits: ClusteringBaselines) -> np.ndarray:
    return ntf.random_start(len(fits.rows), (), fits.n_clusters, fits.seed).codes


METHODS: dict[str, Callable[[ClusteringBaselines], np.ndarray]] = {
    "k-means": lambda b: b.kmeans(b.rows, starts=3),
    "NMF": lambda b: b.kmeans(b.factors(flat=True, graph=False).codes),
    "NTF": lambda b: b.kmeans(b.factors(flat=False, graph=False).codes),
    "NCut": lambda b: b.spectral(b.plain_graph, "kmeans"),
    "GNMF": lambda b: b.kmeans(b.factors(flat=True, graph=True).codes),
    "GNMF with its authors' k-means": lambda b: b.kmeans(
        b.factors(flat=True, graph=True).codes, starts=20, init="random"
    ),
    "LRNTF by GNMF's recipe": lambda b: b.kmeans(b.factors(flat=False, graph=True).codes),
    "control: that recipe's diffusion alone": lambda b: b.kmeans(
        diffuse(b.plain_graph, _random_codes(b), _STEPS)
    ),
    "LRNTF": lambda b: lrntf_model.predict(b.lrntf, b.lrntf.codes),
    "control: its start alone": lambda b: b.last_step(b.start),
    "control: its start, diffused": lambda b: b.last_step(
        diffuse(b.weighted_graph, b.start, DEFAULT_PARAMS.n_steps)
    ),
    "control: spectral clustering of its graph": lambda b: b.spectral(
        b.weighted_graph, "cluster_qr"
    ),
    "LRNTF after denoising by NTF": lambda b: b.lrntf_of(b.rebuilt(flat=False)),
    "LRNTF after denoising by NMF": lambda b: b.lrntf_of(b.rebuilt(flat=True)),
    "control: LRNTF after a blur": lambda b: b.lrntf_of(gaussian_filter(b.images, (0, 1, 1))),
}
