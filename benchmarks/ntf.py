"""NTF against TensorLy's `non_negative_parafac`: one thread, one start, the same arithmetic.

    python -m benchmarks.ntf [--images 1440] [--rank 20] [--steps 100]

TensorLy runs with its stopping test off, and with the faster of its two MTTKRP routines.
"""

import argparse
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from tensorly import tenalg
from tensorly.cp_tensor import CPTensor
from tensorly.decomposition import non_negative_parafac
from tensorly.tenalg.core_tenalg import mttkrp
from threadpoolctl import threadpool_limits

from benchmarks.measure import show_table, timed
from mngs_core.models.lrntf import ntf


def ours(pictures: np.ndarray, start: ntf.TensorFactors, steps: int) -> ntf.TensorFactors:
    return ntf.factorize(pictures.reshape(len(pictures), -1), start, steps)


def tensorly(
    pictures: np.ndarray, start: ntf.TensorFactors, steps: int, product: Callable[..., np.ndarray]
) -> ntf.TensorFactors:
    tenalg.register_backend_method("unfolding_dot_khatri_rao", product)
    init = CPTensor((None, [factor.copy() for factor in (start.codes, *start.bases)]))
    rank = start.codes.shape[1]
    codes, *bases = non_negative_parafac(pictures, rank, steps, init=init, tol=0).factors
    return ntf.TensorFactors(tuple(bases), codes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in ("images", 1440), ("rank", 20), ("steps", 100), ("repeats", 3):
        parser.add_argument(f"--{name}", type=int, default=default)
    args = parser.parse_args()
    header = "tensor", "type", "mngs, s", "TensorLy, s", "ratio", "relative gap in the error"
    show_table(header, compare(args))


def compare(args: argparse.Namespace) -> Iterator[tuple[object, ...]]:
    products = mttkrp.unfolding_dot_khatri_rao, mttkrp.unfolding_dot_khatri_rao_memory
    for shape in (32, 32), (32, 32, 3):
        truth = ntf.random_start(args.images, shape, 2 * args.rank, 1, np.float64)
        X = truth.codes**4 @ ntf.basis_images(truth.bases).T ** 2
        for dtype in np.float32, np.float64:
            pictures = (X / X.max()).reshape(-1, *shape).astype(dtype)
            start = ntf.random_start(args.images, shape, args.rank, 0, dtype)
            trial = partial(tensorly, pictures, start, 2)
            product = min(products, key=lambda p: timed(partial(trial, p), 1)[0])
            own, found = timed(partial(ours, pictures, start, args.steps), args.repeats)
            peer, expected = timed(
                partial(tensorly, pictures, start, args.steps, product), args.repeats
            )
            errors = [ntf.objective(X / X.max(), factors) for factors in (found, expected)]
            size, gap = " x ".join(map(str, pictures.shape)), abs(errors[0] / errors[1] - 1)
            yield (
                size,
                pictures.dtype,
                f"{own:.3f}",
                f"{peer:.3f}",
                f"{peer / own:.1f}",
                f"{gap:.0e}",
            )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
