"""An edit is noticed wherever the file system shows it, and equal bytes are hashed once."""

import itertools
import os
import time

import pytest

from mngs_core.images import sources
from mngs_core.images.sources import folder
from tests.equality import indexed, on_disk
from tests.images.sources.trees import tar_bytes
from tests.photos import photo_bytes


def rewrite_in_secret(path, data):
    """Change a file's bytes, and keep its size and modification time."""
    before = path.stat()
    time.sleep(0.01)  # longer than a tick of the file system's clock
    path.write_bytes(data.ljust(before.st_size, b"\0"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size


@pytest.fixture
def hashed(monkeypatch):
    """The number of files in each read."""
    counts, read = [], sources.read
    monkeypatch.setattr(sources, "read", lambda r, rows: counts.append(len(rows)) or read(r, rows))
    return counts


def test_an_edit_that_keeps_size_and_time_is_noticed(built, hashed):
    rewrite_in_secret(built.paths[0], photo_bytes(900, size=(32, 32)))
    report = built.update()
    assert (report.changed, report.extracted, hashed) == (1, 1, [1])
    assert indexed(built.location) == on_disk(built.photos)


def test_new_change_times_cost_one_hashing_and_no_version(built, hashed, monkeypatch):
    archive = built.photos / "more.tar"
    archive.write_bytes(tar_bytes({"a.jpg": photo_bytes(900)}))
    built.update()
    for some in ([archive, *built.paths[:30]], built.paths[30:]):
        hashed.clear()
        time.sleep(0.01)
        for path in some:
            path.chmod(path.stat().st_mode)
        reports = [built.update() for _ in range(2)]
        assert [(one.published, one.extracted) for one in reports] == [(False, 0)] * 2
        assert sum(hashed) == len(some)
        monkeypatch.setattr(sources, "expand", None)
    rewrite_in_secret(built.paths[0], photo_bytes(901, size=(32, 32)))
    assert (built.update().changed, sum(hashed)) == (1, 11)


@pytest.mark.full
def test_damaged_saved_stamps_cost_only_hashing(built):
    os.utime(built.paths[0], (1, 1))
    built.update()
    saved = built.location / "stamps.parquet"
    data = saved.read_bytes()
    saved.unlink()
    saved.write_bytes(data[:40] + bytes(40) + data[80:])
    assert not built.update().published


@pytest.fixture
def no_change_times(built, monkeypatch):
    """A file system with neither change times nor real inodes. Set `inodes` by the real ones."""
    inodes = {}

    def stamp(status):
        return f"{status.st_mtime_ns}@0#{inodes.get(status.st_ino, 0)}"

    monkeypatch.setattr(folder, "_stamp", stamp)
    built.update()
    return inodes


@pytest.mark.full
def test_a_new_inode_counts_unless_the_numbers_are_unstable(built, no_change_times, hashed):
    numbers = itertools.count(1)
    no_change_times[built.paths[0].stat().st_ino] = next(numbers)
    built.update()
    assert hashed == [1]
    for _ in range(2):
        no_change_times.update({path.stat().st_ino: next(numbers) for path in built.paths})
        assert (built.update().published, hashed) == (False, [1])


@pytest.mark.parametrize("option", ["rehash", pytest.param("repair", marks=pytest.mark.full)])
def test_hashing_everything_finds_what_nothing_shows(built, no_change_times, option):
    sidecar = built.paths[1].with_suffix(".txt")
    sidecar.write_text("old")
    built.update()
    assert not built.update(**{option: True}).published
    rewrite_in_secret(built.paths[0], photo_bytes(900, size=(32, 32)))
    rewrite_in_secret(sidecar, b"new")
    assert not built.update().published
    report = built.update(**{option: True})
    assert (report.changed, report.extracted, report.refitted) == (2, 1, False)
