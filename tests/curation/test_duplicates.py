import io
import os
import random
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image, ImageDraw, ImageFilter, ImageOps

from benchmarks.duplicates import measure_quality
from benchmarks.edits import (
    BASIC,
    FURTHER,
    OTHER,
    captioned,
    cropped,
    encoded,
    lettered,
    noisy,
    scaled,
)
from benchmarks.photos import find_photos
from mngs_core import Index
from mngs_core.curation.duplicates import find_duplicates
from mngs_core.curation.duplicates.verify import PairVerifier
from mngs_core.executor import SerialExecutor
from mngs_core.store.prune import prune
from tests.curation.scenes import copies, indexed, page, photo, shirt, write
from tests.images.pictures import dng, exif

EDITS = BASIC | {name: FURTHER[name] for name in ("quarter turn", "gamma", "7° turn")}


@pytest.fixture(scope="module")
def edited(tmp_path_factory):
    pictures = {f"{number} original.jpg": photo(number) for number in range(4)}
    for number in (0, 2):
        for name, edit in EDITS.items():
            pictures[f"{number} {name}.jpg"] = edit(photo(number), random.Random(0))
    return indexed(tmp_path_factory.mktemp("edited"), pictures)


def test_every_edit_is_a_variant_of_its_original(edited):
    assert copies(edited) == {
        f"{number} original.jpg": {f"{number} {name}.jpg": "variant" for name in EDITS}
        for number in (0, 2)
    }


def test_results_do_not_depend_on_how_the_work_is_cut(edited, monkeypatch):
    expected, steps = find_duplicates(edited), []
    shutil.rmtree(Path(edited.location, "derived"))
    monkeypatch.setattr("mngs_core.curation.duplicates.matching._JOB", 3)
    monkeypatch.setattr("mngs_core.curation.duplicates.candidates._JOB", 7)
    monkeypatch.setattr("mngs_core.curation.duplicates.candidates._BLOCK", 5)
    executor = SerialExecutor(lambda *step: steps.append(step))
    assert find_duplicates(edited, executor=executor) == expected
    last = {name: done == total for name, done, total in steps}
    assert last == dict.fromkeys(("describe", "shortlist", "verify", "choose"), True)


def test_an_update_compares_only_what_changed_and_gives_the_fresh_answer(tmp_path, monkeypatch):
    def search():
        """Return the groups, and how many pairs were compared."""
        calls.clear()
        return find_duplicates(Index.open(tmp_path / "index")), len(calls)

    compare, calls = PairVerifier.compare, []
    monkeypatch.setattr(
        PairVerifier, "compare", lambda *a, **k: calls.append(1) or compare(*a, **k)
    )
    edits = [BASIC[name] for name in ("half size", "5% crop", "mirror", "brighter")]
    small = [scaled(photo(number), 0.5) for number in range(4)]
    files = {
        f"{number}-{at}.jpg": edit(image, None)
        for number, image in enumerate(small)
        for at, edit in enumerate(edits)
    }
    indexed(tmp_path, files)
    before, _ = search()
    assert search() == (before, 0)

    (tmp_path / "photos/1-0.jpg").unlink()
    indexed(tmp_path, {"0-original.png": small[0]})
    updated, few = search()
    prune(tmp_path / "index", keep=1, grace_s=0)
    [stored] = (tmp_path / "index/derived").rglob("*.parquet")
    memo = pq.read_table(stored).sort_by("key")
    stored.unlink()
    fresh, many = search()
    assert updated == fresh != before
    assert 0 < few < many / 2
    assert memo == pq.read_table(stored).sort_by("key")  # so it holds nothing of the lost image


