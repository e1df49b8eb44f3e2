"""The decoder on files that real cameras and programs wrote."""

import warnings

import numpy as np
import pytest
from PIL import Image

from mngs_core.images.decode import decode, picture
from mngs_core.images.formats import is_image_name, missing_extra
from tests.images.pictures import distance


@pytest.fixture
def pixels(shared_data):
    return lambda name: decode((shared_data / "formats" / name).read_bytes()).pixels


@pytest.mark.parametrize("folder", ["avif", "heic", "mixed", "orientation", "pngsuite"])
def test_every_sample_decodes_quietly(shared_data, folder, capfd):
    flat = set()
    for path in (shared_data / "formats" / folder).iterdir():
        assert is_image_name(path.name)
        if error := missing_extra(path.name):
            pytest.skip(str(error))
        with warnings.catch_warnings(action="error"):
            if decode(path.read_bytes(), thumbnail=True).pixels.std(axis=(0, 1)).max() < 2:
                flat.add(path.stem)
    assert flat <= {"multipage", "s01i3p01", "s01n3p01", "s02i3p01", "s02n3p01"}  # truly one colour
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("reference", "pattern"),
    [
        ("orientation/Landscape_1.jpg", "orientation/*"),
        ("avif/kimono.avif", "avif/kimono.[mr]*[l0].avif"),
        ("avif/kimono.crop.avif", "avif/*rotate270.crop.avif"),
        ("avif/fox.profile0.8bpc.yuv420.avif", "avif/fox*10bpc.yuv420.avif"),
        ("mixed/hopper.png", "mixed/hopper.*"),
        ("mixed/16bit.cropped.tif", "mixed/16bit*"),
        ("mixed/transparent.png", "mixed/transparent.webp"),
        ("pngsuite/tbbn3p08.png", "pngsuite/tb??[23]*"),
        ("pngsuite/tbwn0g16.png", "pngsuite/tbbn0g04.png"),
    ],
)
def test_one_image_in_several_encodings(shared_data, pixels, reference, pattern):
    others = [
        distance(pixels(path), pixels(reference)) for path in shared_data.glob(f"formats/{pattern}")
    ]
    assert max(others) < 5


@pytest.mark.parametrize("name", ["tbbn0g04", "tbwn0g16", "tbbn2c16", "tbrn2c08"])
def test_transparent_colours(pixels, name):
    assert (pixels(f"pngsuite/{name}.png")[0, 0] == 255).all()


def test_the_avif_crop(shared_data):
    """The file asks for 385 x 330 pixels, centred 103 right of the middle and 308 above."""
    cropped = np.asarray(picture((shared_data / "formats/avif/kimono.crop.avif").read_bytes(), 999))
    whole = np.asarray(Image.open(shared_data / "formats/avif/kimono.crop.avif"))
    assert np.array_equal(cropped, whole[39:369, 271:656])
