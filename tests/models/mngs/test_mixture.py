import dataclasses
import subprocess
import sys

import numpy as np
import pytest
from scipy.stats import multivariate_normal
from sklearn.cluster import KMeans
from sklearn.decomposition import KernelPCA
from sklearn.mixture import GaussianMixture

from mngs_core.models.kmeans import kmeans, soft_kmeans
from mngs_core.models.mngs.directions import _largest, kernel_axes
from mngs_core.models.mngs.fit import mix
from mngs_core.models.mngs.mixture import RIDGE, fit_gaussians, mixture_from_arrays
from mngs_core.settings import Settings


def blobs(n=600, spread=3):
    rng = np.random.default_rng(0)
    shapes = rng.normal(size=(3, 4, 4)) / 2
    kinds = np.arange(n) % 3
    noise = np.einsum("nij,nj->ni", shapes[kinds], rng.normal(size=(n, 4)))
    return spread * rng.normal(size=(3, 4))[kinds] + noise


def fit(codes, full, k=3, steps=50):
    return fit_gaussians(codes, k, np.random.default_rng(0), full=full, steps=steps)


def gaussians(mixture):
    pairs = zip(mixture.means, mixture.covariances, strict=True)
    return [multivariate_normal(mean + mixture.origin, covariance) for mean, covariance in pairs]


@pytest.mark.parametrize("full", [False, True])
def test_densities_equal_scipys(full):
    codes = blobs(5000)
    mixture = fit(codes, full, steps=2)
    expected = np.transpose([gaussian.logpdf(codes) for gaussian in gaussians(mixture)])
    np.testing.assert_allclose(mixture.log_densities(codes), expected, atol=1e-8)
    components, own = mixture.assign(codes)
    np.testing.assert_array_equal(components, (expected + np.log(mixture.weights)).argmax(1))
    np.testing.assert_allclose(own, expected[np.arange(5000), components], rtol=1e-5)
    np.testing.assert_array_equal(np.bincount(components), mixture.counts)


@pytest.mark.parametrize("full", [False, True])
def test_em_agrees_with_scikit_learn(full):
    codes = blobs(spread=1.5)
    mixture = fit(codes, full, steps=200)
    theirs = GaussianMixture(
        3,
        covariance_type="full" if full else "diag",
        reg_covar=RIDGE * codes.var(0).mean(),
        means_init=np.round(mixture.means + mixture.origin),
        tol=1e-12,
        max_iter=1000,
        random_state=0,
    ).fit(codes)
    np.testing.assert_allclose(mixture.weights, theirs.weights_, atol=1e-3)
    np.testing.assert_allclose(mixture.means + mixture.origin, theirs.means_, atol=1e-3)
    np.testing.assert_allclose(mixture.covariances, theirs.covariances_, atol=1e-3)


@pytest.mark.parametrize("full", [False, True])
def test_divergences_agree_with_monte_carlo(full):
    mixture = fit(blobs(spread=1), full)
    each = gaussians(mixture)
    samples = [gaussian.rvs(100_000, random_state=0) for gaussian in each]
    estimates = [
        [np.mean(p.logpdf(x) - q.logpdf(x)) for q in each]
        for p, x in zip(each, samples, strict=True)
    ]
    np.testing.assert_allclose(mixture.divergences(), estimates, rtol=0.02)


def test_kernel_axes_are_kernel_pca_whatever_the_basis():
    rng = np.random.default_rng(0)
    factor = rng.random((80, 5)) * [5, 4, 3, 2, 1]
    S, B = factor @ factor.T, factor @ rng.random((5, 5))
    codes = np.linalg.lstsq(B, S)[0].T
    centred = codes - codes.mean(0)
    ours = centred @ kernel_axes(centred, B, whitening=0) / np.sqrt(80)
    theirs = KernelPCA(5, kernel="precomputed").fit_transform(S)
    np.testing.assert_allclose(np.abs(ours), np.abs(theirs), rtol=0.02)


@pytest.mark.parametrize("paper", [False, True])
def test_a_restored_mixture_places_a_code_alone_as_in_the_fit(paper):
    codes, basis = blobs(200), np.random.default_rng(0).random((200, 4))
    mixture, _ = mix(codes, basis, Settings(components=8, paper=paper))
    restored = mixture_from_arrays(dataclasses.asdict(mixture))
    alone = np.concatenate([restored.assign(code[None])[0] for code in codes])
    np.testing.assert_array_equal(alone, mixture.assign(codes)[0])


def test_kmeans_is_as_tight_as_scikit_learns():
    points = blobs()
    labels = kmeans(points, 7, np.random.default_rng(0), starts=5)
    cost = sum(points[labels == j].var(0).sum() * (labels == j).sum() for j in range(7))
    assert cost < 1.03 * KMeans(7, n_init=5, random_state=0).fit(points).inertia_


def test_kmeans_stops_at_the_distinct_points():
    labels = kmeans(np.repeat(blobs(3), 10, axis=0), 8, np.random.default_rng(0))
    assert np.bincount(labels).tolist() == [10, 10, 10]
    assert np.ptp(labels.reshape(3, 10), axis=1).max() == 0


def test_soft_kmeans_moves_smoothly_with_its_points():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(3000, 6))
    nudged = points + 1e-5 * rng.normal(size=points.shape)
    first, second = (soft_kmeans(x, 20, np.random.default_rng(1)) for x in (points, nudged))
    assert np.abs(first - second).max() < 1e-3
    assert first.max(axis=1).mean() > 0.6
    assert np.bincount(first.argmax(axis=1), minlength=20).min() > 50


@pytest.mark.parametrize("width", [32, 1600])
def test_the_largest_values_are_found_through_their_groups(width):
    block = np.random.default_rng(0).random((50, width))
    np.testing.assert_array_equal(np.sort(_largest(block, 9)), np.sort(block.argsort()[:, -9:]))


def test_what_a_search_imports_is_light():
    code = (
        "import sys, mngs_core.models.mngs.kernel, mngs_core.curation.clusters;"
        "sys.exit('scipy' in sys.modules or 'sklearn' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
