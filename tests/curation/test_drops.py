"""Which listed copies are dropped, and what the keep-list holds."""

import csv
import json
import os
import shutil
import tarfile

import pytest

from benchmarks.edits import cropped
from mngs_core import Index, build_index, find_duplicates, write_keep_list
from mngs_core.errors import UsageError
from tests.curation.scenes import indexed, photo, write
from tests.images.pictures import exif
from tests.photos import photo_bytes

A, B, C, D = (photo_bytes(seed, seed) for seed in range(4))


def decisions(index, **options):
    """Return {kept path: {copy's path: True if dropped, else the reason}}, from the source."""
    root = index.manifest.sources[0].root
    return {
        os.path.relpath(group.keep, root): {
            os.path.relpath(copy.path, root): copy.drop or copy.why for copy in group.copies
        }
        for group in find_duplicates(index, **options)
    }


def kept(index, groups=None):
    path, root = f"{index.location}.csv", index.manifest.sources[0].root
    write_keep_list(index, find_duplicates(index) if groups is None else groups, path)
    with open(path, newline="", errors="surrogateescape") as file:
        return {os.path.relpath(row["path"], root) for row in csv.DictReader(file)}


def overwrite_in_disguise(path):
    write(path.parent, {path.name: path.read_bytes()[:-9] + bytes(9)})


def turn_into_dead_link(path):
    path.unlink()
    path.symlink_to("nowhere.jpg")


@pytest.mark.parametrize("damage", [os.unlink, overwrite_in_disguise, turn_into_dead_link])
@pytest.mark.parametrize("victim", ["a.jpg", "b.jpg"])
def test_nothing_is_dropped_for_a_file_that_is_not_as_indexed(tmp_path, damage, victim):
    index = indexed(tmp_path, {"a.jpg": A, "b.jpg": A})
    damage(tmp_path / "photos" / victim)
    assert kept(index) == {one.name for one in (tmp_path / "photos").iterdir() if one.exists()}


def test_the_keep_list_checks_older_groups_again(tmp_path):
    index = indexed(tmp_path, {"a.jpg": A, "b.jpg": A, "c.jpg": B, "d.jpg": B})
    groups = find_duplicates(index)
    (tmp_path / "photos/a.jpg").touch()
    assert kept(index, groups) == {"a.jpg", "c.jpg"}
    (tmp_path / "photos/a.jpg").unlink()
    overwrite_in_disguise(tmp_path / "photos/d.jpg")
    assert kept(index, groups) == {"b.jpg", "c.jpg", "d.jpg"}
    shutil.move(tmp_path / "photos", tmp_path / "offline")
    assert kept(index, groups) == {"a.jpg", "b.jpg", "c.jpg", "d.jpg"}


def test_the_keep_list_holds_every_other_file(tmp_path):
    files = {"a.jpg": A, "a.xmp": b"<x/>", "bad.jpg": b"?", os.fsdecode(b"caf\xe9.jpg"): B}
    files |= {"private/p.jpg": C, ".Trash/deep/t.jpg": D, "=x.txt": b"", "line\nbreak.mov": b""}
    photos = write(tmp_path / "photos", files | {"copy.jpg": A})
    build_index(photos, photos / "idx", views="color", exclude=["private"])
    write(photos, {"new/n.jpg": A})
    with tarfile.open(photos / "new.tar", "w") as archive:
        archive.add(photos / "a.jpg", "m.jpg")
    found = kept(Index.open(photos / "idx"))
    assert "idx/mngs-index.json" in found
    others = {path for path in found if not path.startswith("idx")}
    assert others == {*files, "new/n.jpg", "new.tar", "new.tar/m.jpg"}


def test_a_copy_with_a_sidecar_of_its_own_stays(tmp_path):
    files = {"a.jpg": A, "a.xmp": b"1", "b.jpg": A, "b.jpg.xmp": b"1", "c.jpg": A, "c.XMP": b"2"}
    index = indexed(tmp_path, files | {"bare.jpg": B, "with notes.jpg": B, "with notes.json": b"3"})
    assert decisions(index) == {
        "a.jpg": {"b.jpg": True, "c.jpg": "it has a sidecar that the kept file lacks (c.XMP)"},
        "with notes.jpg": {"bare.jpg": True},
    }


