import numpy as np
import pytest
from sklearn.neighbors import NearestNeighbors, kneighbors_graph

from mngs_core.models import neighbours


@pytest.fixture
def points():
    return np.random.default_rng(0).random((90, 12), np.float32)


def test_neighbours_agree_with_scikit_learn(points):
    distances, indices = NearestNeighbors(n_neighbors=4).fit(points[20:]).kneighbors(points[:20])
    found = neighbours.nearest(points[:20], points[20:], 4)
    np.testing.assert_array_equal(found.indices, indices)
    np.testing.assert_allclose(found.distances, distances**2, rtol=1e-5)


@pytest.mark.parametrize("size", [1, 7, 64])
def test_blocks_do_not_change_the_result_even_among_copies(points, size, monkeypatch):
    points[30::5] = points[3]
    whole = neighbours.nearest(points, points, 6)
    assert whole.indices[85].tolist() == [3, 30, 35, 40, 45, 50]
    assert not whole.distances[85].any()

    parts = [neighbours.nearest(points, points[i : i + size], 6, i) for i in range(0, 90, size)]
    np.testing.assert_array_equal(neighbours.merge(parts[::-1], 6).indices, whole.indices)
    monkeypatch.setattr(neighbours, "BLOCK_ROWS", size + 5)
    np.testing.assert_array_equal(neighbours.nearest(points, points, 6).indices, whole.indices)


@pytest.mark.parametrize("one_way_weight", [1, 0.1, 0])
def test_the_graph_weighs_mutual_and_one_way_edges(points, one_way_weight):
    chosen = kneighbors_graph(points, 5).toarray()
    expected = np.choose((chosen + chosen.T).astype(int), [0, one_way_weight, 1])
    graph = neighbours.graph(neighbours.nearest(points, points, 6), one_way_weight)
    np.testing.assert_allclose(graph.toarray(), expected / expected[expected > 0].mean(), rtol=1e-5)


@pytest.mark.parametrize("n", [1, 2, 20])
def test_copies_get_edges_but_no_loops(n):
    copies = np.ones((n, 3))
    graph = neighbours.graph(neighbours.nearest(copies, copies, 6)).toarray()
    assert not graph.diagonal().any()
    assert (graph > 0).sum(1).min() == min(5, n - 1)
