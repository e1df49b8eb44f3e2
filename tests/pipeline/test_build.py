"""First builds: odd sizes, odd contents, odd names, and both models."""

import io
import os
import subprocess
import sys
import tarfile
import zipfile

import numpy as np
import pytest
from PIL import Image, PngImagePlugin
from sklearn.metrics import adjusted_rand_score

from mngs_core import Index, build_index, left_out, views
from mngs_core.errors import MngsError, UsageError
from mngs_core.images import formats
from mngs_core.images.decode import decode
from mngs_core.pipeline.execution import block_matrix
from tests.equality import assert_equal_indexes, id_of, indexed, on_disk
from tests.photos import photo_bytes, write_photos


def kinds(index):
    return [os.path.basename(os.path.dirname(path)) for path in index.paths()]


@pytest.mark.parametrize("model", ["mngs", "lrntf"])
@pytest.mark.parametrize("count", [1, 2, 5])
def test_a_few_images_give_a_working_index(tmp_path, count, model):
    paths = write_photos(tmp_path / "photos", count)
    assert build_index(tmp_path / "photos", tmp_path / "index", model=model).images == count
    index = Index.open(tmp_path / "index")
    for ranking in index.rankings:
        assert len(index.search(paths[0], ranking=ranking)) == count
    best = index.search(paths[-1])[0]
    assert (best.path, best.score) == (str(paths[-1]), pytest.approx(1, abs=1e-4))


def test_a_thousand_identical_files_are_one_content(tmp_path):
    (tmp_path / "photos").mkdir()
    data = photo_bytes(0)
    for number in range(1000):
        (tmp_path / "photos" / f"{number}.jpg").write_bytes(data)
    report = build_index(tmp_path / "photos", tmp_path / "index")
    assert report.images == 1000
    assert report.extracted < 10
    [hit] = Index.open(tmp_path / "index").search(tmp_path / "photos" / "500.jpg")
    assert (hit.path, len(hit.other_paths)) == (str(tmp_path / "photos" / "500.jpg"), 999)


def test_a_thousand_blank_pictures_each_find_themselves(tmp_path):
    (tmp_path / "photos").mkdir()
    for number in range(1000):
        note = PngImagePlugin.PngInfo()
        note.add_text("number", str(number))
        Image.new("L", (8, 8), 255).save(tmp_path / "photos" / f"{number}.png", pnginfo=note)
    report = build_index(tmp_path / "photos", tmp_path / "index")
    assert (report.images, report.model["clusters"]) == (1000, 1)
    index = Index.open(tmp_path / "index")
    for number in (0, 456, 999):
        hits = index.search(tmp_path / "photos" / f"{number}.png")
        assert hits[0].path.endswith(f"/{number}.png")
        assert [hit.score for hit in hits] == pytest.approx([1] * 10, abs=1e-4)


def test_clusters_are_the_kinds(small_index):
    index = Index.open(small_index.location)
    assert adjusted_rand_score(kinds(index), index.cluster_labels()) == 1


def test_bad_files_fail_by_name_and_shift_no_row(tmp_path):
    paths = write_photos(tmp_path / "photos", 12, kinds=1)
    folder = paths[0].parent
    expected = on_disk(folder)
    (folder / "1a.jpg").write_bytes(b"")
    (folder / "3a.jpg").write_bytes(photo_bytes(99)[:900])
    (folder / "5a.jpg").write_text("not a picture")
    os.mkfifo(folder / "7a.jpg")
    (folder / "notes.txt").write_text("hello")
    (folder / "._0.jpg").write_bytes(b"\0\5\26\7")
    report = build_index(folder, tmp_path / "index")
    assert (report.seen, report.images, report.skipped) == (18, 12, 2)
    assert sorted(os.path.basename(one.path) for one in report.failed) == [
        f"{number}a.jpg" for number in (1, 3, 5, 7)
    ]
    assert len({one.reason for one in report.failed}) == 4
    assert len(left_out(tmp_path / "index")) == 6
    assert indexed(tmp_path / "index") == expected
    index = Index.open(tmp_path / "index")
    for path in paths:
        pixels = decode(path.read_bytes()).pixels[None]
        stored = index.describe_id(expected[str(path)]).values
        computed = views.describe(pixels, index.views, root=True)
        assert np.array_equal(stored, index.manifest.packing.round(computed)[0])


