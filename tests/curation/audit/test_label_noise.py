"""Wrong labels among points whose classes are known, and the closed forms against plain ones."""

import numpy as np
import pytest
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import f1_score
from sklearn.neighbors import NearestNeighbors

from mngs_core import Index
from mngs_core.curation.audit import Auditor, evidence, isolation, label_noise
from mngs_core.models.linalg import unit_rows


def blobs(count, n_classes, spread=1.5):
    rng = np.random.default_rng(0)
    labels = np.arange(count) % n_classes
    points = rng.normal(size=(n_classes, 128))[labels] + rng.normal(0, spread, (count, 128))
    codes = np.rint(127 * points / np.abs(points).max()).astype(np.int8)
    neighbours = NearestNeighbors(n_neighbors=12).fit(points).kneighbors()[1]
    return codes, neighbours.astype(np.int32), labels


def wrong(codes, neighbours, labels, trust=0):
    beliefs = label_noise.infer_classes(codes, neighbours, labels, np.zeros(len(labels)) + trust)
    best = np.take_along_axis(beliefs.classes, beliefs.shares.argmax(axis=1)[:, None], 1)[:, 0]
    return beliefs.shares[:, 0] < 0.5, best


@pytest.mark.parametrize("n_classes", [2, 4, 20])
@pytest.mark.parametrize("evenly", [False, True])
@pytest.mark.parametrize(("block", "most"), [(5000, 20_000), (600, 20_000), (600, 600)])
def test_moved_labels_are_found_at_every_size(monkeypatch, n_classes, evenly, block, most):
    monkeypatch.setattr(evidence, "MAX_BLOCK", block)
    monkeypatch.setattr(label_noise, "MAX_BLOCK", block)
    monkeypatch.setattr(label_noise, "MAX_RIDGE_IMAGES", most)
    codes, neighbours, labels = blobs(1200, n_classes)
    rng = np.random.default_rng(1)
    moved, step = rng.random(1200) < 0.1, rng.integers(1, n_classes, 1200) if evenly else 1
    flagged, best = wrong(codes, neighbours, (labels + moved * step) % n_classes)
    assert f1_score(moved, flagged) > 0.95
    assert np.mean(best == labels) > 0.99


@pytest.mark.parametrize("n_classes", [2, 5, 30])
def test_labels_that_the_images_do_not_explain_are_left_alone(n_classes):
    codes, neighbours, _ = blobs(600, 3)
    labels = np.random.default_rng(2).integers(0, n_classes, 600)
    assert wrong(codes, neighbours, labels)[0].mean() < 0.02


def test_a_certain_label_is_never_doubted():
    codes, neighbours, labels = blobs(200, 4)
    labels[[0, 4]] = 1
    assert np.flatnonzero(wrong(codes, neighbours, labels, np.arange(200) == 0)[0]).tolist() == [4]


def test_the_ridge_leaves_each_image_out():
    codes, _, labels = blobs(30, 3)
    beliefs = evidence.Beliefs(labels[:, None], np.ones((30, 1), np.float32))
    found = evidence.KernelRidge(codes, 3).scores(beliefs, np.tile(np.arange(3), (30, 1)))
    points, targets = unit_rows(codes.astype(float)), np.eye(3)[labels]
    model = KernelRidge(alpha=evidence.RIDGE, kernel="rbf", gamma=evidence.GAMMA / 2)
    for at in range(30):
        model.fit(np.delete(points, at, 0), np.delete(targets, at, 0))
        assert found[at] == pytest.approx(model.predict(points[[at]])[0], abs=1e-4)


def test_reading_only_the_suspects_features_keeps_the_strangest(small_index, monkeypatch):
    index = Index.open(small_index.location)
    monkeypatch.setattr(isolation, "SAMPLE", 40)
    every = Auditor(index).outlier_scores
    monkeypatch.setattr(isolation, "MAX_SUSPECTS", 40)
    some = Auditor(index).outlier_scores
    assert not np.allclose(every, some)
    assert some[every.argmax()] == pytest.approx(every.max())
