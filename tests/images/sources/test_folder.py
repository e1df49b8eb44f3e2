import errno
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from mngs_core.errors import ImageError, UsageError
from mngs_core.images.formats import MAX_FILE_BYTES
from mngs_core.images.sources import ENTRIES, address, list_source, locate, root_of
from tests.images.sources.trees import Scan, write

ODD_NAMES = [
    "A.JPG",
    "one/a.jpg",
    "two/a.jpg",
    'it\'s, "quoted".Png',
    "new\nline.jpg",
    "😀.webp",
    os.fsdecode(b"caf\xe9/\xff.jpeg"),
    ".hidden/b.gif",
    "folder.jpg/c.tif",
]


def test_any_name_is_listed_in_order_and_read(tmp_path):
    scan = Scan(write(tmp_path, ODD_NAMES))
    assert scan.listing.entries.schema == ENTRIES
    assert scan.listing.entries["path"].to_pylist() == sorted(map(os.fsencode, ODD_NAMES))
    assert scan.read() == {name: os.fsencode(name) for name in ODD_NAMES}
    for name, row in scan.rows.items():
        status = os.stat(address(scan.root, row["path"]))
        assert row["size"] == len(os.fsencode(name))
        assert row["stamp"] == f"{status.st_mtime_ns}@{status.st_ctime_ns}#{status.st_ino}"


def test_everything_else_is_accounted_for(tmp_path):
    clutter = [".Trash-1000", "$RECYCLE.BIN", "x/@eaDir", "__MACOSX", "A Previews.lrdata", ".git"]
    write(tmp_path, ["a.jpg", "._a.jpg", "notes.txt", "list.csv", "more.7z", "big.tif"])
    write(tmp_path, [f"{folder}/deep/{i}.jpg" for folder in clutter for i in range(2)])
    os.truncate(tmp_path / "big.tif", MAX_FILE_BYTES + 1)
    os.mkfifo(tmp_path / "pipe.jpg")
    os.mkfifo(tmp_path / "pipe.tar")
    scan = Scan(tmp_path)
    assert scan.images == {"a.jpg"}
    assert set(scan.having("failed")) == {"big.tif", "pipe.jpg", "pipe.tar"}
    assert set(scan.having("skipped")) == {"._a.jpg", "notes.txt", "list.csv", "more.7z", *clutter}
    assert all(scan.having("skipped").values())


def test_indexes_leave_no_row(tmp_path):
    write(tmp_path, ["a.jpg", "own/t.parquet", "other/mngs-index.json", "other/x/t.jpg"])
    (tmp_path / "alias").symlink_to("own")
    assert set(Scan(tmp_path, ignore=[str(tmp_path / "own"), "s3://b/i"]).rows) == {"a.jpg"}


def test_links_are_followed_once_and_real_paths_win(tmp_path):
    write(tmp_path, ["photos/z/a.jpg", "elsewhere/b.jpg", "neighbour.jpg"])
    links = {
        "a-alias": "z",
        "out": "../elsewhere",
        "out2": "../elsewhere",
        "z/loop": "..",
        "up": "..",
        "self": "self",
        "file.jpg": "z/a.jpg",
        "gone": "../unmounted",
    }
    for name, target in links.items():
        (tmp_path / "photos" / name).symlink_to(target)
    scan = Scan(tmp_path / "photos")
    assert scan.images == {"z/a.jpg", "out/b.jpg", "file.jpg"}
    assert set(scan.having("skipped")) == {"a-alias", "out2", "z/loop", "up", "self"}
    assert list(scan.listing.unreachable) == [b"gone"]


def test_a_link_to_another_device_is_a_mount(tmp_path):
    if not os.path.isdir("/dev/shm") or os.stat("/dev/shm").st_dev == tmp_path.stat().st_dev:
        pytest.skip("no second file system")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as drive:
        write(Path(drive), ["deep/a.jpg"])
        (write(tmp_path, ["plain/b.jpg"]) / "drive").symlink_to(drive)
        assert Scan(tmp_path).listing.mounts == (b"drive",)


def test_a_folder_that_fails_is_unreachable_and_not_empty(tmp_path, monkeypatch):
    write(tmp_path, ["good/a.jpg", "bad/b.jpg"])
    scandir, broken = os.scandir, (tmp_path / "bad").stat().st_ino

    def failing(folder):
        if os.stat(folder).st_ino == broken:
            raise OSError(errno.EIO, "Input/output error")
        return scandir(folder)

    monkeypatch.setattr(os, "scandir", failing)
    scan = Scan(tmp_path)
    assert (set(scan.rows), scan.listing.unreachable) == (
        {"good/a.jpg"},
        {b"bad": "Input/output error"},
    )
    assert list(Scan(tmp_path / "bad").listing.unreachable) == [b""]


TREE = ["a.jpg", "b.png", "raw/c.jpg", "raw/x/d.jpg", "y/raw/e.JPG", "old [1]/f.jpg", "é/g.jpg"]


