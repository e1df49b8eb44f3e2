"""Properties in an index: stored by content, filled in when lacking, and removed with the image."""

import shutil
from dataclasses import replace

import pyarrow.parquet as pq
import pytest
from PIL import Image

from mngs_core import Index, build_index, prune, rollback, verify
from mngs_core.errors import UsageError
from mngs_core.images import sources
from mngs_core.pipeline.dry_run import estimate_run
from mngs_core.pipeline.request import Request
from mngs_core.store import properties as tables
from mngs_core.store.storage import open_storage
from mngs_core.store.versions import publish_version, read_version
from tests.images.pictures import saved, scene, xmp
from tests.photos import write_photos

RATED = xmp("<dc:subject><rdf:Bag><rdf:li>boat</rdf:li></rdf:Bag></dc:subject>", 'xmp:Rating="5"')


@pytest.fixture
def library(tmp_path):
    """An index of twelve bare photos, one with a rating and one with damaged XMP."""
    photos, location = tmp_path / "photos", tmp_path / "index"
    write_photos(photos, 12)
    (photos / "rated.jpg").write_bytes(saved(scene(), "JPEG", xmp=RATED))
    (photos / "damaged.jpg").write_bytes(saved(255 - scene(), "JPEG", xmp=RATED[:-40]))
    build_index(photos, location, views="classic")
    return photos, location


def by_name(location, *names):
    collection = Index.open(location).collection
    rows = collection.properties(*names).take(collection.rows_of_files).to_pylist()
    paths = (collection.path_of(file).rpartition("/")[2] for file in range(len(rows)))
    return {path: tuple(row.values()) for path, row in zip(paths, rows, strict=True)}


def republish(location, **signatures):
    """Publish the newest version again as if these properties had had other signatures."""
    storage = open_storage(location)
    old = read_version(storage)
    stale = [t.model_copy(update={"signatures": t.signatures | signatures}) for t in old.properties]
    update = {"version": old.version + 1, "properties": tuple(stale)}
    publish_version(storage, old.model_copy(update=update))


def test_absent_is_told_from_unknown(library):
    found = by_name(library[1], "rating", "keywords")
    assert found["rated.jpg"] == (5, ["boat"], True)
    assert found["0.jpg"] == (None, None, True)
    assert found["damaged.jpg"] == (None, None, False)
    assert set(by_name(library[1], "frames", "bands").values()) == {(1, 3, True)}
    assert not build_index(None, library[1]).published
    with pytest.raises(UsageError, match=r"no property 'stars'; there are .*rating"):
        by_name(library[1], "stars")


def test_an_older_signature_is_unknown_until_the_next_update(library):
    _, location = library
    expected = by_name(location, "rating")
    republish(location, rating="float64/0")
    assert set(by_name(location, "rating").values()) == {(None, False)}
    assert by_name(location, "keywords")["rated.jpg"] == (["boat"], True)
    estimate = estimate_run(Request(index=location))
    assert (estimate.read, estimate.refit) == (14, False)

    before, report = Index.open(location).manifest, build_index(None, location)
    assert (report.published, report.extracted, report.refitted) == (True, 0, False)
    assert (report.changed, report.failed) == (0, ())
    assert Index.open(location).manifest.parts == before.parts
    assert by_name(location, "rating") == expected
    assert not build_index(None, location).published

    rollback(location, before.version)
    assert by_name(location, "rating")["rated.jpg"] == (None, False)


def test_filling_in_goes_on_past_files_that_are_out_of_reach(library, monkeypatch):
    _, location = library
    republish(location, rating="float64/0")
    read = sources.read

    def failing(root, entries):
        for path, data in zip(entries["path"].to_pylist(), read(root, entries), strict=True):
            yield OSError(5, "Input/output error") if path == b"rated.jpg" else data

    with monkeypatch.context() as patch:
        patch.setattr(sources, "read", failing)
        report = build_index(None, location)
        assert (report.images, report.kept, report.published) == (14, 1, True)
        assert not build_index(None, location).published
    found = by_name(location, "rating")
    assert (found["rated.jpg"], found["0.jpg"]) == ((None, False), (None, True))
    assert by_name(location, "keywords")["rated.jpg"] == (["boat"], True)
    assert build_index(None, location).extracted == 0
    assert by_name(location, "rating")["rated.jpg"] == (5, True)


def test_an_unreachable_folder_keeps_its_images(library, monkeypatch):
    _, location = library
    republish(location, rating="float64/0")
    list_source = sources.list_source

    def without_a_folder(*arguments, **options):
        listing = list_source(*arguments, **options)
        rest = [not path.startswith(b"kind0/") for path in listing.entries["path"].to_pylist()]
        return replace(listing, entries=listing.entries.filter(rest), unreachable={b"kind0": "I/O"})

    monkeypatch.setattr("mngs_core.pipeline.scan.listing.list_source", without_a_folder)
    assert build_index(None, location).images == 14
    found = by_name(location, "rating")
    assert (found["rated.jpg"], found["0.jpg"]) == ((5, True), (None, False))


def test_a_damaged_table_is_found_and_rebuilt_alone(library):
    _, location = library
    expected = by_name(location, "rating")
    [table] = location.glob("properties/*/properties.parquet")
    table.write_bytes(table.read_bytes()[:-9])
    assert [damage.key for damage in verify(location).damage] == [str(table.relative_to(location))]
    report = build_index(None, location, repair=True)
    assert (report.published, report.extracted, report.refitted) == (True, 0, False)
    assert (verify(location).damage, by_name(location, "rating")) == ([], expected)


def test_nothing_of_a_removed_image_outlasts_prune_and_all_returns_with_it(library, tmp_path):
    photos, location = library
    shutil.move(photos / "rated.jpg", tmp_path)
    build_index(None, location)
    prune(location, 1, grace_s=0)
    [table] = location.glob("properties/*/properties.parquet")
    assert pq.read_table(table)["keywords"].to_pylist() == [None] * 13
    shutil.move(tmp_path / "rated.jpg", photos)
    build_index(None, location)
    assert by_name(location, "rating")["rated.jpg"] == (5, True)


def test_updates_leave_few_tables_and_none_too_large(library, monkeypatch):
    photos, location = library
    monkeypatch.setattr(tables, "MAX_TABLE_ROWS", 16)
    for number in range(4):
        Image.fromarray(scene(40 + number, 30)).convert("L").save(photos / f"new{number}.png")
        build_index(None, location)
    assert [table.rows for table in Index.open(location).manifest.properties] == [14, 4]
    found = by_name(location, "bands")
    assert all(found[name] == (1 if "new" in name else 3, True) for name in found)
