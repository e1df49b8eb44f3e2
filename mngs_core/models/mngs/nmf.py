"""The constrained factorisation S ≈ B G' (eq. 13), and the projection that codes any image.

    J = |S - B G'|² + alpha tr(G' (diag(degrees) - W) G) + beta |B'B - I|²

B and G are (N, D) and nonnegative. Both solvers keep B's columns at unit length (Algorithm 1).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from mngs_core.models.linalg import inverse_root, orthonormalize
from mngs_core.models.mngs.defaults import choose_sizes
from mngs_core.settings import Settings

MULTIPLICATIVE_STEPS = 300
PASSES = 2
_TINY = 1e-20
# Among more images than this, only this share of the sweeps is made: the rest moves no cluster.
_MANY_IMAGES, _MANY_IMAGES_SWEEPS = 5000, 0.3

Progress = Callable[[int, int], None]
"""Called with the steps done and their total."""


class Operator(Protocol):
    """A matrix that is known only by its products with dense ones."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __matmul__(self, other: np.ndarray, /) -> np.ndarray: ...


@dataclass(frozen=True, eq=False)
class Problem:
    """The inputs of eq. 13."""

    similarity: Operator
    graph: Operator
    degrees: np.ndarray
    alpha: float
    beta: float
    squared_norm: float = 0.0
    """|S|², the objective's constant."""


@dataclass(frozen=True, eq=False)
class Factors:
    basis: np.ndarray
    """B, (N, D)."""
    coefficients: np.ndarray
    """G, (N, D)."""
    history: np.ndarray
    """The objective after each step."""


@dataclass(frozen=True, eq=False)
class FittedFactors(Factors):
    projection: np.ndarray
    """Eq. 31, (D, N)."""
    codes: np.ndarray
    """(N, D): G by the paper, else eq. 32 as for a query."""


def needs_graph(settings: Settings) -> bool:
    """Say whether `factorize` needs W itself: the paper's rules do, the fast solver does not."""
    return settings.paper or settings.solver == "multiplicative"


def fit_factors(
    S: Operator, degrees: np.ndarray, settings: Settings, **options: Any
) -> FittedFactors:
    """Run the factorize stage: choose D, `factorize` with the options, and code the fit set."""
    factors = factorize(S, degrees, choose_sizes(len(degrees), settings).rank, settings, **options)
    P = projection(factors.basis)
    codes = factors.coefficients if settings.paper else S @ np.ascontiguousarray(P.T)
    return FittedFactors(**vars(factors), projection=P, codes=codes)


