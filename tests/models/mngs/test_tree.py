"""The default mix and merge stages, and the growth of a fitted model."""

from itertools import pairwise

import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import cdist
from sklearn.metrics import (
    adjusted_rand_score,
    homogeneity_score,
    mutual_info_score,
    silhouette_samples,
)

from mngs_core.models.mngs import growth, tree
from mngs_core.models.mngs.estimator import MNGS


def subjects(sizes, noise=0.8, seed=0):
    """Vectors around one random centre for each size, and their labels."""
    labels = np.repeat(np.arange(len(sizes)), sizes)
    centres = np.random.default_rng(0).normal(size=(300, 96))
    scatter = np.random.default_rng(seed + 1).normal(size=(len(labels), 96))
    return centres[labels] + noise * scatter, labels


@pytest.mark.parametrize("ward", [False, True])
def test_linkage_equals_scipys(ward):
    points = np.random.default_rng(0).normal(size=(40, 3))
    costs = cdist(points, points, "sqeuclidean" if ward else "euclidean")
    parents, heights = tree._link(costs, np.ones(40), ward=ward)
    theirs = linkage(points, "ward" if ward else "average")
    for count in 2, 7, 25:
        expected = fcluster(theirs, count, "maxclust")
        assert adjusted_rand_score(expected, tree._roots(parents, heights, count)) == 1


def test_silhouettes_equal_scikit_learns():
    points, labels = subjects([10, 5, 8], noise=2)
    ours = tree._silhouettes(points, np.ones(23), labels)
    theirs = silhouette_samples(points, labels, metric="sqeuclidean")
    np.testing.assert_allclose(ours, theirs, atol=1e-4)


def test_information_equals_scikit_learns():
    counts, labels = np.random.default_rng(0).integers(0, 9, (12, 12)), np.arange(12) % 3 * 2
    first, last = (labels[at.ravel().repeat(counts.ravel())] for at in np.indices(counts.shape))
    expected = mutual_info_score(first, last), mutual_info_score(first, first)
    assert tree._information(counts, labels) == pytest.approx(expected)


def test_the_kinds_of_a_large_subject_make_one_cluster():
    rng, kinds = np.random.default_rng(0), np.arange(1200) % 12
    centres = np.repeat(rng.normal(size=(4, 96)), 3, axis=0) + 0.35 * rng.normal(size=(12, 96))
    model = MNGS(random_state=0).fit(centres[kinds] + rng.normal(size=(1200, 96)))
    assert adjusted_rand_score(kinds // 3, model.labels_) == 1


@pytest.mark.parametrize(
    ("sizes", "noise"),
    [
        ([60], 0.8),
        ([500], 0.8),
        ([100, 100], 0.8),
        ([5] * 4, 0.8),
        ([600, 25, 25, 25], 1),
        ([12] * 60, 0.8),
        ([200, 100, 50, 25, 12, 8, 6], 0.8),
        ([15] * 30, 0.1),
    ],
)
def test_the_number_of_subjects_is_found(sizes, noise):
    vectors, labels = subjects(sizes, noise)
    model = MNGS(random_state=0).fit(vectors)
    assert model.n_clusters_ == len(sizes)
    assert adjusted_rand_score(labels, model.labels_) > 0.99


def test_levels_and_cuts_are_nested_and_a_given_number_cuts_the_same_tree():
    vectors, _ = subjects([30] * 12)
    model = MNGS(random_state=0).fit(vectors)
    found = model.tree_
    levels = [found.groups(level) for level in range(len(found.levels))]
    assert 0 < found.level < len(levels) - 1
    np.testing.assert_array_equal(levels[found.level], model.cluster_of_)
    for coarse, fine in [*pairwise(levels), (found.cut(5), found.cut(9))]:
        assert coarse.max() < fine.max()
        assert homogeneity_score(coarse, fine) == pytest.approx(1)
    given = MNGS(n_clusters=5, random_state=0).fit_predict(vectors)
    np.testing.assert_array_equal(given, found.cut(5)[model.gaussian_labels_])


def test_lone_odd_images_claim_no_cluster_and_move_no_other():
    vectors, labels = subjects([50] * 4 + [1] * 6)
    vectors[-1] *= 30
    for clusters in None, 4:
        model = MNGS(n_clusters=clusters, random_state=0).fit(vectors)
        assert model.n_clusters_ == 4
        assert adjusted_rand_score(labels[:200], model.labels_[:200]) == 1


def test_rare_subjects_that_the_fit_set_hardly_saw_get_clusters():
    vectors, labels = subjects([400] * 6 + [8] * 3)
    model = MNGS(fit_size=300, random_state=0).fit(vectors)
    assert np.bincount(labels[model.fit_rows_], minlength=9)[6:].max() < 3
    assert model.n_clusters_ == 9
    assert adjusted_rand_score(labels, model.labels_) == 1
    np.testing.assert_array_equal(model.predict(vectors), model.labels_)
    grown = model.tree_
    assert adjusted_rand_score(grown.groups(grown.level), model.cluster_of_) == 1


def test_neither_strays_nor_copies_of_one_nor_known_subjects_add_a_cluster():
    model = MNGS(random_state=0).fit(subjects([60] * 6)[0])
    fitted = growth.Clustering(model.mixture_, model.tree_, model.cluster_of_)
    others, _ = subjects([40] * 6 + [1] * 30, seed=1)
    codes = model.transform(np.vstack([others, np.repeat(others[-1:], 12, axis=0)]))
    misfits = codes[growth.find_misfits(model.mixture_, codes)]
    assert len(misfits) >= 30
    assert growth.grow(fitted, misfits, np.ones(len(misfits), bool)).cluster_of.max() == 5
