"""The IVF index on a collection with many lists and two parts."""

import shutil

import numpy as np
import pytest

from mngs_core import Index, build_index
from mngs_core.errors import CorruptionError, UsageError
from mngs_core.pipeline.encode import calibration
from mngs_core.search.ann import quantizer
from mngs_core.search.query_vector import TextEmbedding, make_query_vector
from tests.photos import photo_bytes, write_photos


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lists")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(quantizer, "LISTS_FROM", 100)
        patch.setattr(calibration, "MIN_SCANNED", 8)
        patch.setattr(calibration, "SCANS_PER_EXPANSION", 0)
        write_photos(folder / "photos", 300)
        build_index(folder / "photos", folder / "index")
        deep = folder.joinpath("photos", *["a long name" * 10] * 5)
        deep.mkdir(parents=True)
        for seed in range(900, 920):
            (deep / f"{seed}.jpg").write_bytes(photo_bytes(seed, seed % 4))
        build_index(None, folder / "index")
    index = Index.open(folder / "index")
    assert len(index.manifest.parts) == 2
    return index


@pytest.fixture(scope="module")
def queries(index):
    return [index.describe(photo_bytes(seed, seed % 4)) for seed in range(910, 940)]


def points_and_losses(index):
    ivf = index.ranker.ivf
    points = np.vstack([ivf.points(part, slice(None)) for part in range(2)])
    return points, quantizer.LENGTH_PENALTY * np.vecdot(points, points) - points @ points.T


@pytest.mark.parametrize(("every", "count"), [(1, 1), (1, 30), (3, 30), (40, 30)])
def test_a_scan_of_all_lists_finds_the_best_allowed_codes(index, every, count):
    (points, losses), ivf = points_and_losses(index), index.ranker.ivf
    allowed = np.arange(len(index)) % every == 0
    found = ivf.search(points, ivf.select(allowed), len(index), count)
    found, padding = np.hsplit(found, [allowed.sum()])
    assert (padding == -1).all()
    assert allowed[found].all()
    assert (np.diff(np.sort(found)) > 0).all()
    expected = np.sort(losses[:, allowed])[:, :count]
    assert np.take_along_axis(losses, found, 1) == pytest.approx(expected, abs=0.01)


def test_the_graph_finds_what_a_short_scan_misses(index):
    (points, _), ranker = points_and_losses(index), index.ranker
    best, scan, both = (
        ranker.ivf.search(points, ranker.everything, scanned, 12, None, graph, 12)
        for scanned, graph in ((len(index), None), (12, None), (12, ranker.graph))
    )
    assert (np.diff(np.sort(both)) > 0).all()
    recalls = [(best[:, :, None] == one[:, None]).any(axis=2).mean() for one in (scan, both)]
    assert recalls[0] < 0.9 < 0.97 < recalls[1]


def test_calibration_counts_on_the_graph_and_keeps_its_promise(index):
    tuning = index.manifest.tuning
    assert tuning.effort.scanned_with_graph < tuning.effort.scanned
    assert tuning.recall >= calibration.PROMISED_RECALL


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"ranking": "fused", "min_score": 0.5},
        {"k": 60, "where": "folder != kind0"},
        {"where": "folder = none"},
        {"ranking": "cluster"},
        {"weights": "color=3"},
    ],
)
def test_a_batch_answers_as_single_queries_do(index, queries, options):
    single = [index.search(query, **options) for query in queries]
    assert Index.open(index.location).search_many(queries, threads=3, **options) == single


def test_a_text_ranks_by_its_cosine(index, queries):
    vector = queries[0]["color"] / np.linalg.norm(queries[0]["color"])
    view, ranker = index.views.index("color"), index.ranker
    query = make_query_vector(
        ranker.fusion, ranker.fusion.weights, [], [], TextEmbedding(view, vector / 100)
    )
    found = ranker.rank("manifold", query, ranker.everything, 10, np.int32([-1]), exact=False)
    cosines = (
        index.collection.features(np.arange(len(index)))[:, ranker.fusion.columns[view]] @ vector
    )
    assert 100 * found.scores[0] == pytest.approx(-np.sort(-cosines)[:10], rel=1e-4)


def test_a_batch_checks_its_arguments(index, queries):
    assert index.search_many([]) == []
    for options in ({"threads": 0}, {"threads": 1.5}, {"k": 0}, {"min_score": 7}):
        with pytest.raises(UsageError):
            index.search_many(queries, **options)
    with pytest.raises(TypeError, match="rankng"):
        index.search_many(queries, rankng="fused")


def test_every_hit_has_its_own_path_however_long(index, queries):
    hits = index.search(queries[0], len(index))
    assert len(hits[0].path) > 500
    assert all(index.details(hit.id).files[0].path == hit.path for hit in hits)


def test_a_damaged_row_is_noticed_when_it_is_first_read(index, queries, tmp_path):
    location = shutil.copytree(index.location, tmp_path / "index")
    segment, row, _ = index.collection.places[index.rank(queries[-1], 3).rows[-1]]
    path = location / index.manifest.segments[segment].bundle.chunk_key("features")
    data = bytearray(path.read_bytes())
    data[(row + 1) * index.manifest.packing.size - 1] ^= 1
    path.write_bytes(data)
    damaged = Index.open(location)
    for search in (damaged.search_many, damaged.search, damaged.search):
        with pytest.raises(CorruptionError, match="is damaged"):
            search(queries[-1])
