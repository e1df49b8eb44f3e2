"""KL-GMM: each image is a mixture of Gaussians over its colours, ranked by KL divergence.

A reconstruction: the MNGS paper names the method and gives no parameters.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import logsumexp

from mngs_core.models.baselines.base import Views, nearest_first

N_GAUSSIANS = 8
_EM_STEPS = 15
_SAMPLES_PER_SIDE = 32
# Flat and grey images have singular covariances; this is a deviation of 2.5 levels in 255.
_RIDGE = 1e-4
_BATCH = 16
_PAIRS = np.triu_indices(4)


def describe_colours(pixels: np.ndarray) -> np.ndarray:
    """Compute KL-GMM's one view of uint8 images (n, h, w, 3), from a grid of their pixels.

    A row holds, for each Gaussian, its weight times E[z z'], where z = (1, r, g, b).
    """
    down, across = (max(1, side // _SAMPLES_PER_SIDE) for side in pixels.shape[1:3])
    colours = pixels[:, ::down, ::across].reshape(len(pixels), -1, 3)
    batches = (colours[start : start + _BATCH] for start in range(0, len(pixels), _BATCH))
    return np.vstack([_fit_mixtures(batch).reshape(len(batch), -1) for batch in batches])


@dataclass
class KLGMM:
    """Ranks by the variational divergence from the query's mixture. Give it `describe_colours`."""

    seed: int = 0

    def fit(self, views: Views) -> Self:
        (self._mixtures,) = views
        return self

    def rank(self, views: Views) -> np.ndarray:
        (queries,) = views
        return nearest_first(divergences(queries, self._mixtures), self.seed)


def divergences(queries: np.ndarray, mixtures: np.ndarray) -> np.ndarray:
    """sum_i a_i ln(sum_l a_l exp(-KL(f_i, f_l)) / sum_j b_j exp(-KL(f_i, g_j))), for all pairs."""
    theirs = _log_density_terms(mixtures.reshape(-1, 10))
    rows = []
    for query in queries.reshape(len(queries), N_GAUSSIANS, 10):
        weights = query[:, 0]
        moments = query / weights[:, None] + _RIDGE * np.diag([0, 1, 1, 1])[_PAIRS]
        # -KL(f_i, g) is E_i[ln g] plus f_i's entropy, which cancels in the ratio.
        own = logsumexp(_log_density_terms(query) @ moments.T, axis=0)
        cross = logsumexp((theirs @ moments.T).reshape(-1, N_GAUSSIANS, N_GAUSSIANS), axis=1)
        rows.append((own - cross) @ weights)
    return np.stack(rows)


def _fit_mixtures(colours: np.ndarray) -> np.ndarray:
    """Run EM for a batch of images at once, from slices of equal size by brightness."""
    n_pixels = colours.shape[1]
    z = np.concatenate([np.ones_like(colours[..., :1]), colours / 255 - 0.5], axis=2)
    products = z[..., _PAIRS[0]] * z[..., _PAIRS[1]]
    ranks = z.sum(2).argsort(axis=1, kind="stable").argsort(axis=1)
    slices = ranks[:, None] * N_GAUSSIANS // n_pixels == np.arange(N_GAUSSIANS)[:, None]
    moments = (slices + 1e-12) @ products / n_pixels
    for _ in range(_EM_STEPS):
        scores = _log_density_terms(moments) @ products.mT
        scores -= scores.max(1, keepdims=True)
        posteriors = np.exp(np.maximum(scores, -40, dtype=np.float32))
        posteriors /= posteriors.sum(1, keepdims=True)
        moments = posteriors @ products / n_pixels
    return moments


def _log_density_terms(moments: np.ndarray) -> np.ndarray:
    """Return the coefficients of ln(weight * density) in the products of z, less a constant."""
    weights = moments[..., 0]
    full = np.empty((*weights.shape, 4, 4))
    full[..., _PAIRS[0], _PAIRS[1]] = full[..., _PAIRS[1], _PAIRS[0]] = moments / weights[..., None]
    full += _RIDGE * np.diag([0, 1, 1, 1])
    # With M = E[z z'], z' inv(M) z is 1 plus the squared Mahalanobis distance; det M = det Sigma.
    terms = (np.linalg.inv(full) * (np.eye(4) / 2 - 1))[..., _PAIRS[0], _PAIRS[1]]
    terms[..., 0] += np.log(weights) - np.linalg.slogdet(full)[1] / 2
    return terms
