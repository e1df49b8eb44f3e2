"""Indexes that release 0.1.0 wrote open, give that release's answers, and update.

`record.py` made the archive. A failure here means that users' indexes would break: migrate them.
"""

import json
import os
import re
import tarfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xxhash

from mngs_core import Index, build_index, rollback, verify
from tests.compatibility.record import HERE, INDEXES, answers, run
from tests.photos import photo_bytes

# Another processor rounds differently.
TOLERANCE = 1e-3
IMAGES, NEWEST = 28, 6

pytestmark = pytest.mark.parametrize("name", INDEXES)


@pytest.fixture
def recorded(name, tmp_path, monkeypatch):
    """Unpack one index and its sources into the current folder; return the release's answers."""
    monkeypatch.chdir(tmp_path)
    others = set(INDEXES) - {name}
    with tarfile.open(HERE / "release-0.1.0.tar.xz") as archive:
        members = (one for one in archive if one.name.split("/")[0] not in others)
        archive.extractall(members=members, filter="data")
    return json.loads(Path("answers.json").read_text())


def relocate(index, old, new):
    """Rewrite an index of format 1 as if it had been built in the folder `new`."""
    objects = {}
    for path in index.glob("files/*/files.parquet"):
        table = pq.read_table(path)
        field = table.schema.field("source")
        sources = [source.replace(old, new) for source in table["source"].to_pylist()]
        position = table.schema.get_field_index("source")
        pq.write_table(table.set_column(position, field, pa.array(sources, field.type)), path)
        data = path.read_bytes()
        objects[f"files/{path.parent.name}"] = [len(data), xxhash.xxh3_64_hexdigest(data)]
    for path in [*sorted(index.glob("versions/*.json")), index / "spare.json"]:
        manifest = json.loads(path.read_text().replace(old, new))
        del manifest["checksum"]
        for bundle in filter(None, manifest["files"].values()):
            bundle["objects"]["files.parquet"] = objects[bundle["folder"]]
        checksum = xxhash.xxh3_64_hexdigest(json.dumps(manifest, sort_keys=True).encode())
        path.write_text(json.dumps({**manifest, "checksum": checksum}))


def differences(found, expected, place=""):
    """Yield where `found` departs from `expected`. It may have further keys."""
    if isinstance(expected, dict) and isinstance(found, dict):
        for key, value in expected.items():
            yield from differences(found.get(key, "missing"), value, f"{place}/{key}")
    elif isinstance(expected, list) and isinstance(found, list) and len(found) == len(expected):
        for position, pair in enumerate(zip(found, expected, strict=True)):
            yield from differences(*pair, f"{place}/{position}")
    elif found != (pytest.approx(expected, abs=TOLERANCE) if type(expected) is float else expected):
        yield f"{place}: {found!r:.200} instead of {expected!r:.200}"


def stored_objects(index):
    return {path: path.read_bytes() for path in Path(index).rglob("*") if path.is_file()}


def best_path(index, query, version=None):
    return Index.open(index, version).search(query, k=1)[0].path


def test_the_answers_are_the_releases(name, recorded):
    before = stored_objects(name)
    assert Index.open(name).manifest.files.delta
    assert len(recorded[name]["images"]) == IMAGES
    # A cluster's examples are now chosen to be typical and varied.
    found = differences(answers(name), recorded[name])
    assert not [one for one in found if not re.match(r"/clusters[^/]*/\d+/examples/\d", one)]
    assert stored_objects(name) == before


def test_an_index_updates_in_place(name, recorded):
    relocate(Path(name), recorded["folder"], os.getcwd())
    old_views = Index.open(name).views
    unchanged = build_index(None, name)
    assert (unchanged.images, unchanged.added, unchanged.changed) == (IMAGES, 0, 0)
    assert (unchanged.moved, unchanged.removed, unchanged.refitted) == (0, 0, False)

    added = Path("photos/kind0/45.jpg").absolute()
    added.write_bytes(photo_bytes(45, 0))
    os.remove("photos/kind1/7.jpg")
    update = build_index(None, name)
    assert (update.images, update.added, update.removed, update.extracted) == (IMAGES, 1, 1, 1)
    assert Index.open(name).views == old_views
    assert best_path(name, added) == str(added)

    # Every earlier version is still whole, and can be restored.
    known = str(Path("photos/kind1/4.jpg").absolute())
    assert not verify(name, every=True).damage
    assert best_path(name, "known.jpg", version=1) == known
    rollback(name, NEWEST)
    assert str(added) not in Index.open(name).paths()

    assert build_index(None, name, refit=True).refitted
    run("prune --keep 1 --grace 0", name)
    assert not verify(name, every=True).damage
    assert best_path(name, "known.jpg") == known


@pytest.mark.full
def test_an_index_follows_its_renamed_source(name, recorded):
    """Here the index's bytes are the release's own, with no `relocate`."""
    views = {"views": "color96,vectors:own.npz"} if name == "vectors" else {}
    update = build_index("photos", name, **views)
    assert (update.images, update.moved, update.added, update.removed) == (IMAGES, IMAGES, 0, 0)
    assert best_path(name, "known.jpg") == str(Path("photos/kind1/4.jpg").absolute())
    assert not verify(name, every=True).damage


def test_an_index_gains_its_properties_without_new_views(name, recorded):
    relocate(Path(name), recorded["folder"], os.getcwd())
    before = Index.open(name)
    assert not any(before.collection.properties("bands")["known"].to_pylist())
    update = build_index(None, name)
    assert (update.published, update.extracted, update.refitted) == (True, 0, False)
    after = Index.open(name)
    assert (before.manifest.format, after.manifest.format) == (1, 2)
    # The parts are rewritten, since the release left removed images in them, but nothing changes.
    assert list(after.images()) == list(before.images())
    for image in before.images():
        assert (after.describe_id(image.id).values == before.describe_id(image.id).values).all()
    found = after.collection.properties("bands", "camera").take(after.collection.rows_of_files)
    assert found.to_pylist() == [{"bands": 3, "camera": None, "known": True}] * IMAGES
    assert not build_index(None, name).published