def test_a_stored_shortlist_finds_new_copies_both_ways_and_describes_only_those(
    tmp_path, monkeypatch
):
    def search():
        """Return the copies, and how many images were described."""
        steps = []
        index = Index.open(tmp_path / "index")
        find_duplicates(index, executor=SerialExecutor(lambda *step: steps.append(step)))
        return copies(index), max([0, *(total for name, _, total in steps if name == "describe")])

    def blocks():
        return sorted((tmp_path / "index/derived").rglob("shortlist-*"))

    module = "mngs_core.curation.duplicates.stored_shortlist"
    monkeypatch.setattr(f"{module}.STORED_FROM", 2)
    monkeypatch.setattr(f"{module}._BLOCK_IMAGES", 8)
    noise = np.random.default_rng(0).integers(0, 256, (20, 12, 16, 3), np.uint8)
    small = [scaled(photo(number), 0.5) for number in range(4)]
    small += [Image.fromarray(one).resize((160, 120)) for one in noise]
    files = {f"{number}.jpg": small[number] for number in range(1, 24)}
    files |= {"0 crop.jpg": cropped(small[0], 0.15), "2 half.jpg": scaled(small[2], 0.5)}
    indexed(tmp_path, files | {"3 border.jpg": ImageOps.expand(small[3], 20, "white")})
    expected = {"2.jpg": {"2 half.jpg": "variant"}, "3.jpg": {"3 border.jpg": "variant"}}
    assert search() == (expected, 26)

    indexed(tmp_path, {"0.jpg": small[0], "1 crop.jpg": cropped(small[1], 0.15)})
    expected |= {"0.jpg": {"0 crop.jpg": "variant"}, "1.jpg": {"1 crop.jpg": "variant"}}
    assert search() == (expected, 2)
    assert {block.parent.name for block in blocks()} == {"00000002"}

    blocks()[-1].write_bytes(b"damaged")
    (tmp_path / "photos/2.jpg").unlink()
    indexed(tmp_path, {"2 mirror.jpg": ImageOps.mirror(small[2])})
    del expected["2.jpg"]
    found, described = search()
    assert found == expected | {"2 mirror.jpg": {"2 half.jpg": "variant"}}
    assert 2 < described < 14


def test_what_was_found_without_the_sources_is_not_remembered(tmp_path):
    index = indexed(tmp_path, {"a.png": photo(1), "b.jpg": scaled(photo(1), 0.6)})
    for old, new in (("photos", "away"), ("away", "photos")):
        (tmp_path / old).rename(tmp_path / new)
        assert find_duplicates(index)[0].copies[0].drop == (new == "photos")


def test_search_folds_copies_into_their_best_hit(edited):
    query = next(path for path in edited.paths() if path.endswith("0 original.jpg"))
    hits = edited.search(query, k=10, collapse=True, ranking="fused")
    assert hits[0].path == query
    assert {Path(path).name for path in hits[0].other_paths} == {f"0 {name}.jpg" for name in EDITS}
    assert all(len({Path(p).name[0] for p in (hit.path, *hit.other_paths)}) == 1 for hit in hits)


WORSE = {
    "blurred": lambda image: (image.filter(ImageFilter.GaussianBlur(1)), {"quality": 100}),
    "enlarged": lambda image: scaled(image, 2),
    "bordered": lambda image: ImageOps.expand(image, 40, "white"),
    "captioned": lambda image: captioned(image, random.Random(0)),
    "watermarked": lambda image: lettered(image, random.Random(0), (0.5, 0.8), 0.12, fill="white"),
    "cropped and enlarged": lambda image: cropped(image, 0.1).resize(image.size),
    "turned": lambda image: image.rotate(6, Image.Resampling.BICUBIC, expand=True),
    "smaller": lambda image: scaled(image, 0.6),
    "grey": lambda image: (image.convert("L"), {"quality": 98}),
    "compressed": lambda image: (image, {"quality": 20}),
}


@pytest.mark.parametrize("name", WORSE)
def test_the_original_is_kept_whatever_it_is_called(tmp_path, name):
    pictures = {"a.jpg": WORSE[name](photo(2)), "zzzz.jpg": photo(2)}
    assert copies(indexed(tmp_path, pictures)) == {"zzzz.jpg": {"a.jpg": "variant"}}


