"""Running the pipeline again costs what changed, and an outage deletes nothing."""

import errno
import os
import shutil
import subprocess
import tarfile

import pytest

from mngs_core import Index, build_index, diff, prune, verify
from mngs_core.errors import MngsError
from mngs_core.images import sources
from mngs_core.images.sources import folder
from mngs_core.pipeline.dry_run import estimate_run
from mngs_core.pipeline.request import Request
from tests.equality import indexed, on_disk
from tests.photos import photo_bytes, write_photos


def changes(report):
    return report.added, report.changed, report.moved, report.removed, report.extracted


def snapshot(location):
    return {
        path: path.stat().st_mtime_ns
        for path in location.rglob("*")
        if "outcomes" not in path.parts
    }


def forbid(monkeypatch, name):
    monkeypatch.setattr(sources, name, lambda *_, **__: pytest.fail(f"{name} was called"))


def test_no_change_reads_and_writes_nothing(built, monkeypatch):
    before = snapshot(built.location)
    forbid(monkeypatch, "read")
    report = built.update()
    assert (report.version, report.published, changes(report)) == (1, False, (0, 0, 0, 0, 0))
    assert snapshot(built.location) == before


def test_only_new_content_is_decoded(built):
    [new] = write_photos(built.photos, 1, seed=1)
    shutil.copy(built.paths[0], built.photos / "copy.jpg")
    built.paths[1].write_bytes(photo_bytes(999))
    built.paths[2].rename(built.photos / "moved.jpg")
    built.paths[3].unlink()
    report = built.update()
    assert (report.version, report.refitted, changes(report)) == (2, False, (2, 1, 1, 1, 2))
    assert indexed(built.location) == on_disk(built.photos)
    found = diff(built.location, 1, 2)
    assert found.moved == [(str(built.paths[2]), str(built.photos / "moved.jpg"))]
    assert (found.changed, found.removed) == ([str(built.paths[1])], [str(built.paths[3])])
    hits = Index.open(built.location).search(new, 100)
    assert hits[0].path == str(new)
    assert {hit.id for hit in hits} == set(on_disk(built.photos).values())
    assert str(built.paths[3]) in indexed(built.location, 1)


def test_touched_files_make_no_version_and_are_read_once(built, monkeypatch):
    for path in built.paths:
        os.utime(path, (1e9, 1e9))
    report = built.update()
    assert (report.published, report.extracted) == (False, 0)
    forbid(monkeypatch, "read")
    assert not built.update().published
    assert not list(built.location.glob("runs/*/*"))


def test_a_renamed_root_reads_nothing(built, tmp_path, monkeypatch):
    renamed = built.photos.rename(tmp_path / "pictures")
    forbid(monkeypatch, "read")
    assert changes(build_index(renamed, built.location)) == (0, 0, 40, 0, 0)
    assert indexed(built.location) == on_disk(renamed)
    assert not build_index(None, built.location).published


def test_an_unchanged_archive_is_not_opened(built, tmp_path, monkeypatch):
    def pack(name, seed):
        write_photos(tmp_path / name, 3, seed=seed)
        with tarfile.open(built.photos / "more.tar", "w") as archive:
            archive.add(tmp_path / name, "")

    pack("more", 1)
    assert changes(built.update()) == (3, 0, 0, 0, 3)
    pack("more", 2)
    assert changes(built.update()) == (3, 0, 0, 0, 3)
    forbid(monkeypatch, "expand")
    assert not built.update().published


def test_the_model_is_refitted_after_enough_change_and_clusters_keep_their_numbers(built):
    built.update(clusters=4)
    before = Index.open(built.location)
    old = dict(zip(before.paths(), before.cluster_labels(), strict=True))
    # The last kind becomes the largest, which a first fit would number 0.
    for number in range(30):
        (built.photos / "kind3" / f"more{number}.jpg").write_bytes(photo_bytes(500 + number, 3))
        if number == 5:
            assert not built.update().refitted
    report = built.update()
    assert (report.refitted, report.extracted, report.model["clusters"]) == (True, 24, 4)
    after = Index.open(built.location)
    new = dict(zip(after.paths(), after.cluster_labels(), strict=True))
    assert {path: new[path] for path in old} == old
    assert changes(report := built.update(refit=True)) == (0, 0, 0, 0, 0)
    assert report.refitted


