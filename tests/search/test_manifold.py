import io
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from mngs_core import Index, build_index
from mngs_core.search.ann import ivf, knn_graph, quantizer
from mngs_core.search.ranking import diffusion, manifold
from mngs_core.store.manifest import Effort
from tests.photos import photo_bytes, write_photos


@pytest.fixture(scope="module")
def index(small_index):
    return Index.open(small_index.location)


def dense_diffusion(keys, neighbours, seeds):
    strengths = 1 / (1 + np.arange(neighbours.shape[1]) / diffusion.FADING)
    one_way = ((neighbours[:, :, None] == keys) * strengths[:, None]).sum(axis=1)
    np.fill_diagonal(one_way, 0)
    weights = one_way * one_way.T + diffusion.ONE_WAY * (one_way + one_way.T)
    degrees = weights.sum(axis=1) + diffusion.ONE_WAY * (strengths.sum() - one_way.sum(axis=1))
    return np.linalg.solve(np.diag(degrees) - diffusion.DAMPING * weights, np.sqrt(degrees) * seeds)


def neighbour_ids(index):
    """Each content's neighbours that are still there."""
    rows, collection = np.flatnonzero(index.collection.live), index.collection
    ids = dict(zip(index.ranker.graph.keys[rows], map(collection.id_of, rows), strict=True))
    lists = index.ranker.graph.neighbours(rows)
    return {
        id: [ids[key] for key in own if key in ids]
        for id, own in zip(ids.values(), lists, strict=True)
    }


@pytest.mark.parametrize(("inside", "everywhere"), [(200, 200), (150, 400), (1, 30), (5, 13)])
def test_diffusion_solves_its_equation(inside, everywhere):
    rng = np.random.default_rng(inside)
    keys = rng.permutation(everywhere).astype(np.uint32) << rng.choice([0, 20]).astype(np.uint32)
    points = rng.normal(size=(everywhere, 4))
    order = np.square(points[:inside, None] - points).sum(axis=2).argsort(axis=1)
    neighbours, seeds = keys[order[:, 1:13].copy()], np.zeros(inside, np.float32)
    neighbours[0, -1], seeds[:3] = keys[0], 1
    ids, layout = keys.astype(np.uint64)[:, None], np.array([[0, neighbours.ctypes.data]])
    found = diffusion.diffuse(np.arange(inside, dtype=np.int32), ids, layout, seeds, 200)
    expected = dense_diffusion(keys[:inside], neighbours, seeds)
    assert found == pytest.approx(expected, abs=1e-3 * expected.max())


def test_the_ranking_follows_its_formula(index, monkeypatch):
    monkeypatch.setattr(manifold, "STEPS", 200)
    query, rows = index.describe(photo_bytes(999, 1)), np.arange(len(index))
    fused = index.ranker.fusion.scores(query.values[None], index.collection.features(rows))[0]
    best, seeds = np.argsort(-fused)[:10], np.zeros(len(rows))
    seeds[best] = 1 / (1 + np.arange(10) / 2)
    spread = dense_diffusion(index.ranker.graph.keys, index.ranker.graph.neighbours(rows), seeds)
    ceiling = min(fused.max(), 0.9, 1 - 0.6 * (1 - fused[best[-1]]))
    reach = np.sqrt(spread.clip(0) / spread[fused < ceiling].max())
    expected = np.where(fused >= ceiling, fused, 0.1 * fused + 0.9 * ceiling * reach)
    ranked = index.rank(query, len(index), exact=True)
    assert sorted(ranked.rows) == list(rows)
    assert ranked.scores == pytest.approx(expected[ranked.rows], abs=2e-3)


def test_the_graph_holds_the_nearest_contents(index):
    rows = np.arange(len(index))
    features = index.collection.features(rows)
    scores = index.ranker.fusion.scores(features, features) - 9 * np.eye(len(rows))
    exact = index.ranker.graph.keys[np.argsort(-scores, axis=1)[:, : knn_graph.NEIGHBOURS]]
    stored = index.ranker.graph.neighbours(rows)
    assert (stored[:, :, None] == exact[:, None]).any(axis=2).mean() > 0.9
    assert not (stored == index.ranker.graph.keys[:, None]).any()


@pytest.mark.parametrize("where", [None, "folder != kind1"])
def test_a_longer_answer_starts_with_the_shorter(index, monkeypatch, where):
    # So little effort and so small a region that shortlists do miss something.
    monkeypatch.setattr(manifold, "REGION", 20)
    monkeypatch.setattr(manifold, "FIRST_REGION", 14)
    tuning = index.manifest.tuning.model_copy(update={"effort": Effort(scanned=1, scored=10)})
    hasty = Index(index.collection.storage, index.manifest.model_copy(update={"tuning": tuning}))
    for seed in range(900, 904):
        query = hasty.describe(photo_bytes(seed, seed % 4))
        whole = hasty.search(query, 500, where=where)
        assert len({hit.id for hit in whole}) == len(whole) == (90 if where else 120)
        assert (np.diff([hit.score for hit in whole]) <= 0).all()
        for k in (1, 9, 10, 11, 40, 41):
            assert hasty.search(query, k, where=where) == whole[:k]


