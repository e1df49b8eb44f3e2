"""Faults are judged against the collection, and unusual photos that are sound have none."""

import numpy as np
from PIL import Image, ImageDraw

from benchmarks import faults
from mngs_core import Index, build_index
from mngs_core.search.issues import QUALITY
from tests.curation.scenes import photo, write


def faults_among(folder, images):
    build_index(write(folder / "photos", images), folder / "index", views="color")
    index = Index.open(folder / "index")
    found, names = index.audit(duplicates=False), [p.rpartition("/")[2] for p in index.paths()]
    return {(names[file], issue) for issue in QUALITY for file in found.worst(issue)}


def crops():
    """Twelve sound photos."""
    boxes = [(left, top, left + 256, top + 200) for left in (0, 100) for top in (0, 50)]
    return [photo(number).crop(box) for number in range(3) for box in boxes]


def test_unusual_photos_are_sound(tmp_path):
    night = faults.exposed(photo(0), 0.15)
    for left in range(40, 360, 60):
        ImageDraw.Draw(night).ellipse((left, 60, left + 12, 72), "yellow")
    product = Image.new("RGB", (400, 400), "white")
    product.paste(photo(1).resize((160, 200)), (120, 100))
    red_on_black = Image.new("RGB", (300, 300))
    ImageDraw.Draw(red_on_black).rectangle((90, 90, 200, 200), "red")
    images = {f"{number}.png": image for number, image in enumerate(crops())}
    images |= {"night.png": night, "product.png": product, "red.png": red_on_black}
    images |= {"portrait.png": faults.with_soft_background(photo(0))}
    images |= {
        "burnt.png": faults.exposed(photo(1), 4),
        "shaken.png": faults.shaken(photo(0), 0.06),
    }
    found = faults_among(tmp_path, images)
    assert found == {("burnt.png", "bright"), ("shaken.png", "blurry")}


def test_small_soft_and_dim_images_are_no_fault_where_all_are_so(tmp_path):
    def spoilt(image):
        return faults.exposed(faults.blurred(image.resize((64, 16)), 0.012), 0.3)

    assert (
        faults_among(tmp_path, {f"{n}.png": spoilt(one) for n, one in enumerate(crops())}) == set()
    )


def test_a_large_photo_is_judged_at_more_than_128_pixels(tmp_path):
    tiles = np.tile(np.asarray(photo(0).resize((400, 400))), (4, 6, 1))
    sharp = Image.fromarray(tiles)
    images = {f"{number}.png": image for number, image in enumerate(crops())}
    images |= {"sharp.jpg": sharp, "soft.jpg": faults.blurred(sharp, 0.005)}
    assert faults_among(tmp_path, images) == {("soft.jpg", "blurry")}
