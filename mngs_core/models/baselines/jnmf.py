"""JNMF (MultiNMF; Liu, Wang, Gao and Han 2013): an NMF of each view, pulled to shared codes.

    J = sum_v |X_v - V_v U_v'|² + lambda |V_v - Z|²

Every view is scaled to the same total, and each column of U_v sums to 1.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mngs_core.models.baselines.base import Views, nearest_first
from mngs_core.models.lrntf import ntf
from mngs_core.models.lrntf.model import unit_rows

_START_CYCLES = 20
_START_STEPS = 30
_JOINT_STEPS = 200


@dataclass
class JNMF:
    """Ranks nonnegative views by the cosine between consensus codes, Z."""

    n_components: int
    seed: int = 0
    coupling: float = 0.01
    """Lambda."""

    def fit(self, views: Views) -> Self:
        self._scales = [len(view) / (float(view.sum(dtype=np.float64)) or 1) for view in views]
        Xs = self._scaled(views)
        self.bases_, Vs = self._start(Xs)
        for _ in range(_JOINT_STEPS):
            self.bases_, Vs = joint_step(Xs, self.bases_, Vs, self.coupling)
        self.codes_ = np.mean(Vs, axis=0)
        return self

    def transform(self, views: Views) -> np.ndarray:
        """Return the consensus codes of any samples, with the bases fixed."""
        gains = np.stack([X @ U for X, U in zip(self._scaled(views), self.bases_, strict=True)])
        grams = np.stack([U.T @ U for U in self.bases_])
        Vs = np.full_like(gains, 1 / self.n_components)
        for _ in range(_JOINT_STEPS):
            Vs = _update_codes(Vs, gains, grams, Vs.mean(0), self.coupling)
        return Vs.mean(0)

    def rank(self, views: Views) -> np.ndarray:
        cosines = unit_rows(self.transform(views)) @ unit_rows(self.codes_).T
        return nearest_first(-cosines, self.seed)

    def _scaled(self, views: Views) -> list[np.ndarray]:
        pairs = zip(views, self._scales, strict=True)
        return [np.ascontiguousarray(view * scale, np.float32) for view, scale in pairs]

    def _start(self, Xs: Views) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """Run plain NMF on each view in turn, passing the codes on so that columns align."""
        starts = [ntf.random_start(len(X), X.shape[1:], self.n_components, self.seed) for X in Xs]
        Us, Vs = [start.bases[0] for start in starts], [start.codes for start in starts]
        for _ in range(_START_CYCLES):
            for v, X in enumerate(Xs):
                factors = ntf.factorize(X, ntf.TensorFactors((Us[v],), Vs[v - 1]), _START_STEPS)
                Us[v], Vs[v] = _sum_to_one(factors.bases[0], factors.codes)
        return Us, Vs


def joint_step(
    Xs: Views, Us: Views, Vs: Views, coupling: float
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Update every U_v and V_v against the mean of the V_v."""
    Z = np.mean(Vs, axis=0)
    bases, codes = [], []
    for X, U, V in zip(Xs, Us, Vs, strict=True):
        gram = V.T @ V
        gain = X.T @ V + coupling * (V * Z).sum(0)
        loss = U @ gram + coupling * U.sum(0) * gram.diagonal()
        U, V = _sum_to_one(ntf.rescale(U, gain, loss), V)
        bases.append(U)
        codes.append(_update_codes(V, X @ U, U.T @ U, Z, coupling))
    return bases, codes


def _update_codes(
    V: np.ndarray, XU: np.ndarray, UU: np.ndarray, Z: np.ndarray, coupling: float
) -> np.ndarray:
    return ntf.rescale(V, XU + coupling * Z, V @ UU + coupling * V)


def _sum_to_one(U: np.ndarray, V: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    sums = U.sum(0)
    return U / sums, V * sums