def test_a_gif_is_not_kept_over_a_jpeg_that_is_smaller(tmp_path):
    jpeg = encoded(photo(2), quality=60)
    index = indexed(tmp_path, {"a.gif": Image.open(io.BytesIO(jpeg)), "zzzz.jpg": jpeg})
    assert copies(index) == {"zzzz.jpg": {"a.gif": "variant"}}


@pytest.mark.parametrize(("older", "newer"), [("a.jpg", "b.jpg"), ("b.jpg", "a.jpg")])
def test_of_equals_the_oldest_is_kept(tmp_path, older, newer):
    write(tmp_path / "photos", {"a.jpg": photo(1), "b.jpg": ImageOps.mirror(photo(1))})
    os.utime(tmp_path / "photos" / older, (1e8, 1e8))
    assert copies(indexed(tmp_path)) == {older: {newer: "variant"}}


def test_a_slow_fade_never_joins_its_ends(tmp_path):
    first, last = photo(2), photo(3).resize(photo(2).size)
    frames = {f"{step:02}.jpg": Image.blend(first, last, step / 40) for step in range(41)}
    found = copies(indexed(tmp_path, frames))
    spans = [abs(int(keep[:2]) - int(copy[:2])) for keep in found for copy in found[keep]]
    assert len(found) > 1
    assert max(spans) < 16


def _with_subject(left):
    image, mask = photo(3).copy(), Image.new("L", (70, 90))
    ImageDraw.Draw(mask).ellipse((0, 0, 70, 90), 255)
    image.paste(photo(0).crop((140, 50, 210, 140)), (left, 120), mask)
    return image


def _taken(image, time):
    return image, {"exif": exif(taken=f"2024:05:06 07:08:{time:02}")}


BURSTS = {
    "the subject moves": lambda: (_with_subject(100), _with_subject(125)),
    "the camera moves": lambda: (
        cropped(photo(3), 0, 0, 0.06, 0),
        cropped(photo(3), 0.06, 0, 0, 0),
    ),
    "a second passes": lambda: (_taken(photo(3), 1), _taken(photo(3), 2)),
    "within a second": lambda: [_taken(noisy(photo(3), random.Random(n), 3), 1) for n in (1, 2)],
}


@pytest.mark.parametrize("name", BURSTS)
def test_bursts_are_only_similar(tmp_path, name):
    index = indexed(tmp_path, dict(zip(("a.jpg", "b.jpg"), BURSTS[name](), strict=True)))
    assert copies(index) == {}
    assert [[*found.values()] for found in copies(index, similar=True).values()] == [["similar"]]


def test_an_export_that_keeps_its_date_is_a_variant(tmp_path):
    pictures = {"a.jpg": _taken(scaled(photo(3), 0.5), 1), "b.jpg": _taken(photo(3), 1)}
    assert copies(indexed(tmp_path, pictures)) == {"b.jpg": {"a.jpg": "variant"}}


def test_a_raw_file_and_its_jpeg_are_companions(tmp_path):
    pytest.importorskip("rawpy")
    image = photo(0)
    raw = dng(np.asarray(image), encoded(image))
    index = indexed(tmp_path, {"a.dng": raw, "a.jpg": image, "small.jpg": scaled(image, 0.5)})
    assert copies(index) == copies(index, similar=True) == {"a.jpg": {"small.jpg": "variant"}}
    both = {"a.jpg": "companion", "small.jpg": "companion"}
    assert copies(index, companions=True) == {"a.dng": both}


def test_documents_with_one_layout_are_not_copies(tmp_path):
    pages = {f"{seed}.png": page(seed) for seed in range(3)}
    pages |= {"other total.png": page(0, "7,480.00"), "no total.png": page(1, "")}
    pages["2 again.jpg"] = scaled(page(2), 0.8), {"quality": 60}
    index = indexed(tmp_path, pages)
    assert copies(index) == {"2.png": {"2 again.jpg": "variant"}}
    # Without the sources and what was learned from them, thumbnails cannot show the words.
    shutil.rmtree(tmp_path / "photos")
    shutil.rmtree(tmp_path / "index" / "derived")
    assert copies(index) == {}


