"""What is stored opens with other tools, and `prune` takes only what nothing needs."""

import errno
import os
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import zarr

from mngs_core import Index, build_index, prune, rollback, versions
from mngs_core.errors import MngsError
from mngs_core.store.storage import open_storage


def test_zarr_and_parquet_read_everything(small_index):
    index, location = Index.open(small_index.location), small_index.location
    arrays = 0
    for bundle in index.manifest.bundles():
        for name, values in bundle.arrays(index.collection.storage).items():
            stored = zarr.open_array(location / bundle.folder / f"{name}.zarr", mode="r")
            np.testing.assert_array_equal(stored[...], values, strict=True)
            arrays += 1
    assert arrays > 10
    segment = location / index.manifest.segments[0].bundle.folder
    first = pq.read_table(segment / "contents.parquet").to_pylist()[0]
    assert (first["width"], first["height"], first["format"]) == (96, 72, "JPEG")


def test_the_documented_reader_gives_the_features(small_index, tmp_path, monkeypatch):
    page = Path(__file__).parents[2].joinpath("docs/reference/stored-format.md").read_text()
    (tmp_path / "idx").symlink_to(small_index.location)
    monkeypatch.chdir(tmp_path)
    exec(page.rpartition("```python")[2].partition("```")[0], found := {})
    index = Index.open("idx")
    stored = [index.describe_id(id.hex()).values for id in found["ids"].to_pylist()]
    assert np.array_equal(found["features"], stored)


def test_prune_leaves_exactly_what_the_kept_versions_name(small_index, tmp_path):
    location = shutil.copytree(small_index.location, tmp_path / "index")
    build_index(None, location, views="compact")
    assert prune(location, 1).spared == [1]
    assert prune(location, 1, grace_s=0, dry_run=True).bytes > 0
    assert Index.open(location, 1).version == 1
    prune(location, 1, grace_s=0)
    named = {key for one in Index.open(location).manifest.bundles() for key in one.object_keys()}
    others = set(open_storage(location).listing("")) - named
    manifests = {"spare.json", "versions/00000001.json", "versions/00000002.json"}
    outcomes = {"outcomes/files.json", "outcomes/update-success.json"}
    assert others == {"mngs-index.json", *manifests, *outcomes}
    with pytest.raises(MngsError, match="pruned"):
        rollback(location, 1)
    assert rollback(location, 2).version == 3
    assert list(versions(location)) == [2, 3]


@pytest.mark.parametrize("hard_links", [True, False])
def test_create_never_overwrites(tmp_path, monkeypatch, hard_links):
    def refuse(*paths):
        raise OSError(errno.EPERM, "Operation not permitted")

    if not hard_links:
        monkeypatch.setattr(os, "link", refuse)
    storage = open_storage(tmp_path)
    storage.create("versions/a", b"first")
    with pytest.raises(FileExistsError):
        storage.create("versions/a", b"second")
    assert (bytes(storage.get("versions/a")), storage.names("versions")) == (b"first", ["a"])


@pytest.mark.skipif(not shutil.which("fincore"), reason="needs util-linux's fincore")
def test_mapping_an_object_does_not_read_it(tmp_path):
    storage, path, size = open_storage(tmp_path), tmp_path / "segments" / "large", 1 << 20
    storage.write({"segments/large": os.urandom(size)}, durable=True)

    def cached_bytes():
        return int(subprocess.check_output(["fincore", "-bn", "-o", "RES", path]))

    with path.open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    if cached_bytes():
        pytest.skip("this file system keeps its files in memory")
    mapped = storage.get("segments/large")
    time.sleep(0.2)  # prefetching goes on in the background
    assert len(mapped) == size
    assert cached_bytes() < size / 8
    assert mapped == path.read_bytes()
