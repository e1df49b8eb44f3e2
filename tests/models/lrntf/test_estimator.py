import pickle
import subprocess
import sys

import numpy as np
import pytest
from scipy.optimize import nnls
from scipy.sparse import block_diag, csr_array
from scipy.sparse.linalg import aslinearoperator
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from mngs_core.errors import UsageError
from mngs_core.models import neighbours
from mngs_core.models.linalg import leading_eigenvectors
from mngs_core.models.lrntf import model as lrntf_model
from mngs_core.models.lrntf import ntf
from mngs_core.models.lrntf.estimator import LRNTF
from mngs_core.settings import Settings

KINDS = np.arange(80) % 4


def pictures(shape=(8, 6), seed=0):
    kinds = np.random.default_rng(0).random((4, *shape))
    return kinds[KINDS] + 0.4 * np.random.default_rng(seed + 1).random((80, *shape))


@pytest.mark.parametrize("shape", [(48,), (8, 6), (8, 6, 3)])
@pytest.mark.parametrize("rank", [3, None, 9])
def test_it_finds_the_kinds_of_fitted_and_new_pictures(shape, rank):
    model = LRNTF(n_components=rank, n_clusters=4, random_state=0)
    labels = model.fit_predict(pictures(shape))
    assert adjusted_rand_score(KINDS, labels) == 1
    assert model.components_.shape == (rank or 4, *shape)
    np.testing.assert_array_equal(model.predict(pictures(shape, seed=1)), labels)


def test_fitted_pictures_keep_their_codes_and_near_copies_their_clusters():
    rng = np.random.default_rng(0)
    noise = rng.random((200, 6, 6))
    model = LRNTF().fit(noise)
    assert len(set(model.labels_)) == 10
    assert (np.diff(np.bincount(model.labels_)) <= 0).all()
    np.testing.assert_array_equal(model.transform(noise[::-1]), model.embedding_[::-1])
    np.testing.assert_array_equal(model.predict(3 * noise), model.labels_)
    assert np.mean(model.predict(noise + 0.01 * rng.random(noise.shape)) == model.labels_) > 0.98


def test_without_a_graph_new_pictures_get_least_squares_codes():
    model = LRNTF(3, 4, graph_weight=0, init="random", max_iter=200).fit(pictures())
    rows, P = lrntf_model.unit_rows(pictures(seed=1)), ntf.basis_images(model.model_.bases)
    errors = np.linalg.norm(rows - model.transform(pictures(seed=1)) @ P.T, axis=1)
    np.testing.assert_allclose(errors, [nnls(P, row)[1] for row in rows], rtol=1e-3)


@pytest.mark.parametrize("n", [1, 5, 1000])
@pytest.mark.parametrize("picture", [np.zeros((4, 4)), np.eye(4)], ids=["blank", "copied"])
@pytest.mark.parametrize("given", [False, True])
def test_equal_pictures_make_one_cluster(n, picture, given):
    sizes = (8, min(n, 6)) if given else ()
    model = LRNTF(*sizes).fit(np.tile(picture, (n, 1, 1)))
    assert model.labels_.tolist() == [0] * n
    assert np.isfinite(model.transform(pictures((4, 4)))).all()


@pytest.mark.parametrize("n", [2, 5, 12])
def test_a_few_pictures_with_many_copies_stay_with_their_copies(n):
    which = np.arange(10 * n) % n
    labels = LRNTF(n_clusters=20).fit_predict(pictures()[which])
    assert adjusted_rand_score(which, labels) == 1


@pytest.mark.parametrize("n", [2, 3, 5, 7])
def test_tiny_collections_fit(n):
    model = LRNTF().fit(pictures()[:n])
    assert set(model.labels_) == set(range(model.model_.n_clusters))
    assert np.isfinite(model.transform(pictures())).all()


