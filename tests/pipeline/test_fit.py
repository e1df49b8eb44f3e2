import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from mngs_core import Index, build_index
from mngs_core.models.mngs import kernel
from mngs_core.pipeline.execution import block_matrix
from mngs_core.store.storage import open_storage
from tests.equality import assert_equal_indexes


def test_images_beyond_the_fit_set_take_the_shortcut(small_index, tmp_path, monkeypatch):
    monkeypatch.setattr(block_matrix, "BLOCK_ROWS", 30)
    report = build_index(small_index.photos, tmp_path / "index", clusters=4, fit_size=60)
    assert report.model["shortcut_agreement"] >= 0.99
    index = Index.open(tmp_path / "index")
    storage, model, encoder = (
        open_storage(str(tmp_path / "index")),
        index.manifest.model,
        index.ranker.encoder,
    )
    exact = kernel.encode(
        model.pieces["kernel"].fields(storage, kernel.Kernel),
        index.collection.features(np.arange(120)),
        [block.array(storage, "features") for block in model.fit_set],
        model.pieces["factors"].array(storage, "projection"),
    )
    assert 1e-4 < np.linalg.norm(index.collection.codes() - exact) / np.linalg.norm(exact) < 0.02
    clusters = encoder.cluster_of[encoder.assign(exact)[0]]
    np.testing.assert_array_equal(index.collection.clusters, clusters)
    assert "shortcut" not in Index.open(small_index.location).manifest.model.pieces


@pytest.mark.full
def test_corel_is_equal_whatever_the_blocks_workers_and_threads(corel, tmp_path, monkeypatch):
    def build(name, threads, **options):
        with threadpool_limits(threads):
            build_index(corel, tmp_path / name, **options)
        return Index.open(tmp_path / name).manifest.model.pieces

    first, second = build("first", 1), build("second", 2, workers=2)
    for piece in "kernel", "factors", "mixture", "clusters":
        assert first[piece].objects == second[piece].objects  # their checksums
    monkeypatch.setattr(block_matrix, "BLOCK_ROWS", 300)
    build("blocks", 2)
    assert_equal_indexes(tmp_path / "first", tmp_path / "blocks")
