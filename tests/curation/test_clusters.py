import csv
import shutil
from pathlib import Path

import numpy as np
import pytest

from mngs_core import Index, build_index, verify
from mngs_core.curation import cluster_names
from mngs_core.curation.clusters import pick_examples
from mngs_core.curation.marks import mark
from mngs_core.errors import UsageError
from mngs_core.models.linalg import unit_rows
from mngs_core.views.learned import classes, runtime, subjects
from tests.photos import photo_bytes, write_photos


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Four kinds in a folder each, under folders that hold everything."""
    folder = tmp_path_factory.mktemp("clusters")
    write_photos(folder / "holiday" / "all", 120)
    build_index(folder / "holiday", folder / "index")
    return folder


def kind_of(cluster):
    return int(Path(cluster.examples[0].path).stem) % 4


def test_folders_name_the_clusters_at_every_level(built, mngs):
    index = Index.open(built / "index")
    assert sorted(one.title for one in index.clusters()) == [f"kind{n}, 30 of 30" for n in range(4)]
    sizes, level = index.cluster_levels(), index.cluster_level
    assert sizes[level - 1] < sizes[level] == 4 < sizes[level + 1]
    names = {one.cluster: one.name for one in index.clusters()}
    finer = mngs("clusters", "--index", built / "index", "--level", level + 1, "--json").lines
    assert sum(one["size"] for one in finer) == 120
    assert all((one["name"], one["level"]) == (names[one["parent"]], level + 1) for one in finer)
    # Two kinds in equal parts have no name.
    mixed = [one for one in index.clusters(level=0) if one.size > 30]
    assert mixed
    assert all((one.name, one.parent) == (str(one.cluster), None) for one in mixed)


def test_the_tree_is_cut_into_any_number(built, mngs):
    words = "clusters", "--index", built / "index", "--clusters", 3, "--json"
    assert [one["size"] for one in mngs(*words).lines] == [60, 30, 30]
    assert len(mngs(*words, "--members", 0).lines) == 60


@pytest.mark.parametrize("cut", [{"level": 9}, {"level": -1}, {"count": 999}, {"count": 2.5}])
def test_a_cut_that_is_not_there_is_refused(built, cut):
    with pytest.raises(UsageError, match=r"levels are 0 to|cut into 1 to"):
        Index.open(built / "index").clusters(**cut)


def test_marked_labels_overrule_folders(built, tmp_path):
    shutil.copytree(built / "index", tmp_path / "index")
    index = Index.open(tmp_path / "index")
    assert "zebra" not in {one.name for one in index.clusters()}
    mark(index, [built / "holiday" / "all" / "kind2"], label="zebra")
    [named] = [one for one in index.clusters() if kind_of(one) == 2]
    assert (named.name, named.named_by, named.matching) == ("zebra", "label", 30)


@pytest.fixture(scope="module")
def listed(built, tmp_path_factory):
    """The same images in folders that name no subject, with metadata for three of the kinds."""
    folder = tmp_path_factory.mktemp("listed")
    rows = [("path", "Label", "keywords", "caption")]
    for path in sorted((built / "holiday").rglob("*.jpg")):
        kind = int(path.stem) % 4
        copy = folder / "DCIM" / ("2019" if kind == 3 else "Alice") / path.name
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, copy)
        caption = "A photo of the lighthouse" if kind == 2 else f"A photo, number {path.stem}"
        rows.append((copy, "otter" * (kind == 0), "trip" + "; Beach" * (kind == 1), caption))
    with (folder / "list.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    build_index(folder / "list.csv", folder / "index")
    return folder / "index"


def test_labels_keywords_and_captions_name_clusters_and_a_year_does_not(listed):
    found = sorted(Index.open(listed).clusters(), key=kind_of)
    assert [(one.name, one.named_by) for one in found] == [
        ("otter", "label"),
        ("beach", "keyword"),
        ("lighthouse", "caption"),
        (str(found[3].cluster), None),
    ]


@pytest.mark.parametrize(("probability", "guessed"), [(0.9, True), (0.3, False)])
def test_a_model_names_the_rest_only_if_it_is_confident(listed, monkeypatch, probability, guessed):
    monkeypatch.setattr(cluster_names, "_has_classifier", lambda collection: True)
    monkeypatch.setattr(classes, "likely_classes", lambda pixels, count: [("tench", probability)])
    found = sorted(Index.open(listed).clusters(), key=kind_of)
    assert found[0].name == "otter"
    assert found[3].title == ("tench?" if guessed else str(found[3].cluster))


def test_the_text_view_names_only_images_that_agree_with_one_word():
    vectors = dict(zip(subjects.words(), subjects.word_vectors(), strict=True))
    noise = unit_rows(np.random.default_rng(0).normal(size=(8, 768))) / 4

    def name(words, cosine):
        return cluster_names._by_text(cosine * np.stack([vectors[one] for one in words]) + noise)

    assert name(["horse"] * 8, 0.5) == "horse"
    assert name(["horse", "bus"] * 4, 0.5) is None
    assert name(["horse"] * 8, 0.03) is None


@pytest.mark.full
def test_the_shipped_words_are_the_text_models():
    if not runtime.is_prepared(subjects.MODEL):
        pytest.skip("the text model is not on this machine")
    for at in 0, -1:
        vector = runtime.embed_text(subjects.MODEL, subjects.PROMPT.format(subjects.words()[at]))
        assert vector @ subjects.word_vectors()[at] > 0.98


def test_a_folder_of_many_subjects_names_none():
    ten = np.arange(10)
    counts = cluster_names.TermCounts(
        [("folder", "Alice")], ten[:5], np.zeros(5, int), np.full(5, 20), np.full(10, 20)
    )
    assert not counts.names(ten, [])
    assert counts.names(ten // 5, []) == {0: ("Alice", "folder", 100)}


def test_examples_are_typical_and_varied():
    rng = np.random.default_rng(0)
    axes, modes = np.eye(40), np.repeat([1, 2, 3], [20, 10, 5])
    members = axes[0] + axes[modes] + 0.12 * rng.normal(size=(35, 40))
    burst = members[0] + 0.001 * rng.normal(size=(10, 40))
    picks = pick_examples(unit_rows(np.vstack([members, burst, axes[9]])), 8)
    assert set(np.r_[modes, [1] * 10, 0][picks[:3]]) == {1, 2, 3}
    assert 45 not in picks[:3]
    assert len({0, *range(35, 45)} & set(picks)) <= 1


@pytest.mark.parametrize("steps", [1, 6])
def test_a_subject_that_arrives_in_updates_gets_a_cluster(tmp_path, steps):
    write_photos(tmp_path / "photos", 90, kinds=3)
    build_index(tmp_path / "photos", tmp_path / "index")

    def clusters_by_path():
        index = Index.open(tmp_path / "index")
        return dict(zip(index.paths(), index.cluster_labels().tolist(), strict=True))

    before = clusters_by_path()
    (tmp_path / "photos" / "new").mkdir()
    for numbers in np.array_split(np.arange(24), steps):
        for number in numbers:
            (tmp_path / "photos" / "new" / f"{number}.jpg").write_bytes(photo_bytes(number, 3))
        report = build_index(None, tmp_path / "index")
        assert not report.refitted
    after, index = clusters_by_path(), Index.open(tmp_path / "index")
    assert before.items() <= after.items()
    assert {after[path] for path in after.keys() - before.keys()} == {3}
    assert (report.model["clusters"], index.clusters()[3].title) == (4, "new, 24 of 24")
    assert index.search(photo_bytes(99, 3), ranking="cluster")[0].cluster == 3
    assert not verify(tmp_path / "index", every=True).damage
