"""`mngs clean`: what moves, what stays, and putting it back."""

import errno
import json
import os
import shutil
import tarfile
import tempfile
from pathlib import Path

import pytest

from mngs_core import Index, MngsError, build_index, clean, find_duplicates, mark, undo_clean
from tests.curation.scenes import indexed, write
from tests.curation.test_drops import A, B, C, D, kept, overwrite_in_disguise


def tree(folder):
    """Return all that an undo must restore: names, bytes, links, modes, times and hard links."""
    found, inodes = {}, {}
    for path in sorted(Path(folder).rglob("*")):
        status, name = path.lstat(), str(path.relative_to(folder))
        if path.is_symlink():
            found[name] = os.readlink(path)
        elif path.is_file():
            first_name = inodes.setdefault(status.st_ino, name)
            found[name] = path.read_bytes(), status.st_mode, status.st_mtime_ns, first_name
        else:
            found[name] = None
    return found


def names(results):
    return {os.path.basename(one.path) for one in results}


@pytest.fixture
def other_disk(tmp_path):
    """A folder on another file system than `tmp_path`."""
    if not os.path.isdir("/dev/shm") or os.stat("/dev/shm").st_dev == tmp_path.stat().st_dev:
        pytest.skip("there is no second file system")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        yield Path(folder)


@pytest.mark.parametrize("to", [None, "photos/bin", "elsewhere"])
def test_plan_apply_update_and_undo(mngs, tmp_path, to):
    odd = os.fsdecode(b"copy \xe9\n.jpg")
    files = {"a.jpg": A, "b.jpg": B, "a.xmp": b"1", f"old/{odd}": A, "old/a.jpg": A}
    index = indexed(tmp_path, files | {"old/a.xmp": b"1", "old/b.jpg": B, "old/c.jpg": B})
    before, words = tree(tmp_path / "photos"), ("--index", index.location)
    place = ("--to", tmp_path / to) if to else ()
    plan = mngs("clean", *words, *place, "--json").json
    assert (len(plan["moved"]), plan["left"]) == (5, [])
    assert plan["bytes"] == 2 * len(A) + 2 * len(B) + 1
    assert "Would move 5 files" in mngs("clean", *words).out
    assert tree(tmp_path / "photos") == before

    done = mngs("clean", *words, *place, "--apply", "--json").json
    assert [one["path"] for one in done["moved"]] == [one["path"] for one in plan["moved"]]
    assert all(os.path.exists(one["to"]) for one in done["moved"])
    assert os.listdir(tmp_path / "photos/old") == []
    assert mngs("clean", *words, "--apply").out == "Nothing to move.\n"
    assert mngs("index", *words).status == 0
    updated = Index.open(index.location)
    assert (len(updated), updated.manifest.counts.skipped) == (2, 1)
    assert kept(updated) == {"a.jpg", "a.xmp", "b.jpg"}

    assert len(mngs("clean", *words, "--undo", "--json").json["moved"]) == 5
    assert tree(tmp_path / "photos") == before
    assert not (tmp_path / "elsewhere").exists()


def test_an_outage_after_a_clean_is_still_refused(tmp_path):
    index = indexed(tmp_path, {f"{n}.jpg": A for n in range(8)} | {"b.jpg": B, "c.jpg": C})
    clean(index, apply=True)
    for name in ("b.jpg", "c.jpg"):
        (tmp_path / "photos" / name).unlink()
    with pytest.raises(MngsError, match="2 of its 3 images"):
        build_index([], index.location)


@pytest.mark.parametrize("victim", ["a.jpg", "b.jpg"])
def test_both_files_are_hashed_just_before_the_move(tmp_path, victim):
    index = indexed(tmp_path, {"a.jpg": A, "b.jpg": A, "c.jpg": B, "d.jpg": B})
    groups = find_duplicates(index)
    overwrite_in_disguise(tmp_path / "photos" / victim)
    write(tmp_path / "photos", {"d.xmp": b"five stars"})
    before, result = tree(tmp_path / "photos"), clean(index, apply=True, groups=groups)
    assert (result.moved, names(result.left)) == ([], {"b.jpg", "d.jpg"})
    assert tree(tmp_path / "photos") == before


def test_only_a_files_own_sidecars_go_with_it(tmp_path):
    files = {
        "a.jpg": A,
        "a.png": B,
        "a.xmp": b"",
        "a.jpg.json": b"",
        "film.jpg": C,
        "film.mp4": b"",
    }
    files |= {"b.jpg": D, "b.jpeg": D, "b.txt": b"", "c.jpg": D, "c.pdf": b"", "c.txt": b""}
    index = indexed(tmp_path, files)
    mark(index, ["a.jpg", "film.jpg", "b.jpg", "b.jpeg", "c.jpg"], drop=True)
    clean(index, apply=True, to=tmp_path / "out")
    assert set(tree(tmp_path / "photos")) == {"a.png", "a.xmp", "film.mp4", "c.pdf", "c.txt"}