def test_settings_are_remembered_and_other_views_never_mix(built):
    assert built.update(rank=7, seed=3).extracted == 0
    write_photos(built.photos, 2, seed=1)
    built.update(views="compact")
    index = Index.open(built.location)
    assert (index.settings.rank, index.settings.seed, len(index)) == (7, 3, 42)
    for path, id in on_disk(built.photos).items():
        assert (index.describe_id(id).values == index.describe(path).values).all()
    assert Index.open(built.location, 1).search(built.paths[0])[0].path == str(built.paths[0])


def test_sources_join_and_can_be_forgotten(built, tmp_path):
    write_photos(tmp_path / "other", 5, seed=1)
    assert build_index(tmp_path / "other", built.location).images == 45
    assert build_index(built.photos / "kind0", built.location).images == 45
    assert build_index(None, built.location, forget=[tmp_path / "other"]).removed == 5


def test_exclusions_are_remembered_and_a_limit_is_not(tmp_path):
    write_photos(tmp_path / "photos", 20)
    report = build_index(tmp_path / "photos", tmp_path / "index", exclude="kind3", limit=6)
    assert (report.images, report.extracted) == (6, 6)
    assert build_index(None, tmp_path / "index").images == 15
    assert not build_index(None, tmp_path / "index", limit=2).published
    assert build_index(None, tmp_path / "index", exclude=[]).images == 20


def test_a_limit_leaves_later_archives_closed(tmp_path, monkeypatch):
    (tmp_path / "shards").mkdir()
    for number in range(40):
        [path] = write_photos(tmp_path / "photos", 1, seed=number)
        with tarfile.open(tmp_path / "shards" / f"{number:02}.tar", "w") as archive:
            archive.add(path, "a.jpg")
    opened, expand = [], sources.expand
    monkeypatch.setattr("mngs_core.pipeline.execution.executor.usable_cores", lambda: 2)
    monkeypatch.setattr(sources, "expand", lambda *a, **k: opened.append(a) or expand(*a, **k))
    report = build_index(tmp_path / "shards", tmp_path / "index", limit=3)
    assert (report.images, report.seen, len(opened)) == (3, 40, 4)
    assert build_index(None, tmp_path / "index").images == 40


def test_a_failed_file_is_reported_again_without_being_read(built, monkeypatch):
    (built.photos / "bad.jpg").write_bytes(b"nothing")
    first = built.update()
    assert built.update(retry_failed=True).failed == first.failed
    forbid(monkeypatch, "read")
    again = built.update()
    assert (again.published, again.failed) == (False, first.failed)
    assert len(first.failed) == 1


@pytest.mark.parametrize("loss", ["missing", "most", "all"])
def test_losing_a_source_needs_confirmation(built, tmp_path, loss):
    write_photos(tmp_path / "other", 60, seed=1)
    build_index(tmp_path / "other", built.location)
    if loss == "missing":
        shutil.rmtree(built.photos)
    else:
        for path in built.paths[: 21 if loss == "most" else 40]:
            path.unlink()
    with pytest.raises(MngsError, match=f"{built.photos}.*--allow-removal"):
        built.update()
    assert len(Index.open(built.location)) == 100
    assert built.update(allow_removal=True).images == (79 if loss == "most" else 60)


def test_a_vanished_source_is_not_excused_by_its_backup_or_by_new_files(built, tmp_path):
    shutil.copytree(built.photos, tmp_path / "backup")
    build_index(tmp_path / "backup", built.location)
    shutil.rmtree(built.photos)
    write_photos(tmp_path / "backup", 45, seed=1)
    with pytest.raises(MngsError, match="has vanished"):
        build_index(None, built.location)


