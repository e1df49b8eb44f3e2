import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.exceptions import NotFittedError
from sklearn.metrics import adjusted_rand_score, homogeneity_score, normalized_mutual_info_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from mngs_core import views as descriptors
from mngs_core.errors import UsageError
from mngs_core.images.decode import decode
from mngs_core.models.mngs import fit
from mngs_core.models.mngs.estimator import MNGS
from mngs_core.settings import PRESETS
from tests.photos import photo_bytes


def groups(n=300, noise=0.6):
    """Four classes. Each view tells only two pairs apart, and their scales differ."""
    rng, labels = np.random.default_rng(0), np.arange(n) % 4
    first, second = (
        rng.normal(size=(2, 20))[kind] + noise * rng.normal(size=(n, 20))
        for kind in (labels % 2, labels // 2)
    )
    return [first, 1000 * second], labels


@pytest.mark.parametrize(
    "options", [{}, {"solver": "multiplicative"}, {"fit_size": 200}, {"n_clusters": None}]
)
def test_classes_that_no_single_view_shows_are_found(options):
    views, labels = groups(400)
    model = MNGS(**{"n_clusters": 4, "random_state": 0} | options)
    assert adjusted_rand_score(labels, model.fit_predict(views)) > 0.95
    np.testing.assert_array_equal(model.predict(views), model.labels_)
    np.testing.assert_allclose(model.transform(views), model.codes_, atol=0.02)


def views_of(files):
    pixels = np.stack([decode(data).pixels for data in files])
    return [descriptors.describe(pixels, [name], root=True) for name in PRESETS["classic"]]


@pytest.mark.parametrize("sizes", [(30, 30), (30, 30, 30, 30), (10, 10, 10, 40), (20,) * 6])
def test_plain_kinds_of_photo_are_found_counted_and_never_mixed(sizes):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    views = views_of(photo_bytes(number, kind) for number, kind in enumerate(labels))
    counts = []
    for seed in range(3):
        given = MNGS(n_clusters=len(sizes), random_state=seed).fit_predict(views)
        assert adjusted_rand_score(labels, given) == 1
        chosen = MNGS(random_state=seed).fit_predict(views)
        assert homogeneity_score(labels, chosen) == pytest.approx(1)
        counts.append(chosen.max() + 1)
    assert min(counts) == len(sizes)


def test_islands_do_not_leave_the_mainland_whole():
    rng = np.random.default_rng(0)
    islands = 20 * np.eye(20)[np.arange(100) % 2] + rng.normal(size=(100, 20))
    mainland = rng.normal(size=(500, 20)) * np.r_[1, 1, 4, 4, [0.3] * 16]
    found = MNGS(random_state=0).fit_predict(np.vstack([islands, mainland]))
    assert not set(found[:100]) & set(found[100:])
    assert np.bincount(found).max() < 300


def test_new_samples_join_their_class_also_if_few_shape_the_mixture(monkeypatch):
    monkeypatch.setattr(fit, "MAX_IMAGES", 200)
    views, labels = groups(400)
    model = MNGS(n_clusters=4, random_state=0).fit([view[:300] for view in views])
    assert model.mixture_.counts.sum() < 210
    found = np.r_[model.labels_, model.predict([view[300:] for view in views])]
    assert adjusted_rand_score(labels, found) > 0.95


def test_view_weights_choose_what_is_seen():
    views, labels = groups()
    found = MNGS(n_clusters=2, view_weights=(0, 1), random_state=0).fit_predict(views)
    assert adjusted_rand_score(labels // 2, found) == 1


def test_the_papers_model_is_fitted_on_g_and_ranks_a_class_first():
    views, labels = groups(noise=0.2)
    model = MNGS(8, n_clusters=4, n_gaussians=4, paper=True, random_state=0).fit(views)
    np.testing.assert_array_equal(model.codes_, model.factors_.coefficients)
    assert model.mixture_.covariances.shape == (4, 8, 8)
    orders = model.rank([view[:4] for view in views])
    np.testing.assert_array_equal(np.sort(orders), np.tile(np.arange(300), (4, 1)))
    assert (labels[orders[:, :75]] == labels[:4, None]).mean() > 0.95


def test_rounding_does_not_change_the_clusters():
    views, _ = groups(800, noise=3)
    rng = np.random.default_rng(1)
    nudged = [view * (1 + 1e-6 * rng.normal(size=view.shape)) for view in views]
    first, second = (MNGS(n_clusters=9, random_state=0).fit_predict(v) for v in (views, nudged))
    assert adjusted_rand_score(first, second) >= 0.99


def test_bursts_of_near_copies_do_not_crowd_out_the_classes():
    views, labels = groups(400)
    rows = np.r_[np.arange(400), np.repeat(np.arange(12), 30)]
    rng = np.random.default_rng(1)
    views = [view[rows] * (1 + 0.02 * rng.normal(size=(len(rows), 20))) for view in views]
    found = MNGS(n_clusters=4, random_state=0).fit_predict(views)
    assert adjusted_rand_score(labels[rows], found) > 0.9


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("paper", [False, True])
@pytest.mark.parametrize("n", [1, 2, 5])
def test_tiny_collections(n, paper):
    views, _ = groups(n)
    assert MNGS(paper=paper, random_state=0).fit_predict(views).tolist() == [0] * n
    each = MNGS(n_clusters=n, paper=paper, random_state=0).fit_predict(views)
    assert sorted(each) == list(range(n))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("value", [0, 0.3])
@pytest.mark.parametrize(("n", "options"), [(1000, {}), (50, {"n_clusters": 3})])
def test_identical_rows_make_one_cluster(value, n, options):
    model = MNGS(random_state=0, **options).fit([np.full((n, 7), value), np.zeros((n, 2))])
    assert model.n_clusters_ == 1
    assert np.isfinite(model.codes_).all()
    assert model.predict([np.ones((1, 7)), np.ones((1, 2))]).tolist() == [0]


@pytest.mark.filterwarnings("error")
def test_identical_rows_do_not_break_the_papers_singular_covariances():
    model = MNGS(paper=True, random_state=0).fit([np.zeros((50, 7))])
    assert np.isfinite(model.log_densities_).all()


@pytest.mark.filterwarnings("error")
def test_blanks_and_a_far_outlier_among_others():
    views, labels = groups()
    views = [np.vstack([view, np.zeros((100, 20)), 1e4 * view[:1]]) for view in views]
    found = MNGS(n_clusters=5, random_state=0).fit_predict(views)
    assert adjusted_rand_score(np.r_[labels, [4] * 100], found[:-1]) > 0.9


def test_it_behaves_as_a_scikit_learn_estimator():
    views, _ = groups(100)
    model = MNGS(6, n_clusters=np.int64(4), random_state=np.int64(3))
    with pytest.raises(NotFittedError):
        model.predict(views)
    assert model.fit_transform(views).shape == (100, 6)
    np.testing.assert_array_equal(clone(model).fit_predict(views), model.labels_)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(views), model.labels_)
    piped = make_pipeline(StandardScaler(), MNGS(n_clusters=4)).fit_predict(np.hstack(views))
    assert set(piped) == {0, 1, 2, 3}


@pytest.mark.parametrize(
    ("options", "views", "message"),
    [
        ({}, [], "at least one view"),
        ({}, [np.ones((3, 2)), np.ones((4, 2))], r"\[3, 4\] rows"),
        ({}, [np.ones((3, 2)), np.ones(3)], "view 1"),
        ({}, [np.full((3, 2), np.nan)], "view 0.*NaN"),
        ({}, [np.ones((0, 2))], "view 0"),
        ({"n_components": 4}, [np.eye(3)], r"^n_components \(4\).*samples"),
        ({"n_clusters": 0}, [np.eye(3)], "^n_clusters"),
        ({"n_clusters": 3, "n_gaussians": 2}, [np.eye(3)], "^n_clusters.* n_gaussians"),
        ({"random_state": -1}, [np.eye(3)], "^random_state"),
        ({"solver": "slow"}, [np.eye(3)], "^solver"),
        ({"view_weights": [1, 1]}, [np.eye(3)], "view weights"),
    ],
)
def test_bad_input_is_named_in_one_line(options, views, message):
    with pytest.raises(UsageError, match=message) as caught:
        MNGS(**options).fit(views)
    assert "\n" not in str(caught.value)


def test_other_widths_are_refused():
    model = MNGS(random_state=0).fit([np.eye(3), np.ones((3, 2))])
    with pytest.raises(UsageError, match=r"\(2, 3\).*\(3, 2\)"):
        model.transform([np.ones((3, 2)), np.eye(3)])


@pytest.mark.full
def test_corel_clusters_beat_k_means(corel):
    paths = sorted(corel.rglob("*.jpg"))
    labels = [path.parent.name for path in paths]
    views = views_of(path.read_bytes() for path in paths)
    model = MNGS(n_clusters=10, random_state=0).fit(views)
    scaled = np.hstack(views) / np.repeat(model.kernel_.bandwidths, model.kernel_.widths)
    baseline = normalized_mutual_info_score(labels, KMeans(10, random_state=0).fit_predict(scaled))
    assert normalized_mutual_info_score(labels, model.labels_) > baseline + 0.05
    assert 5 <= MNGS(random_state=0).fit(views).n_clusters_ <= 20
