"""`mngs audit`, the `issue` filter and corrections, on a collection with planted faults."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from benchmarks import faults
from mngs_core import Index, build_index, find_outliers, mark, prune
from mngs_core.curation.audit import ISSUES, copies
from mngs_core.errors import MngsError, UsageError
from mngs_core.store.storage.local import LocalStorage
from tests.curation.scenes import photo
from tests.photos import write_photos

BLANKS = [f"blank{level}.png" for level in range(120, 126)]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("audit")
    paths = write_photos(folder / "photos", 120)
    edits = {
        "dark.jpg": lambda image: faults.exposed(image, 0.2),
        "bright.jpg": lambda image: faults.washed(image, 0.8),
        "tiny.jpg": lambda image: faults.shrunk(image, 0.2),
        "strip.jpg": lambda image: faults.strip(image, 5),
    }
    for path, (name, edit) in zip(paths[4:], edits.items(), strict=False):
        edit(Image.open(path)).save(folder / "photos" / name, quality=95)
        path.unlink()
    for level, name in enumerate(BLANKS, 120):
        Image.new("L", (96, 72), level).save(folder / "photos" / name)
    photo(0).save(folder / "photos/original.png")
    faults.shrunk(photo(0), 0.5).save(folder / "photos/reduced.jpg")
    paths[96].unlink()  # these stripes happen to match another file's
    paths[0].rename(paths[1].with_name("misfiled.jpg"))
    shutil.copy(paths[2], paths[3].with_name("twice.jpg"))
    build_index(folder / "photos", folder / "index")
    Index.open(folder / "index").audit()
    return folder


@pytest.fixture
def held(built, tmp_path):
    """A copy of the index, which a test may mark."""
    shutil.copytree(built / "index", tmp_path / "index")
    return SimpleNamespace(photos=built / "photos", index=tmp_path / "index")


def named(index, flags):
    return {Path(path).name for path, flag in zip(index.paths(), flags, strict=True) if flag}


def forbid_search(monkeypatch):
    monkeypatch.setattr(copies, "find_matches", lambda *_, **__: pytest.fail("it searched"))


def test_each_fault_is_found_and_is_a_filter(held):
    index = Index.open(held.index)
    found = index.audit()
    expected = {
        "blank": set(BLANKS),
        "dark": {"dark.jpg"},
        "bright": {"bright.jpg"},
        "blurry": set(),  # the stripes are all soft
        "tiny": {"tiny.jpg"},
        "odd_shape": {"strip.jpg"},
        "duplicate": {"reduced.jpg", "twice.jpg"},
        "label_conflict": {"2.jpg", "twice.jpg"},
        "wrong_label": {"misfiled.jpg", "twice.jpg"},
    }
    assert {issue: named(index, found.issues[issue]) for issue in expected} == expected
    for issue in ISSUES:
        assert np.array_equal(index.matches(f"issue = {issue}"), found.issues[issue])
    assert np.array_equal(index.matches("issue = null"), ~found.flagged)
    assert named(index, index.matches('issue in (Dark, "odd shape")')) == {"dark.jpg", "strip.jpg"}
    assert named(index, found.suggested_label == "kind0") == {"misfiled.jpg"}
    assert len(named(index, found.duplicate_group >= 0)) == 4
    assert found.classes == {"kind1": 30, "kind3": 30, "kind2": 29, "kind0": 27}


def test_blank_images_are_outliers_with_their_reason(held):
    index = Index.open(held.index)
    reasons = {Path(one.path).name: one.reasons for one in find_outliers(index, 20)}
    assert [reasons[name] for name in BLANKS] == [("blank",)] * 6
    assert reasons["original.png"][0].startswith("unusual ")
    within = find_outliers(index, 50, where="folder = kind2")
    assert [Path(one.path).parent.name for one in within] == ["kind2"] * 29


def test_the_command_counts_and_says_where_it_cuts(mngs, held):
    out = mngs("audit", "--index", held.index, "--examples", 2).out
    assert out.split()[:2] == ["blank", "6"]
    for text in ("and 4 more", "(kind1 → kind0)", "Classes: 4, from 27 files (kind0) to 30"):
        assert text in out
    lines = mngs("audit", "--index", held.index, "--json", "--where", "folder = kind1").lines
    [line] = (one for one in lines if "wrong_label" in one["issues"])
    assert (Path(line["path"]).name, line["suggested_label"]) == ("misfiled.jpg", "kind0")
    assert all(
        "/kind1/" in one["path"] and Index.open(held.index).holds(one["id"]) for one in lines
    )
    words = "--labels", "--where", "folder in (kind1, kind3)", "-k", 1, "--json"
    cut = mngs("outliers", "--index", held.index, *words)
    assert len(cut.lines) == 1
    assert "1 of 2 doubtful labels" in cut.err
    assert "Shown are 3 of " in mngs("outliers", "--index", held.index, "-k", 3).out


def test_the_report_shows_the_audit(mngs, held, tmp_path, monkeypatch):
    monkeypatch.setattr("mngs_app.report.IN_A_ROW", 4)
    monkeypatch.setattr("mngs_app.report.BARS", 3)
    mngs("report", tmp_path / "r.html", "--index", held.index)
    page = (tmp_path / "r.html").read_text()
    for text in ("dark.jpg", "kind1 → kind0", "clearest 4 of 6", "3 of 4<", "labelled kind3"):
        assert text in page


def test_corrections_last_through_a_move_and_an_update(mngs, built, tmp_path):
    photos, location = shutil.copytree(built / "photos", tmp_path / "photos"), tmp_path / "index"
    build_index(photos, location)
    index = Index.open(location)
    assert index.matches("issue = dark").any()
    mngs("mark", photos / "dark.jpg", "--dismiss", "Dark", "--index", location)
    mngs("mark", photos / "kind1/misfiled.jpg", "--label", "kind1", "--index", location)
    mngs("mark", photos / "kind3/twice.jpg", "--label", "kind2", "--index", location)
    assert not index.matches("issue = dark").any()
    (photos / "dark.jpg").rename(photos / "night.jpg")
    faults.exposed(photo(1), 0.1).save(photos / "new.jpg")
    build_index(photos, location)
    index = Index.open(location)
    found = index.audit(duplicates=False)
    assert named(index, found.issues["dark"]) == {"new.jpg"}
    assert not (found.issues["wrong_label"] | found.issues["label_conflict"]).any()
    assert found.dismissed["dark"] == 1


def test_marks_change_the_copies_without_another_search(held, monkeypatch):
    forbid_search(monkeypatch)
    index, pair = (
        Index.open(held.index),
        [held.photos / "original.png", held.photos / "reduced.jpg"],
    )
    mark(index, pair[1], keep=True)
    assert named(index, index.matches("issue = duplicate")) == {"original.png", "twice.jpg"}
    mark(index, pair, distinct=True)
    assert named(index, index.matches("issue = duplicate")) == {"twice.jpg"}


def test_other_issues_do_not_search_for_copies(held, monkeypatch):
    shutil.rmtree(held.index / "derived")
    forbid_search(monkeypatch)
    index = Index.open(held.index)
    assert index.matches("issue in (blurry, wrong_label, outlier)").any()
    assert named(index, index.audit(duplicates=False).issues["duplicate"]) == {"twice.jpg"}


def test_a_damaged_table_in_a_read_only_index_is_found_again(held, monkeypatch):
    def refuse(*_):
        raise MngsError("cannot write")

    expected = Index.open(held.index).audit().groups
    [table] = (held.index / "derived").rglob("duplicates-*.parquet")
    table.write_bytes(table.read_bytes()[:-20])
    monkeypatch.setattr(LocalStorage, "replace", refuse)
    assert Index.open(held.index).audit().groups == expected


def test_prune_deletes_the_copies_with_their_version(tmp_path):
    paths, location = write_photos(tmp_path / "photos", 6), tmp_path / "index"
    build_index(tmp_path / "photos", location)
    first, late = Index.open(location), Index.open(location)
    first.audit()
    late.audit(duplicates=False)
    paths[0].unlink()
    build_index(tmp_path / "photos", location)
    Index.open(location).audit()
    prune(location, keep=1, grace_s=0)
    copies.write_derived(late.collection.storage, late.manifest, "late", late.collection.files)
    assert [path.name for path in (location / "derived").iterdir()] == ["00000002"]
    assert Index.open(location).audit().groups == []


@pytest.mark.parametrize("albums", [("2019", "2020"), ("photos", "backup")])
def test_albums_are_no_labels(tmp_path, albums):
    for number, path in enumerate(write_photos(tmp_path / "made", 8, kinds=1)):
        (album := tmp_path / "all" / albums[number % 2]).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, album)
    shutil.copy(path, tmp_path / "all" / albums[0])
    build_index(tmp_path / "all", tmp_path / "index")
    index = Index.open(tmp_path / "index")
    found = index.audit(duplicates=False)
    assert (found.classes, found.issues["label_conflict"].sum()) == ({}, 0)
    assert index.audit(duplicates=False, labels="folder").issues["label_conflict"].sum() == 2


def test_one_image_alone_has_no_issue(tmp_path):
    write_photos(tmp_path / "photos", 1)
    build_index(tmp_path / "photos", tmp_path / "index")
    index = Index.open(tmp_path / "index")
    assert not index.audit().flagged.any()
    assert [one.score for one in find_outliers(index)] == [0]


def test_an_index_without_the_measures_says_so(held, monkeypatch, caplog):
    from mngs_core.images.properties import SIGNATURES

    monkeypatch.setitem(SIGNATURES, "sharpness", "float32/next")
    index = Index.open(held.index)
    assert "Run `mngs index` once" in index.audit().summary()[-1]
    assert not index.matches("issue = blurry").any()
    assert "not measured" in caplog.text


def test_a_misspelt_issue_is_refused(held):
    index = Index.open(held.index)
    with pytest.raises(UsageError, match="did you mean 'blurry'"):
        index.matches("issue = blury")
    with pytest.raises(UsageError, match="did you mean 'blurry'"):
        mark(index, index.paths()[0], dismiss="blury")
