"""The Zarr export and the lazy arrays, against the dense formula and through stock readers."""

import os

import numpy as np
import pytest
import zarr
from scipy.spatial.distance import cdist

from mngs_core import Index, MngsError, build_index, export
from mngs_core.curation.export import arrays
from mngs_core.executor import SerialExecutor
from tests.photos import write_photos


@pytest.fixture
def index(small_index, monkeypatch):
    monkeypatch.setattr(arrays, "BLOCK_ROWS", 50)
    return Index.open(small_index.location)


def features_of(index):
    return np.array([index.describe(path).values for path in index.paths()], np.float64)


def dense_similarity(index):
    """Eq. 8 and 9, with each view's median distance as its bandwidth."""
    bounds = np.cumsum([view.width for view in index.manifest.views])[:-1]
    total = 0
    for view, weight in zip(np.split(features_of(index), bounds, 1), index.weights.values()):  # noqa: B905
        distances = cdist(view, view)
        total += weight * np.exp(-(distances**2) / (2 * np.median(distances[distances > 0]) ** 2))
    return total


def test_a_zarr_export_holds_every_array_in_one_order(mngs, index, tmp_path):
    path = tmp_path / "all.zarr"
    assert mngs("export", path, "--similarity", "--index", index.location).status == 0
    group = zarr.open_group(path, mode="r")
    assert group["path"][:].tolist() == index.paths()
    assert group["id"][:].tolist() == index.table()["id"].to_pylist()
    assert np.array_equal(group["cluster"][:], index.cluster_labels())
    assert np.array_equal(group["codes"][:], index.features("codes").compute())
    assert np.array_equal(np.hstack([group[view][:] for view in index.views]), features_of(index))
    assert group["similarity"].chunks == (50, 50)
    np.testing.assert_allclose(group["similarity"][:], dense_similarity(index), atol=1e-5)


def test_xarray_opens_a_filtered_export(index, tmp_path):
    import xarray

    mask = index.matches("folder = kind1")
    export(index, tmp_path / "some.zarr", mask=mask, similarity=True)
    opened = xarray.open_zarr(tmp_path / "some.zarr")
    assert opened["similarity"].dims == ("image", "other_image")
    assert opened["path"].values.tolist() == np.array(index.paths())[mask].tolist()
    expected = dense_similarity(index)[np.ix_(mask, mask)]
    np.testing.assert_allclose(opened["similarity"], expected, atol=1e-5)


def test_the_lazy_arrays_compute_only_what_is_asked(index, monkeypatch):
    reads, read = [], arrays.StoredFeatures.read
    monkeypatch.setattr(arrays.StoredFeatures, "read", lambda self: reads.append(1) or read(self))
    similarity, features = index.similarity(), index.features()
    assert (similarity.shape, features.shape, reads) == ((120, 120), (120, 2368), [])
    corner = similarity[110:, :20].compute()
    assert len(reads) == 2
    np.testing.assert_allclose(corner, dense_similarity(index)[110:, :20], atol=1e-5)
    assert np.array_equal(features.compute(), features_of(index))
    assert np.array_equal(index.features("color").compute(), features_of(index)[:, -192:])


def test_only_an_earlier_export_is_replaced(index, tmp_path):
    path = tmp_path / "out.zarr"
    export(index, path, similarity=True)
    assert export(index, path, mask=index.matches("folder = kind0")) == 30
    assert "similarity" not in zarr.open_group(path, mode="r")
    (path / "notes.txt").write_text("mine")
    zarr.create_group(tmp_path / "theirs.zarr")
    for taken in (path, tmp_path / "theirs.zarr"):
        with pytest.raises(MngsError, match="never replaced"):
            export(index, taken)
    assert sorted(os.listdir(tmp_path)) == ["out.zarr", "theirs.zarr"]


def test_a_matrix_that_does_not_fit_is_refused_before_any_work(index, tmp_path, monkeypatch):
    features, matrix = 4 * 150 * 2368, 4 * 150 * 150
    free = features + matrix - 1
    monkeypatch.setattr("mngs_core.store.storage.local.LocalStorage.free_bytes", lambda _: free)
    with pytest.raises(MngsError, match="are free"):
        export(index, tmp_path / "out.zarr", similarity=True)
    assert os.listdir(tmp_path) == []
    assert export(index, tmp_path / "out.zarr") == 120


def test_workers_that_write_to_a_disk_of_their_own_are_found_out(index, tmp_path):
    class Elsewhere(SerialExecutor):
        def imap(self, stage, task, jobs, *rest):
            moved = ((str(tmp_path / "worker"), *job[1:]) for job in jobs)
            return super().imap(stage, task, moved, *rest)

    with pytest.raises(MngsError, match="do not share"):
        export(index, tmp_path / "out.zarr", executor=Elsewhere())
    assert os.listdir(tmp_path) == ["worker"]


def test_odd_names_of_files_and_views_become_plain_zarr(tmp_path):
    paths = write_photos(tmp_path / "photos", 6)
    paths[0] = paths[0].rename(tmp_path / "photos" / os.fsdecode(b"caf\xe9.jpg"))
    vectors = np.random.default_rng(0).random((6, 4))
    np.savez(tmp_path / "own.npz", paths=[*map(str, paths)], vectors=vectors)
    build_index(tmp_path / "photos", tmp_path / "index", views=f"vectors:{tmp_path}/own.npz")
    export(Index.open(tmp_path / "index"), tmp_path / "out.zarr")
    group = zarr.open_group(tmp_path / "out.zarr", mode="r")
    assert group["vectors_own_npz"].shape == (6, 4)
    assert group["path"][:][0].endswith(r"caf\xe9.jpg")


@pytest.mark.full
def test_workers_write_the_same_matrix(mngs, index, tmp_path):
    words = ("export", tmp_path / "out.zarr", "--similarity", "--workers", 2)
    assert "Dask dashboard" in mngs(*words, "--index", index.location).err
    stored = zarr.open_array(tmp_path / "out.zarr", path="similarity", mode="r")
    np.testing.assert_allclose(stored[:], dense_similarity(index), atol=1e-5)
