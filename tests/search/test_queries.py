"""Weights, several examples, words, a minimum score and batches."""

import csv
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from mngs_core import Index, build_index
from mngs_core.errors import MngsError, UsageError
from mngs_core.models.mngs import kernel
from mngs_core.models.mngs.weights import default_weights, reweigh
from tests.photos import photo_bytes, write_photos
from tests.views.learned.conftest import extra, tiny  # noqa: F401


@pytest.fixture(scope="module")
def index(small_index):
    return Index.open(small_index.location)


def dense_scores(index, query, weights=None):
    features = index.collection.features(np.arange(len(index)))
    return index.ranker.fusion.scores(index.describe(query).values[None], features, weights)[0]


def assert_best(index, hits, expected):
    assert [hit.score for hit in hits] == pytest.approx(-np.sort(-expected)[:10], abs=1e-4)
    own = expected[[index.collection.row_of(hit.id) for hit in hits]]
    assert [hit.score for hit in hits] == pytest.approx(own, abs=1e-4)


@pytest.mark.parametrize(
    ("weights", "shares"),
    [
        (None, [1, 1, 1, 1]),
        ("Colour=3", [1, 1, 1, 3]),
        ({"hog": 1, "others": 0}, [0, 1, 0, 0]),
        ("gist=0,lbp=0.5", [0, 1, 0.5, 1]),
    ],
)
def test_a_score_is_the_weighted_mean_of_the_views_scores(index, weights, shares):
    query, shares = photo_bytes(999, 2), np.float32(shares) / sum(shares)
    hits = index.search(query, weights=weights, ranking="fused")
    assert_best(index, hits, dense_scores(index, query, shares))
    row = index.collection.row_of(hits[3].id)
    by_view = [dense_scores(index, query, view)[row] for view in np.eye(4)]
    assert hits[3].view_scores == pytest.approx(
        dict(zip(index.views, by_view, strict=True)), abs=1e-4
    )


def test_examples_add_up_and_negative_ones_count_half(index):
    one, other, unwanted = (photo_bytes(999, kind) for kind in range(3))
    hits = index.search(one, like=[other], unlike=unwanted, ranking="fused")
    expected = dense_scores(index, one) + dense_scores(index, other) - dense_scores(index, unwanted)
    assert_best(index, hits, expected / 2)


@pytest.mark.parametrize("ranking", ["manifold", "fused"])
def test_a_negative_example_steers_away_and_is_no_hit(index, small_index, ranking):
    both = [photo_bytes(999, 0), photo_bytes(999, 1)]
    for kind in (0, 1):
        unwanted = small_index.photos / f"kind{kind}" / f"{kind}.jpg"
        hits = index.search(like=both, unlike=[unwanted], k=120, ranking=ranking)
        assert all(f"/kind{1 - kind}/" in hit.path for hit in hits[:20])
        assert {*index.paths()} - {hit.path for hit in hits} == {str(unwanted)}


def test_a_minimum_score_cuts_the_list(index):
    query = index.describe(photo_bytes(999, 3))
    for ranking in ("manifold", "fused"):
        hits = index.search(query, 50, ranking=ranking)
        assert index.search(query, 50, ranking=ranking, min_score=hits[14].score) == hits[:15]
    assert index.search(query, min_score=1) == []


def test_a_batch_and_threads_answer_as_single_queries_do(index, small_index):
    queries = [index.describe(photo_bytes(seed, seed % 4)) for seed in range(900, 916)]
    options = {"where": "folder != kind0", "unlike": [queries[0]]}
    single = [index.search(query, 5, **options) for query in queries]
    assert index.search_many(iter(queries), 5, **options | {"unlike": iter(queries[:1])}) == single
    fresh = Index.open(small_index.location)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda query: fresh.search(query, 5, **options), queries)) == single


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": "colr=2"}, "did you mean 'color'"),
        ({"weights": "others=0"}, "not all 0"),
        ({"weights": {"hog": -1}}, "not negative"),
        ({"weights": {"hog": float("nan")}}, "finite"),
        ({"weights": "hog"}, "write weights as"),
        ({"weights": [1, 2, 3, 4]}, "weights take"),
        ({"min_score": 70}, "minimum score"),
        ({"text": "a red bus"}, "--views"),
        ({"like": [photo_bytes(1)], "ranking": "paper"}, "one example"),
        ({"like": [b""] * 300}, "at most 256"),
    ],
)
def test_a_bad_option_is_named(index, options, message):
    with pytest.raises(UsageError, match=message):
        index.search(photo_bytes(0), **options)


def test_features_made_by_hand_are_checked(index):
    features = index.describe(photo_bytes(0))
    for values in (features.values[:-1], features.values * np.nan):
        with pytest.raises(UsageError, match="features"):
            index.search(replace(features, values=values))


