"""A collection with everything that the server and the page must cope with."""

import csv
import json
import os
import shutil
import time
from types import SimpleNamespace

import pytest

from mngs_core import Index, build_index
from mngs_core.store.segments import content_id
from tests.photos import photo_bytes, write_photos

MARKUP = "<img src=x onerror=\"window.injected='yes'\">"
MARKED_NAME = f"{MARKUP} & 'b' #?%20.jpg"
LATIN_NAME = os.fsdecode(b"caf\xe9.jpg")
COLUMN = "<i>note"
COPIES = 14


def id_of(path):
    return content_id(path.read_bytes()).hex()


@pytest.fixture(scope="session")
def gallery(tmp_path_factory):
    """Two versions of 80 photos in four kinds, and the odd files. Tests must change nothing."""
    folder = tmp_path_factory.mktemp("gallery")
    photos, location = folder / "photos", folder / "gallery.index"
    paths = write_photos(photos, 80)
    listed = folder / "listed"
    listed.mkdir()
    with (listed / "list.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("path", COLUMN), ("noted.jpg", MARKUP), ("plain.jpg", "a")])
    made = {
        "noted": (listed / "noted.jpg", photo_bytes(900, 1)),
        "plain": (listed / "plain.jpg", photo_bytes(901, 1)),
        "marked": (photos / "kind0" / MARKED_NAME, photo_bytes(902, 0, (640, 480))),
        "latin": (photos / "kind1" / LATIN_NAME, photo_bytes(903, 1)),
        "misfiled": (photos / "kind2" / "misfiled.jpg", photo_bytes(904, 3)),
    }
    for path, data in made.values():
        path.write_bytes(data)
    sources = [photos, listed / "list.csv"]
    build_index(sources, location, clusters=4, workers=1)

    files = SimpleNamespace(**{name: path for name, (path, _) in made.items()})
    files.twin = shutil.copy(files.marked, photos / "kind0" / f"twin of {MARKED_NAME}")
    files.latin_twin = shutil.copy(files.latin, photos / "kind1" / f"twin of {LATIN_NAME}")
    files.copies = [shutil.copy(paths[2], photos / "kind2" / f"={n}.jpg") for n in range(COPIES)]
    files.broken = photos / f"broken {MARKED_NAME}"
    files.broken.write_bytes(photo_bytes(905)[:200])
    files.removed, files.moved_from = paths.pop(), paths.pop()
    files.removed.unlink()
    files.moved = files.moved_from.rename(files.moved_from.with_name("moved.jpg"))
    build_index(sources, location, workers=1)
    index = Index.open(location)
    return SimpleNamespace(location=location, index=index, paths=paths, **vars(files))


def post(client, path, body):
    """Send JSON in which a name that is not UTF-8 survives."""
    return client.post(path, content=json.dumps(body), headers={"Content-Type": "application/json"})


def finished(client, path, **params):
    """The answer of a route that works in the background."""
    while (response := client.get(path, params=params)).status_code == 202:
        assert set(response.json()) == {"step", "done", "total"}
        time.sleep(0.05)
    return response
