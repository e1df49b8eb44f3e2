import os
import shutil

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import average_precision_score, normalized_mutual_info_score

from mngs_core import Index, build_index
from mngs_core.errors import MngsError
from mngs_core.evaluation import retrieval
from mngs_core.evaluation.retrieval import evaluate, measure_precision
from tests.photos import write_photos


@pytest.fixture(scope="module")
def noisy(tmp_path_factory):
    """An index from a manifest whose `label` column is wrong for every fifth photo."""
    folder = tmp_path_factory.mktemp("noisy")
    paths = write_photos(folder / "photos", 60)
    labels = {str(path): (n + (n % 5 == 0)) % 4 for n, path in enumerate(paths)}
    rows = [f"{path},{label}" for path, label in labels.items()]
    (folder / "list.csv").write_text("\n".join(["path,Label", *rows]))
    build_index(folder / "list.csv", folder / "index", clusters=4)
    return Index.open(folder / "index"), labels


@pytest.mark.parametrize("ranking", ["fused", "paper"])
def test_leave_one_out_agrees_with_searching_by_hand(noisy, ranking):
    index, labels = noisy
    rows = []
    for path, label in labels.items():
        hits = [hit for hit in index.search(path, 60, ranking=ranking) if hit.path != path]
        right = np.array([labels[hit.path] == label for hit in hits])
        precision = average_precision_score(right, -np.arange(59))
        rows.append(
            [precision, right[:10].mean(), right[:7].sum() / right.sum(), right[:11].mean()]
        )
    found = evaluate(index, "label", rankings=[ranking], k=7, fraction=0.2)
    scores = found.scores
    measured = scores.map, scores.precision_at_10, scores.recall_at_k, scores.precision_at_fraction
    assert measured == pytest.approx(tuple(np.mean(rows, axis=0)))
    assert sum(one.queries for one in found.rankings[ranking].classes.values()) == 60
    truth = [labels[path] for path in index.paths()]
    nmi = normalized_mutual_info_score(truth, index.cluster_labels(), average_method="max")
    assert (found.nmi, found.cluster_accuracy) == pytest.approx((nmi, 0.8))


def test_the_gate_measures_what_evaluate_does(noisy):
    found = evaluate(noisy[0], "label", rankings=[noisy[0].default_ranking])
    assert measure_precision(noisy[0], "label") == pytest.approx(found.scores.precision_at_10)


def test_outside_queries_are_matched_by_label(small_index, tmp_path):
    write_photos(tmp_path, 10, seed=1, kinds=5)
    shutil.copy(small_index.photos / "kind0" / "0.jpg", tmp_path / "kind0")
    (tmp_path / "kind1" / "bad.jpg").write_text("no")
    found = evaluate(Index.open(small_index.location), queries=str(tmp_path))
    assert (found.scores.queries, found.scores.precision_at_10) == (9, 1)
    assert [note.split()[0] for note in found.notes] == ["2", f"{tmp_path}/kind1/bad.jpg", "1"]


def test_a_large_index_is_sampled_and_says_so(small_index, monkeypatch):
    monkeypatch.setattr(retrieval, "MAX_GALLERY", 50)
    found = evaluate(Index.open(small_index.location), sample=20, rankings=["fused"])
    assert (found.sampled, found.scores.queries, len(found.notes)) == (True, 20, 2)
    assert found.scores.recall_at_k == pytest.approx(10 / 29)


def test_useless_labels_are_refused(small_index, tmp_path):
    with pytest.raises(MngsError, match="no file has the label column 'genre'"):
        evaluate(Index.open(small_index.location), "genre")
    write_photos(tmp_path / "photos", 4, kinds=1)
    build_index(tmp_path / "photos", tmp_path / "index")
    with pytest.raises(MngsError, match="one class"):
        evaluate(Index.open(tmp_path / "index"))


def test_the_command_prints_json_and_draws_curves(small_index, tmp_path, mngs):
    words = ("evaluate", "--index", small_index.location, "--sample", 12)
    done = mngs(*words, "--json", "--curves", tmp_path / "curves.png")
    assert (done.json["precision_at_10"], done.json["nmi"]) == (1, 1)
    assert {"fused", "cluster", "paper"} <= done.json["rankings"].keys()
    assert "12 of 120 queries were sampled" in done.err
    assert Image.open(tmp_path / "curves.png").width > 600
    assert "kind2" + os.linesep in mngs(*words).out


@pytest.mark.full
def test_the_default_ranking_reaches_its_precision_on_corel(corel, tmp_path):
    build_index(corel, tmp_path / "index")
    assert measure_precision(Index.open(tmp_path / "index"), "folder") >= 0.72
