import pytest

from mngs_core.errors import UsageError
from mngs_core.models.mngs.defaults import Sizes, choose_sizes
from mngs_core.settings import MAX_COMPONENTS, Settings


@pytest.mark.parametrize("n", [1, 2, 5, 40, 1000, 10**6])
def test_chosen_sizes_fit_the_data_and_the_clusters(n):
    for clusters in None, 1, min(n, 10), min(n, MAX_COMPONENTS):
        sizes = choose_sizes(n, Settings(clusters=clusters))
        assert 1 <= sizes.rank <= n
        assert (clusters or 1) <= sizes.components <= min(n, MAX_COMPONENTS)


def test_given_sizes_stand():
    assert choose_sizes(9, Settings(rank=9, components=7, clusters=2)) == Sizes(9, 7)


@pytest.mark.parametrize("name", ["rank", "components", "clusters"])
def test_a_size_beyond_the_data_is_named(name):
    with pytest.raises(UsageError, match=rf"{name} \(6\).*\(5\)"):
        choose_sizes(5, Settings(**{name: 6}))
