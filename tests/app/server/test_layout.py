"""The map's layout."""

import numpy as np
import pytest
from scipy.spatial import KDTree
from sklearn.manifold import trustworthiness

from mngs_core import Index, build_index, prune
from mngs_core.curation import layout, layout_updates
from tests.app.server.conftest import client_of
from tests.app.server.gallery import id_of
from tests.photos import write_photos


def blobs(count, groups=8, width=32):
    rng = np.random.default_rng(0)
    labels = np.arange(count) % groups
    vectors = rng.normal(size=(groups, width))[labels] + 0.5 * rng.normal(size=(count, width))
    return layout.principal_directions(vectors), labels


def agreement(points, labels):
    """The share of each point's five nearest that have its label."""
    return (labels[KDTree(points).query(points, 6)[1][:, 1:]] == labels[:, None]).mean()


def test_the_gradient_is_that_of_the_divergence():
    rng = np.random.default_rng(0)
    neighbours, affinities = layout._affinities(rng.normal(size=(12, 4)).astype(np.float32) / 2)
    p = np.zeros((12, 12))
    np.put_along_axis(p, neighbours, affinities, axis=1)
    p += p.T

    def divergence(points):
        q = 1 / (1 + np.square(points[:, :, None] - points[:, None]).sum(axis=0))
        return -(p * np.log(q / (q.sum() - 12))).sum()

    points, step = rng.normal(size=(2, 12)).astype(np.float32), 1e-5
    found = layout._gradient(points, neighbours, affinities, 1.0)
    shifts = step * np.eye(24).reshape(24, 2, 12)
    slopes = [(divergence(points + s) - divergence(points - s)) / (2 * step) for s in shifts]
    assert p.sum() == pytest.approx(1)
    np.testing.assert_allclose(4 * found.ravel(), slopes, atol=1e-5)


def test_neighbours_survive_better_than_on_the_principal_plane():
    vectors, _ = blobs(400)
    centred = vectors - vectors.mean(axis=0)
    plane = centred @ np.linalg.svd(centred, full_matrices=False)[2][:2].T
    points = layout.lay_out(vectors, np.random.default_rng(0))
    assert trustworthiness(vectors, points) > max(0.96, trustworthiness(vectors, plane))


def test_images_beyond_the_landmarks_settle_among_their_like(monkeypatch):
    monkeypatch.setattr(layout, "LANDMARKS", 256)
    vectors, labels = blobs(5000)
    rng = np.random.default_rng(0)
    rough = layout.snap_to_grid(layout.lay_out(vectors, rng), 165, 97)
    refined = layout.refine_grid(vectors, rough, rng)
    assert min(agreement(rough, labels), agreement(refined, labels)) > 0.95
    assert sorted(refined.tolist()) == sorted(rough.tolist())
    before, after = (
        np.square(vectors - vectors[KDTree(cells).query(cells, 2)[1][:, 1]]).sum()
        for cells in (rough, refined)
    )
    assert after < 0.9 * before


@pytest.mark.parametrize("count", [1, 2, 3, 4, 5, 49, 300])
@pytest.mark.parametrize("spread", [0, 1])
def test_every_image_has_a_cell_of_its_own(count, spread):
    rng = np.random.default_rng(0)
    vectors = layout.principal_directions(1 + spread * rng.normal(size=(count, 8)))
    points = layout.lay_out(vectors, rng)
    width, height = 7, -(-count // 7)
    cells = layout.snap_to_grid(points, width, height)
    assert np.isfinite(points).all()
    assert len(np.unique(cells, axis=0)) == count
    assert ((cells >= 0) & (cells < (width, height))).all()


def test_an_index_is_mapped_whole_or_as_a_sample(gallery, monkeypatch):
    collection = gallery.index.collection
    drawn = layout.compute_layout(collection)
    assert sorted(drawn.rows) == np.flatnonzero(collection.live).tolist()
    assert agreement(drawn.cells, collection.clusters[drawn.rows]) > 0.85
    monkeypatch.setattr(layout, "MAX_IMAGES", 30)
    sample = layout.compute_layout(collection).rows
    assert len(set(sample) & set(drawn.rows)) == 30


def test_a_new_image_takes_the_nearest_free_cell():
    rng = np.random.default_rng(0)
    taken = rng.random((40, 25)) < 0.97
    wanted = np.argwhere(taken)[::60].astype(np.int32)
    cells = wanted.copy()
    layout_updates._move_to_free_cells(cells, taken.copy())
    for start, cell in zip(wanted, cells, strict=True):
        assert not taken[*cell]
        assert np.square(cell - start).sum() == np.square(np.argwhere(~taken) - start).sum(1).min()
        taken[*cell] = True


def cells_of(drawn):
    return dict(zip(drawn["ids"], zip(drawn["columns"], drawn["lines"], strict=True), strict=True))


def test_images_keep_their_cells_until_the_map_is_outgrown(tmp_path):
    photos, location = tmp_path / "photos", tmp_path / "index"
    paths = write_photos(photos, 60)
    build_index(photos, location, workers=1)
    first, removed = Index.open(location).layout(), id_of(paths[0])
    paths.pop(0).unlink()
    added = write_photos(photos / "more", 12, seed=1)
    build_index(None, location, workers=1)
    second = client_of(location).get("/api/map").json()  # with no job, which would answer 202
    before, after = cells_of(first), cells_of(second)
    assert second["layout"] == first["layout"]
    assert {id: after.get(id) for id in before} == before | {removed: None}
    assert len(set(after.values())) == len(after) == 71
    nearest = KDTree([after[id_of(path)] for path in paths]).query([after[id_of(p)] for p in added])
    kinds = [
        (paths[at].parent.name, new.parent.name) for at, new in zip(nearest[1], added, strict=True)
    ]
    assert sum(old == new for old, new in kinds) >= 10

    prune(location, keep=1, grace_s=0)
    assert Index.open(location).layout() == second
    write_photos(photos / "still more", 8, seed=2)
    build_index(None, location, workers=1)
    assert Index.open(location).layout()["layout"] != first["layout"]
