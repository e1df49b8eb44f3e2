"""The Gaussian mixture over the codes (eq. 20 to 26), and divergences within it (eq. 28)."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from mngs_core.models.kmeans import soft_kmeans, softmax
from mngs_core.models.mngs.defaults import choose_sizes
from mngs_core.models.mngs.diffusion_map import DiffusionMap, fit_diffusion, fit_identity
from mngs_core.settings import Settings

DIMENSIONS = 16
EM_STEPS = 5
PAPER_EM_STEPS = 30
RIDGE = 0.03
"""Added to every variance, as a share of the points' mean variance."""


@dataclass(frozen=True, eq=False)
class Mixture(DiffusionMap):
    """An embedding of the codes, with K Gaussians in its d dimensions.

    Fields are arrays or ``None``: ``Mixture(**dataclasses.asdict(mixture))`` restores one.
    """

    weights: np.ndarray
    """(K,), pi of eq. 23."""
    means: np.ndarray
    """(K, d)."""
    covariances: np.ndarray
    """(K, d) if diagonal, (K, d, d) if full."""
    counts: np.ndarray
    """(K,), the images of the fit set in each component; none is 0."""

    def log_densities(self, codes: np.ndarray) -> np.ndarray:
        """ln Phi_j(g) of each code under each component, (n, K), without the priors."""
        return self._log_densities(self.embed(codes))

    def assign(self, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each code's likeliest component (eq. 26), and its log density there."""
        components, own = np.empty(len(codes), np.int32), np.empty(len(codes), np.float32)
        for start in range(0, len(codes), 4096):
            rows = slice(start, start + 4096)
            densities = self.log_densities(codes[rows])
            components[rows] = (densities + np.log(self.weights)).argmax(axis=1)
            own[rows] = densities[np.arange(len(densities)), components[rows]]
        return components, own

    def divergences(self) -> np.ndarray:
        """KL(p || q) by eq. 28, at row p and column q."""
        k, d = self.means.shape
        traces = self.covariances.reshape(k, -1) @ self._precisions.reshape(k, -1).T
        densities = self._log_densities(self.means)
        # ln Phi_p(mu_p) - ln Phi_q(mu_p) holds both the determinants and the Mahalanobis term.
        divergences = densities.diagonal()[:, None] - densities + (traces - d) / 2
        np.fill_diagonal(divergences, 0)
        return np.maximum(divergences, 0)

    def posteriors(self, points: np.ndarray) -> np.ndarray:
        """Eq. 21, (n, K), for embedded points."""
        return softmax(self._log_densities(points) + np.log(self.weights))

    @cached_property
    def _precisions(self) -> np.ndarray:
        diagonal = self.covariances.ndim == 2
        return 1 / self.covariances if diagonal else np.linalg.inv(self.covariances)

    def _log_densities(self, points: np.ndarray) -> np.ndarray:
        precisions, means = self._precisions, self.means
        if precisions.ndim == 2:
            squares = np.hstack([points**2, points]) @ np.vstack(
                [precisions.T, -2 * (means * precisions).T]
            )
            squares += np.vecdot(means**2, precisions)
            log_determinants = np.log(self.covariances).sum(axis=1)
        else:
            squares = np.empty((len(points), len(means)))
            for j, (mean, precision) in enumerate(zip(means, precisions, strict=True)):
                offsets = points - mean
                squares[:, j] = np.vecdot(offsets @ precision, offsets)
            log_determinants = np.linalg.slogdet(self.covariances)[1]
        squares += log_determinants + means.shape[1] * np.log(2 * np.pi)
        squares *= -0.5
        return squares


def fit_mixture(codes: np.ndarray, basis: np.ndarray, settings: Settings) -> Mixture:
    """Fit at most K Gaussians to the fit set's codes; ``basis`` is B."""
    components = choose_sizes(len(codes), settings).components
    rng = np.random.default_rng(settings.seed)
    if settings.paper:
        return fit_gaussians(*fit_identity(codes), components, rng, full=True, steps=PAPER_EM_STEPS)
    # C clusters need about C modes; a small collection has few that are more than noise.
    dimensions = max(min(DIMENSIONS, len(codes) // 12), 3 * (settings.clusters or 2) // 2)
    [own] = rng.spawn(1)  # how much the map draws depends on the data
    return fit_gaussians(*fit_diffusion(codes, basis, dimensions, own), components, rng)


def fit_gaussians(
    embedding: DiffusionMap,
    points: np.ndarray,
    components: int,
    rng: np.random.Generator,
    *,
    full: bool = False,
    steps: int = EM_STEPS,
) -> Mixture:
    """EM on an embedding's points, from k-means. Components that end with no image are dropped."""
    build = partial(Mixture, **vars(embedding))
    posteriors = soft_kmeans(points, components, rng)
    ridge = RIDGE * points.var(axis=0).mean() + 1e-12
    for _ in range(steps):
        weights, means, covariances = _maximize(points, posteriors, ridge, full)
        mixture = build(weights=weights, means=means, covariances=covariances, counts=weights)
        posteriors = mixture.posteriors(points)
    counts = np.bincount(posteriors.argmax(axis=1), minlength=len(weights))
    used = counts > 0
    return build(
        weights=weights[used] / weights[used].sum(),
        means=means[used],
        covariances=covariances[used],
        counts=counts[used],
    )


def _maximize(
    points: np.ndarray, posteriors: np.ndarray, ridge: float, full: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Eq. 23 to 25."""
    totals = posteriors.sum(axis=0)
    means = posteriors.T @ points / totals[:, None]
    if full:
        covariances = np.empty((len(means), means.shape[1], means.shape[1]))
        for j, mean in enumerate(means):
            offsets = (points - mean) * np.sqrt(posteriors[:, j, None] / totals[j])
            covariances[j] = offsets.T @ offsets + ridge * np.eye(len(mean))
    else:
        covariances = posteriors.T @ points**2 / totals[:, None] - means**2 + ridge
    return totals / len(points), means, covariances
