import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score
from threadpoolctl import threadpool_limits

from mngs_core import Index, build_index
from mngs_core.models.mngs import first_order, kernel
from mngs_core.pipeline.execution import block_matrix
from mngs_core.store.samples import sample_features
from mngs_core.store.storage import open_storage
from tests.equality import assert_equal_indexes


def test_a_large_fit_codes_every_image_by_one_map(small_index, tmp_path, monkeypatch):
    monkeypatch.setattr(block_matrix, "BLOCK_ROWS", 30)
    monkeypatch.setattr(first_order, "MAX_EXACT_IMAGES", 59)
    build_index(small_index.photos, tmp_path / "index", clusters=4, fit_size=60)
    index = Index.open(tmp_path / "index")
    storage, model = open_storage(str(tmp_path / "index")), index.manifest.model
    heat = model.pieces["kernel"].fields(storage, kernel.Kernel)
    features = index.collection.features(np.arange(120))
    fit_set = np.vstack([sample_features(storage, block) for block in model.fit_set])
    similarities = first_order.expand(heat, features) @ first_order.expand(heat, fit_set).T
    expected = similarities @ model.pieces["factors"].array(storage, "projection").T
    for codes in (
        index.collection.codes(np.arange(len(index.collection.ids))),
        index.ranker.encoder.encode(features),
    ):
        np.testing.assert_allclose(codes, expected, atol=2e-3 * np.abs(expected).max())
    exact = Index.open(small_index.location)
    assert "code_map" not in exact.manifest.model.pieces
    assert adjusted_rand_score(exact.cluster_labels(), index.cluster_labels()) > 0.95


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
