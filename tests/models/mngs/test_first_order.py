import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

from mngs_core.models.mngs import first_order, kernel
from mngs_core.models.mngs.estimator import MNGS
from mngs_core.settings import Settings

WIDTHS = (400, 300, 5)


def fitted(weights):
    """Return a kernel and its rows, in views whose i-th axis has the length 1/√i."""
    rng = np.random.default_rng(0)
    views = [rng.normal(size=(700, width)) / np.arange(1, width + 1) ** 0.5 for width in WIDTHS]
    rows = np.hstack(views).astype("f4") + 3
    return kernel.fit_kernel(rows, WIDTHS, 0, weights), rows


@pytest.mark.parametrize("weights", [(1, 1, 1), (1, 0, 3)])
def test_expanded_rows_give_the_first_two_terms_of_the_heat_kernel(weights, monkeypatch):
    heat, rows = fitted(weights)
    monkeypatch.setattr(first_order, "MIN_SELF_SIMILARITY", 0)
    expected = 0
    for part, bandwidth, weight in zip(heat.columns, heat.bandwidths, heat.weights, strict=True):
        x = (rows[:, part] - rows[:, part].mean(axis=0)) / bandwidth
        products = x @ x.T
        exact = np.exp(-cdist(x, x, "sqeuclidean") / 2)
        expected += weight * exact * (1 + products) / np.exp(products)
    expanded = first_order.expand(heat, rows)
    np.testing.assert_allclose(expanded @ expanded.T, expected, atol=1e-4)


def test_similarities_and_degrees_are_within_two_percent_in_wide_views():
    heat, rows = fitted((2, 1, 0))
    exact = kernel.similarity_block(heat, rows)
    S = first_order.Similarity(first_order.expand(heat, rows))
    error = S @ np.eye(len(rows), dtype="f4") - exact.values
    assert np.linalg.norm(error) < 0.02 * np.linalg.norm(exact.values)
    degrees = kernel.graph_degrees(heat, exact.row_sums)
    np.testing.assert_allclose(S.degrees(heat), degrees, rtol=0.02)


def test_it_is_kept_from_small_fits_narrow_views_and_the_papers_solver():
    assert first_order.applies(300, 3000, Settings())
    assert not first_order.applies(300, 2000, Settings())
    assert not first_order.applies(100, 3000, Settings())
    assert not first_order.applies(300, 3000, Settings(paper=True))


def test_subjects_far_from_a_tight_majority_stay_apart():
    """The majority sets the bandwidth, so the others lie where the expansion is worst."""
    rng, labels = np.random.default_rng(0), np.repeat(np.arange(3), [200, 10, 10])
    vectors = rng.normal(size=(3, 300))[labels] + 0.2 * rng.normal(size=(len(labels), 300))
    far = first_order.expand(kernel.fit_kernel(vectors, [300], 0), vectors[200:])
    similarities = far @ far.T
    assert similarities[:10, :10].min() > 0.6 > 0.45 > similarities[:10, 10:].max()


def test_the_estimator_finds_the_same_subjects_either_way(monkeypatch):
    rng, labels = np.random.default_rng(0), np.arange(300) % 6
    vectors = rng.normal(size=(6, 300))[labels] + rng.normal(size=(300, 300))
    exact = MNGS(random_state=0).fit(vectors)
    monkeypatch.setattr(first_order, "MAX_EXACT_IMAGES", 0)
    model = MNGS(random_state=0).fit(vectors)
    assert exact.code_map_ is None
    assert model.code_map_ is not None
    assert adjusted_rand_score(exact.labels_, model.labels_) == 1
    np.testing.assert_array_equal(model.predict(vectors), model.labels_)
