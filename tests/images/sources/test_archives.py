import gzip
import io
import os
import random
import shutil
import struct
import subprocess
import tarfile
import zipfile
import zlib

import pytest

from mngs_core.errors import ImageError, TransientError
from mngs_core.images.sources import expand, is_sequential
from mngs_core.images.sources.archives import members
from tests.images.sources.trees import Scan, noise, tar_bytes, under, write, zip_bytes

FILES = {
    "a.jpg": noise(1),
    "d/a.jpg": noise(2, 512),
    "d/é😀\n.PNG": noise(3, 1025),
    "long/" * 28 + "b.jpg": b"flat" * 300,
    "empty.jpg": b"",
}
MAKERS = {
    "pax.tar": tar_bytes,
    "gnu.TAR": lambda files: tar_bytes(files, format=tarfile.GNU_FORMAT),
    "ustar.tar": lambda files: tar_bytes(files, format=tarfile.USTAR_FORMAT),
    "a.tar.gz": lambda files: tar_bytes(files, "w:gz"),
    "a.tar.bz2": lambda files: tar_bytes(files, "w:bz2"),
    "a.tar.xz": lambda files: tar_bytes(files, "w:xz", preset=0),
    "unpacked-by-a-browser.tgz": tar_bytes,
    "stored.zip": lambda files: zip_bytes(files, zipfile.ZIP_STORED),
    "deflated.zip": zip_bytes,
    "bzip2.zip": lambda files: zip_bytes(files, zipfile.ZIP_BZIP2),
    "lzma.zip": lambda files: zip_bytes(files, zipfile.ZIP_LZMA),
    "zip64.zip": lambda files: zip_bytes(files, zip64=True),
    "streamed.zip": lambda files: zip_bytes(files, streamed=True),
    "streamed64.zip": lambda files: zip_bytes(files, streamed=True, zip64=True),
    "streamed-stored.zip": lambda files: zip_bytes(files, zipfile.ZIP_STORED, streamed=True),
    "streamed-lzma.zip": lambda files: zip_bytes(files, zipfile.ZIP_LZMA, streamed=True),
}
BOTH = pytest.mark.parametrize("name", ["pax.tar", "deflated.zip"])


def scan_of(folder, name, data, **options):
    return Scan(write(folder, {name: data}) / name, **options)


@pytest.mark.parametrize("name", MAKERS)
def test_members_come_back_as_they_were_written(tmp_path, name):
    scan = scan_of(tmp_path, name, MAKERS[name](FILES))
    expected = under(name, FILES)
    assert {path: row["size"] for path, row in scan.rows.items()} == {
        path: len(data) for path, data in expected.items()
    }
    assert scan.read() == expected
    assert scan.read(sorted(expected, reverse=True)) == expected
    assert is_sequential(name.encode()) == name.endswith(("gz", "bz2", "xz"))


@pytest.mark.skipif(shutil.which("tar") is None, reason="needs tar")
def test_an_archive_by_the_system_tar(tmp_path):
    files = FILES | {os.fsdecode(b"\xff.jpg"): noise(4)}
    source = write(tmp_path / "in", files)
    os.link(source / "a.jpg", source / "hard.jpg")
    (source / "d/soft.jpg").symlink_to("../a.jpg")
    (source / "outside.jpg").symlink_to("../beyond.jpg")
    os.mkfifo(source / "pipe.jpg")
    subprocess.run(["tar", "czf", tmp_path / "t.tgz", "-C", source, "."], check=True)
    scan = Scan(tmp_path / "t.tgz")
    linked = dict.fromkeys(["hard.jpg", "d/soft.jpg"], FILES["a.jpg"])
    assert scan.read() == under("t.tgz", files | linked)
    assert set(scan.having("failed")) == {"t.tgz/outside.jpg", "t.tgz/pipe.jpg"}


@pytest.mark.skipif(shutil.which("tar") is None, reason="needs tar")
@pytest.mark.parametrize("dialect", ["gnu", "posix"])
def test_a_sparse_member_is_never_read_wrongly(tmp_path, dialect):
    source = write(tmp_path / "in", {"z.jpg": noise(0)})
    with (source / "holes.tif").open("wb") as file:
        for i in range(40):
            file.seek(i << 16)
            file.write(b"x")
    command = ["tar", f"--format={dialect}", "-cSf", "../t.tar", "holes.tif", "z.jpg"]
    if subprocess.run(command, cwd=source).returncode:
        pytest.skip("needs GNU tar")
    scan = Scan(tmp_path / "t.tar")
    assert set(scan.rows) == {"t.tar/holes.tif", "t.tar/z.jpg"}
    assert "t.tar/z.jpg" in scan.images
    for path, data in scan.read().items():
        assert data == (source / path.removeprefix("t.tar/")).read_bytes()


