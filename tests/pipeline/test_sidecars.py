"""Sidecars give the same metadata wherever they lie, and editing one decodes nothing."""

import errno
import json
import os
import random
import shutil

import pytest

from mngs_core import Index, build_index, export
from mngs_core.errors import MngsError
from mngs_core.images.sources import folder, list_source
from mngs_core.pipeline.events import Notice
from tests.images.sources.trees import tar_bytes, under, write, zip_bytes
from tests.minio import minio  # noqa: F401
from tests.photos import photo_bytes

LONG = "Screenshot_2019-03-04-05-06-07-890_com.android"  # Takeout cuts a name here


def xmp(**fields):
    attributes = " ".join(f'{key.replace("_", ":")}="{value}"' for key, value in fields.items())
    return (
        '<r:RDF xmlns:r="http://www.w3.org/1999/02/22-rdf-syntax-ns#" '
        'xmlns:exif="http://ns.adobe.com/exif/1.0/" xmlns:xmp="http://ns.adobe.com/xap/1.0/">'
        f"<r:Description {attributes}/></r:RDF>"
    ).encode()


def takeout(title, **more):
    return json.dumps({"title": title, "photoTakenTime": {"timestamp": "86400"}, **more}).encode()


def taken(title):
    sidecar = {"captured": "1970-01-02T00:00:00+00:00"}
    return {"title": title, "photoTakenTime": {"timestamp": "86400"}, "sidecar": sidecar}


DESCRIBING = {
    "set/0.json": b'{"kind": "cat"}',
    "set/0.txt": b"\xef\xbb\xbfa\r\ncat\r\n",
    "set/0.cls": b"3",
    "set/1.json": b"{broken",
    "set/1.txt": b"kept",
    "set/aB.cls": b"1",
    "set/Ab.cls": b"2",
    "raw/img.XMP": xmp(xmp_Rating=2, exif_DateTimeOriginal="1998-07-04T12:00:00"),
    "raw/IMG.jpg.xmp": xmp(xmp_Rating=5),
    "raw/bad.xmp": b"<r:RDF",
    "hf/metadata.jsonl": (
        b'{"file_name": "a.jpg", "text": "one"}\n{"cut\n\n'
        b'{"file_name": "./sub/b.jpg", "text": "two", "n": null}\n'
    ),
    "hf/sub/metadata.csv": b"Labels\n\nfile_name;n\nb.jpg;1,5\nmissing.jpg;2\n",
    "go/a.jpg.json": takeout("a.jpg"),
    "go/a.jpg(1).json": takeout("second a.jpg"),
    "go/b.jpg.supplemental-metadata.json": takeout("b.jpg"),
    "go/b.jpg.supplemental-metadata(1).json": takeout("second b.jpg"),
    "go/c(1).jpg.suppl.json": takeout("c(1).jpg"),
    "go/d.jpg.faces.json": b'{"faces": 2}',
    f"go/{LONG}.json": takeout(f"{LONG}.chrome.jpg"),
    f"go/{LONG}(1).json": takeout(f"{LONG}_vending.jpg"),
}
EXPECTED = {
    "set/0.jpg": {"kind": "cat", "txt": "a\ncat", "cls": 3},
    "set/1.jpg": {"txt": "kept"},
    "set/aB.jpg": {"cls": 1},
    "set/Ab.jpg": {"cls": 2},
    "raw/IMG.jpg": {"sidecar": {"rating": 5, "captured": "1998-07-04T12:00:00"}},
    "raw/bad.jpg": {},
    "hf/a.jpg": {"text": "one"},
    "hf/sub/b.jpg": {"text": "two", "n": 1.5},
    "go/a.jpg": taken("a.jpg"),
    "go/a-edited.jpg": taken("a.jpg"),
    "go/a(1).jpg": taken("second a.jpg"),
    "go/b.jpg": taken("b.jpg"),
    "go/b(1).jpg": taken("second b.jpg"),
    "go/b-bearbeitet(1).jpg": taken("second b.jpg"),
    "go/b(2).jpg": {},
    "go/c(1).jpg": taken("c(1).jpg"),
    "go/d.jpg": {},
    f"go/{LONG}.ch.jpg": taken(f"{LONG}.chrome.jpg"),
    f"go/{LONG}_v.jpg": taken(f"{LONG}_vending.jpg"),
}
FILES = DESCRIBING | {name: photo_bytes(seed) for seed, name in enumerate(EXPECTED)}


