import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.mixture import GaussianMixture

from mngs_core.models.baselines import jnmf, kl_gmm, mah
from mngs_core.models.baselines.base import nearest_first
from mngs_core.models.baselines.rankings import ClusterRanking, FusedRanking
from mngs_core.models.mngs.estimator import MNGS

KINDS = np.repeat(np.arange(3), 16)


def pictures(seed):
    kinds = np.random.default_rng(0).integers(200, size=(3, 4, 1, 3)).repeat(2, axis=1)
    noise = np.random.default_rng(seed).integers(56, size=(48, 8, 8, 3))
    return (kinds[KINDS] + noise).astype(np.uint8)


def two_views(pixels):
    return [pixels.mean(axis).reshape(len(pixels), -1).astype(np.float32) for axis in (2, 3)]


def colours(pixels):
    return [kl_gmm.describe_colours(pixels)]


def mngs(**options):
    return MNGS(6, n_clusters=3, n_gaussians=3, random_state=0, **options)


METHODS = {
    "kl-gmm": (kl_gmm.KLGMM, colours),
    "jnmf": (lambda: jnmf.JNMF(3), two_views),
    "mah": (lambda: mah.MAH(12), two_views),
    "paper": (lambda: mngs(paper=True), two_views),
    "eq30": (lambda: FusedRanking(centred=False), two_views),
    "fused": (FusedRanking, two_views),
    "cluster": (lambda: ClusterRanking(mngs(), FusedRanking()), two_views),
}


@pytest.fixture(scope="module", params=METHODS)
def method(request):
    make, describe = METHODS[request.param]
    fitted = make().fit(describe(pictures(1)))
    return make, describe, fitted, fitted.rank(describe(pictures(2)))


class TestEveryRetriever:
    def test_orders_the_whole_collection_with_the_querys_kind_first(self, method):
        orders = method[-1]
        np.testing.assert_array_equal(np.sort(orders), np.tile(np.arange(48), (48, 1)))
        assert np.mean(KINDS[orders[:, :16]] == KINDS[:, None]) > 0.8

    def test_answers_a_query_alone_as_in_a_batch(self, method):
        _, describe, fitted, orders = method
        np.testing.assert_array_equal(fitted.rank(describe(pictures(2)[20:21]))[0], orders[20])

    def test_repeats_itself_and_leaves_its_input_alone(self, method):
        make, describe, _, orders = method
        views, queries = describe(pictures(1)), describe(pictures(2))
        for view in views + queries:
            view.flags.writeable = False
        np.testing.assert_array_equal(make().fit(views).rank(queries), orders)

    @pytest.mark.filterwarnings("error")
    def test_copes_with_blank_pictures(self, method):
        make, describe, _, _ = method
        blank = describe(np.zeros_like(pictures(1)))
        assert sorted(make().fit(blank).rank(blank)[0]) == list(range(48))


def test_ties_do_not_follow_file_order():
    order = nearest_first(np.array([[1.0] * 1000 + [0.0]]), seed=0)[0]
    assert order[0] == 1000
    assert abs(np.corrcoef(order[1:], np.arange(1000))[0, 1]) < 0.1


def gaussians(row):
    for packed in row.reshape(8, 10):
        moments = np.zeros((4, 4))
        moments[np.triu_indices(4)] = packed / packed[0]
        moments += np.triu(moments, 1).T
        mean = moments[0, 1:]
        yield packed[0], mean, moments[1:, 1:] - np.outer(mean, mean) + 1e-4 * np.eye(3)


def test_the_colour_mixture_is_scikit_learns_from_the_same_start():
    picture = pictures(1)[:4].reshape(1, 16, 16, 3)
    points = picture.reshape(-1, 3) / 255 - 0.5
    order = np.column_stack([np.ones(256), points]).sum(1).argsort(kind="stable")
    slices = points[order].reshape(8, -1, 3)
    precisions = [np.linalg.inv(np.cov(part.T, bias=True) + 1e-4 * np.eye(3)) for part in slices]
    start = {
        "weights_init": [1 / 8] * 8,
        "means_init": slices.mean(1),
        "precisions_init": precisions,
    }
    with pytest.warns(UserWarning, match="converge"):
        oracle = GaussianMixture(8, tol=0, reg_covar=1e-4, max_iter=15, **start).fit(points)
    weights, means, covariances = zip(*gaussians(kl_gmm.describe_colours(picture)), strict=True)
    np.testing.assert_allclose(weights, oracle.weights_, atol=1e-5)
    np.testing.assert_allclose(means, oracle.means_, atol=1e-5)
    np.testing.assert_allclose(covariances, oracle.covariances_, atol=1e-5)


def test_the_divergence_matches_its_formula():
    def closeness(mean, covariance, mixture):
        total = 0
        for weight, other_mean, other in gaussians(mixture):
            ratio, gap = np.linalg.solve(other, covariance), mean - other_mean
            twice = (
                np.trace(ratio) - np.log(np.linalg.det(ratio)) + gap @ np.linalg.solve(other, gap)
            )
            total += weight * np.exp(-(twice - 3) / 2)
        return total

    rows = kl_gmm.describe_colours(pictures(1)[:3])
    expected = [
        [
            sum(a * np.log(closeness(m, c, f) / closeness(m, c, g)) for a, m, c in gaussians(f))
            for g in rows
        ]
        for f in rows
    ]
    np.testing.assert_allclose(kl_gmm.divergences(rows, rows), expected, atol=1e-8)


def test_jnmfs_objective_never_rises():
    rng = np.random.default_rng(0)
    Xs, Vs = [rng.random((30, width)) for width in (8, 15)], rng.random((2, 30, 4))
    Us = [rng.dirichlet(np.ones(width), 4).T for width in (8, 15)]
    values = []
    for _ in range(40):
        errors = sum(np.sum((X - V @ U.T) ** 2) for X, U, V in zip(Xs, Us, Vs, strict=True))
        values.append(errors + 0.1 * np.sum((Vs - np.mean(Vs, axis=0)) ** 2))
        Us, Vs = jnmf.joint_step(Xs, Us, Vs, 0.1)
    assert (np.diff(values) < 0).all()
    np.testing.assert_allclose([U.sum(0) for U in Us], 1)


@pytest.mark.parametrize("mix", [(0.2, 0.3, 0.5), (-0.4, 0.6, 0.8), (-1, -1, 3)])
def test_mahs_view_weights_agree_with_a_general_optimiser(mix):
    rng = np.random.default_rng(0)
    kernels, costs = rng.random((3, 6, 6)), rng.random(3)
    target = np.tensordot(mix, kernels, 1)
    oracle = minimize(
        lambda w: np.sum((np.tensordot(w, kernels, 1) - target) ** 2) + w @ costs,
        np.full(3, 1 / 3),
        bounds=[(0, 1)] * 3,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
        tol=1e-12,
    )
    np.testing.assert_allclose(mah.best_weights(kernels, target, costs), oracle.x, atol=1e-4)
