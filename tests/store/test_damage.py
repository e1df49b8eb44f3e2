"""A lost or damaged object is an error that names it, and `mngs index` rebuilds it."""

import json
import os
import re
import shutil

import pytest
from PIL import Image

from mngs_core import Index, build_index, rollback, verify
from mngs_core.errors import CorruptionError, MngsError
from tests.equality import assert_equal_indexes

OBJECTS = [
    "segments/*/features.zarr/c.0.0",
    "segments/*/thumbnails.bin",
    "parts/*/sketches.zarr/c.0.0",
    "parts/*/contents.parquet",
    "models/*/mean.zarr/c.0",
    "files/*/files.parquet",
]


@pytest.fixture
def location(small_index, tmp_path):
    return shutil.copytree(small_index.location, tmp_path / "index")


def harm(path, how):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    if how == "delete":
        path.unlink()
    else:
        path.write_bytes(data[: len(data) // 2] if how == "truncate" else data)


def use_everything(location):
    index = Index.open(location)
    for ranking in index.rankings:
        for hit in index.search(index.paths()[0], len(index), ranking=ranking):
            index.thumbnail(hit.id)


@pytest.mark.parametrize("how", ["delete", "flip", "truncate"])
@pytest.mark.parametrize("pattern", OBJECTS)
def test_damage_is_named_and_rebuilt(small_index, location, pattern, how):
    path = min(location.glob(pattern))
    harm(path, how)
    with pytest.raises(CorruptionError, match=re.escape(str(path))):
        use_everything(location)
    assert [damage.key for damage in verify(location).damage] == [str(path.relative_to(location))]
    report = build_index(None, location)
    assert (report.version, report.extracted > 0) == (2, pattern.startswith("segments"))
    assert verify(location).damage == []
    if how == "flip":
        assert_equal_indexes(location, small_index.location)


@pytest.mark.parametrize("options", [{"repair": True}, {"refit": True}])
def test_rot_that_leaves_size_and_time_alone_is_rebuilt_once_it_is_read(location, options):
    path = min(location.glob(OBJECTS[0]))
    before = path.stat()
    harm(path, "flip")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert build_index(None, location, **options).extracted > 0
    assert verify(location).damage == []


@pytest.mark.parametrize("how", ["flip", "truncate"])
def test_a_damaged_manifest_is_named_and_replaced(location, how):
    rollback(location, 1)
    harm(location / "versions" / "00000002.json", how)
    with pytest.raises(CorruptionError, match=r"00000002\.json"):
        Index.open(location)
    report = build_index(None, location)
    assert (report.version, report.extracted) == (3, 0)


@pytest.mark.parametrize("how", ["delete", "flip"])
def test_a_lost_manifest_loses_neither_its_source_nor_its_number(location, tmp_path, how):
    (tmp_path / "more").mkdir()
    Image.new("RGB", (40, 40), "teal").save(tmp_path / "more" / "new.png")
    images = build_index(tmp_path / "more", location).images
    harm(location / "versions" / "00000002.json", how)
    report = build_index(None, location)
    assert (report.version, report.images, report.extracted) == (3, images, 0)


def test_a_version_with_lost_objects_is_not_restored(location):
    harm(min(location.glob(OBJECTS[0])), "flip")
    build_index(None, location)
    with pytest.raises(MngsError, match="version 1 cannot be restored"):
        rollback(location, 1)


def test_a_newer_format_is_refused(location):
    path = location / "versions" / "00000001.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), "format": 99}))
    for action in (Index.open, verify, lambda where: build_index(None, where)):
        with pytest.raises(MngsError, match=r"format 99.*upgrade mngs"):
            action(location)