def metadata(location, root):
    index = Index.open(location)
    texts = index.column("metadata").to_pylist()
    names = (os.path.relpath(path, root) for path in index.paths())
    return {name: json.loads(text or "{}") for name, text in zip(names, texts, strict=True)}


def matching(location, where):
    index = Index.open(location)
    flagged = zip(index.paths(), index.matches(where), strict=True)
    return {os.path.basename(path) for path, flag in flagged if flag}


@pytest.fixture
def reads(monkeypatch):
    """The names of the loose files that this process reads."""
    names, read_file = [], folder.read_file
    monkeypatch.setattr(
        folder, "read_file", lambda path: names.append(os.path.basename(path)) or read_file(path)
    )
    return names


@pytest.mark.parametrize("kind", ["folder", "glob", "a.tar.gz", "a.zip"])
def test_every_kind_of_source_gives_the_same_metadata(tmp_path, kind):
    source = root = tmp_path / kind
    if "." in kind:
        root.write_bytes(zip_bytes(FILES) if kind == "a.zip" else tar_bytes(FILES, "w:gz"))
    else:
        source = write(root, FILES) / ("**/*.jpg" if kind == "glob" else "")
    events = []
    report = build_index(source, tmp_path / "index", views="color", observer=events.append)
    assert not report.failed
    assert metadata(tmp_path / "index", root) == EXPECTED
    [notice] = [one.text for one in events if isinstance(one, Notice) and "metadata" in one.text]
    assert "metadata.jsonl: metadata that is used in part: line 2 is not JSON" in notice
    assert "3 such files" in notice
    assert matching(tmp_path / "index", "rating = 5 and captured = 1998-07") == {"IMG.jpg"}
    assert not build_index(None, tmp_path / "index").published


@pytest.mark.full
def test_a_prefix_on_s3_gives_the_same_metadata(minio, tmp_path):  # noqa: F811
    root = f"{minio.new_bucket()}/photos"
    minio.upload(under(root, FILES))
    build_index(root, tmp_path / "index", views="color")
    assert metadata(tmp_path / "index", root) == EXPECTED
    minio.upload({f"{root}/set/0.cls": b"4"})
    report = build_index(None, tmp_path / "index")
    assert (report.changed, report.extracted) == (1, 0)


@pytest.mark.full
def test_a_table_that_names_no_image_is_reported(built):
    def notices(row):
        if row:
            (built.photos / "metadata.csv").write_text(f"file_name,n\n{row},1\n")
        events = []
        built.update(observer=events.append)
        return [one.text for one in events if isinstance(one, Notice) and "metadata" in one.text]

    assert "such as 'elsewhere/a.jpg', name no image" in notices("elsewhere/a.jpg")[0]
    assert not notices(built.paths[0].relative_to(built.photos))
    (built.photos / "unlisted.jpg").write_bytes(photo_bytes(900))
    assert not notices(None)


def test_takeout_gives_a_position_and_keywords(built):
    place, nowhere = {"latitude": 48.8, "longitude": 2.3}, {"latitude": 0.0, "longitude": 0.0}
    first, second = (path.with_name(f"{path.name}.json") for path in built.paths[:2])
    first.write_bytes(takeout("x", geoData=nowhere, geoDataExif=place, people=[{"name": "Al"}]))
    second.write_bytes(takeout("y", geoData=nowhere, people=3, photoTakenTime=None))
    assert built.update().changed == 2
    for where in ("latitude > 48", "longitude != null", "keywords = al", "captured = 1970"):
        assert matching(built.location, where) == {built.paths[0].name}


