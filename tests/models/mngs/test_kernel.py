import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist

from mngs_core.errors import UsageError
from mngs_core.models.mngs import kernel

WIDTHS = (5, 12, 3)


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch):
    monkeypatch.setattr(kernel, "_TILE", 32)
    monkeypatch.setattr(kernel, "_BAND", 200)


def draw(n, seed=0):
    """Views of very different scales, far from the origin."""
    scales = np.repeat([1, 100, 0.01], WIDTHS)
    return ((np.random.default_rng(seed).random((n, sum(WIDTHS))) + 50) * scales).astype("f4")


def each_view(fitted, left, right):
    """Eq. 8."""
    return np.array(
        [
            np.exp(-cdist(left[:, part], right[:, part], "sqeuclidean") / (2 * bandwidth**2))
            for part, bandwidth in zip(fitted.columns, fitted.bandwidths, strict=True)
        ]
    )


def test_bandwidths_are_median_distances():
    X = draw(90)
    fitted = kernel.fit_kernel(X, WIDTHS, 0)
    medians = [np.median(pdist(X[:, part])) for part in fitted.columns]
    assert fitted.bandwidths == pytest.approx(medians, rel=1e-5)
    assert fitted.weights == pytest.approx([1 / 3] * 3)


def test_a_sampled_median_is_close_and_follows_the_seed(monkeypatch):
    X = draw(600)
    exact = kernel.fit_kernel(X, WIDTHS, 0).bandwidths
    monkeypatch.setattr(kernel, "MEDIAN_ROWS", 200)
    first, again, other = (kernel.fit_kernel(X, WIDTHS, seed).bandwidths for seed in (1, 1, 2))
    assert first.tolist() == again.tolist() != other.tolist()
    assert first == pytest.approx(exact, rel=0.05)


def test_copies_do_not_shrink_a_bandwidth():
    X = np.repeat(draw(2), [95, 5], axis=0)
    fitted = kernel.fit_kernel(X, WIDTHS, 0)
    apart = [np.linalg.norm(X[0, part] - X[-1, part]) for part in fitted.columns]
    assert fitted.bandwidths == pytest.approx(apart, rel=1e-4)


@pytest.mark.parametrize("X", [draw(1), np.repeat(draw(1), 70, axis=0), np.zeros((70, 20), "f4")])
def test_equal_rows_are_wholly_similar(X):
    fitted = kernel.fit_kernel(X, WIDTHS, 0)
    block = kernel.similarity_block(fitted, X)
    np.testing.assert_allclose(block.values, 1, atol=1e-6)
    degree = 1 / len(X) if len(X) > 1 else 0
    np.testing.assert_allclose(kernel.graph_degrees(fitted, block.row_sums), degree)


@pytest.mark.parametrize("dtype", ["f2", "f4"])
@pytest.mark.parametrize("weights", [None, (2, 0, 6)])
@pytest.mark.parametrize("symmetric", [False, True])
def test_blocks_equal_the_dense_formula(dtype, weights, symmetric):
    left = draw(70).astype(dtype)
    right = left if symmetric else draw(45, 1).astype(dtype)
    fitted = kernel.fit_kernel(left, WIDTHS, 0, weights)
    views = each_view(fitted, left, right)
    block = kernel.similarity_block(fitted, left, None if symmetric else right)
    np.testing.assert_allclose(block.values, np.average(views, 0, weights), atol=2e-6)
    np.testing.assert_allclose(block.row_sums, views.sum(2), rtol=1e-5)
    np.testing.assert_allclose(block.column_sums, views.sum(1), rtol=1e-5)
    assert not symmetric or np.array_equal(block.values, block.values.T)


def test_graph_and_degrees_equal_equation_10():
    X = draw(70)
    fitted = kernel.fit_kernel(X, WIDTHS, 0)
    W = np.mean([view / view.sum() for view in each_view(fitted, X, X) - np.eye(70)], axis=0)
    sums = kernel.similarity_block(fitted, X).row_sums
    weights = kernel.graph_weights(fitted, sums)
    np.testing.assert_allclose(kernel.graph_block(fitted, weights, X), W, rtol=1e-5)
    corner = kernel.graph_block(fitted, weights, X[:40], X[40:])
    np.testing.assert_allclose(corner, W[:40, 40:], rtol=1e-5)
    np.testing.assert_allclose(kernel.graph_degrees(fitted, sums), W.sum(1), rtol=1e-5)


def test_codes_are_projected_similarities():
    X, queries = draw(50), draw(70, 1)
    fitted = kernel.fit_kernel(X, WIDTHS, 0)
    projection = np.random.default_rng(0).random((4, 50), "f4")
    expected = each_view(fitted, queries, X).mean(0) @ projection.T
    found = kernel.encode(fitted, queries, [X[:20], kernel.prepare(fitted, X[20:])], projection)
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_far_copies_stay_within_bounds():
    fitted = kernel.fit_kernel(draw(50), WIDTHS, 0)
    far = draw(40) * 1e4
    S = kernel.similarity(fitted, far, far)
    assert S.min() >= 0
    assert S.max() <= 1 + 1e-6


@pytest.mark.parametrize("weights", [(1, 1), (1, -1, 1), (0, 0, 0), (1, np.nan, 1)])
def test_impossible_weights_are_refused(weights):
    with pytest.raises(UsageError, match="view weights"):
        kernel.fit_kernel(draw(5), WIDTHS, 0, weights)


def test_every_finite_float16_is_prepared_exactly():
    values = np.arange(2**16, dtype=np.uint16).view(np.float16)
    values = values[np.isfinite(values)].reshape(-1, 8)
    plain = kernel.Kernel((8,), np.ones(1), np.ones(1), np.zeros(8, np.float32))
    np.testing.assert_array_equal(kernel.prepare(plain, values).views[0][:, :8], values)
