import math

import numpy as np
import pytest
from scipy.sparse.linalg import aslinearoperator
from sklearn.decomposition import non_negative_factorization
from tensorly.cp_tensor import CPTensor
from tensorly.decomposition import non_negative_parafac

from mngs_core.models import neighbours
from mngs_core.models.lrntf import ntf

SHAPES = [(42,), (7, 6), (7, 6, 3)]


def problem(shape, seed=0, dtype=np.float64):
    X = np.random.default_rng(seed).random((40, math.prod(shape))).astype(dtype) ** 3
    graph = neighbours.graph(neighbours.nearest(X, X, 4), 0.1).astype(dtype)
    return X, ntf.random_start(40, shape, 5, seed + 1, dtype), graph


@pytest.mark.parametrize("shape", SHAPES[1:])
def test_ntf_agrees_with_tensorly(shape):
    X, start, _ = problem(shape)
    ours = ntf.factorize(X, start, 25)
    init = CPTensor((None, [factor.copy() for factor in (start.codes, *start.bases)]))
    theirs = non_negative_parafac(X.reshape(-1, *shape), 5, n_iter_max=25, init=init, tol=0)
    for factor, expected in zip((ours.codes, *ours.bases), theirs.factors, strict=True):
        np.testing.assert_allclose(factor, expected, rtol=1e-6, atol=1e-8)


def test_nmf_agrees_with_scikit_learn():
    X, start, _ = problem((42,))
    ours = ntf.factorize(X, start, 25)
    codes, basis, _ = non_negative_factorization(
        X,
        start.codes.copy(),
        start.bases[0].T.copy(),
        init="custom",
        solver="mu",
        max_iter=25,
        tol=0,
    )
    np.testing.assert_allclose(ours.codes, codes, rtol=1e-6, atol=1e-8)
    np.testing.assert_allclose(ours.bases[0], basis.T, rtol=1e-6, atol=1e-8)


def test_the_objective_and_the_graph_step_match_the_dense_formulas():
    X, start, graph = problem((7, 6))
    (A, B), C, W = start.bases, start.codes, 3 * graph.toarray()
    D, pictures = np.diag(W.sum(1)), X.reshape(-1, 7, 6)
    error = sum(np.sum((x - A @ np.diag(c) @ B.T) ** 2) for x, c in zip(pictures, C, strict=True))
    expected = error + np.trace(C.T @ (D - W) @ C)
    assert ntf.objective(X, start, 3 * graph) == pytest.approx(expected)
    gain = np.einsum("nij,ir,jr->nr", pictures, A, B) + W @ C
    loss = C @ ((A.T @ A) * (B.T @ B)) + D @ C
    np.testing.assert_allclose(ntf.factorize(X, start, 1, 3 * graph).codes, C * gain / loss)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("weight", [0, 0.1, 100])
@pytest.mark.parametrize(("dtype", "rounding"), [(np.float64, 1e-12), (np.float32, 1e-7)])
def test_the_objective_never_rises(shape, weight, dtype, rounding):
    X, factors, graph = problem(shape, seed=len(shape), dtype=dtype)
    X[3], X[:, 5] = 0, 0
    values = []
    for _ in range(60):
        values.append(ntf.objective(X, factors, weight * graph))
        factors = ntf.factorize(X, factors, 1, weight * graph)
    assert (np.diff(values) <= rounding * np.array(values[1:])).all()
    assert values[-1] < values[1]
    assert factors.codes.dtype == dtype


def test_the_pictures_are_needed_only_as_products():
    X, start, graph = problem((7, 6, 3))
    np.testing.assert_allclose(
        ntf.factorize(aslinearoperator(X), start, 5, graph).codes,
        ntf.factorize(X, start, 5, graph).codes,
    )


def test_normalizing_keeps_the_reconstruction():
    X, start, _ = problem((7, 6))
    factors = ntf.factorize(X, start, 5)
    normalized = ntf.normalize(factors)
    assert ntf.objective(X, normalized) == pytest.approx(ntf.objective(X, factors))
    np.testing.assert_allclose(np.linalg.norm(ntf.basis_images(normalized.bases), axis=0), 1)