def test_the_plain_functions_match_the_estimator_and_survive_storage():
    estimator = LRNTF(n_clusters=4, random_state=7).fit(pictures())
    rows, new = lrntf_model.unit_rows(pictures()), lrntf_model.unit_rows(pictures(seed=1))
    near = neighbours.nearest(rows, rows, lrntf_model.N_NEIGHBOURS + 1)
    model, _ = lrntf_model.fit(aslinearoperator(rows), (8, 6), near, Settings(clusters=4, seed=7))
    model = lrntf_model.LrntfModel.from_arrays(model.to_arrays())
    np.testing.assert_array_equal(lrntf_model.predict(model, model.codes), estimator.labels_)
    np.testing.assert_allclose(
        lrntf_model.transform(model, new, neighbours.nearest(new, rows, model.n_neighbours)),
        estimator.transform(pictures(seed=1)),
        rtol=1e-4,
    )


def test_applying_a_model_imports_neither_scipy_nor_scikit_learn():
    code = "import sys, mngs_core.models.lrntf.model; print({'scipy', 'sklearn'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@parametrize_with_checks(
    [LRNTF(max_iter=3)],
    expected_failed_checks=lambda _: {"check_clustering": "its points have negative values"},
)
def test_scikit_learns_own_checks_pass(estimator, check):
    check(estimator)


@pytest.mark.parametrize("shape", [(8, 6), (8, 6, 3)])
@pytest.mark.parametrize("weight", [0, 1, 100])
def test_the_reported_objective_is_the_formulas_and_never_rises(shape, weight):
    model = LRNTF(5, 4, graph_weight=weight, max_iter=30).fit(pictures(shape))
    X = lrntf_model.unit_rows(pictures(shape)).astype(float)
    W = neighbours.graph(neighbours.nearest(X, X, 6), 0.1).toarray()
    C = model.embedding_.astype(float)
    error = np.sum((X - C @ model.components_.reshape(5, -1)) ** 2)
    roughness = np.sum(W * np.sum((C[:, None] - C) ** 2, axis=2)) / 2
    assert model.objective_[-1] == pytest.approx(error + weight * roughness, rel=1e-4)
    assert len(model.objective_) == 30
    assert (np.diff(model.objective_) < 0).all()


def test_it_behaves_as_a_scikit_learn_estimator():
    model = LRNTF(n_clusters=np.int64(4), random_state=np.int64(3), max_iter=5)
    with pytest.raises(NotFittedError):
        model.predict(pictures())
    codes = model.fit_transform(pictures())
    np.testing.assert_array_equal(clone(model).fit_transform(pictures()), codes)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).transform(pictures()), codes)
    assert not np.allclose(model.set_params(random_state=None).fit_transform(pictures()), codes)


@pytest.mark.parametrize(
    ("options", "X", "message"),
    [
        ({}, pictures() - 1, "Negative"),
        ({}, np.zeros((3, 4, 0)), "zero-size"),
        ({}, pictures() * np.nan, "NaN"),
        ({}, np.zeros((0, 4, 4)), "shape"),
        ({}, ["a.jpg"], "give nonnegative images"),
        ({}, [np.ones((2, 2)), np.ones((3, 3))], "of one size"),
        ({"n_clusters": 0}, pictures(), "clusters"),
        ({"n_clusters": 81}, pictures(), "cannot exceed"),
        ({"n_neighbors": 0}, pictures(), "n_neighbors"),
        ({"graph_weight": -1}, pictures(), "graph_weight"),
        ({"init": "svd"}, pictures(), "init"),
    ],
)
def test_bad_input_is_named(options, X, message):
    with pytest.raises(UsageError, match=message):
        LRNTF(**options).fit(X)


def test_pictures_of_another_shape_are_refused():
    with pytest.raises(UsageError, match=r"\(8, 6\), not \(8, 6, 3\)"):
        LRNTF().fit(pictures()).transform(pictures((8, 6, 3)))


def test_the_eigenvectors_of_a_graph_in_pieces_match_lapack():
    rings = [np.roll(np.eye(n), 1, 0) for n in (30, 41, 52, 63, 74)]
    matrix = csr_array(block_diag([csr_array(ring + ring.T) / 2 for ring in rings]))
    vectors = leading_eigenvectors(matrix, 9, seed=0)
    expected = np.linalg.eigh(matrix.toarray())[1][:, -9:]
    np.testing.assert_allclose(vectors @ vectors.T, expected @ expected.T, atol=1e-3)
