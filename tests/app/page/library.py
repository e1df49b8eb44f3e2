"""A collection that fills several pages, with something for each kind of review."""

import io
from types import SimpleNamespace

import pytest
from PIL import ExifTags, Image

from mngs_core import Index, build_index
from tests.photos import photo_bytes, write_photos

PHOTOS = 400
LONG_FOLDER = "a folder with a very long name " * 4 + "indeed"


def _edited(data, edit=lambda image: image, taken=None):
    exif, saved = Image.Exif(), io.BytesIO()
    if taken:
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = taken
    edit(Image.open(io.BytesIO(data))).save(saved, "JPEG", quality=90, exif=exif)
    return saved.getvalue()


def _darken(image):
    return image.point(lambda level: level // 8)


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    """Tests must change neither its files nor its index."""
    folder = tmp_path_factory.mktemp("library")
    photos, location = folder / "photos", folder / "index"
    paths = write_photos(photos, PHOTOS)

    def add(name, data):
        (photos / name).parent.mkdir(parents=True, exist_ok=True)
        (photos / name).write_bytes(data)
        return photos / name

    files = SimpleNamespace(
        named=add("kind0/100_7105.JPG", _edited(photo_bytes(900), taken="2019:07:14 10:00:00")),
        twin=add("kind1/twin.jpg", paths[1].read_bytes()),
        misfiled=[add(f"kind2/misfiled{n}.jpg", photo_bytes(910 + n, 3)) for n in range(3)],
        dark=[
            add(f"kind1/dark{n}.jpg", _edited(photo_bytes(n + 920, 1), _darken)) for n in range(3)
        ],
        deep=add(f"kind3/{LONG_FOLDER}/deep.jpg", photo_bytes(930, 3)),
    )
    build_index(photos, location, workers=1)
    index = Index.open(location)
    return SimpleNamespace(
        photos=photos, location=location, index=index, paths=paths, **vars(files)
    )