def test_any_name_survives(tmp_path):
    photos = tmp_path / os.fsdecode(b"caf\xe9 photos")
    location = tmp_path / os.fsdecode(b"ind\xe9x")
    names = [
        'a "b", c.JPG',
        "new\nline.Jpeg",
        "🙂.jpg",
        os.fsdecode(b"\xff\xfe.jpg"),
        "x/1.jpg",
        "y/1.jpg",
    ]
    for number, name in enumerate(names):
        (photos / name).parent.mkdir(exist_ok=True)
        (photos / name).write_bytes(photo_bytes(number))
    (photos / "loop").symlink_to(photos)
    build_index(photos, location)
    index = Index.open(location)
    assert [index.search(photos / name)[0].path for name in names] == [
        str(photos / name) for name in names
    ]
    assert not build_index(None, location).published


def test_an_index_may_lie_inside_its_source(tmp_path):
    write_photos(tmp_path, 6)
    assert build_index(tmp_path, tmp_path / "index").seen == 6
    assert not build_index(tmp_path, tmp_path / "index").published


def test_a_folder_with_other_things_is_never_made_an_index(tmp_path):
    write_photos(tmp_path / "photos", 3)
    write_photos(tmp_path / "mine" / "files", 1)
    with pytest.raises(MngsError, match="not an index and is not empty"):
        build_index(tmp_path / "photos", tmp_path / "mine")
    assert os.listdir(tmp_path / "mine") == ["files"]


@pytest.mark.parametrize("kind", ["tar", "tar.gz", "zip"])
def test_an_archive_gives_the_index_of_its_folder(small_index, tmp_path, kind):
    archive = tmp_path / f"photos.{kind}"
    if kind == "zip":
        with zipfile.ZipFile(archive, "w") as packed:
            for path in small_index.photos.rglob("*.jpg"):
                packed.write(path, path.relative_to(small_index.photos))
    else:
        with tarfile.open(archive, "w:gz" if kind == "tar.gz" else "w") as packed:
            packed.add(small_index.photos, "")
    build_index(archive, tmp_path / "index", clusters=4)
    assert_equal_indexes(small_index.location, tmp_path / "index", same_paths=False)
    assert f"{archive}/kind1/1.jpg" in indexed(tmp_path / "index")


def test_metadata_comes_from_manifests_and_sidecars(tmp_path):
    paths = write_photos(tmp_path / "photos", 4)
    rows = [f"{path.relative_to(tmp_path)},{number}" for number, path in enumerate(paths)]
    (tmp_path / "list.csv").write_text("\n".join(["path,year", *rows]))
    with tarfile.open(tmp_path / "shard.tar", "w") as packed:
        for name, data in {"a.jpg": photo_bytes(77), "a.txt": b"a caption"}.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            packed.addfile(member, io.BytesIO(data))
    sources = [tmp_path / "photos", tmp_path / "list.csv", tmp_path / "shard.tar"]
    assert build_index(sources, tmp_path / "index").images == 5
    index = Index.open(tmp_path / "index")
    found = dict(zip(index.paths(), index.collection.files["metadata"].to_pylist(), strict=True))
    assert found[str(paths[2])] == '{"year": 2}'
    assert found[f"{tmp_path}/shard.tar/a.jpg"] == '{"txt": "a caption"}'
    assert not build_index(None, tmp_path / "index").published


def test_every_shared_format_indexes(shared_data, tmp_path):
    report = build_index(shared_data / "formats", tmp_path / "index")
    assert (report.failed, report.skipped) == ((), 0)
    assert report.images == sum(path.is_file() for path in (shared_data / "formats").rglob("*"))
    contents = Index.open(tmp_path / "index").collection.contents
    assert {"JPEG", "PNG", "AVIF", "HEIC", "TIFF"} < set(contents["format"].to_pylist())
    assert contents["captured"].null_count < len(contents)


def test_a_missing_extra_is_counted_and_named(tmp_path, monkeypatch):
    write_photos(tmp_path / "photos", 3)
    for name in ("a.HEIC", "b.heic"):
        (tmp_path / "photos" / name).write_bytes(b"unread")
    monkeypatch.setattr(formats, "_installed", lambda module: False)
    events = []
    assert build_index(tmp_path / "photos", tmp_path / "index", observer=events.append).skipped == 2
    [text] = [event.text for event in events if hasattr(event, "text")]
    assert text.startswith("2 files skipped")
    assert "pip install '.[heic]'" in text