def test_only_the_sidecars_of_a_change_are_read(built, reads):
    for path in built.paths:
        path.with_suffix(".txt").write_text("old")
    assert (built.update().changed, len(reads)) == (40, 40)
    reads.clear()
    assert (built.update().published, reads) == (False, [])

    edited, touched, removed = (path.with_suffix(".txt") for path in built.paths[:3])
    os.utime(touched, (1, 1))
    assert [built.update().published for _ in range(2)] == [False, False]
    assert reads == [touched.name]
    edited.write_text("new")
    removed.unlink()
    report = built.update()
    assert (report.changed, report.extracted, reads[1:]) == (2, 0, [edited.name])
    assert matching(built.location, "txt != old") == {path.name for path in built.paths[:3:2]}


@pytest.mark.full
def test_updates_end_where_a_first_build_does(tmp_path):
    root, rng = write(tmp_path / "photos", FILES), random.Random(0)
    for number in range(4):
        for name in rng.sample(sorted(FILES), 8):
            if (root / name).exists() and rng.random() < 0.7:
                (root / name).unlink()
            else:
                (root / name).write_bytes(FILES[name].replace(b'"two"', b'"%d"' % number))
        shutil.rmtree(tmp_path / "fresh", ignore_errors=True)
        for name in ("updated", "fresh"):
            build_index(root, tmp_path / name, views="color")
        assert metadata(tmp_path / "updated", root) == metadata(tmp_path / "fresh", root)


@pytest.mark.full
def test_a_sidecar_that_is_out_of_reach_keeps_its_values_and_is_tried_again(built, monkeypatch):
    def fail(_):
        raise OSError(errno.EIO, "Input/output error")

    sidecar = built.paths[0].with_suffix(".txt")
    sidecar.write_text("old")
    built.update()
    sidecar.write_text("newer")
    with monkeypatch.context() as patch:
        patch.setattr(folder, "read_file", fail)
        assert built.update().changed == 0
    assert matching(built.location, "txt = old") == {built.paths[0].name}
    assert built.update().changed == 1


@pytest.mark.full
def test_a_table_is_a_source_too_and_outranks_sidecars(tmp_path):
    rows = [{"left_file_name": "0.jpg", "right_file_name": "1.jpg", "text": "a pair"}]
    root = write(tmp_path / "set", {f"{n}.jpg": photo_bytes(n) for n in range(3)})
    write(root, {"metadata.jsonl": json.dumps(rows[0]).encode(), "0.txt": b"beside"})
    build_index(root / "metadata.jsonl", tmp_path / "alone", views="color")
    assert matching(tmp_path / "alone", "text = 'a pair'") == {"0.jpg", "1.jpg"}
    write(root, {"list.csv": b"path,price\n0.jpg,3\n", "log.jsonl": b'{"loss": 1}'})
    build_index([root, root / "list.csv", root / "log.jsonl"], tmp_path / "both", views="color")
    assert matching(tmp_path / "both", "price = 3") == {"0.jpg"}
    write(root, {"metadata.jsonl": b'{"file_name": "0.jpg"}\n{"file'})
    with pytest.raises(MngsError, match="line 2 is not JSON"):
        build_index(None, tmp_path / "alone")


@pytest.mark.full
def test_a_private_sidecar_makes_the_index_private(built):
    for place in (built.photos.parent, built.location):
        place.chmod(0o755)
    (built.photos / "notes.txt").touch(0o600)
    assert all(mode & 0o044 for mode, _ in list_source(str(built.photos)).permissions)
    built.paths[0].with_suffix(".txt").touch(0o600)
    built.update()
    assert built.location.stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("name", ["metadata.csv", "own.jpg.csv"])
def test_no_output_replaces_metadata(built, name):
    built.paths[0].rename(built.photos / "own.jpg")
    (built.photos / name).write_text("file_name,text\nown.jpg,mine\n")
    with pytest.raises(MngsError, match="never overwritten"):
        export(Index.open(built.location), built.photos / name)
    assert "mine" in (built.photos / name).read_text()
