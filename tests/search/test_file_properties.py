"""Camera, keywords, rating and position in filters, exports and the report."""

import csv
import json
import tarfile
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

from mngs_core import Index, build_index, export
from mngs_core.errors import UsageError
from tests.images.pictures import saved, scene, xmp
from tests.photos import write_photos


def described(width):
    tags = Image.Exif()
    tags.update({Base.Make: "Apple", Base.Model: "iPhone 6"})
    tags[IFD.GPSInfo] = {
        GPS.GPSLatitude: (48.0, 51.0, 29.0),
        GPS.GPSLongitude: (2.0, 17.0, 40.0),
        GPS.GPSLongitudeRef: "W",
    }
    words = "<rdf:Bag><rdf:li>Zürich</rdf:li><rdf:li>old town</rdf:li></rdf:Bag>"
    fields = 'xmp:Rating="5" dc:title="=Harbour" photoshop:DateCreated="2020-05-06T07:08:09.5"'
    return saved(
        scene(width, 60), "JPEG", exif=tags, xmp=xmp(f"<dc:subject>{words}</dc:subject>", fields)
    )


def build(folder, **metadata):
    """Index bare photos, a described one, and a described one for each metadata document."""
    write_photos(folder / "photos", 6)
    (folder / "photos/own.jpg").write_bytes(described(80))
    with tarfile.open(folder / "photos/shard.tar", "w") as archive:
        for name, document in metadata.items():
            for ending, data in (".jpg", described(81)), (".json", json.dumps(document).encode()):
                (folder / (name + ending)).write_bytes(data)
                archive.add(folder / (name + ending), name + ending)
    build_index(folder / "photos", folder / "index", views="classic")
    return Index.open(folder / "index")


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    sidecar = {"rating": 2, "keywords": ["lake"], "captured": "1998-07-04T12:00:00"}
    return build(
        tmp_path_factory.mktemp("described"),
        edited={"sidecar": sidecar},
        unrated={"sidecar": {"rating": 0, "latitude": "north", "digitized": "2024-01-01T00:00:00"}},
    )


def matching(index, where):
    hits = index.search(described(70), k=20, where=where, ranking="fused")
    return {Path(path).stem for hit in hits for path in (hit.path, *hit.other_paths)}


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ('camera = "apple iphone 6"', "own edited unrated"),
        ("Camera contains IPHONE and lens = null", "own edited unrated"),
        ("keywords = zürich", "own unrated"),
        ('keywords in (lake, "new town")', "edited"),
        ("rating >= 4", "own"),
        ("rating = 2", "edited"),
        ("rating = null and title contains harbour", "unrated"),
        ("latitude > 48.85 and latitude < 48.86 and longitude < -2", "own edited unrated"),
        ("captured = 1998-07-04", "edited"),
        ('captured = "2020-05-06 07:08:09"', "own unrated"),
    ],
)
def test_filters(index, where, expected):
    assert matching(index, where) == set(expected.split())


def test_a_rating_is_a_number(index):
    with pytest.raises(UsageError, match="rating holds numbers"):
        matching(index, "rating > good")


def test_exports(index, tmp_path):
    export(index, tmp_path / "all.parquet")
    rows = {
        Path(row["path"]).stem: row for row in pq.read_table(tmp_path / "all.parquet").to_pylist()
    }
    names = ("camera", "keywords", "rating", "captured")
    assert [rows["edited"][name] for name in names] == [
        "Apple iPhone 6",
        ["lake"],
        2,
        "1998-07-04T12:00:00",
    ]
    assert [rows["0"][name] for name in names] == [None] * 4
    assert rows["own"]["longitude"] == pytest.approx(-2.29444, abs=1e-5)
    export(index, tmp_path / "all.csv")
    with open(tmp_path / "all.csv", encoding="utf-8-sig") as file:
        [own] = (row for row in csv.DictReader(file) if row["path"].endswith("own.jpg"))
    assert (own["keywords"], own["title"]) == ("Zürich; old town", "'=Harbour")


def test_a_metadata_column_keeps_its_meaning(tmp_path):
    index = build(tmp_path, reviewed={"rating": "good"})
    assert matching(index, "rating != null") == matching(index, "rating = good") == {"reviewed"}
    assert matching(index, "property.rating = 5") == {"own", "reviewed"}
    export(index, tmp_path / "all.parquet")
    table = pq.read_table(tmp_path / "all.parquet")
    assert table["rating"].drop_null().to_pylist() == ["good"]
    assert table["property.rating"].drop_null().to_pylist() == [5, 5]


def test_no_position_reaches_the_report(index, tmp_path, mngs):
    assert (
        mngs(
            "report", tmp_path / "report.html", "--index", index.collection.storage.location
        ).status
        == 0
    )
    page = (tmp_path / "report.html").read_text()
    assert "own.jpg" in page
    assert not [word for word in ("48.858", "2.294", "latitude", "longitude") if word in page]
    for hit in index.search(described(70), k=20):
        assert b"Exif" not in index.thumbnail(hit.id)
