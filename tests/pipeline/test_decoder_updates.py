"""Files without an extension, unsupported formats, and an index from an older decoder."""

import io
import tarfile

import pytest

from mngs_core import Index, build_index
from mngs_core.images.decode import decode
from mngs_core.images.isolation import IsolatedDecoder
from mngs_core.images.readers import jpeg, png
from mngs_core.images.sources import names
from mngs_core.store.history import left_out
from mngs_core.store.storage import open_storage
from mngs_core.store.versions import publish_version, read_version
from tests.images.pictures import saved, scene
from tests.photos import photo_bytes, write_photos


def write_tar(path, members):
    with tarfile.open(path, "w") as archive:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))


@pytest.fixture
def older(tmp_path, monkeypatch):
    """An index made by a decoder that shows masks black, and reads fewer files."""
    photos, location = tmp_path / "photos", tmp_path / "index"
    write_photos(photos, 8)
    (photos / "no_end.jpg").write_bytes(photo_bytes(60)[:-2])
    (photos / "mask.png").write_bytes(saved(scene()[..., 0] // 128, "PNG"))
    write_tar(photos / "shard.tar", {"a.ppm": photo_bytes(61, format="PPM")})

    def in_this_process(self, function, blobs):
        results = []
        for data in blobs:
            try:
                results.append(function(data))
            except Exception as error:
                results.append(error)
        return results

    with monkeypatch.context() as patch:
        patch.setattr(IsolatedDecoder, "map", in_this_process)
        patch.setattr(jpeg, "_repair", lambda data: None)
        patch.setattr(png.color, "mask_white", lambda image, only_flat: 255)
        patch.setattr(names, "is_image_name", lambda name: name.endswith((".jpg", ".png")))
        report = build_index(photos, location, views="color96,hog")
    assert (report.images, len(report.failed)) == (9, 1)
    storage = open_storage(location)
    publish_version(
        storage, read_version(storage).model_copy(update={"version": 2, "properties": ()})
    )
    return photos, location


@pytest.mark.parametrize("views", ["color96,hog", "color96"])
def test_an_index_follows_the_decoder_without_redoing_the_rest(older, views):
    photos, location = older
    mask = (photos / "mask.png").read_bytes()
    assert Index.open(location).search(mask, ranking="fused")[0].score < 0.9

    report = build_index(None, location, views=views)
    assert (report.images, report.failed) == (11, ())
    assert report.extracted == (3 if views == "color96,hog" else 11)
    index = Index.open(location)
    best = index.search(mask, ranking="fused")[0]
    assert (best.path, best.score) == (str(photos / "mask.png"), pytest.approx(1, abs=0.01))
    assert index.thumbnail(best.id) == decode(mask, thumbnail=True).thumbnail
    assert not build_index(None, location).published


def test_first_bytes_decide_where_the_name_does_not(tmp_path, mngs, monkeypatch):
    photos, location = tmp_path / "photos", tmp_path / "index"
    write_photos(photos, 8)
    files = {
        "IMG_1": photo_bytes(50),
        "a.jpg?w=300": photo_bytes(51, format="PNG"),
        "README": b"Some words." * 100,
        "1.2.840.5": bytes(128) + b"DICM",
        "scan.dcm": b"",
        "paper.PDF": b"",
        "cut": photo_bytes(52)[:900],
    }
    for name, data in files.items():
        (photos / name).write_bytes(data)
    write_tar(
        photos / "shard.tar", {"12": photo_bytes(53), "1.txt": b"of another", "LICENSE": b"x"}
    )
    outcome = mngs("index", photos, "--index", location, "--views", "classic")
    assert "11 indexed, 6 skipped, 1 failed" in outcome.out
    assert "unsupported formats: 2 DICOM, 1 PDF" in outcome.out
    reasons = {one.path.rpartition("/")[2]: one.reason for one in left_out(location)}
    assert (reasons["README"], reasons["LICENSE"]) == ("not an image", "not an image")
    assert reasons["1.2.840.5"] == reasons["scan.dcm"] == "unsupported format: DICOM"
    assert Index.open(location).collection.files["metadata"].null_count == 11

    monkeypatch.delattr("mngs_core.images.sources.read")
    report = build_index(None, location)
    assert (report.published, report.unsupported) == (False, {"DICOM": 2, "PDF": 1})
