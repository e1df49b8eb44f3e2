import io
import shutil

import numpy as np
import pytest
from PIL import Image

from mngs_core import Index, build_index
from mngs_core.errors import MngsError, UsageError
from mngs_core.models.mngs.fusion import fit_fusion
from mngs_core.search.ann import quantizer
from tests.photos import photo_bytes, write_photos


@pytest.fixture(scope="module")
def index(small_index):
    return Index.open(small_index.location)


def recall(index, queries, **options):
    shares = []
    for query in queries:
        found, exact = (
            {hit.id for hit in index.search(query, ranking="fused", exact=exact, **options)}
            for exact in (False, True)
        )
        shares.append(len(found & exact) / 10)
    return np.mean(shares)


def test_the_score_is_a_cosine_in_kernel_space():
    rng = np.random.default_rng(0)
    rows, bandwidths = rng.random((30, 7), np.float32), np.float32([0.7, 1.1])
    fusion = fit_fusion(rows, (3, 4), bandwidths, np.float32([0.25, 0.75]))
    expected = 0
    for view, columns in enumerate(fusion.columns):
        points = np.vstack([rows, rows.mean(axis=0)])[:, columns].astype(np.float64)
        squares = np.square(points[:, None] - points).sum(axis=2)
        images = np.linalg.cholesky(np.exp(-squares / (2 * bandwidths[view] ** 2)))
        centred = images[:-1] - (images[:-1] @ images[-1]).mean() * images[-1]
        centred /= np.linalg.norm(centred, axis=1, keepdims=True)
        expected += fusion.weights[view] * centred @ centred.T
    assert fusion.scores(rows, rows) == pytest.approx(expected, abs=1e-4)


def test_every_form_of_a_query_finds_its_image_first(index, small_index):
    path = small_index.photos / "kind2" / "6.jpg"
    data, image = path.read_bytes(), Image.open(path)
    for query in (path, str(path), data, image, np.asarray(Image.open(path)), index.describe(path)):
        hits = index.search(query)
        assert hits[0].path == str(path)
        assert all("/kind2/" in hit.path for hit in hits)
    assert index.search_by_id(hits[0].id[:10]) == index.search(data)


def test_an_index_answers_with_its_source_offline(tmp_path):
    paths = write_photos(tmp_path / "photos", 8)
    build_index(tmp_path / "photos", tmp_path / "index")
    id = Index.open(tmp_path / "index").search(paths[0])[0].id
    shutil.rmtree(tmp_path / "photos")
    index = Index.open((tmp_path / "index").rename(tmp_path / "moved"))
    assert index.search_by_id(id)[0].path == str(paths[0])
    assert Image.open(io.BytesIO(index.thumbnail(id))).size == (96, 72)


def test_the_cluster_ranking_finishes_one_cluster_before_the_next(index):
    hits = index.search(photo_bytes(999, 1), 70, ranking="cluster")
    assert [len({hit.cluster for hit in hits[start : start + 30]}) for start in (0, 30, 60)] == [
        1
    ] * 3
    assert all("/kind1/" in hit.path for hit in hits[:30])
    scores = [hit.score for hit in hits[:30]]
    assert scores == sorted(scores, reverse=True)


def test_the_paper_ranking_orders_a_component_by_its_own_density(index):
    hits = index.search(photo_bytes(999, 1), 120, ranking="paper")
    contents = index.collection.contents.take([index.collection.row_of(hit.id) for hit in hits])
    components, densities = (contents[name].to_numpy() for name in ("component", "log_density"))
    same = np.diff(components) == 0
    assert np.count_nonzero(~same) == len(set(components)) - 1
    assert (np.diff(densities)[same] <= 0).all()
    assert all("/kind1/" in hit.path for hit in hits[:30])


def test_a_mask_applies_before_ranking(index):
    mask = np.array(["/kind3/" in path for path in index.paths()])
    for ranking in index.rankings:
        hits = index.search(photo_bytes(0, 0), 12, ranking=ranking, mask=mask)
        assert ["/kind3/" in hit.path for hit in hits] == [True] * 12
    assert index.search(photo_bytes(0, 0), mask=np.zeros(120, bool)) == []


def test_clusters_account_for_every_file(index):
    clusters = index.clusters(examples=3)
    assert [(one.cluster, one.size) for one in clusters] == [(number, 30) for number in range(4)]
    for cluster in clusters:
        assert sum(cluster.components.values()) == 30
        assert [index.search(one.path)[0].cluster for one in cluster.examples] == [
            cluster.cluster
        ] * 3


def test_bad_questions_get_clear_errors(index, tmp_path):
    (tmp_path / "text.jpg").write_text("hello")
    for query, message in [
        (tmp_path / "none.jpg", "cannot read"),
        (tmp_path / "text.jpg", "text.jpg"),
    ]:
        with pytest.raises(MngsError, match=message):
            index.search(query)
    for options in ({"k": 0}, {"k": 2.5}, {"ranking": "best"}, {"mask": np.ones(3, bool)}):
        with pytest.raises(UsageError):
            index.search(photo_bytes(0), **options)
    for id, message in [("f" * 32, "no image has"), ("../x", "is no id")]:
        with pytest.raises(MngsError, match=message):
            index.search_by_id(id)


@pytest.mark.full
@pytest.mark.parametrize("lists_from", [quantizer.LISTS_FROM, 500])
def test_the_shortlist_recalls_the_exact_top_ten(corel, tmp_path, monkeypatch, lists_from):
    monkeypatch.setattr(quantizer, "LISTS_FROM", lists_from)
    monkeypatch.setattr("mngs_core.pipeline.encode.calibration.MIN_SCANNED", 64)
    monkeypatch.setattr("mngs_core.pipeline.execution.executor.WORTH_A_CLUSTER_S", np.inf)
    report = build_index(corel, tmp_path / "index", exclude="*0.jpg")
    index = Index.open(tmp_path / "index")
    held_out = [index.describe(path) for path in sorted(corel.rglob("*0.jpg"))]
    assert report.recall >= 0.98
    assert recall(index, held_out) >= 0.98
    assert recall(index, held_out, weights={"color": 6, "gist": 1, "hog": 1, "lbp": 1}) >= 0.98
    assert recall(index, held_out, mask=np.arange(len(index)) % 3 == 0) >= 0.98


def test_an_open_file_is_a_query_and_other_things_are_named(index, small_index):
    path = small_index.photos / "kind2" / "6.jpg"
    with path.open("rb") as file:
        assert index.search(file) == index.search(path)
    assert index.search(like=io.BytesIO(path.read_bytes())) == index.search(path)
    for wrong, kind in ((5, "int"), ([path], "list"), (io.StringIO("a"), "StringIO")):
        with pytest.raises(UsageError, match=f"a PIL image or an array, not {kind}"):
            index.search(wrong)
    with pytest.raises(MngsError, match="member of an archive, give its id"):
        index.search(path / "member.jpg")
