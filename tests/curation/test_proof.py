"""Only what is provably redundant is dropped, and the original is the one kept."""

import io
import random
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageEnhance, ImageFilter, ImageOps, PngImagePlugin
from PIL.ExifTags import IFD, Base
from scipy.signal import convolve2d

from benchmarks import negatives
from benchmarks.edits import PLAIN, cropped, encoded, lettered, scaled, tinted
from mngs_core.curation.duplicates import find_duplicates
from mngs_core.curation.duplicates.proof.compare import compare_sources
from mngs_core.curation.duplicates.proof.local_change import Change
from mngs_core.curation.duplicates.proof.overlay import Alignment
from mngs_core.curation.duplicates.proof.residual import Residuals
from mngs_core.curation.duplicates.thresholds import PEAK_WINDOWS
from tests.curation.scenes import indexed, photo, shirt
from tests.images.pictures import exif, xmp

UPRIGHT = Alignment(np.eye(3), np.eye(3), (np.array([0, 0, 1.0, 1.0]),) * 2)


def small(number=2):
    return ImageOps.fit(photo(number), (192, 144))


def saved(image, kind="JPEG", **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def compared(first, second):
    return compare_sources(first, second, alignment=UPRIGHT, plain_only=False)


def losses(first, second):
    return [standing.loss for standing in compared(first, second).standings]


def verdicts(index, **options):
    """{(kept name, copy's name): (kind, drop)}."""
    return {
        (Path(group.keep).name, Path(copy.path).name): (copy.kind, copy.drop)
        for group in find_duplicates(index, **options)
        for copy in group.copies
    }


def test_a_residual_is_the_distance_to_the_plane_between_simulation_and_copy():
    arrays = np.random.default_rng(0).integers(0, 256, (3, 8, 8, 3), np.uint8)
    arrays.flags.writeable = False
    prediction, simulation, copy = arrays[..., 0].astype(float)
    if np.sum((copy - prediction) ** 2) < np.sum((simulation - prediction) ** 2):
        arrays, simulation, copy = (arrays[0], arrays[2], arrays[1]), copy, simulation
    normal = (copy - simulation) / np.linalg.norm(copy - simulation)
    distance = np.vdot((copy + simulation) / 2 - prediction, normal)
    assert Residuals.of(*arrays).by_scale[0, 0, 0] == pytest.approx(distance / 8, rel=1e-5)


@pytest.mark.parametrize("name", PLAIN)
def test_a_plain_copy_is_redundant_and_its_original_is_not(name):
    original = encoded(small(), quality=80)
    copy = PLAIN[name](Image.open(io.BytesIO(original)))
    own, other = compared(original, copy).standings
    assert (other.loss, other.derived, own.derived) == (None, True, False)
    assert own.loss or name in ("PNG", "TIFF")


@pytest.mark.parametrize("name", negatives.TUNING | negatives.HELD_OUT)
def test_neither_of_two_like_images_is_redundant_however_they_are_saved(name):
    pair = (negatives.TUNING | negatives.HELD_OUT)[name](small(3), random.Random(0))
    for how, save in negatives.SAVINGS.items():
        assert all(losses(*save(*pair))), how


@pytest.mark.parametrize("number", range(4))
@pytest.mark.parametrize("how", ["halved WebP", "scikit-image"])
def test_a_dot_is_a_loss_in_a_reduced_lossy_copy(how, number):
    for kind in (negatives.coloured_dot, negatives.dot_removed):
        assert all(losses(*negatives.SAVINGS[how](*kind(photo(number), random.Random(number)))))


def test_a_peak_is_the_greatest_mean_difference_in_a_window():
    arrays = np.random.default_rng(0).integers(0, 256, (3, 16, 24, 3), np.uint8)
    arrays.flags.writeable = False
    difference = arrays[2].astype(float) - arrays[1]
    for peaks, (channel, side, _, _) in zip(Residuals.of(*arrays).peaks, PEAK_WINDOWS, strict=True):
        sums = convolve2d(difference[..., channel], np.ones((side, side)))[:16, :24]
        assert peaks == pytest.approx(np.abs(sums).reshape(2, 8, 3, 8).max(axis=(1, 3)) / side**2)


@pytest.mark.parametrize("name", negatives.HIDDEN)
def test_a_difference_that_no_thumbnail_shows_is_a_loss(name):
    for seed in range(3):
        assert all(losses(*negatives.HIDDEN[name](small(), random.Random(seed))))


def test_one_level_of_one_pixel_is_a_loss_between_lossless_files():
    pixels = np.array(small())
    pixels[70, 90, 2] ^= 1
    assert all(losses(saved(small(), "PNG"), saved(Image.fromarray(pixels), "PNG")))


def test_equal_frames_and_deep_samples_in_another_file_are_redundant():
    pages = {"save_all": True, "append_images": [small(1)]}
    packed = saved(small(), "TIFF", compression="tiff_lzw", **pages)
    assert losses(saved(small(), "TIFF", **pages), packed) == [None, None]
    deep = np.asarray(small().convert("L"), np.uint16) * 16
    tifffile.imwrite(file := io.BytesIO(), deep)
    assert losses(saved(Image.fromarray(deep), "PNG"), file.getvalue()) == [None, None]


@pytest.mark.parametrize("name", ["serial number", "screenshot", "time stamp", "speck"])
def test_images_that_each_show_something_else_are_no_variants(name):
    pair = negatives.TUNING[name](photo(3), random.Random(1))
    assert compared(*map(encoded, pair)).change is Change.CONTENT


def test_a_watermark_is_an_edit_and_a_person_is_not():
    marked = lettered(photo(2), random.Random(0), (0.5, 0.8), 0.12, fill="white")
    assert compared(encoded(photo(2)), encoded(marked)).change is Change.MARK_ON_SECOND
    (visited := photo(2).copy()).paste(photo(0).crop((140, 50, 200, 140)), (20, 150))
    assert compared(encoded(photo(2)), encoded(visited)).change is Change.CONTENT


def _tagged(tag, value):
    (tags := Image.Exif())[tag] = value
    return saved(small(), exif=tags)


def _with_text():
    (text := PngImagePlugin.PngInfo()).add_text("parameters", "a cup of coffee, seed 7")
    return saved(Image.open(io.BytesIO(saved(small()))), "PNG", pnginfo=text)


ANNOTATED = {
    "a rating": lambda: saved(small(), xmp=xmp(attributes='xmp:Rating="5"')),
    "a capture date": lambda: saved(small(), exif=exif(taken="2024:05:06 07:08:09")),
    "a caption or other text": lambda: _tagged(Base.ImageDescription, "Grandmother's cup"),
    "a caption or other text, in XMP": lambda: saved(
        small(), xmp=xmp("<xmp:Label>Red</xmp:Label>")
    ),
    "a caption or other text, in PNG": _with_text,
    "embedded data": lambda: saved(small()) + b"\0\0\0\x18ftypmp42 a motion photo's video",
}


@pytest.mark.parametrize("name", ANNOTATED)
def test_equal_pixels_are_not_redundant_with_metadata_of_their_own(name):
    lacked = f"it has {name.partition(',')[0]} that the kept file lacks"
    assert losses(saved(small()), ANNOTATED[name]()) == [None, lacked]


def test_what_an_encoder_says_of_itself_is_no_loss():
    assert losses(saved(small()), _tagged(Base.Software, "An editor 2.0")) == [None, None]


@pytest.mark.parametrize("number", range(4))
def test_a_soft_photo_is_the_original_of_its_half_size_copy(number):
    soft = photo(number).filter(ImageFilter.GaussianBlur(2))
    own, other = compared(encoded(soft), encoded(scaled(soft, 0.5))).standings
    assert (own.derived, other.derived, other.loss) == (False, True, None)


def test_a_better_webp_is_not_redundant_beside_a_coarse_jpeg():
    assert losses(encoded(small(), quality=40), encoded(small(), "WEBP", 92))[1]


@pytest.mark.parametrize("number", range(4))
def test_a_new_white_balance_is_a_loss_in_a_reduced_webp(number):
    half = scaled(Image.open(io.BytesIO(encoded(photo(number)))), 0.5)
    warmer = Image.fromarray(np.add(half, [4, 0, -4]).clip(0, 255).astype(np.uint8))
    plain, edited = (encoded(one, "WEBP", 80) for one in (half, warmer))
    assert losses(encoded(photo(number)), plain)[1] is None
    assert losses(encoded(photo(number)), edited)[1]


@pytest.mark.parametrize("number", range(3))
@pytest.mark.parametrize("quality", [50, 83])
def test_a_reduced_webp_is_redundant_only_if_saving_again_repeats_it(number, quality):
    original, half = encoded(photo(number), "PNG"), scaled(photo(number), 0.5)
    assert losses(original, encoded(half, "WEBP", quality))[1] is None
    half.paste(half.crop((40, 40, 46, 46)).point(lambda value: value ^ 8), (40, 40))
    assert losses(original, encoded(half, "WEBP", quality))[1]


def _shot(image, time="07:08:09", exposure=None):
    (tags := Image.Exif())[IFD.Exif] = {Base.DateTimeOriginal: f"2024:05:06 {time}"}
    if exposure:
        tags[IFD.Exif] |= {Base.ExposureTime: exposure}
    return image, {"exif": tags}


def test_each_kind_of_pair_gets_its_verdict(tmp_path):
    scenes = [ImageOps.fit(photo(n // 2), (200, 150), bleed=n % 2 / 3) for n in range(8)]
    stars = xmp(
        "<dc:subject><rdf:Bag><rdf:li>cat</rdf:li></rdf:Bag></dc:subject>", 'xmp:Rating="5"'
    )
    files = {
        "plain.png": scenes[0],
        "plain-small.jpg": scaled(scenes[0], 0.6),
        "clock.jpg": _shot(scenes[1]),
        "clock-corrected.jpg": _shot(scenes[1], "09:08:09"),
        "bare.jpg": scenes[2],
        "bare-with-stars.jpg": (scenes[2], {"xmp": stars}),
        "bracket.jpg": _shot(scenes[4]),
        "bracket-darker.jpg": _shot(tinted(scenes[4], (0.6,) * 3)),
        "timed.jpg": _shot(scenes[5], exposure=0.01),
        "timed-longer.jpg": _shot(tinted(scenes[5], (1.15,) * 3), exposure=0.0125),
        "photo.jpg": _shot(scenes[6]),
        "photo-edited.jpg": _shot(ImageEnhance.Contrast(scenes[6]).enhance(1.3)),
        "black.png": shirt("black"),
        "grey.png": shirt("grey"),
    }
    found = verdicts(indexed(tmp_path, files))
    clocks = [found.pop(pair) for pair in [*found] if pair[0].startswith("clock")]
    assert clocks == [("variant", False)]
    assert found == {
        ("plain.png", "plain-small.jpg"): ("variant", True),
        ("bare-with-stars.jpg", "bare.jpg"): ("variant", True),
        ("photo.jpg", "photo-edited.jpg"): ("variant", False),
    }


def test_nothing_is_proved_of_a_source_that_has_changed(tmp_path):
    index = indexed(tmp_path, {"a.png": small(), "b.jpg": scaled(small(), 0.6)})
    (tmp_path / "photos/a.png").write_bytes(saved(small(1), "PNG"))
    assert verdicts(index) == {("a.png", "b.jpg"): ("variant", False)}


def test_against_tells_what_the_index_holds_in_full(tmp_path):
    held = {"thumbnail.jpg": scaled(photo(1), 0.4), "whole.jpg": photo(2), "large.png": photo(3)}
    new = {
        "full.jpg": photo(1),
        "crop.jpg": cropped(photo(2), 0.05),
        "half.jpg": scaled(photo(3), 0.5),
    }
    assert verdicts(indexed(tmp_path / "a", held), against=indexed(tmp_path / "b", new)) == {
        ("thumbnail.jpg", "full.jpg"): ("variant", False),
        ("whole.jpg", "crop.jpg"): ("variant", False),
        ("large.png", "half.jpg"): ("variant", True),
    }