@BOTH
@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_repeated_and_escaping_names_get_paths_of_their_own(tmp_path, name):
    names = ["a.jpg", "./a.jpg", "a~2.jpg", "a.jpg", "../../b.jpg", "/c/d.jpg"]
    scan = scan_of(tmp_path, name, MAKERS[name]([(n, noise(i)) for i, n in enumerate(names)]))
    paths = ["a.jpg", "a~2.jpg", "a~2~2.jpg", "a~3.jpg", "b.jpg", "c/d.jpg"]
    assert scan.read() == under(name, {path: noise(i) for i, path in enumerate(paths)})


@BOTH
def test_other_members_are_accounted_for(tmp_path, name):
    skipped = ["._a.jpg", "readme.md", "inner.zip", "b.png"]
    files = ["a.jpg", *skipped, "__MACOSX/x/1.jpg", "__MACOSX/2.jpg", "p/q/3.jpg", "r/4.jpg"]
    exclude = ["*.png", "p/q", f"{name}/r"]
    scan = scan_of(tmp_path, name, MAKERS[name](dict.fromkeys(files, b"x")), exclude=exclude)
    assert scan.images == {f"{name}/a.jpg"}
    assert set(scan.having("skipped")) == {
        f"{name}/{p}" for p in [*skipped, "__MACOSX", "p/q", "r"]
    }


@BOTH
def test_a_container_always_has_a_row(tmp_path, name):
    for data, status in [(MAKERS[name]({}), "skipped"), (b"", "failed"), (noise(0), "failed")]:
        (row,) = scan_of(tmp_path, name, data).rows.values()
        assert (row["path"], row["container"], row["status"]) == (name.encode(),) * 2 + (status,)


@pytest.mark.parametrize(
    "name", ["pax.tar", "gnu.TAR", "a.tar.gz", "stored.zip", "zip64.zip", "streamed.zip"]
)
def test_a_cut_archive_gives_its_whole_members_and_one_failure(tmp_path, name):
    files = {f"{i}.jpg": noise(i, 3000) for i in range(5)}
    data = MAKERS[name](files)
    ends = [data.find(content[-40:]) + 40 for content in files.values()]
    for cut in [*range(0, ends[-1], 256), *(end - 1 for end in ends)]:
        scan = scan_of(tmp_path, name, data[:cut])
        assert list(scan.having("failed")) == [name]
        assert scan.read().items() <= under(name, files).items()
        if not is_sequential(name.encode()):
            assert sum(end + 30 <= cut for end in ends) <= len(scan.images)
        elif cut > len(data) // 2:
            assert scan.images


@pytest.mark.parametrize("name", MAKERS)
def test_damage_is_named_and_never_raised(tmp_path, name):
    whole, generator = MAKERS[name](FILES), random.Random(0)
    for _ in range(60):
        data = bytearray(whole)
        for _ in range(generator.choice([1, 1, 8])):
            data[generator.randrange(len(whole.rstrip(b"\0")))] = generator.choice(b"\0\xff\x809-")
        scan = scan_of(tmp_path, name, bytes(data))
        assert scan.rows
        for result in scan.read().values():
            assert isinstance(result, bytes | ImageError)
            if name.endswith(".zip") and isinstance(result, bytes):
                assert result in FILES.values()


def test_a_damaged_tar_header_or_gzip_checksum_is_noticed(tmp_path):
    data = tar_bytes({"a.jpg": b"a", "b.jpg": b"b"})
    scan = scan_of(tmp_path, "t.tar", data.replace(b"b.jpg", b"c.jpg"))
    assert (scan.images, list(scan.having("failed"))) == ({"t.tar/a.jpg"}, ["t.tar"])
    packed = gzip.compress(data)
    assert scan_of(tmp_path, "t.tgz", packed[:-8] + bytes(4) + packed[-4:]).having("failed")


def unicode_path(stored, name):
    field = struct.pack("<BI", 1, zlib.crc32(stored)) + name.encode()
    return struct.pack("<2H", 0x7075, len(field)) + field


