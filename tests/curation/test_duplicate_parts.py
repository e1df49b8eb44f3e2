"""The matcher's pieces, against plain formulas and known answers."""

import io

import numpy as np
import pytest
from PIL import Image, ImageOps
from scipy import ndimage

from benchmarks.edits import cropped, encoded
from mngs_core.curation.duplicates.align import align, edge_sums
from mngs_core.curation.duplicates.pyramid import GreyPyramid
from mngs_core.curation.duplicates.signatures import TRANSFORMS, maps_of, signatures
from mngs_core.images.decode import decode
from mngs_core.search.ann.ivf_flat import EXACT_UP_TO, IVFFlat
from tests.curation.scenes import photo


def thumbnail(image):
    return decode(encoded(image, "PNG"), thumbnail=True).thumbnail


def pyramid(image):
    return GreyPyramid.of(thumbnail(image))


def test_a_pyramid_holds_what_pillow_reads():
    opened = Image.open(io.BytesIO(data := thumbnail(photo(2))))
    opened.draft("L", opened.size)
    assert np.array_equal(GreyPyramid.of(data).pixels, opened)


def test_a_border_is_found_and_a_plain_photo_has_none():
    framed = pyramid(ImageOps.expand(photo(1).resize((400, 272)), 56, "white"))
    assert np.allclose(framed.box, (14, 14, 114, 82), atol=1)
    assert not pyramid(photo(1)).has_border


def test_each_transform_finds_the_image_that_it_cuts():
    image = photo(3).resize((256, 256))
    forms = signatures(maps_of(pyramid(image).square())[None])[0]
    to_pixels = np.array([[128, 0, 128], [0, 128, 128], [0, 0, 1]])
    for number, transform in enumerate(TRANSFORMS):
        mapping = (to_pixels @ transform @ np.linalg.inv(to_pixels))[:2].ravel()
        cut = image.transform(image.size, Image.Transform.AFFINE, mapping, Image.BICUBIC)
        scores = forms @ signatures(maps_of(pyramid(cut).square())[None], 1)[0, 0]
        assert scores.argmax() == number
        assert scores[number] > 0.85


def test_alignment_recovers_a_crop():
    whole, part, transform = (
        pyramid(photo(3)),
        pyramid(cropped(photo(3), 0.1, 0, 0.02, 0.1)),
        np.eye(3),
    )
    for side in (16, 32, 64):
        align(part, whole, transform, side)
    assert transform[:2] == pytest.approx(np.array([[0.88, 0, 0.08], [0, 0.9, -0.1]]), abs=0.006)


def test_edge_sums_are_block_means_of_sobel_products():
    first, second = pyramid(photo(3)), pyramid(ImageOps.mirror(photo(3)))
    a, b = (
        np.array([ndimage.sobel(one.pixels / 8, axis)[1:81, 1:121] for axis in (0, 1)])
        for one in (first, second)
    )
    products = np.array([a * a, b * b, a * b]).sum(axis=1)
    expected = products.reshape(3, 10, 8, 15, 8).mean(axis=(2, 4))
    assert edge_sums(first, second, np.eye(3))[:, :10, :15] == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(("count", "least"), [(300, 1), (2 * EXACT_UP_TO, 0.95)])
def test_cells_find_the_nearest_point(count, least):
    rng = np.random.default_rng(0)
    points = rng.integers(-100, 100, (count, 16), np.int8)
    queries = (points[:200] + rng.normal(0, 10, (200, 16))).astype(np.float32)
    exact = [np.square(points - query).sum(axis=1).argmin() for query in queries]
    assert np.mean(IVFFlat.of(points).nearest(queries, 1, 3)[:, 0] == exact) >= least
