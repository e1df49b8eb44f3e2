import numpy as np
import pytest
from sklearn import metrics as oracle

from mngs_core.errors import UsageError
from mngs_core.evaluation import metrics


@pytest.fixture
def relevant():
    return np.random.default_rng(0).random((12, 100)) < np.linspace(0.6, 0.1, 100)


@pytest.mark.parametrize("k", [1, 10, 100, 500])
def test_precision_and_recall_agree_with_scikit_learn(relevant, k):
    retrieved = np.arange(100) < k
    precision = [oracle.precision_score(row, retrieved) for row in relevant]
    recall = [oracle.recall_score(row, retrieved) for row in relevant]
    assert metrics.precision_at(relevant, k) == pytest.approx(precision)
    assert metrics.recall_at(relevant, k) == pytest.approx(recall)
    assert metrics.recall_at(relevant[:, :k], k, relevant.sum(1)) == pytest.approx(recall)


def test_a_fraction_is_a_rounded_down_count(relevant):
    assert [metrics.retrieval_length(0.1, n) for n in (3, 415, 541)] == [1, 41, 54]
    assert metrics.precision_at_fraction(relevant, 0.29) == pytest.approx(relevant[:, :29].mean(1))
    assert metrics.recall_at_fraction(relevant, 0.29) == pytest.approx(
        relevant[:, :29].sum(1) / relevant.sum(1)
    )


def test_average_precision_agrees_with_scikit_learn(relevant):
    expected = [oracle.average_precision_score(row, -np.arange(100)) for row in relevant]
    assert metrics.average_precision(relevant) == pytest.approx(expected)
    assert metrics.average_precision(relevant[0]) == pytest.approx(expected[0])


def test_unlisted_relevant_images_count_as_misses():
    assert metrics.average_precision([1, 0, 1], n_relevant=4) == pytest.approx((1 + 2 / 3) / 4)


@pytest.mark.parametrize("width", [0, 5])
def test_a_query_with_nothing_to_find_scores_zero(width):
    nothing = np.zeros((1, width), bool)
    assert metrics.average_precision(nothing) == [0]
    assert metrics.recall_at(nothing, 3) == [0]
    assert metrics.precision_at(nothing, 3) == [0]


@pytest.mark.parametrize(("n_labels", "n_clusters"), [(1, 1), (1, 4), (4, 4), (3, 9)])
def test_nmi_agrees_with_scikit_learn(n_labels, n_clusters):
    rng = np.random.default_rng(1)
    labels = rng.integers(n_labels, size=200)
    clusters = (labels + (rng.random(200) < 0.4) * rng.integers(9, size=200)) % n_clusters
    expected = oracle.normalized_mutual_info_score(labels, clusters, average_method="max")
    assert metrics.normalized_mutual_information(labels, clusters) == pytest.approx(expected)


def test_accuracy_names_each_cluster_once():
    # Naming each cluster after its majority would give 5 of 7, and a greedy matching 3.
    assert metrics.cluster_accuracy(list("aaabbaa"), [0, 0, 0, 0, 0, 1, 1]) == pytest.approx(4 / 7)
    assert metrics.cluster_accuracy(list("aabb"), [7, 7, 2, 2]) == 1
    assert metrics.cluster_accuracy(list("aaaa"), [0, 1, 2, 3]) == 0.25


def test_impossible_arguments_are_named(relevant):
    with pytest.raises(UsageError, match="k must be"):
        metrics.precision_at(relevant, 0)
    with pytest.raises(UsageError, match="fraction"):
        metrics.recall_at_fraction(relevant, 10)
    with pytest.raises(UsageError, match="one length"):
        metrics.cluster_accuracy([1, 2], [1])