def test_a_copy_with_annotations_of_its_own_stays_wherever_they_lie(tmp_path):
    files = {"a.jpg": A, "a.csv": b"1", "b.jpg": A, "b.csv": b"1", "c.jpg": A, "c.gt.txt": b"2"}
    for name, boxes in (("d", b"cat"), ("e", b"cat"), ("f", b"dog")):
        files |= {f"yolo/images/val/{name}.jpg": B, f"yolo/labels/val/{name}.txt": boxes}
    files |= {"scans/images/g.jpg": C, "scans/images/h.jpg": photo_bytes(9, 1)}
    files |= {"scans/masks/g.jpg": D, "scans/masks/h.jpg": D}
    lacked = "it has a sidecar that the kept file lacks"
    assert decisions(indexed(tmp_path, files)) == {
        "a.jpg": {"b.jpg": True, "c.jpg": f"{lacked} (c.gt.txt)"},
        "yolo/images/val/d.jpg": {
            "yolo/images/val/e.jpg": True,
            "yolo/images/val/f.jpg": f"{lacked} (f.txt)",
        },
        "scans/masks/g.jpg": {"scans/masks/h.jpg": "it annotates another image (h.jpg)"},
    }


def test_the_file_that_was_tagged_in_a_file_manager_is_kept(tmp_path):
    index = indexed(tmp_path, {"a.jpg": A, "b.jpg": A})
    try:
        os.setxattr(tmp_path / "photos/b.jpg", "user.xdg.tags", b"family")
    except OSError, AttributeError:
        pytest.skip("needs extended attributes")
    assert decisions(index) == {"b.jpg": {"a.jpg": True}}


def test_the_backup_of_an_edit_is_dropped_for_the_edit(tmp_path):
    edit = cropped(photo(1), 0.1)
    index = indexed(tmp_path, {"a.jpg": photo(1), "edit.jpg": edit, "Backup/edit.jpg": edit})
    groups = find_duplicates(index)
    assert kept(index, groups) == {"a.jpg", "edit.jpg"}
    (tmp_path / "photos/edit.jpg").unlink()
    assert kept(index, groups) == kept(index) == {"a.jpg", "Backup/edit.jpg"}


@pytest.mark.full
def test_an_older_backup_with_the_same_pixels_loses_to_the_original(tmp_path):
    files = {"bak/a.png": (photo(1), {"compress_level": 0}), "pictures/chelsea.png": photo(1)}
    os.utime(write(tmp_path / "photos", files) / "bak/a.png", (1e8, 1e8))
    index = indexed(tmp_path)
    assert decisions(index) == {"pictures/chelsea.png": {"bak/a.png": True}}
    assert decisions(index, prefer="bak") == {"bak/a.png": {"pictures/chelsea.png": True}}


def test_a_copy_with_other_metadata_stays(tmp_path):
    rows = "path,label,note\na.jpg,cat,\nb.jpg,cat,x\nc.jpg,dog,x\nd.jpg,cat,y\n"
    photos = write(tmp_path, {f"{name}.jpg": A for name in "abcd"} | {"list.csv": rows.encode()})
    build_index(photos / "list.csv", tmp_path / "index", views="color")
    assert decisions(Index.open(tmp_path / "index"))["b.jpg"] == {
        "a.jpg": True,
        "c.jpg": "label conflict: it is labelled 'dog', and the kept file 'cat'",
        "d.jpg": "it has metadata that the kept file lacks (note)",
    }


def test_one_image_in_two_classes_stays_until_that_is_settled(tmp_path):
    index = indexed(tmp_path, {"cat/1.jpg": A, "cat/2.jpg": B, "dog/1.jpg": A, "dog/2.jpg": C})
    for drop in ("redundant", "variants"):
        assert "label conflict" in decisions(index, drop=drop)["cat/1.jpg"]["dog/1.jpg"]
    assert decisions(index, prefer="dog") == {"dog/1.jpg": {"cat/1.jpg": True}}
    assert decisions(index, folder_labels=False) == {"cat/1.jpg": {"dog/1.jpg": True}}


