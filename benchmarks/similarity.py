"""The pipeline's blockwise S against this machine's float32 matrix-product rate, on one thread.

    python -m benchmarks.similarity [FOLDER] [--size 10000]

The work timed is the fuse stage's own task for each block: it reads two stored blocks of features,
computes S and the sums for W, and writes them with checksums. Only the products of one triangle of
S count as operations done, so symmetry earns nothing here. FOLDER is as for `benchmarks.nmf`.
"""

import argparse
import tempfile
from itertools import pairwise
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.defaults import WIDTHS
from benchmarks.measure import show_table, timed
from benchmarks.nmf import features
from mngs_core.models.mngs import kernel
from mngs_core.pipeline.execution.block_matrix import block_bounds, upper_triangle
from mngs_core.pipeline.fit import mngs as fit_mngs
from mngs_core.store.bundle import fields_of
from mngs_core.store.runs import Workspace

REPEATS = 2


def product_rate(X: np.ndarray) -> float:
    """Operations a second in the best of several large products, into memory already there."""
    left, right = np.array_split(X[:4096], 2)
    out = left @ right.T
    seconds, _ = timed(lambda: np.matmul(left, right.T, out=out), 5)
    return 2 * left.size * len(right) / seconds


def pipeline_rate(X: np.ndarray, workspace: Workspace) -> float:
    fitted = workspace.scratch(fields_of(kernel.fit_kernel(X, WIDTHS, seed=0)))
    blocks = [
        workspace.scratch({"features": X[start:stop].astype(np.float16)})
        for start, stop in pairwise(block_bounds(len(X)))
    ]

    def build() -> None:
        for i, j in upper_triangle(len(blocks)):
            fit_mngs.similarity(workspace, fitted, blocks[i], blocks[j] if j > i else None)

    return X.size * len(X) / timed(build, REPEATS)[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--size", type=int, default=10_000)
    arguments = parser.parse_args()
    X = features(arguments.folder, arguments.size)
    with threadpool_limits(1), tempfile.TemporaryDirectory() as folder:
        peak, reached = product_rate(X), pipeline_rate(X, Workspace(folder, "benchmark"))
    rows = {"float32 matrix product": peak, f"blockwise S, N = {len(X):,} (target: 60%)": reached}
    show_table(
        ("work", "GFLOP/s", "share"),
        [(name, f"{rate / 1e9:.0f}", f"{rate / peak:.0%}") for name, rate in rows.items()],
    )


if __name__ == "__main__":
    main()