def factorize(
    similarity: Operator,
    degrees: np.ndarray,
    rank: int,
    settings: Settings,
    *,
    graph: Operator | None = None,
    squared_norm: float | None = None,
    progress: Progress | None = None,
) -> Factors:
    """Minimise eq. 13. ``graph`` is W, which only settings that `needs_graph` use.

    ``squared_norm`` is |S|², the objective's constant. By default it is the sketch's, or 0.
    """
    rng = np.random.default_rng(settings.seed)
    report = progress or (lambda done, total: None)
    degrees = np.asarray(degrees, np.float32)
    if needs_graph(settings):
        if graph is None:
            raise TypeError("the multiplicative rules need the graph W")
        step, first, total = multiplicative_step, 0, MULTIPLICATIVE_STEPS
        B, G = start(similarity, rank, rng)
    else:
        # The rules converge sooner at a small rank, where sweeps to match them are cheap.
        sweeps = min(max(1280 // rank, 10), 100)
        if len(degrees) > _MANY_IMAGES:
            sweeps = round(_MANY_IMAGES_SWEEPS * sweeps)
        step, first, total = coordinate_step, PASSES, PASSES + sweeps
        sketch = _sketch(similarity, 3 * rank // 2 + 32, rng, lambda done: report(done, total))
        similarity, graph = sketch, _graph_like(sketch, degrees)
        B, G = _landmark_start(sketch, rank, rng)
        squared_norm = squared_norm or np.square(sketch.factor.T @ sketch.factor).sum(dtype=float)
    alpha, beta = settings.graph_weight, settings.orthogonality_weight
    problem = Problem(similarity, graph, degrees, alpha, beta, squared_norm or 0.0)
    WG = graph @ G
    history = []
    for done in range(first + 1, total + 1):
        B, G, SB = step(problem, B, G, WG)
        WG = graph @ G
        history.append(_objective(problem, B, G, SB, WG))
        report(done, total)
    return Factors(np.ascontiguousarray(B), np.ascontiguousarray(G), np.array(history))


def objective(problem: Problem, B: np.ndarray, G: np.ndarray) -> float:
    """Evaluate eq. 13."""
    return _objective(problem, B, G, problem.similarity @ B, problem.graph @ G)


def start(S: Operator, rank: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Draw uniform random factors, scaled so that B G' has the mean of S."""
    n = S.shape[0]
    B, G = 1 - rng.random((2, n, rank), np.float32)
    B /= np.linalg.norm(B, axis=0)
    G *= (S @ np.ones((n, 1), np.float32)).sum() / (B.sum(axis=0) @ G.sum(axis=0))
    return B, G


def multiplicative_step(
    problem: Problem, B: np.ndarray, G: np.ndarray, WG: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Take steps 3 and 4 of Algorithm 1 (eq. 18, 19), given W G. Return the new B, G and S B."""
    S, alpha, beta = problem.similarity, problem.alpha, problem.beta
    B = B * (S @ G + 2 * beta * B) / (B @ (G.T @ G + 2 * beta * (B.T @ B)) + _TINY)
    B /= np.linalg.norm(B, axis=0) + _TINY
    # An entry on its way to 0 would turn subnormal, which slows every product with it.
    np.maximum(B, 1e-15, out=B)
    SB = S @ B
    G = G * (SB + alpha * WG) / (G @ (B.T @ B) + alpha * problem.degrees[:, None] * G + _TINY)
    return B, np.maximum(G, 1e-15, out=G), SB


def coordinate_step(
    problem: Problem, B: np.ndarray, G: np.ndarray, WG: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sweep over the columns of B, then of G (HALS). Return the new B, G and S B.

    Each column moves to the exact minimum of a bound on eq. 13 that is tight where it stands,
    B's on the unit sphere, so the objective cannot rise.
    """
    S, alpha, beta = problem.similarity, problem.alpha, problem.beta
    rank = B.shape[1]
    B, G = np.array(B, order="F"), np.array(G, order="F")

    SG, GG = np.asfortranarray(S @ G), G.T @ G
    for d in range(rank):
        overlaps = GG[d] + 2 * beta * (B[:, d] @ B)
        # The penalty's curvature in one column is at most that of D - 1 parallel others.
        overlaps[d] = -2 * beta * (rank - 1)
        column = np.maximum(SG[:, d] - B @ overlaps, 0)
        length = np.linalg.norm(column)
        if length > 0:
            B[:, d] = column / length

    SB, BB = S @ B, B.T @ B
    pull = np.asfortranarray(SB + alpha * (WG - problem.degrees[:, None] * G))
    step = 1 / (1 + 2 * alpha * problem.degrees)  # a Laplacian is at most twice its degrees
    for d in range(rank):
        G[:, d] = np.maximum(G[:, d] + step * (pull[:, d] - G @ BB[d]), 0)
    return B, G, SB


def projection(basis: np.ndarray) -> np.ndarray:
    """Return eq. 31, (D, N): ``codes = similarities @ projection(B).T`` is eq. 32.

    A slight ridge keeps it bounded where B's columns are dependent.
    """
    B = basis.astype(np.float64)
    gram = B.T @ B + 1e-6 * np.eye(B.shape[1])
    return (np.linalg.inv(gram) @ B.T).astype(np.float32)


def _objective(
    problem: Problem, B: np.ndarray, G: np.ndarray, SB: np.ndarray, WG: np.ndarray
) -> float:
    B, G = B.astype(np.float64), G.astype(np.float64)
    BB = B.T @ B
    error = problem.squared_norm - 2 * np.einsum("nd,nd", SB, G) + np.vdot(BB, G.T @ G)
    roughness = problem.degrees @ np.einsum("nd,nd->n", G, G) - np.einsum("nd,nd", WG, G)
    overlap = np.square(BB - np.eye(len(BB))).sum()
    return float(error + problem.alpha * roughness + problem.beta * overlap)


@dataclass(frozen=True, eq=False)
class _LowRank:
    """F F' - diag(less)."""

    factor: np.ndarray
    less: np.ndarray | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.factor), len(self.factor)

    def __matmul__(self, other: np.ndarray) -> np.ndarray:
        product = self.factor @ (self.factor.T @ other)
        return product if self.less is None else product - self.less[:, None] * other


def _sketch(
    S: Operator, width: int, rng: np.random.Generator, report: Callable[[int], None]
) -> _LowRank:
    """Return Nyström's approximation of S on a subspace found by `PASSES` products with it."""
    n = S.shape[0]
    Y = rng.standard_normal((n, min(width, n)), np.float32)
    for done in range(1, PASSES + 1):
        Q = orthonormalize(Y)
        Y = S @ Q
        report(done)
    product = Y.astype(np.float64)
    core = Q.T.astype(np.float64) @ product
    return _LowRank((product @ inverse_root((core + core.T) / 2, 1e-6)).astype(np.float32))


def _graph_like(S: _LowRank, degrees: np.ndarray) -> _LowRank:
    """Approximate W by S without its diagonal, scaled on both sides to W's exact degrees."""
    F = S.factor
    diagonal = np.vecdot(F, F)
    scale = np.ones(len(F), np.float32)
    for _ in range(20):  # Sinkhorn's iteration, in its symmetric form
        sums = F @ (scale @ F) - diagonal * scale
        # An image far from all others has sums of mere rounding, and a degree to match.
        scale = np.sqrt(scale * degrees / np.maximum(sums, 1e-3 * scale.mean() + _TINY))
    return _LowRank(F * scale[:, None], diagonal * scale**2)


def _landmark_start(
    S: _LowRank, rank: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Initialise each column of B to the images that are unusually similar to a random one.

    That starts lower than uniform noise ends after several sweeps, and its codes keep more of S.
    """
    F = S.factor
    landmarks = rng.choice(len(F), rank, replace=False)
    B = np.maximum((F - F.mean(axis=0)) @ (F[landmarks] - F.mean(axis=0)).T, 0)
    B += 1e-3 * (1 - rng.random(B.shape, np.float32))  # sets apart the columns of equal images
    B /= np.linalg.norm(B, axis=0)
    G = np.maximum(S @ B, 0)
    G *= np.vdot(G, G) / np.vdot(B.T @ B, G.T @ G)
    return B, G
