"""Selections, and taking them away as a list or a zip."""

import csv
import io
import os
import tarfile
import zipfile

import pytest

from mngs_app.server import downloads
from mngs_app.server.routes import selection as routes
from mngs_core import build_index
from mngs_core.search import collection
from tests.app.server.conftest import client_of
from tests.app.server.gallery import COPIES, id_of, post
from tests.photos import photo_bytes, write_photos


def download(client, chosen, format):
    ordered = post(client, "/api/downloads", {"selection": chosen, "format": format})
    return client.get(f"/{ordered.json()['url']}").content


def paths_in(client, chosen):
    return set(os.fsdecode(download(client, chosen, "txt")).splitlines())


@pytest.mark.parametrize("few", [0, 1000])
def test_a_selection_joins_ids_paths_and_sets(client, gallery, monkeypatch, few):
    monkeypatch.setattr(collection, "_FEW_IDS", few)
    chosen = {
        "ids": [id_of(gallery.marked), id_of(gallery.noted)[: 10 if few else 32], "0" * 32],
        "paths": [str(gallery.latin), "/no/such/file.jpg"],
        "sets": [{"where": "folder = kind2"}],
    }
    folder = {str(path) for path in gallery.misfiled.parent.iterdir()}
    named = set(map(str, (gallery.marked, gallery.twin, gallery.noted, gallery.latin)))
    assert paths_in(client, chosen) == folder | named
    about = post(client, "/api/downloads", {"selection": chosen, "format": "zip"}).json()
    assert about["files"] == len(folder) + 4
    assert about["bytes"] == sum(map(os.path.getsize, folder | named))
    assert paths_in(client, chosen | {"q": "twin"}) == {str(gallery.twin)}


def test_the_ids_are_those_of_the_listing(client):
    for params in ({}, {"cluster": 1}, {"component": 0, "q": "kind"}, {"where": "folder = kind0"}):
        listed = client.get("/api/images", params={**params, "limit": 500}).json()["results"]
        found = client.get("/api/ids", params=params).json()
        assert sorted(found["ids"]) == sorted(one["id"] for one in listed)


def test_images_are_listed_by_id_in_the_order_given(client, gallery):
    ids = [id_of(path) for path in (gallery.marked, *gallery.paths[3:9])]
    page = client.get("/api/images", params={"id": ["0" * 32, *ids]}).json()
    assert ([one["id"] for one in page["results"]], page["files"]) == (ids, len(ids) + 1)


def test_a_table_has_a_row_for_each_file(client, gallery):
    rows = list(csv.DictReader(io.StringIO(os.fsdecode(download(client, {"sets": [{}]}, "csv")))))
    assert [row["path"] for row in rows] == gallery.index.paths()
    assert all(int(row["size"]) == os.path.getsize(row["path"]) for row in rows)


def test_a_zip_holds_the_indexed_bytes_and_names_what_it_lacks(tmp_path):
    photos = tmp_path / "photos"
    kept, gone, changed, *_ = write_photos(photos, 8)
    packed = {"a/../../../up.jpg": photo_bytes(50), "Up.jpg": photo_bytes(51)}
    with tarfile.open(photos / "shard.tar.gz", "w:gz") as archive:
        for name, data in packed.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    build_index(photos, tmp_path / "index", workers=1)
    gone.unlink()
    changed.write_bytes(b"private")
    (saved := tmp_path / "all.zip").write_bytes(
        download(client_of(tmp_path / "index"), {"sets": [{}]}, "zip")
    )
    with zipfile.ZipFile(saved) as archive:
        held = {name: archive.read(name) for name in archive.namelist()}
        assert not any(entry.flag_bits & 8 for entry in archive.infolist())  # sizes come first
    assert held[str(kept.relative_to(photos))] == kept.read_bytes()
    assert not any(".." in name for name in held)
    assert packed["Up.jpg"] in held.values()
    assert b"private" not in held.values()
    left_out = held[downloads.LEFT_OUT].decode().splitlines()
    assert {line.split(": ")[0] for line in left_out} == {str(gone), str(changed)}


def test_names_in_a_zip_stay_inside_and_apart():
    names, taken = (b"/a/../b.jpg", b"A/B.jpg", b"c:\\..\\d\xff.jpg", b".."), set()
    found = [downloads._unused(downloads._safe_name(name), taken) for name in names]
    assert found == ["a/b.jpg", "A/B (2).jpg", "c__.._d\ufffd.jpg", "_"]


@pytest.mark.parametrize(
    ("chosen", "words"),
    [
        ({"sets": [{}]}, f"at most {COPIES} files"),
        ({}, "holds no file"),
        ({"sets": [{"wehre": "width > 1"}]}, "wehre: unknown parameter"),
        ({"sets": [{"issue": "blury"}]}, "did you mean 'blurry'"),
        ({"paths": ["\ud800"]}, "no file's name"),
    ],
)
def test_a_download_is_refused_before_it_starts(client, monkeypatch, chosen, words):
    monkeypatch.setattr(routes, "MAX_ZIP_FILES", COPIES)
    response = post(client, "/api/downloads", {"selection": chosen, "format": "zip"})
    assert (response.status_code, words in response.json()["error"]) == (400, True)
    assert client.get("/api/downloads/unknown").status_code == 404