def test_photos_are_matched_with_their_source_offline(tmp_path):
    index = indexed(tmp_path, {"a.jpg": scaled(photo(1), 0.5), "b.jpg": photo(1)})
    shutil.rmtree(tmp_path / "photos")
    assert copies(index) == {"b.jpg": {"a.jpg": "variant"}}


def test_a_product_in_another_colour_is_no_copy(tmp_path):
    shirts = {f"{colour}.jpg": shirt(colour) for colour in ("red", "blue", "green", "black")}
    shirts["red, small.jpg"] = scaled(shirt("red"), 0.7)
    assert copies(indexed(tmp_path, shirts)) == {"red.jpg": {"red, small.jpg": "variant"}}


def test_blank_and_minute_pictures_are_copies_only_by_their_bytes(tmp_path):
    sizes = (300, 200), (200, 300), (1, 1), (900, 2), (2, 3), (9, 9), (8, 128)
    blanks = {f"{n}.png": Image.new("RGB", size, "white") for n, size in enumerate(sizes)}
    blanks |= {"black.png": Image.new("L", (300, 200)), "twin.png": blanks["0.png"]}
    blanks |= {f"ramp{n}.png": Image.linear_gradient("L").resize((n, n)) for n in (200, 300)}
    assert copies(indexed(tmp_path, blanks), similar=True) == {"0.png": {"twin.png": "identical"}}


def test_tiny_pictures_are_told_apart(tmp_path):
    tiles = {
        f"{number}-{x}-{y}.png": photo(number).crop((x, y, x + 64, y + 64)).reduce(2)
        for number in range(4)
        for x in range(0, 320, 64)
        for y in range(0, 200, 64)
    }
    tiles["mirror.jpg"] = ImageOps.mirror(tiles["0-128-64.png"])
    assert copies(indexed(tmp_path, tiles)) == {"0-128-64.png": {"mirror.jpg": "variant"}}


def test_a_link_is_never_kept_over_its_file(tmp_path):
    folder = write(tmp_path / "photos", {"z/the real file.jpg": photo(0)})
    (folder / "a.jpg").symlink_to(folder / "z/the real file.jpg")
    os.link(folder / "z/the real file.jpg", folder / "z/with a second name.jpg")
    listed = {"a.jpg": "identical", "with a second name.jpg": "identical"}
    assert copies(indexed(tmp_path)) == {"the real file.jpg": listed}


def test_what_a_kept_link_leads_through_is_no_copy(tmp_path):
    outside, folder = write(tmp_path / "outside", {"x.jpg": photo(0)}), tmp_path / "photos"
    folder.mkdir()
    (folder / "middle.jpg").symlink_to(outside / "x.jpg")
    (folder / "a.jpg").symlink_to("middle.jpg")
    assert copies(indexed(tmp_path)) == {}


def test_a_crowd_of_copies_takes_a_linear_number_of_comparisons(tmp_path, monkeypatch):
    small, compare, calls = scaled(photo(1), 0.3), PairVerifier.compare, []
    crowd = {f"{n}.jpg": noisy(small, random.Random(n), 2) for n in range(150)}
    index = indexed(tmp_path, crowd | {"crop.jpg": cropped(small, 0.15)})
    monkeypatch.setattr(
        PairVerifier, "compare", lambda *a, **k: calls.append(1) or compare(*a, **k)
    )
    assert [len(found) for found in copies(index).values()] == [150]
    assert len(calls) < 3 * 150


@pytest.mark.full
def test_edited_real_photos_are_found_far_more_often_than_by_phash(corel, tmp_path):
    photos = find_photos([corel])[::4]
    ours, phash = measure_quality(photos, BASIC | OTHER, 5, tmp_path)
    assert ours.recall >= 0.95
    assert ours.precision >= 0.99
    assert phash.recall < ours.recall - 0.15
