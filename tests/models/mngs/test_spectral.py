import numpy as np
import pytest

from mngs_core.models.mngs import spectral
from mngs_core.models.mngs.mixture import Mixture
from mngs_core.settings import Settings


def on_a_line(places, counts=None, variances=None):
    k = len(places)
    counts = np.full(k, 10) if counts is None else np.array(counts)
    variances = np.ones(k) if variances is None else np.array(variances, float)
    means = np.array(places, float)[:, None]
    weights = counts / counts.sum()
    return Mixture(np.zeros(1), np.eye(1), weights, means, variances[:, None], counts)


def test_distances_are_equation_29():
    forward, backward = np.log(2) + (1 + 9) / 8 - 0.5, -np.log(2) + (4 + 9) / 2 - 0.5
    d = forward * backward / (forward + backward)
    found = spectral.component_distances(on_a_line([0, 3, 0], variances=[1, 4, 1]))
    np.testing.assert_allclose(found, [[0, d, 0], [d, 0, d], [0, d, 0]])


def test_groups_equally_far_apart_are_counted():
    assert spectral.merge_components(on_a_line([0, 50]), Settings(paper=True)).tolist() == [0, 1]


@pytest.mark.parametrize("clusters", range(1, 10))
def test_no_cluster_is_empty(clusters):
    rng = np.random.default_rng(clusters)
    mixture = on_a_line(10 * rng.random(9), rng.integers(1, 50, 9))
    found = spectral.merge_components(mixture, Settings(clusters=clusters, paper=True))
    sizes = np.bincount(found, mixture.counts)
    assert len(sizes) == clusters
    assert sizes.min() > 0
    assert np.all(np.diff(sizes) <= 0)


def test_the_order_of_section_3_4():
    densities, cluster_of = np.array([-2.0, -9, -1, -3]), np.array([0, 1, 1, 0])
    assert spectral.cluster_order(densities, cluster_of).tolist() == [1, 0]
    # Component 1 is the least likely, but shares its cluster with the likeliest.
    assert spectral.component_order(densities, cluster_of).tolist() == [2, 1, 0, 3]
    components, own = np.array([0, 2, 3, 1, 2, 0]), np.array([1.0, -5, 9, 0, -4, 0])
    assert spectral.paper_order(densities, cluster_of, components, own).tolist() == [
        4,
        1,
        3,
        0,
        5,
        2,
    ]
