"""The Gaussian mixture over the codes (eq. 20 to 26), and divergences within it (eq. 28)."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mngs_core.models.kmeans import kmeans
from mngs_core.settings import Settings

EM_STEPS = 20


@dataclass(frozen=True, eq=False)
class Mixture:
    """K Gaussians in d dimensions, and the map that takes a code there.

    Every field is an array: ``Mixture(**dataclasses.asdict(mixture))`` restores one.
    """

    origin: np.ndarray
    """(D,), subtracted from a code."""
    transform: np.ndarray
    """(D, d), applied next."""
    unit_length: np.ndarray
    """(1,), true if the result is then scaled to length 1."""
    weights: np.ndarray
    """(K,), pi of eq. 23."""
    means: np.ndarray
    """(K, d)."""
    covariances: np.ndarray
    """(K, d) if diagonal, (K, d, d) if full."""
    counts: np.ndarray
    """(K,), the images of the fit set in each component; none is 0."""

    def embed(self, codes: np.ndarray) -> np.ndarray:
        """The points (n, d) that the Gaussians see for codes (n, D)."""
        return _embed(codes, self.origin, self.transform, bool(self.unit_length[0]))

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


def fit_mixture(
    codes: np.ndarray, basis: np.ndarray, components: int, settings: Settings
) -> Mixture:
    """Fit at most ``components`` Gaussians to the fit set's codes; ``basis`` is B."""
    origin = codes.mean(axis=0, dtype=np.float64)
    transform = np.eye(len(origin)) if settings.paper else kernel_axes(codes - origin, basis)
    return fit_gaussians(
        codes,
        origin,
        transform,
        components,
        np.random.default_rng(settings.seed),
        unit_length=not settings.paper,
        full=settings.paper,
    )


def kernel_axes(centred: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """The map from centred codes to the principal components of the centred kernel."""
    B = basis - basis.mean(axis=0, dtype=np.float64)
    values, vectors = np.linalg.eigh(B.T @ B)
    root = vectors * np.sqrt(np.maximum(values, 0))
    squares, axes = np.linalg.eigh(root.T @ (centred.T @ centred) @ root)
    strengths = np.sqrt(np.maximum(squares[::-1], 0))
    kept = strengths > 1e-5 * len(B)
    if not kept.any():
        return np.zeros((len(root), 1))
    return root @ axes[:, ::-1][:, kept] / np.sqrt(strengths[kept])


def fit_gaussians(
    codes: np.ndarray,
    origin: np.ndarray,
    transform: np.ndarray,
    components: int,
    rng: np.random.Generator,
    *,
    unit_length: bool,
    full: bool,
) -> Mixture:
    """EM from k-means. Components that end with no image are dropped."""
    points = _embed(codes, origin, transform, unit_length)
    labels = kmeans(points, components, rng)
    posteriors = np.equal.outer(labels, np.arange(labels.max() + 1)).astype(np.float64)
    ridge = 1e-2 * points.var(axis=0).mean() + 1e-12
    for _ in range(EM_STEPS):
        weights, means, covariances = _maximize(points, posteriors, ridge, full)
        mixture = Mixture(
            origin, transform, np.array([unit_length]), weights, means, covariances, weights
        )
        scores = mixture._log_densities(points) + np.log(weights)
        posteriors = np.exp(np.maximum(scores - scores.max(axis=1, keepdims=True), -100))
        posteriors /= posteriors.sum(axis=1, keepdims=True)
    counts = np.bincount(scores.argmax(axis=1), minlength=len(weights))
    used = counts > 0
    return replace(
        mixture,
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


def _embed(
    codes: np.ndarray, origin: np.ndarray, transform: np.ndarray, unit_length: bool
) -> np.ndarray:
    points = (codes - origin) @ transform
    if unit_length:
        points /= np.maximum(np.linalg.norm(points, axis=-1, keepdims=True), 1e-12)
    return points