@pytest.mark.parametrize(
    ("pattern", "skipped"),
    [
        ("*.PNG", {"b.png"}),
        ("RAW", {"raw", "y/raw"}),
        ("raw/", {"raw", "y/raw"}),
        ("a.jpg/", set()),
        ("/raw", {"raw"}),
        ("./raw", {"raw"}),
        ("raw/*.jpg", {"raw/c.jpg"}),
        ("raw/**", {"raw/c.jpg", "raw/x"}),
        ("**/raw/*.jpg", {"raw/c.jpg", "y/raw/e.JPG"}),
        ("old [1]", {"old [1]"}),
        ("e\u0301", {"é"}),
        ("photos/y", {"y"}),
        ("{root}/y", {"y"}),
        ("", set()),
    ],
)
def test_exclude(tmp_path, pattern, skipped):
    root = write(tmp_path / "photos", TREE)
    scan = Scan(root, exclude=[pattern.format(root=root)])
    assert scan.having("skipped") == dict.fromkeys(skipped, "excluded")
    below = tuple(f"{path}/" for path in skipped)
    assert scan.images == {path for path in TREE if not f"{path}/".startswith(below)}


@pytest.mark.parametrize(
    ("pattern", "root", "found"),
    [
        ("*.jpg", "", {"a.jpg"}),
        ("[ab].???", "", {"a.jpg", "b.png"}),
        ("**/*.jpg", "", set(TREE) - {"b.png"}),
        ("raw/**/*.jpg", "raw", {"c.jpg", "x/d.jpg"}),
        ("raw/**", "raw", {"c.jpg", "x/d.jpg"}),
        ("r*", "", {"raw/c.jpg", "raw/x/d.jpg"}),
        ("*/raw/*", "", {"y/raw/e.JPG"}),
        ("old [1]", "old [1]", {"f.jpg"}),
        ("old [1]/*.jpg", "old [1]", {"f.jpg"}),
        ("raw/c.jpg", "raw", {"c.jpg"}),
    ],
)
def test_globs_and_single_files(tmp_path, pattern, root, found):
    source = f"{write(tmp_path, TREE)}/{pattern}"
    scan = Scan(source)
    assert set(scan.rows) == found
    assert scan.root == root_of(locate(source)) == str(tmp_path / root)


@pytest.mark.parametrize("name", ["none", "none/*.jpg", "*.gif", "a.jpg/x", "a.jpg/*", "m.csv"])
def test_a_missing_source(tmp_path, name):
    with pytest.raises(FileNotFoundError):
        list_source(f"{write(tmp_path, ['a.jpg'])}/{name}")


def test_locate(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path, ["real/deep/a.jpg"]))
    monkeypatch.setenv("HOME", "/home/someone")
    (tmp_path / "link").symlink_to("real/deep")
    assert locate("./real//deep/") == locate(Path("real/deep")) == f"{tmp_path}/real/deep"
    assert locate("link") == f"{tmp_path}/link"
    assert locate("link/..") == f"{tmp_path}/real"
    assert locate("~/x/*.jpg") == "/home/someone/x/*.jpg"
    assert locate("S3://bucket/a/") == "s3://bucket/a"
    assert root_of("s3://bucket/a/*/b.jpg") == root_of("s3://bucket/a/b.tar") == "s3://bucket/a"
    assert root_of("s3://bucket.zip") == "s3://bucket.zip"
    for bad in ("", "https://localhost/a.jpg", "s3://", "s3://key:secret@bucket", "s3://b/a//c"):
        with pytest.raises(UsageError) as error:
            locate(bad)
        assert "secret" not in str(error.value)


def test_files_that_change_after_listing_spoil_only_themselves(tmp_path):
    scan = Scan(write(tmp_path, ["gone.jpg", "grown.jpg", "pipe.jpg", "z.jpg"]))
    (tmp_path / "gone.jpg").unlink()
    (tmp_path / "pipe.jpg").unlink()
    os.mkfifo(tmp_path / "pipe.jpg")
    os.truncate(tmp_path / "grown.jpg", MAX_FILE_BYTES + 1)
    kinds = [type(result) for result in scan.read().values()]
    assert kinds == [FileNotFoundError, ImageError, ImageError, bytes]


def test_folders_whose_inode_numbers_repeat_are_all_listed(tmp_path, monkeypatch):
    def renumbered(stat):
        def wrapped(*args, **options):
            status = stat(*args, **options)
            times = {"st_mtime_ns": 0, "st_ctime_ns": 0}
            return os.stat_result((status[0], 256, *status[2:]), times)

        return wrapped

    names = {"a/1.jpg", "b/1.jpg", "b/c/1.jpg"}
    write(tmp_path / "photos", names)
    (tmp_path / "index").mkdir()
    for name in ("stat", "fstat"):
        monkeypatch.setattr(os, name, renumbered(getattr(os, name)))
    assert Scan(tmp_path / "photos", ignore=[str(tmp_path / "index")]).images == names


def test_a_plain_folder_imports_nothing_heavy(tmp_path):
    script = (
        "import sys; from mngs_core.images.sources import list_source, read;"
        "found = list_source(sys.argv[1]); list(read(found.root, found.entries));"
        "print(*sys.modules)"
    )
    command = [sys.executable, "-c", script, write(tmp_path / "photos", ["a.jpg"])]
    # Arrow imports pandas wherever it is installed, which a plain install has not.
    (tmp_path / "pandas.py").write_text("raise ImportError")
    loaded = set(subprocess.check_output(command, cwd=tmp_path, text=True).split())
    assert "pyarrow" in loaded
    assert not loaded & {"pyarrow.compute", "pyarrow.parquet", "pyarrow.fs", "obstore", "PIL"}