@pytest.mark.parametrize(
    "options", [{}, {"solver": "multiplicative", "rank": 8}, {"model": "lrntf"}, {"fit_size": 70}]
)
def test_block_size_does_not_matter(small_index, tmp_path, monkeypatch, options):
    build_index(small_index.photos, tmp_path / "whole", clusters=4, **options)
    monkeypatch.setattr(block_matrix, "BLOCK_ROWS", 37)
    build_index(small_index.photos, tmp_path / "blocks", clusters=4, **options)
    assert len(Index.open(tmp_path / "blocks").manifest.model.fit_set) > 1
    assert_equal_indexes(tmp_path / "whole", tmp_path / "blocks")


@pytest.mark.parametrize("options", [{"fit_size": 60}, {"model": "lrntf"}])
def test_a_query_is_coded_as_its_indexed_image_is(small_index, tmp_path, options):
    build_index(small_index.photos, tmp_path / "index", clusters=4, **options)
    index = Index.open(tmp_path / "index")
    features = index.collection.features(np.arange(len(index))).astype(np.float32)
    stored = index.collection.codes(np.arange(len(index.collection.ids)))
    error = np.linalg.norm(index.ranker.encoder.encode(features) - stored) / np.linalg.norm(stored)
    assert error < 5e-3
    assert adjusted_rand_score(kinds(index), index.cluster_labels()) > 0.5


def test_the_paper_setting_scores_by_equation_30(small_index, tmp_path):
    build_index(small_index.photos, tmp_path / "index", paper=True, rank=8, clusters=4)
    index = Index.open(tmp_path / "index")
    paths = sorted(small_index.photos.rglob("*.jpg"))
    pixels = np.stack([decode(path.read_bytes()).pixels for path in paths])
    total = np.zeros(len(paths))
    for name in index.views:
        view = views.describe(pixels, [name], root=False).astype(np.float64)
        distances = np.linalg.norm(view[:, None] - view, axis=2)
        bandwidth = np.median(distances[np.triu_indices(len(view), 1)])
        total += np.exp(-(distances[0] ** 2) / (2 * bandwidth**2)) / 4
    expected = {id_of(path.read_bytes()): score for path, score in zip(paths, total, strict=True)}
    found = {hit.id: hit.score for hit in index.search(paths[0], 120, ranking="fused")}
    assert found == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rank": 500}, "rank .500. cannot exceed"),
        ({"clusters": 0}, "clusters"),
        ({"clusters": 9, "components": 3}, "cannot exceed components"),
        ({"views": "sift"}, "unknown view 'sift'"),
        ({"fit_size": "most"}, "fit_size"),
        ({"colour": 1}, "colour: unknown key"),
    ],
)
def test_impossible_parameters_are_refused_before_any_work(small_index, tmp_path, options, message):
    with pytest.raises(UsageError, match=message):
        build_index(small_index.photos, tmp_path / "index", **options)
    assert not (tmp_path / "index").exists()


def test_a_fit_that_cannot_be_stored_is_refused_beforehand(small_index, tmp_path, monkeypatch):
    monkeypatch.setattr("mngs_core.store.storage.local.LocalStorage.free_bytes", lambda self: 1000)
    with pytest.raises(MngsError, match="lower --fit-size"):
        build_index(small_index.photos, tmp_path / "index", fit_size="all")
    assert not (tmp_path / "index").exists()


@pytest.mark.full
def test_workers_give_an_equal_index_from_a_script_without_a_main_guard(corel, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "from mngs_core import build_index\n"
        "from mngs_core.pipeline.execution import block_matrix as matrices\n"
        "matrices.BLOCK_ROWS = 300\n"
        "print('started')\n"
        f"build_index({str(corel)!r}, 'several', workers=3)\n"
    )
    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "started\n", "")
    build_index(corel, tmp_path / "one", workers=1)
    assert_equal_indexes(tmp_path / "one", tmp_path / "several")


def test_a_manifest_that_leads_out_of_its_folder_names_the_same_files(tmp_path):
    write_photos(tmp_path / "photos", 8)
    paths = sorted((tmp_path / "photos").rglob("*.*"))
    listing = tmp_path / "lists" / "2024" / "list.csv"
    listing.parent.mkdir(parents=True)
    rows = [f"../../{path.relative_to(tmp_path)}" for path in paths]
    listing.write_text("\n".join(["path", *rows, "https://example.org/a.jpg"]))
    report = build_index([tmp_path / "photos", listing], tmp_path / "index")
    assert sorted(Index.open(tmp_path / "index").paths()) == list(map(str, paths))
    assert [failure.path for failure in report.failed] == ["https://example.org/a.jpg"]
