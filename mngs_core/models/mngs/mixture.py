"""The Gaussian mixture over the codes (eq. 20 to 26), and divergences within it (eq. 28)."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from mngs_core.models.kmeans import soft_kmeans, softmax
from mngs_core.models.linalg import unit_rows
from mngs_core.models.mngs import directions

EM_STEPS = 30
RIDGE = 0.03
"""Added to every variance, as a share of the points' mean variance."""
# Densities held at once.
_BLOCK_SIZE = 1 << 19


@dataclass(frozen=True, eq=False)
class Mixture:
    """A map from codes to points, and K Gaussians in the points' d dimensions."""

    origin: np.ndarray
    """(D,), subtracted from a code."""
    transform: np.ndarray
    """(D, d), applied next."""
    weights: np.ndarray
    """(K,), pi of eq. 23."""
    means: np.ndarray
    """(K, d)."""
    covariances: np.ndarray
    """(K, d) if diagonal, (K, d, d) if full."""
    counts: np.ndarray
    """(K,), the images that each component was fitted to; none is 0."""

    def embed(self, codes: np.ndarray) -> np.ndarray:
        """Return the points (n, d) of codes (n, D)."""
        return (codes - self.origin) @ self.transform

    def log_densities(self, codes: np.ndarray) -> np.ndarray:
        """Return ln Phi_j(g) of each code under each component, (n, K), without the priors."""
        return self._log_densities(self.embed(codes))

    def assign(self, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each code's likeliest component (eq. 26), and its log density there."""
        components, own = np.empty(len(codes), np.int32), np.empty(len(codes), np.float32)
        step = max(_BLOCK_SIZE // len(self.weights), 256)
        for start in range(0, len(codes), step):
            rows = slice(start, start + step)
            densities = self.log_densities(codes[rows])
            components[rows] = (densities + np.log(self.weights)).argmax(axis=1)
            own[rows] = densities[np.arange(len(densities)), components[rows]]
        return components, own

    def divergences(self) -> np.ndarray:
        """Return KL(p || q) by eq. 28, at row p and column q."""
        k, d = self.means.shape
        traces = self.covariances.reshape(k, -1) @ self._precisions.reshape(k, -1).T
        densities = self._log_densities(self.means)
        # ln Phi_p(mu_p) - ln Phi_q(mu_p) holds both the determinants and the Mahalanobis term.
        divergences = densities.diagonal()[:, None] - densities + (traces - d) / 2
        np.fill_diagonal(divergences, 0)
        return np.maximum(divergences, 0)

    def posteriors(self, points: np.ndarray) -> np.ndarray:
        """Return eq. 21, (n, K), for embedded points."""
        return softmax(self._log_densities(points) + np.log(self.weights))

    @cached_property
    def _precisions(self) -> np.ndarray:
        diagonal = self.covariances.ndim == 2
        return 1 / self.covariances if diagonal else np.linalg.inv(self.covariances)

    def _log_densities(self, points: np.ndarray) -> np.ndarray:
        if self.covariances.ndim == 2:
            powers = np.hstack([points**2, points, np.ones((len(points), 1), points.dtype)])
            return powers @ self._coefficients
        squares = np.empty((len(points), len(self.means)))
        for j, (mean, precision) in enumerate(zip(self.means, self._precisions, strict=True)):
            offsets = points - mean
            squares[:, j] = np.vecdot(offsets @ precision, offsets)
        return -0.5 * (squares + np.linalg.slogdet(2 * np.pi * self.covariances)[1])

    @cached_property
    def _coefficients(self) -> np.ndarray:
        """The factors of x², x and 1 in the log density of each diagonal Gaussian."""
        means, precisions = self.means, self._precisions
        constants = (means**2 * precisions + np.log(2 * np.pi * self.covariances)).sum(axis=1)
        return np.vstack([-precisions.T / 2, (means * precisions).T, -constants / 2])


@dataclass(frozen=True, eq=False)
class DirectionMixture(Mixture):
    """The default mixture. Its points are directions, and its Gaussians are diagonal."""

    scales: np.ndarray | float = 1.0
    """From its own whitening to the strong one: factors (d,), or a matrix (d, d)."""

    def embed(self, codes: np.ndarray) -> np.ndarray:
        return unit_rows(super().embed(codes)).astype(np.float32)

    def whiten(self, points: np.ndarray) -> np.ndarray:
        """Return points or their means as strongly whitened directions."""
        scales = np.asarray(self.scales, np.float32)
        return unit_rows(points @ scales if scales.ndim == 2 else points * scales)


@dataclass(frozen=True, eq=False)
class AnchoredMixture(Mixture):
    """The default mixture of a format 1 index, which is read but no longer fitted.

    A point is the mean of the diffusion coordinates of the anchors that are nearest in direction.
    """

    anchors: np.ndarray
    """(A, r), directions of the fit set."""
    coordinates: np.ndarray
    """(A, d)."""

    def embed(self, codes: np.ndarray) -> np.ndarray:
        n = len(self.anchors)
        k = min(directions.NEIGHBOURS, max(n // 40, min(n // 5, 10), 5), n)
        mapped = unit_rows(super().embed(codes))
        numbers, cosines = directions.nearest_directions(mapped, self.anchors, k)
        weights = directions.fading_weights(cosines, max(k // 3, 1)) * np.maximum(cosines, 0.01)
        return unit_rows(np.einsum("nk,nkd->nd", weights, self.coordinates[numbers], dtype="f8"))


def mixture_from_arrays(arrays: dict[str, np.ndarray]) -> Mixture:
    """Restore the mixture of an index. Only the paper's has full covariances."""
    if "anchors" in arrays:
        return AnchoredMixture(**arrays)
    return (DirectionMixture if arrays["covariances"].ndim == 2 else Mixture)(**arrays)


def fit_gaussians(
    codes: np.ndarray,
    components: int,
    rng: np.random.Generator,
    *,
    full: bool = True,
    steps: int = EM_STEPS,
) -> Mixture:
    """Run the paper's EM on the codes, from k-means. Components that end empty are dropped."""
    origin = codes.mean(axis=0, dtype=np.float64)
    build, points = partial(Mixture, origin, np.eye(len(origin))), codes - origin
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
    """Return the weights, means and covariances of eq. 23 to 25."""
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