@pytest.mark.parametrize("cut", [False, True])
@pytest.mark.parametrize(
    ("stored", "extra", "expected"),
    [
        ("Müller.jpg".encode("cp437"), b"", "Müller.jpg"),
        ("ü\\Müller.jpg".encode(), b"", "ü/Müller.jpg"),
        ("a\\Müller.jpg".encode("cp437"), b"", "a/Müller.jpg"),
        ("花/表1.jpg".encode("shift_jis"), b"", "ë╘/ò\\1.jpg"),
        ("ソ\\1.jpg".encode("shift_jis"), b"", "â\\/1.jpg"),
        (b"\x95\\.jpg", unicode_path(b"\x95\\.jpg", "表.jpg"), "表.jpg"),
        (b"renamed.jpg", unicode_path(b"\x95\\.jpg", "表.jpg"), "renamed.jpg"),
    ],
)
def test_zip_names_follow_the_specification(tmp_path, stored, extra, expected, cut):
    info, buffer = zipfile.ZipInfo("#" * len(stored)), io.BytesIO()
    info.extra = extra
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(info, b"x")
    data = buffer.getvalue().replace(info.filename.encode(), stored)
    scan = scan_of(tmp_path, "a.zip", data[:-30] if cut else data)
    assert scan.read() == {f"a.zip/{expected}": b"x"}


def test_joined_tar_archives_read_as_one(tmp_path):
    scan = scan_of(tmp_path, "t.tar", tar_bytes({"a.jpg": b"a"}) + tar_bytes({"b.jpg": b"b"}))
    assert scan.read() == {"t.tar/a.jpg": b"a", "t.tar/b.jpg": b"b"}


def test_a_bad_or_encrypted_zip_member_fails_alone(tmp_path):
    files = {"a.jpg": b"first", "b.jpg": b"second", "c\\d.jpg": b"third"}
    data = bytearray(zip_bytes(files, zipfile.ZIP_STORED).replace(b"second", b"secund"))
    data[data.find(b"PK\x01\x02") + 8] |= 1
    scan = scan_of(tmp_path, "z.zip", bytes(data))
    assert scan.having("failed") == {"z.zip/a.jpg": "encrypted"}
    bad, good = scan.read().items()
    assert isinstance(bad[1], ImageError)
    assert "CRC" in str(bad[1])
    assert good == ("z.zip/c/d.jpg", b"third")


@pytest.mark.parametrize("name", ["a.tar.gz", "deflated.zip"])
def test_a_bomb_is_refused(tmp_path, monkeypatch, name):
    monkeypatch.setattr(members, "FREE_BYTES", 1 << 20)
    scan = scan_of(tmp_path, name, MAKERS[name]({"a.jpg": b"a", "b.jpg": bytes(8 << 20)}))
    assert scan.images == {f"{name}/a.jpg"}
    assert "200 times" in scan.having("failed")[name]


@BOTH
def test_a_container_that_changed_or_vanished_is_a_passing_error(tmp_path, name):
    scan = Scan(write(tmp_path, {name: MAKERS[name](FILES), "z.jpg": b"z"}))
    container = scan.listing.entries.to_pylist()[0]
    os.utime(tmp_path / name, ns=(1, 1))
    for kind in (TransientError, FileNotFoundError):
        assert [type(r) for r in scan.read().values()] == [bytes] + [kind] * len(FILES)
        with pytest.raises(kind):
            expand(scan.root, container)
        (tmp_path / name).unlink(missing_ok=True)


@pytest.mark.parametrize("name", ["pax.tar", "a.tar.gz", "stored.zip"])
@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_webdataset_sidecars_become_metadata(tmp_path, name):
    files = [
        ("0.cls", b"3\n"),
        ("0.jpg", b"x"),
        ("0.json", b'{"width": 5, "score": NaN, "odd": "\\ud800"}'),
        ("0.txt", "a café\n".encode()),
        ("1.left.png", b"x"),
        ("1.right.png", b"x"),
        ("1.cls", b"cat"),
        ("2.jpg", b"x"),
        ("2.json", b"{broken"),
        ("2.txt", b"kept"),
        ("3.jpg", b"x"),
        ("3.json", b"[" * 100_000),
        ("3.txt", noise(0, 2**20 + 1)),
        ("d/0.jpg", b"x"),
        ("0.jpg", b"x"),
        ("0.cls", b"4"),
    ]
    scan = scan_of(tmp_path, name, MAKERS[name](files))
    assert scan.metadata == under(
        name,
        {
            "0.jpg": {"cls": 3, "width": 5, "score": None, "odd": "?", "txt": "a café"},
            "1.left.png": {"cls": "cat"},
            "1.right.png": {"cls": "cat"},
            "2.jpg": {"txt": "kept"},
            "3.jpg": {},
            "d/0.jpg": {},
            "0~2.jpg": {"cls": 4},
        },
    )
    assert len(scan.rows) == len(files)
    assert "cannot be used" in scan.having("skipped")[f"{name}/2.json"]
    assert "too large" in scan.having("skipped")[f"{name}/3.txt"]
