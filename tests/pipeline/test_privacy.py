"""What leaves an index is erased from it, and what is private stays private."""

import os
import shutil
import stat

import numpy as np
import pytest

from mngs_core import Index, MngsError, build_index, diff, export, prune, verify
from mngs_core.pipeline.encode import compaction
from mngs_core.pipeline.extract import sharding
from tests.equality import indexed, on_disk
from tests.photos import write_photos


def traces_of(location, paths):
    """Byte strings that betray these indexed files, by name."""
    index, ids, traces = Index.open(location), indexed(location), {}
    for path in paths:
        id = ids[str(path)]
        traces[f"id of {path.name}"] = bytes.fromhex(id)[:8]
        traces[f"thumbnail of {path.name}"] = index.thumbnail(id)[-200:]
        features = index.describe_id(id).values.astype(np.float16)
        traces[f"features of {path.name}"] = features[:64].tobytes()  # as a validation query
        traces[f"codes of {path.name}"] = index.manifest.packing.pack(features[None])[0].tobytes()
    return traces


def found_in(location, traces):
    import pyarrow.parquet as pq

    stored = b""
    for file in filter(os.path.isfile, location.rglob("*")):
        stored += file.read_bytes()
        if file.suffix == ".parquet":  # which may be compressed
            cells = (cell for column in pq.read_table(file).columns for cell in column.to_pylist())
            stored += b"".join(cell for cell in cells if isinstance(cell, bytes))
    return {name for name, data in traces.items() if data in stored}


@pytest.mark.parametrize(
    ("how", "model"),
    [("delete", "mngs"), ("exclude", "mngs"), ("forget", "mngs"), ("delete", "lrntf")],
)
def test_nothing_remains_of_an_image_that_no_kept_version_names(tmp_path, monkeypatch, how, model):
    monkeypatch.setattr(compaction, "SMALL_SEGMENT_ROWS", 1)
    photos, private, location = tmp_path / "photos", tmp_path / "private", tmp_path / "index"
    write_photos(photos, 60)
    private.mkdir()
    secrets = [
        path.rename(private / f"secret{number}.jpg")
        for number, path in enumerate(write_photos(tmp_path / "new", 3, seed=7))
    ]
    build_index([photos, private], location, views="classic", model=model)
    traces = traces_of(location, secrets)
    assert found_in(location, traces) == set(traces)
    before = Index.open(location)
    clusters = dict(zip(before.paths(), before.cluster_labels(), strict=True))

    if how == "delete":
        for path in secrets:
            path.unlink()
        traces["name"] = b"secret0.jpg"
    options = {"exclude": {"exclude": "secret*"}, "forget": {"forget": private}}.get(how, {})
    report = build_index(None, location, allow_removal=True, **options)
    assert (report.removed, report.refitted, diff(location, 1, 2).refitted) == (3, False, False)
    prune(location, 1, grace_s=0)
    assert found_in(location, traces) == set()
    assert verify(location).damage == []

    # The smaller model still puts a re-encoded image into its cluster.
    originals = sorted(photos.rglob("*.jpg"))[::6]
    for path in originals:
        path.with_name(f"again-{path.name}").write_bytes(path.read_bytes() + b"\0")
    assert not build_index(None, location).refitted
    after = Index.open(location)
    now = dict(zip(after.paths(), after.cluster_labels(), strict=True))
    for path in originals:
        assert now[str(path.with_name(f"again-{path.name}"))] == clusters[str(path)]
        assert after.search(path, 1)[0].score == pytest.approx(1, abs=1e-3)


def test_the_unused_second_copy_of_a_content_is_erased_too(tmp_path, monkeypatch):
    monkeypatch.setattr(sharding, "MIN_SHARD_FILES", 8)
    monkeypatch.setattr(compaction, "SMALL_SEGMENT_ROWS", 1)
    photos, location = tmp_path / "photos", tmp_path / "index"
    first = min(write_photos(photos, 40))
    last = shutil.copy(first, photos / "zz.jpg")
    assert build_index(photos, location, views="classic").extracted == 41
    traces = traces_of(location, [first])
    first.unlink()
    last.unlink()
    build_index(None, location)
    prune(location, 1, grace_s=0)
    assert found_in(location, traces) == set()