def test_a_filter_only_leaves_hits_out(index):
    query = index.describe(photo_bytes(999, 1))
    whole = [hit.path for hit in index.search(query, 120, exact=True)]
    filtered = index.search(query, 120, where="path glob *1.jpg")
    assert [hit.path for hit in filtered] == [path for path in whole if path.endswith("1.jpg")]


def test_an_image_and_its_copies_come_first(tmp_path):
    original = write_photos(tmp_path / "photos", 60)[7]
    picture = Image.open(original)
    copies = [tmp_path / "photos" / name for name in ("rough.jpg", "large.png")]
    picture.save(copies[0], quality=70)
    picture.resize((192, 144)).save(copies[1])
    build_index(tmp_path / "photos", tmp_path / "index")
    index, another = Index.open(tmp_path / "index"), io.BytesIO()
    picture.save(another, "JPEG", quality=80)
    hits = index.search(original)
    assert (hits[0].path, hits[0].score) == (str(original), pytest.approx(1, abs=1e-5))
    for found in (hits, index.search(another.getvalue())):
        assert {hit.path for hit in found[:3]} == set(map(str, (original, *copies)))


def test_updates_join_and_leave_the_graph_without_finding_old_neighbours_again(tmp_path):
    photos, location = tmp_path / "photos", tmp_path / "index"
    paths = write_photos(photos, 120)
    build_index(photos, location)
    (photos / "new").mkdir()
    for seed in range(14):
        (photos / "new" / f"{seed}.jpg").write_bytes(photo_bytes(seed, 6))
    added = write_photos(photos, 4, seed=1)
    for path in paths[:8]:
        path.unlink()
    assert not build_index(None, location).refitted
    index = Index.open(location)
    assert sorted(part.rows for part in index.manifest.parts) == [18, 112]
    assert all("/new/" in hit.path for hit in index.search(photo_bytes(99, 6), 14))
    hits = index.search(photo_bytes(0, 0), 200)
    assert sorted(hit.path for hit in hits) == sorted(index.paths())
    assert str(added[0]) in [hit.path for hit in hits[:29]]
    lists, before = neighbour_ids(index), neighbour_ids(Index.open(location, 1))
    for id in before.keys() & lists.keys():
        assert set(lists[id]) - {id} == set(before[id]) & lists.keys()
    assert all(len(lists[index.describe(path).id]) == knn_graph.NEIGHBOURS for path in added)


def test_many_equal_pictures_are_all_ranked(tmp_path):
    (tmp_path / "photos").mkdir()
    for side in range(20, 70):
        Image.new("RGB", (side, side), "white").save(tmp_path / "photos" / f"{side}.png")
    build_index(tmp_path / "photos", tmp_path / "index")
    hits = Index.open(tmp_path / "index").search(tmp_path / "photos" / "33.png", 60)
    assert hits[0].path.endswith("33.png")
    assert [hit.score for hit in hits] == pytest.approx([1] * 50, abs=1e-4)


def test_the_graph_does_not_depend_on_how_the_work_is_cut(small_index, tmp_path, monkeypatch):
    monkeypatch.setattr("mngs_core.pipeline.encode.knn_graph.TASK_ROWS", 17)
    monkeypatch.setattr("mngs_core.pipeline.encode.TASK_ROWS", 30)
    location = shutil.copytree(small_index.location, tmp_path / "index")
    build_index(None, location, refit=True)
    assert neighbour_ids(Index.open(location)) == neighbour_ids(Index.open(location, 1))


@pytest.mark.full
@pytest.mark.parametrize("lists_from", [quantizer.LISTS_FROM, 500])
def test_diffusion_beats_the_fused_ranking_on_corel(corel, tmp_path, monkeypatch, lists_from):
    from mngs_core.evaluation.retrieval import evaluate

    monkeypatch.setattr(quantizer, "LISTS_FROM", lists_from)
    monkeypatch.setattr(ivf, "SCANNED_FOR_GRAPH", 200)
    monkeypatch.setattr("mngs_core.pipeline.execution.executor.WORTH_A_CLUSTER_S", np.inf)
    build_index(corel, tmp_path / "index")
    found = evaluate(Index.open(tmp_path / "index"), rankings=["manifold", "fused"], sample=500)
    diffused, fused = (one.overall for one in found.rankings.values())
    assert diffused.map > fused.map + 0.06
    assert diffused.precision_at_10 > max(fused.precision_at_10, 0.72)


@pytest.mark.full
def test_the_first_search_after_indexing_compiles_nothing(small_index, tmp_path):
    def mngs(*words):
        command = [sys.executable, "-m", "mngs_app", *words, "--index", tmp_path / "index"]
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        subprocess.run(command, env=environment, check=True, capture_output=True)
        return sorted((tmp_path / "cache").rglob("*.nbc"))

    compiled, query = mngs("index", small_index.photos), small_index.photos / "kind2" / "6.jpg"
    assert compiled
    assert mngs("search", query) == compiled
    assert mngs("search", query, "--weights", "color=3", "--like", query) == compiled