def test_links_and_hard_links_free_nothing_and_come_back(tmp_path, other_disk):
    photos = write(tmp_path / "photos", {"a.jpg": A, "copy.jpg": A, "b.jpg": B})
    (photos / "z link.jpg").symlink_to("copy.jpg")
    os.link(photos / "b.jpg", photos / "b hard.jpg")
    (photos / "copy.jpg").chmod(0o640)
    index, before = indexed(tmp_path), tree(photos)
    for to, left in ((None, set()), (other_disk, {"b hard.jpg"})):
        result = clean(index, apply=True, to=to)
        assert (names(result.left), result.bytes) == (left, len(A))
        assert names(result.moved) == {"copy.jpg", "z link.jpg", "b hard.jpg"} - left
        undo_clean(index)
        assert (tree(photos), tree(other_disk)) == (before, {})


def test_a_full_disk_leaves_the_file_and_no_trace(tmp_path, other_disk, monkeypatch):
    def half_a_copy(path, target, **_):
        Path(target).write_bytes(Path(path).read_bytes()[:100])
        raise OSError(errno.ENOSPC, "No space left on device")

    index = indexed(tmp_path, {"a.jpg": A, "b.jpg": A})
    before = tree(tmp_path / "photos")
    monkeypatch.setattr(shutil, "copy2", half_a_copy)
    [left] = clean(index, apply=True, to=other_disk).left
    assert (left.reason, left.failed) == ("it cannot be moved: No space left on device", True)
    assert (tree(tmp_path / "photos"), tree(other_disk)) == (before, {})


def test_undo_overwrites_nothing_and_follows_a_moved_source(tmp_path):
    files = {"a.jpg": A, "a.xmp": b"1", "bak/b.jpg": A, "bak/b.xmp": b"1", "old/c.jpg": A}
    index = indexed(tmp_path, files)
    before = tree(tmp_path / "photos")
    clean(index, apply=True)
    photos = write((tmp_path / "photos").rename(tmp_path / "moved"), {"bak/b.jpg": B})
    (photos / "old").rmdir()
    build_index(photos, tmp_path / "new index", views="color")
    result = undo_clean(index := Index.open(tmp_path / "new index"))
    assert (names(result.moved), names(result.left)) == ({"c.jpg"}, {"b.jpg", "b.xmp"})
    assert (photos / "bak/b.jpg").read_bytes() == B
    (photos / "bak/b.jpg").unlink()
    undo_clean(index)
    assert tree(photos) == before


def test_a_journal_that_came_with_a_source_cannot_write_outside_it(tmp_path):
    journal = json.dumps({"root": "/", "within": True, "files": [{"path": "../planted"}]}).encode()
    folder = ".mngs-quarantine/1"
    files = {f"{folder}/mngs-quarantine.json": journal, f"{folder}/.outside{tmp_path}/planted": b""}
    assert undo_clean(indexed(tmp_path, files | {"a.jpg": A})).moved == []
    assert not (tmp_path / "planted").exists()


def test_archive_members_are_left_and_may_be_the_kept_file(tmp_path):
    photos = write(tmp_path / "photos", {"a.jpg": A, "b.jpg": B})
    with tarfile.open(photos / "s.tar", "w") as archive:
        archive.add(photos / "a.jpg", "m.jpg")
    index = indexed(tmp_path)
    [left] = clean(index, apply=True).left
    assert (left.path, "archive" in left.reason) == (f"{photos}/s.tar/m.jpg", True)
    assert names(clean(index, apply=True, prefer="s.tar").moved) == {"a.jpg"}


def test_a_copied_project_does_not_clean_the_original(tmp_path):
    indexed(tmp_path / "one", {"a.jpg": A, "b.jpg": A})
    shutil.copytree(tmp_path / "one", tmp_path / "two")
    for action in (kept, lambda index: clean(index, apply=True)):
        with pytest.raises(MngsError, match="run `mngs index` first"):
            action(Index.open(tmp_path / "two/index"))


def test_a_librarys_previews_are_skipped_and_its_files_never_move(tmp_path):
    library = "My.photoslibrary"
    files = {f"{library}/originals/a.jpg": A, f"{library}/resources/derivatives/a.jpg": B}
    files |= {"immich/thumbs/.immich": b"", "immich/thumbs/b.jpg": B, "thumbs/c.jpg": C}
    index = indexed(tmp_path, files | {"day/CaptureOne/Cache/Proxies/d.jpg": D})
    assert [os.path.basename(path) for path in index.paths()] == ["a.jpg", "c.jpg"]
    mark(index, library, drop=True)
    result = clean(index, apply=True)
    assert (result.moved, "Photos manages" in result.left[0].reason) == ([], True)
    build_index(tmp_path / "photos" / library, tmp_path / "own", views="color")
    assert len(Index.open(tmp_path / "own")) == 1