def test_exclusions_add_up_until_they_are_cleared(built):
    assert built.update(exclude="kind0").images == 30
    assert built.update(exclude="kind1").images == 20
    assert built.update().images == 20
    assert built.update(exclude=["", "kind1"]).images == 30
    assert built.update(exclude="").images == 40


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize(
    ("closed", "mode", "expected"),
    [
        ("home/photos", 0o755, 0o755),
        ("home/photos", 0o700, 0o700),
        ("home/photos", 0o750, 0o750),
        ("home", 0o700, 0o700),
        ("home/photos/kind1", 0o700, 0o700),
        ("home/photos/own.jpg", 0o600, 0o700),
    ],
)
def test_an_index_and_its_results_are_as_private_as_the_source(tmp_path, closed, mode, expected):
    umask = os.umask(0o022)
    try:
        photos, location = tmp_path / "home" / "photos", tmp_path / "index"
        write_photos(photos, 8)[0].rename(photos / "own.jpg")
        (tmp_path / closed).chmod(mode)
        build_index(photos, location, views="color")
        export(Index.open(location), tmp_path / "table.csv")
    finally:
        os.umask(umask)
    assert (mode_of(location), mode_of(tmp_path / "table.csv")) == (expected, expected & 0o666)


def test_an_index_is_closed_when_a_source_turns_private_and_a_later_chmod_lasts(built):
    built.location.chmod(0o755)
    built.photos.chmod(0o700)
    built.update()
    assert mode_of(built.location) == 0o700
    built.location.chmod(0o750)
    write_photos(built.photos, 2, seed=1)
    assert built.update().added == 2
    assert mode_of(built.location) == 0o750


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_replaced_result_keeps_its_mode(small_index, tmp_path, mode):
    (table := tmp_path / "table.csv").touch()
    table.chmod(mode)
    export(Index.open(small_index.location), table)
    assert (mode_of(table), table.stat().st_size > 0) == (mode, True)


def test_the_file_behind_a_view_of_vectors_is_never_overwritten(tmp_path):
    paths = write_photos(tmp_path / "photos", 8)
    own = tmp_path / "own.npz"
    np.savez(own, paths=[*map(str, paths)], vectors=np.random.default_rng(0).random((8, 4)))
    build_index(tmp_path / "photos", tmp_path / "index", views=f"vectors:{own}")
    before = own.read_bytes()
    with pytest.raises(MngsError, match="never overwritten"):
        export(Index.open(tmp_path / "index"), own)
    assert own.read_bytes() == before


def test_prune_leaves_the_users_own_files(built):
    names = ("models/mine/weights.bin", "runs/2024/log.txt", "files/a-b/c", "parts/notes.txt")
    for name in names:
        (built.location / name).parent.mkdir(parents=True, exist_ok=True)
        (built.location / name).write_text("mine")
    built.update(refit=True)
    assert prune(built.location, 1, grace_s=0, abandoned_after_s=0).objects > 0
    assert [(built.location / name).read_text() for name in names] == ["mine"] * 4


@pytest.mark.parametrize("source", ["photos", "photos/*/*.jpg"])
@pytest.mark.parametrize("named", [True, False])
def test_a_copied_project_indexes_its_own_files_only(tmp_path, source, named):
    project, copy = tmp_path / "project", tmp_path / "copy"
    write_photos(project / "photos", 8)
    build_index(project / source, project / "index", views="color")
    shutil.copytree(project, copy, copy_function=shutil.copy)
    report = build_index(copy / source if named else None, copy / "index")
    assert (report.images, report.extracted) == (8, 0)
    assert indexed(copy / "index") == on_disk(copy / "photos")
    assert indexed(project / "index") == on_disk(project / "photos")


def test_an_index_that_is_copied_alone_keeps_its_source(built, tmp_path):
    copy = shutil.copytree(built.location, tmp_path / "backup" / "index")
    assert not build_index(None, copy).published
    assert indexed(copy) == on_disk(built.photos)