def test_learned_views_dominate_by_default():
    assert default_weights([1, 1, 1], [0, 0, 1]) == pytest.approx([0.05, 0.05, 0.9])
    assert default_weights([1, 1, 0], [0, 0, 0]) == pytest.approx([0.5, 0.5, 0])
    assert default_weights([1, 1], [1, 1]) == pytest.approx([0.5, 0.5])
    usual = {"color96": 0.1, "vectors:/data/a.npz": 0.9}
    assert reweigh(usual, {"colour": 1, "vectors": 3}) == pytest.approx([0.25, 0.75])


def test_weights_set_for_an_index_reach_its_matrix_and_its_searches(index, tmp_path):
    location = shutil.copytree(index.location, tmp_path / "index")
    assert build_index(None, location, weights="color=3,gist=0").extracted == 0
    weighted = Index.open(location)
    assert weighted.weights == pytest.approx({"gist": 0, "hog": 0.2, "lbp": 0.2, "color": 0.6})
    stored = weighted.manifest.model.pieces["kernel"]
    assert stored.fields(weighted.collection.storage, kernel.Kernel).weights == pytest.approx(
        (0, 0.2, 0.2, 0.6)
    )
    query = photo_bytes(999, 2)
    for given, shares in ((None, None), ("gist=1,others=0", np.eye(4)[0])):
        hits = weighted.search(query, ranking="fused", weights=given)
        assert_best(weighted, hits, dense_scores(weighted, query, shares))


def test_weights_fitted_to_labels_find_the_view_that_knows_them(tmp_path):
    paths, rng = write_photos(tmp_path, 80), np.random.default_rng(0)
    vectors, owners = tmp_path / "vectors.npz", rng.integers(0, 3, len(paths))
    values = np.eye(8)[owners] + rng.normal(0, 0.3, (len(paths), 8))
    np.savez(vectors, paths=[str(path) for path in paths], vectors=values)
    with open(tmp_path / "list.csv", "w", newline="") as file:
        rows = zip(paths, [f"o{owner}" for owner in owners], ["x"] * len(paths), strict=True)
        csv.writer(file).writerows([("path", "owner", "same"), *rows])

    def share(weights, **options):
        build_index(tmp_path / "list.csv", tmp_path / "index", weights=weights, **options)
        return Index.open(tmp_path / "index").weights[f"vectors:{vectors}"]

    assert share(None, views=f"classic,vectors:{vectors}") == pytest.approx(0.9)
    assert share("labels:folder") < 0.5
    assert share("labels:owner") >= 0.89
    for column, message in (("same", "two labels"), ("nothing", "label column")):
        with pytest.raises(MngsError, match=message):
            share(f"labels:{column}")


@pytest.mark.full
def test_words_rank_by_their_cosine(tiny, small_index, tmp_path, mngs):  # noqa: F811
    from mngs_core.search.query import describe_text

    build_index(small_index.photos, tmp_path / "index", views=f"color,hf:{tiny('siglip')}")
    index = Index.open(tmp_path / "index")
    features = index.collection.features(np.arange(len(index))).astype(np.float32)
    cosines = features @ describe_text("a red bus", index.manifest).values
    assert_best(index, index.search(text="a red bus"), cosines)
    answer = mngs("search", "--text", "a red bus", "--index", index.location, "--json").json
    assert [hit["score"] for hit in answer["results"]] == pytest.approx(-np.sort(-cosines)[:10])
    query, standard = photo_bytes(999, 1), (cosines - cosines.mean()) / cosines.std()
    expected = (dense_scores(index, query) + 0.15 * standard) / 2
    assert_best(index, index.search(query, text="a red bus"), expected)

    point = 1000 * index.ranker.ivf.project_direction(
        1, describe_text("a red bus", index.manifest)[index.views[1]]
    )
    shortlisted = index.ranker.ivf.search(point[None], index.ranker.everything, 120, 30)
    assert np.isin(np.argsort(-cosines)[:10], shortlisted).mean() >= 0.9


@pytest.mark.parametrize("kinds", [(0, 1), (2, 3), (1, 2), (0, 0, 0, 3)])
def test_every_example_gets_its_share_of_the_hits(index, kinds):
    examples = [photo_bytes(900 + number, kind) for number, kind in enumerate(kinds)]
    paths = [hit.path for hit in index.search(like=examples, k=20)]
    assert min(sum(f"/kind{kind}/" in path for path in paths) for kind in kinds) >= 4


def test_an_unwanted_image_is_no_hit_however_it_is_given(index, small_index):
    path = small_index.photos / "kind0" / "0.jpg"
    with Image.open(path) as image:
        pixels = np.asarray(image)
    for unwanted in (path, pixels):
        hits = index.search(path, unlike=unwanted, k=len(index))
        assert {*index.paths()} - {hit.path for hit in hits} == {str(path)}
