"""`--model lrntf`. The few-images and block-size cases are in test_build.py, beside MNGS's."""

import numpy as np
import pytest
import zarr
from PIL import Image
from scipy.io import loadmat

from mngs_core import LRNTF, Index, build_index, rollback, verify, views
from mngs_core.evaluation.metrics import cluster_accuracy
from mngs_core.images.decode import decode
from mngs_core.models import neighbours
from mngs_core.models.lrntf.inputs import image_rows
from mngs_core.pipeline.events import Progress
from mngs_core.pipeline.execution import block_matrix
from mngs_core.store.samples import sample_features
from mngs_core.store.storage import open_storage
from tests.equality import assert_equal_indexes


def write_aligned(folder, numbers):
    """Noisy copies of four patterns: LRNTF compares images pixel by pixel."""
    patterns, paths = np.random.default_rng(0).integers(150, size=(4, 8, 8)), []
    for number in numbers:
        noise = np.random.default_rng(number).integers(100, size=(8, 8))
        paths.append(folder / f"kind{number % 4}/{number}.png")
        paths[-1].parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray((patterns[number % 4] + noise).astype(np.uint8)).save(paths[-1])
    return paths


@pytest.fixture(scope="module")
def aligned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("aligned")
    write_aligned(folder, range(60))
    return folder


def clusters_by_path(location, version=None):
    index = Index.open(location, version)
    return dict(zip(index.paths(), index.cluster_labels().tolist(), strict=True))


def accuracy(clusters):
    return cluster_accuracy([path.split("/")[-2] for path in clusters], [*clusters.values()])


def test_the_command_builds_an_index_whose_clusters_can_be_listed(mngs, aligned, tmp_path):
    index = ["--index", tmp_path / "index"]
    options = ["--model", "lrntf", "--clusters", 4, "--rank", 6, "--components", 9]
    built = mngs("index", aligned, *index, *options)
    assert "4 clusters from 4 components, rank 6" in built.out
    assert "does not use these settings of mngs: components\n" in built.err
    listed = mngs("clusters", *index, "--json").lines
    assert [cluster["size"] for cluster in listed] == [15] * 4
    assert accuracy(clusters_by_path(tmp_path / "index")) == 1


def test_blocks_in_zarr_give_what_the_estimator_gives(aligned, tmp_path, monkeypatch):
    monkeypatch.setattr(block_matrix, "BLOCK_ROWS", 16)
    compared, stored, distances = [], [], neighbours._squared_distances

    def measured(rows, candidates):
        compared.append(len(rows) * len(candidates))
        return distances(rows, candidates)

    def read_the_tensor(event):
        if event == Progress("factorize", 1, 10, "steps"):
            arrays = (zarr.open_array(path, mode="r") for path in tmp_path.rglob("values.zarr"))
            stored.extend(array[:] for array in arrays)

    with monkeypatch.context() as patch:
        patch.setattr(neighbours, "_squared_distances", measured)
        options = {"model": "lrntf", "clusters": 4, "seed": 3, "observer": read_the_tensor}
        build_index(aligned, tmp_path, **options)
    assert max(compared) <= 16 * 16
    assert [block.shape for block in stored] == [(15, 1024)] * 4

    index = Index.open(tmp_path)
    storage, model = open_storage(str(tmp_path)), index.manifest.model
    rows = image_rows(np.vstack([sample_features(storage, block) for block in model.fit_set]))
    expected = LRNTF(n_clusters=4, random_state=3).fit(rows.reshape(-1, 32, 32))
    found = model.pieces["factors"].arrays(storage)
    np.testing.assert_allclose(found["codes"], expected.embedding_, rtol=1e-3)
    np.testing.assert_allclose(found["history"], expected.objective_, rtol=1e-4)
    assert (np.diff(found["history"]) < 0).all()


def test_updates_refits_and_rollbacks_keep_the_clusters(tmp_path):
    photos, location = tmp_path / "photos", tmp_path / "index"
    paths = write_aligned(photos, range(60))
    build_index(photos, location, model="lrntf", clusters=4)
    first = clusters_by_path(location)

    write_aligned(photos, range(60, 64))
    paths[0].unlink()
    report = build_index(None, location)
    assert (report.version, report.extracted, report.removed, report.refitted) == (2, 4, 1, False)
    second = clusters_by_path(location)
    assert first.items() - second.items() == {(str(paths[0]), first[str(paths[0])])}
    assert accuracy(second) == 1

    report = build_index(None, location, refit=True)
    assert (report.refitted, report.extracted) == (True, 0)
    assert Index.open(location).manifest.settings.model == "lrntf"
    assert clusters_by_path(location) == second
    rollback(location, 1)
    assert clusters_by_path(location, 4) == first
    assert not verify(location).damage


def test_an_index_can_change_its_model_and_search_stays_the_same(built):
    def hits():
        found = Index.open(built.location).search(built.paths[0], ranking="fused")
        return [hit.path for hit in found]

    before = hits()
    for model in "lrntf", "mngs":
        assert built.update(model=model, clusters=4).refitted
        assert ("tensor" in Index.open(built.location).manifest.model.pieces) == (model == "lrntf")
        assert hits() == before


def test_images_outside_the_fit_set_join_their_kind(aligned, tmp_path):
    build_index(aligned, tmp_path, model="lrntf", clusters=4, fit_size=40)
    assert accuracy(clusters_by_path(tmp_path)) == 1


def test_a_small_picture_reaches_the_model_unblurred(tmp_path):
    picture = np.random.default_rng(0).integers(60, 190, size=(32, 32)).astype(np.uint8)
    Image.fromarray(picture).save(tmp_path / "picture.png")
    pixels = decode((tmp_path / "picture.png").read_bytes()).pixels
    (row,) = image_rows(views.describe(pixels[None], ["color", "pixels"], root=True))
    np.testing.assert_allclose(row * np.linalg.norm(picture), picture.ravel(), atol=1)


def test_flat_pictures_of_any_grey_are_one_cluster(tmp_path):
    (tmp_path / "photos").mkdir()
    for level in range(0, 256, 15):
        Image.new("L", (8, 8), level).save(tmp_path / f"photos/{level}.png")
    build_index(tmp_path / "photos", tmp_path / "index", model="lrntf", clusters=3)
    assert set(clusters_by_path(tmp_path / "index").values()) == {0}


@pytest.mark.full
def test_two_workers_give_an_equal_index_that_finds_coils_objects(
    shared_data, tmp_path, monkeypatch
):
    data = loadmat(shared_data / "matrices/COIL20.mat")
    for number, (row, label) in enumerate(zip(data["fea"], data["gnd"].ravel(), strict=True)):
        (tmp_path / f"photos/{label}").mkdir(parents=True, exist_ok=True)
        picture = np.rint(255 * row.reshape(32, 32).T).astype(np.uint8)
        Image.fromarray(picture).save(tmp_path / f"photos/{label}/{number}.png")
    options = {"model": "lrntf", "clusters": 20, "views": "pixels"}
    build_index(tmp_path / "photos", tmp_path / "whole", **options)
    monkeypatch.setattr(block_matrix, "BLOCK_ROWS", 400)
    build_index(tmp_path / "photos", tmp_path / "spread", workers=2, **options)
    assert len(Index.open(tmp_path / "spread").manifest.model.fit_set) == 4
    assert_equal_indexes(tmp_path / "whole", tmp_path / "spread")
    assert accuracy(clusters_by_path(tmp_path / "spread")) > 0.8
