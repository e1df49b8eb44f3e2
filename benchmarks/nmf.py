"""The fast solver against 300 plain multiplicative steps.

    python -m benchmarks.nmf [FOLDER] [--size 4096] [--rank 64]

FOLDER holds images as <class>/<file>; without it the views are drawn from 20 seeded Gaussians. Both
solvers run on one thread, and both results are scored by eq. 13 on the exact S and W in float64.
"""

import argparse
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.defaults import WIDTHS, load
from benchmarks.measure import show_table, timed
from mngs_core.models.mngs import kernel, nmf
from mngs_core.settings import Settings

SETTINGS = Settings()
ALPHA, BETA = SETTINGS.graph_weight, SETTINGS.orthogonality_weight


def plain(S: np.ndarray, W: np.ndarray, rank: int) -> tuple[np.ndarray, np.ndarray]:
    """Algorithm 1 in float32 NumPy, from a start of the right scale."""
    B, G = nmf.start(S, rank, np.random.default_rng(0))
    degrees = W.sum(axis=1, keepdims=True)
    for _ in range(300):
        B *= (S @ G + 2 * BETA * B) / (B @ (G.T @ G) + 2 * BETA * B @ (B.T @ B))
        B /= np.linalg.norm(B, axis=0)
        G *= (S @ B + ALPHA * (W @ G)) / (G @ (B.T @ B) + ALPHA * degrees * G)
    return B, G


def exact_objective(S: np.ndarray, W: np.ndarray, B: np.ndarray, G: np.ndarray) -> float:
    B, G = B.astype(np.float64), G.astype(np.float64)
    roughness = W.sum(axis=1, dtype=np.float64) @ np.square(G).sum(axis=1) - np.vdot(W @ G, G)
    overlap = np.square(B.T @ B - np.eye(B.shape[1])).sum()
    return float(np.square(S - B @ G.T).sum() + ALPHA * roughness + BETA * overlap)


def features(folder: Path | None, size: int) -> np.ndarray:
    if folder:
        return np.sqrt(load(folder, size)[0])
    rng = np.random.default_rng(0)
    hidden = rng.standard_normal((20, 48))[rng.integers(20, size=size)]
    hidden += rng.standard_normal(hidden.shape)
    mixing = rng.standard_normal((48, sum(WIDTHS))) / np.arange(1, 49)[:, None] ** 0.5
    return (hidden @ mixing + rng.standard_normal((size, sum(WIDTHS)))).astype(np.float32)


def compare_solvers(fitted: kernel.Kernel, X: np.ndarray, rank: int) -> None:
    block = kernel.similarity_block(fitted, X)
    S, degrees = block.values, kernel.graph_degrees(fitted, block.row_sums)
    W = kernel.graph_block(fitted, kernel.graph_weights(fitted, block.row_sums), X)
    slow, baseline = timed(lambda: plain(S, W, rank))
    fast, factors = timed(lambda: nmf.factorize(S, degrees, rank, SETTINGS), 3)
    goal = exact_objective(S, W, *baseline)
    reached = exact_objective(S, W, factors.basis, factors.coefficients)
    show_table(
        (f"N = {len(S):,}, D = {rank}", "seconds", "objective", "speed (target: 20x)"),
        [
            ("300 multiplicative steps", f"{slow:.2f}", f"{goal:.0f}", "1x"),
            ("the fast solver", f"{fast:.2f}", f"{reached:.0f}", f"{slow / fast:.0f}x"),
        ],
    )
    if not reached <= goal:
        raise SystemExit("the fast solver did not reach the baseline's objective")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--size", type=int, default=4096)
    parser.add_argument("--rank", type=int, default=64)
    arguments = parser.parse_args()
    X = features(arguments.folder, arguments.size)
    fitted = kernel.fit_kernel(X, WIDTHS, seed=0)
    with threadpool_limits(1):
        compare_solvers(fitted, X, arguments.rank)


if __name__ == "__main__":
    main()
