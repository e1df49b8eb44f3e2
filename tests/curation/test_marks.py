"""Marks: the log, what they follow, and who obeys them."""

import csv
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pyarrow.parquet as pq
import pytest

import mngs_core
from benchmarks.edits import cropped
from mngs_core import Index, build_index, find_duplicates, list_marks, mark, undo_marks
from mngs_core.errors import CorruptionError
from tests.curation.scenes import indexed, photo, write
from tests.curation.test_drops import A, B, C, decisions, kept


def marked(index):
    root = index.manifest.sources[0].root
    return {(os.path.relpath(m.path, root), m.kind, m.value) for m in list_marks(index)}


def updated(index, *sources, **options):
    build_index(list(sources), index.location, allow_removal=True, **options)
    return Index.open(index.location)


def passing(index, where):
    paths = zip(index.paths(), index.matches(where), strict=True)
    return {os.path.basename(path) for path, flag in paths if flag}


@pytest.fixture
def index(tmp_path):
    return indexed(tmp_path, {"x/a.jpg": A, "x/b.jpg": A, "y/c.jpg": B, "y/d.jpg": C})


def test_a_keep_or_a_drop_is_about_one_of_identical_files(index):
    mark(index, "x/b.jpg", keep=True)
    assert decisions(index) == {"x/b.jpg": {"x/a.jpg": True}}
    both = mark(index, "x/a.jpg", keep=True)
    assert decisions(index, drop="variants") == {"x/a.jpg": {"x/b.jpg": "it is marked keep"}}
    mark(index, ["x/a.jpg", "y/c.jpg"], drop=True)
    assert kept(index) == {"x/b.jpg", "y/d.jpg"}
    assert [undo_marks(index), undo_marks(index)] == [both + 1, both]
    assert marked(index) == {("x/b.jpg", "keep", None)}
    undo_marks(index, index.marks_revision)
    assert marked(index) == {("x/a.jpg", "keep", None), ("x/b.jpg", "keep", None)}
    mark(index, "x", clear=True)
    assert marked(index) == set()


@pytest.mark.full
def test_marks_follow_moves_and_outlast_all_maintenance(index, tmp_path):
    mark(index, "x/a.jpg", drop=True)
    mark(index, "y/c.jpg", label="cat", tag=["t", "u"], keep=True)
    mark(index, "y/c.jpg", untag="U")
    moved = shutil.move(tmp_path / "photos", tmp_path / "moved")
    (moved / "y/c.jpg").rename(moved / "e.jpg")
    index = updated(index, moved)
    (moved / "x/a.jpg").rename(moved / "y/z.jpg")
    updated(index, refit=True, repair=True)
    mngs_core.rollback(index.location, 2)
    index = updated(index)
    mngs_core.prune(index.location, 1, grace_s=0)
    own = {("e.jpg", "label", "cat"), ("e.jpg", "tag", "t"), ("e.jpg", "keep", None)}
    assert marked(Index.open(index.location)) == {("y/z.jpg", "drop", None), *own}


@pytest.mark.full
@pytest.mark.parametrize("name", ["a.jpg", "b.jpg", "new.jpg"])
def test_dropping_one_of_two_never_drops_the_last(index, tmp_path, name):
    folder = tmp_path / "photos/x"
    mark(index, "x/b.jpg", drop=True)
    (folder / "a.jpg").unlink()
    (folder / "b.jpg").rename(folder / name)
    assert f"x/{name}" in kept(index)
    index = updated(index)
    assert f"x/{name}" in kept(index)
    mark(index, folder / name, drop=True)
    assert f"x/{name}" not in kept(index)


def test_duplicates_obeys_distinct_tags_and_labels(tmp_path):
    files = {"cat/a.jpg": photo(1), "cat/crop.jpg": cropped(photo(1), 0.1), "dog/b.jpg": B}
    index = indexed(tmp_path, files | {"cat/b.jpg": B})
    assert "label conflict" in decisions(index)["cat/b.jpg"]["dog/b.jpg"]
    groups = find_duplicates(index, drop="variants")
    mark(index, "dog/b.jpg", label="dog")
    mark(index, ["cat/a.jpg", "cat/crop.jpg"], distinct=True)
    assert decisions(index, drop="variants") == {"cat/b.jpg": {"dog/b.jpg": True}}
    # Groups from before a mark must not drop a copy together with its kept file.
    mark(index, "cat/a.jpg", drop=True)
    assert "cat/a.jpg" in kept(index, groups)


