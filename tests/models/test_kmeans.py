import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances_argmin

from mngs_core.models.kmeans import fit_centres, nearest_centres


def test_many_centres_are_as_tight_as_scikit_learns_after_as_many_steps():
    rng = np.random.default_rng(0)
    points = rng.standard_normal((4000, 8), np.float32)
    centres = fit_centres(points, 200, rng)
    labels = nearest_centres(points, centres)
    np.testing.assert_array_equal(labels, pairwise_distances_argmin(points, centres))
    theirs = KMeans(200, init="random", n_init=1, max_iter=6, random_state=0).fit(points)
    assert np.square(points - centres[labels]).sum() < 1.02 * theirs.inertia_


def test_repeated_points_leave_every_centre_on_a_point():
    points = np.repeat(np.eye(3, dtype=np.int8), 10, axis=0)
    centres = fit_centres(points, 50, np.random.default_rng(0))
    np.testing.assert_array_equal(np.unique(centres, axis=0), np.unique(points, axis=0))