def test_a_folder_that_cannot_be_listed_keeps_its_entries(built, monkeypatch):
    scandir = os.scandir

    def failing(path):
        if (
            os.fsdecode(os.readlink(f"/proc/self/fd/{path}") if isinstance(path, int) else path)
            .rstrip("/")
            .endswith("kind1")
        ):
            raise OSError(errno.EIO, "Input/output error")
        return scandir(path)

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", failing)
        assert not built.update().published
        write_photos(built.photos, 1, seed=1)
        report = built.update()
    assert (report.images, report.removed, report.kept) == (41, 0, 1)
    assert report.failed[0].path == str(built.photos / "kind1")
    assert not built.update().published


def test_a_file_that_cannot_be_read_for_now_keeps_its_entry(built, monkeypatch):
    before = indexed(built.location)
    built.paths[0].write_bytes(photo_bytes(999))
    write_photos(built.photos, 1, seed=1)

    def denied(path):
        raise PermissionError(errno.EACCES, "Permission denied")

    with monkeypatch.context() as patch:
        patch.setattr(folder, "read_file", denied)
        report = built.update()
    assert [one.reason for one in report.failed] == ["Permission denied"] * 2
    assert indexed(built.location) == before
    assert changes(built.update()) == (1, 1, 0, 0, 2)


def test_a_link_to_a_drive_that_is_away_keeps_its_entries(built, tmp_path):
    write_photos(tmp_path / "drive", 5, seed=1)
    (built.photos / "linked").symlink_to(tmp_path / "drive")
    assert built.update().images == 45
    (tmp_path / "drive").rename(tmp_path / "away")
    assert (built.update().images, built.update().kept) == (45, 1)
    with pytest.raises(MngsError, match="out of reach"):
        built.update(views="compact")
    assert built.update(allow_removal=True).images == 40


def test_an_unmounted_drive_keeps_its_entries(built):
    drive = built.photos / "drive"
    drive.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "tmpfs", drive], capture_output=True).returncode:
        pytest.skip("mounting needs root")
    try:
        write_photos(drive, 5, seed=1)
        built.update()
    finally:
        subprocess.run(["umount", drive], check=True)
    report = built.update()
    assert (report.images, report.published, report.failed[0].path) == (45, False, str(drive))
    assert built.update(allow_removal=True).removed == 5


def test_small_updates_are_compacted(tmp_path):
    write_photos(tmp_path / "photos", 150)
    build_index(tmp_path / "photos", tmp_path / "index")
    first = Index.open(tmp_path / "index").manifest
    for seed in range(1, 13):
        write_photos(tmp_path / "photos", 1, seed=seed)
        build_index(None, tmp_path / "index")
    prune(tmp_path / "index", 1, grace_s=0)
    index = Index.open(tmp_path / "index")
    assert index.manifest.parts[0] == first.parts[0]
    assert index.manifest.files.base == first.files.base
    assert len(index.manifest.segments) <= len(first.segments) + 2
    assert verify(tmp_path / "index").damage == []
    for path, id in on_disk(tmp_path / "photos").items():
        assert (index.describe_id(id).values == index.describe(path).values).all()
        assert index.thumbnail(id).startswith(b"\xff\xd8")


def test_a_dry_run_changes_nothing_and_estimates_the_storage(small_index, tmp_path):
    planned = estimate_run(Request(index=tmp_path / "index", sources=[small_index.photos]))
    assert not (tmp_path / "index").exists()
    assert (planned.read, planned.refit) == (120, True)
    stored = sum(path.stat().st_size for path in small_index.location.rglob("*") if path.is_file())
    assert 0.5 < planned.stored_bytes / stored < 2
    assert estimate_run(Request(index=small_index.location)).read == 0


def test_one_source_to_forget_needs_no_list(tmp_path):
    write_photos(tmp_path / "a", 6)
    write_photos(tmp_path / "b", 4)
    build_index([tmp_path / "a", tmp_path / "b"], tmp_path / "index")
    assert build_index(None, tmp_path / "index", forget=str(tmp_path / "b")).images == 6