def test_filters_and_exports_see_new_marks(index, tmp_path):
    assert (passing(index, "label = y"), passing(index, "tag = t")) == ({"c.jpg", "d.jpg"}, set())
    other = Index.open(index.location)
    mark(other, "x/a.jpg", label="Y")
    mark(other, "y/c.jpg", label="z", tag=["t", "u"])
    assert passing(index, "label = y") == {"a.jpg", "b.jpg", "d.jpg"}
    assert passing(index, "tag = t and tag = u") == passing(index, "tag != null") == {"c.jpg"}
    mngs_core.export(index, tmp_path / "e.parquet")
    table = pq.read_table(tmp_path / "e.parquet").to_pydict()
    assert (table["label"], table["tag"]) == (["Y", "Y", "z", "y"], [[], [], ["t", "u"], []])


def test_metadata_columns_of_those_names_keep_their_meaning(tmp_path):
    rows = b"path,label,tag\n1/a.jpg,7,old\n1/b.jpg,,\n1/c.jpg,9,older\n"
    write(tmp_path, {"1/a.jpg": A, "1/b.jpg": B, "1/c.jpg": C, "list.csv": rows})
    build_index(tmp_path / "list.csv", tmp_path / "index", views="color")
    index = Index.open(tmp_path / "index")
    assert (passing(index, "label < 8"), passing(index, "label = null")) == ({"a.jpg"}, {"b.jpg"})
    mngs_core.export(index, tmp_path / "e.parquet")
    assert pq.read_table(tmp_path / "e.parquet")["label"].to_pylist() == [7, None, 9]
    mark(index, "1/c.jpg", label="2", tag="new")
    assert passing(index, "label < 8") == {"a.jpg", "c.jpg"}
    assert passing(index, "tag = older and tag = new and meta.label = 9") == {"c.jpg"}


def test_concurrent_writers_lose_nothing_and_damage_is_told(index, monkeypatch, tmp_path):
    monkeypatch.setattr("mngs_core.store.marks.BATCHES_PER_BLOCK", 8)
    with ThreadPoolExecutor(4) as pool:
        numbers = pool.map(lambda n: mark(index, "y/c.jpg", tag=str(n)), range(20))
    assert sorted(numbers) == list(range(1, 21))
    expected = {("y/c.jpg", "tag", str(n)) for n in range(20)}
    (tmp_path / "index/marks/00000009-00000016.parquet").write_bytes(b"torn")
    assert marked(Index.open(index.location)) == marked(index) == expected
    (tmp_path / "index/marks/00000020.parquet").write_bytes(b"torn")
    with pytest.raises(CorruptionError, match="00000020"):
        find_duplicates(Index.open(index.location))
    assert mngs_core.verify(index.location).damage


@pytest.mark.full
@pytest.mark.parametrize("ending", ["csv", "json", "jsonl", "parquet"])
def test_an_export_carries_marks_into_another_index(mngs, index, tmp_path, ending):
    own, file = ("--index", index.location), tmp_path / f"marks.{ending}"
    assert mngs("mark", tmp_path / "photos/x/a.jpg", "--drop", "--tag=-1", *own).status == 0
    mngs("mark", "--where", "folder = y", "--distinct", "--label", "007", *own)
    assert mngs("marks", "--export", file, "--json", *own).json == {"exported": 6}
    shutil.copytree(tmp_path / "photos", tmp_path / "other/photos")
    other = indexed(tmp_path / "other")
    mngs("marks", "--import", file, "--index", other.location)
    assert marked(other) == marked(index)
    assert len(mngs("marks", "--json", *own).lines) == 6
    assert mngs("marks", "--undo", "--json", *own).json == {"undone": 2}
    assert "2 distinct, 2 label (undone)" in mngs("marks", "--history", *own).out


def test_labels_are_imported_from_a_spreadsheet_whole_or_not_at_all(mngs, index, tmp_path):
    def imported(*rows):
        with open(tmp_path / "l.csv", "w", encoding="utf-8-sig", newline="") as file:
            csv.writer(file, delimiter=";").writerows([["My labels"], ["Path", "Label"], *rows])
        return mngs("marks", "--import", tmp_path / "l.csv", "--index", index.location)

    assert "'lost.jpg' is no image" in imported(["y/c.jpg", "a"], ["lost.jpg", "b"]).err
    assert marked(index) == set()
    imported(["y/c.jpg", "none"], [], ["y/d.jpg", "1.50"])
    assert marked(index) == {("y/c.jpg", "label", "none"), ("y/d.jpg", "label", "1.50")}
    for words in (["y/c.jpg"], ["y/c.jpg", "--distinct"], ["y/c.jpg", "--tag", " "], ["--keep"]):
        assert mngs("mark", *words, "--index", index.location).status == 2
