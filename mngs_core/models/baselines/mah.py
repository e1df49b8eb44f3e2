"""MAH, multiview alignment hashing (Liu, Yu and Shao 2015), on MNGS's solver.

A reconstruction: eq. 13 with the views' weights as further unknowns, G cut into bits at its
medians, and a logistic regression for each bit that predicts it from eq. 32's code.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import nnls
from sklearn.linear_model import LogisticRegression

from mngs_core.models.baselines.base import Views, nearest_first
from mngs_core.models.mngs import kernel, nmf

_ROUNDS = 10
_STEPS_PER_ROUND = 30
_ROUNDING = 1e-4


@dataclass
class MAH:
    """Ranks by the Hamming distance between hashes."""

    n_bits: int
    seed: int = 0
    graph_weight: float = 0.15
    orthogonality_weight: float = 0.325

    def fit(self, views: Views) -> Self:
        self._kernels = [kernel.fit_kernel(view, view.shape[1:], self.seed) for view in views]
        self._fitted = [kernel.prepare(*pair) for pair in zip(self._kernels, views, strict=True)]
        similarities = self._similarities(views)
        self.view_weights_, B, G = self._factorize(similarities)
        self._projection = nmf.projection(B)

        bits, codes = np.median(G, axis=0) < G, self._encode(similarities)
        # A constant bit has nothing to learn; and where all codes are equal but for rounding, as
        # those of equal images are, the bits only echo the random start.
        distinct = np.ptp(codes, axis=0).max() > _ROUNDING * np.abs(codes).max()
        self.bits_ = bits[:, bits.any(0) & distinct]
        self._mean, self._spread = codes.mean(0), codes.std(0) + 1e-12
        standard = (codes - self._mean) / self._spread
        self._planes = np.zeros((self.bits_.shape[1], self.n_bits + 1))
        for plane, bit in zip(self._planes, self.bits_.T, strict=True):
            regression = LogisticRegression(solver="newton-cholesky").fit(standard, bit)
            plane[:] = *regression.coef_[0], *regression.intercept_
        return self

    def transform(self, views: Views) -> np.ndarray:
        """Return the hashes of any samples, as booleans."""
        standard = (self._encode(self._similarities(views)) - self._mean) / self._spread
        return standard @ self._planes[:, :-1].T + self._planes[:, -1] > 0

    def rank(self, views: Views) -> np.ndarray:
        return nearest_first((self.transform(views)[:, None] != self.bits_).sum(2), self.seed)

    def _similarities(self, views: Views) -> np.ndarray:
        triples = zip(self._kernels, views, self._fitted, strict=True)
        return np.stack([kernel.similarity(*triple) for triple in triples])

    def _encode(self, similarities: np.ndarray) -> np.ndarray:
        return np.tensordot(self.view_weights_, similarities, 1) @ self._projection.T

    def _factorize(self, similarities: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        alpha, beta = self.graph_weight, self.orthogonality_weight
        graphs = similarities * ~np.eye(similarities.shape[1], dtype=bool)
        graphs /= graphs.sum((1, 2), keepdims=True) + 1e-20
        weights = np.full(len(graphs), 1 / len(graphs), np.float32)
        B, G = nmf.start(similarities.mean(0), self.n_bits, np.random.default_rng(self.seed))
        for finished in range(_ROUNDS):
            if finished:
                roughness = graphs.sum(2) @ np.vecdot(G, G) - ((graphs @ G) * G).sum((1, 2))
                weights = best_weights(similarities, B @ G.T, alpha * roughness)
            S, W = np.tensordot(weights, similarities, 1), np.tensordot(weights, graphs, 1)
            problem = nmf.Problem(S, W, W.sum(1), alpha, beta)
            for _ in range(_STEPS_PER_ROUND):
                B, G, _ = nmf.multiplicative_step(problem, B, G, W @ G)
        return weights, B, G


def best_weights(similarities: np.ndarray, target: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Find the w on the simplex that minimises |sum_v w_v S_v - target|² + w'costs."""
    errors = (similarities - target).reshape(len(similarities), -1).astype(np.float64)
    # Where the weights sum to 1 this is w'Hw, and adding a constant to H changes nothing.
    H = errors @ errors.T + (costs[:, None] + costs) / 2
    H += np.abs(H).max() + 1e-12
    values, vectors = np.linalg.eigh(H / H.max())
    root = (vectors * np.sqrt(np.maximum(values, 0))).T
    # Over w >= 0, the minimum of w'Hw + (sum(w) - 1)² is a multiple of that over the simplex.
    weights = nnls(np.vstack([root, np.ones(len(H))]), np.append(np.zeros(len(H)), 1))[0]
    return (weights / weights.sum()).astype(np.float32)