@pytest.mark.parametrize("classes", ["ab", ("fox", "wolf"), ("laptop", "cat"), ("car", "train")])
def test_folders_that_may_be_classes_lose_no_label(tmp_path, classes):
    dated = [(photo(n), {"exif": exif(taken=f"2024:05:0{n + 1} 07:08:09")}) for n in range(3)]
    names = [f"{folder}/{number}.jpg" for number in (1, 2) for folder in classes]
    index = indexed(tmp_path, dict(zip(names, [dated[0], *dated], strict=True)))
    [[why]] = (found.values() for found in decisions(index).values())
    assert "label conflict" in why


@pytest.mark.parametrize(
    ("place", "form"),
    [
        ("photos/_annotations.coco.json", '{"images": [{"id": 1, "file_name": %s}]}'),
        ("annotations/instances.json", '{"images":[{"file_name":%s}]}'),
        ("labels.csv", "name,label\n%s,cat\n"),
    ],
)
def test_a_copy_that_a_file_of_annotations_names_stays(tmp_path, place, form):
    names = "a.jpg", "ein Bär.jpg", "unnamed.jpg"
    index = indexed(tmp_path, dict.fromkeys(names, A))
    write_keep_list(index, [], tmp_path / "photos/keep.csv")
    write(tmp_path, {place: "".join(form % json.dumps(name) for name in names[:2]).encode()})
    why = f"it may have annotations of its own (in {os.path.basename(place)})"
    assert decisions(index) == {"a.jpg": {"ein Bär.jpg": why, "unnamed.jpg": True}}


@pytest.mark.parametrize(
    "files",
    [
        {"Rome 2019/1.jpg": A, "Rome 2019/2.jpg": B, "Downloads/first.jpg": A},
        {"rome/1.jpg": A, "rome/2.jpg": B, "rome/3.jpg": C, "for Ann/1.jpg": A, "for Ann/2.jpg": B},
        {"test/cat/1.jpg": A, "test/dog/2.jpg": B, "train/cat/1.jpg": A, "train/dog/3.jpg": C},
    ],
)
def test_copies_in_albums_or_under_one_label_are_dropped(tmp_path, files):
    index = indexed(tmp_path, files)
    assert {one for found in decisions(index).values() for one in found.values()} == {True}
    assert len(kept(index)) == len(set(files.values()))


def test_backups_rank_last_and_folders_can_be_ranked(tmp_path):
    names = "Backup/a.jpg", "my pictures/a (1).jpg", "my pictures/a long name.jpg", "nas/x/a.jpg"
    index = indexed(tmp_path, dict.fromkeys(names, A))
    assert list(decisions(index)) == ["nas/x/a.jpg"]
    assert list(decisions(index, avoid="nas")) == ["my pictures/a long name.jpg"]
    assert list(decisions(index, prefer=[tmp_path / "photos/Backup", "nas"])) == ["Backup/a.jpg"]
    assert decisions(index, where="folder != nas and folder != Backup") == {
        names[2]: {names[1]: True}
    }
    with pytest.raises(UsageError, match="no indexed file lies in a folder 'nsa'"):
        find_duplicates(index, prefer="nsa")


@pytest.mark.parametrize(
    ("folder", "marker"),
    [
        ("My.photoslibrary/originals", "x"),
        ("s/library/ann", "s/library/.immich"),
        ("w", "w/a.lrcat"),
    ],
)
def test_nothing_in_another_programs_library_is_dropped(tmp_path, folder, marker):
    files = {f"{folder}/1.jpg": A, f"{folder}/2.jpg": A, "z/a long name.jpg": A, marker: b""}
    index = indexed(tmp_path, files)
    assert kept(index, find_duplicates(index, drop="variants")) == set(files)


def test_the_target_of_a_link_that_stays_is_not_dropped(tmp_path):
    files = {"a.jpg": A, "a.xmp": b"1", "target.jpg": A, "link.xmp": b"2"}
    (write(tmp_path / "photos", files) / "link.jpg").symlink_to("target.jpg")
    assert "leads to it" in decisions(indexed(tmp_path))["a.jpg"]["target.jpg"]
