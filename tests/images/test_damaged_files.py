"""Sound pixels are read whatever is wrong beside them. Missing pixels are an error."""

import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from mngs_core.errors import ImageError
from mngs_core.images.decode import decode
from tests.images.pictures import distance, exif, png, saved, scene, squeezed, stored_as, xmp

SCENE = scene(96, 72)
NOISY = SCENE // 2 + np.random.default_rng(0).integers(128, size=SCENE.shape, dtype=np.uint8)
SIDEWAYS = stored_as(SCENE, 6)
JPEGS = {
    "baseline": {},
    "progressive": {"progressive": True},
    "restarts": {"restart_marker_blocks": 1},
}
TAILS = {"nothing": b"", "zeros": bytes(9000), "junk": np.random.default_rng(1).bytes(9000)}


def sideways_png(**chunks):
    return png(72, 96, 8, 2, [row.tobytes() for row in SIDEWAYS], eXIf=exif(6)[6:], **chunks)


def assert_upright(data):
    assert distance(decode(data, properties=True).pixels, squeezed(SCENE)) < 4


@pytest.mark.parametrize("tail", TAILS)
@pytest.mark.parametrize("kind", JPEGS)
def test_a_jpeg_needs_no_end_marker(kind, tail):
    data = saved(NOISY, "JPEG", exif=exif(6), **JPEGS[kind])
    assert np.array_equal(decode(data[:-2] + TAILS[tail]).pixels, decode(data).pixels)


def test_a_phones_panorama_with_zeros_in_its_scan_header_and_no_end_marker():
    data = saved(SCENE, "JPEG")
    assert data.count(b"\x11\0\x3f\0") == 1
    assert_upright(data.replace(b"\x11\0\x3f\0", b"\x11\0\0\0")[:-2] + TAILS["junk"])


@pytest.mark.parametrize("tail", ["nothing", "zeros"])
@pytest.mark.parametrize("kind", JPEGS)
def test_a_jpeg_that_lacks_pixels_fails(kind, tail):
    data = saved(NOISY, "JPEG", **JPEGS[kind])
    lengths = [len(data) // 2, len(data) * 9 // 10, len(data) - 30]
    if kind == "restarts":
        lengths.append(data.rindex(b"\xff\xd3"))
    for length in lengths:
        with pytest.raises(ImageError, match="truncated"):
            decode(data[:length] + TAILS[tail])


@pytest.mark.parametrize(
    ("marker", "body"),
    [
        (0xE0, b"JFIF"),
        (0xE2, b"ICC_PROFILE\0"),
        (0xE2, b"ICC_PROFILE\0\1\1no profile"),
        (0xE2, b"MPF\0II*\0\xff\xff\xff\xff"),
        (0xED, b"Photoshop 3.0\x008BIM\4\4"),
        (0xED, b"Photoshop 3.0\x008BIM\4\4\0\0\0\0\0\6broken"),
        (0xE1, b"http://ns.adobe.com/xap/1.0/\0<x:xmpmeta"),
    ],
)
def test_a_damaged_jpeg_segment(marker, body):
    data = saved(SIDEWAYS, "JPEG", exif=exif(6))
    assert_upright(data[:2] + struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body + data[2:])


@pytest.mark.parametrize(
    "chunks",
    [
        {"iCCP": b"large\0\0" + zlib.compress(bytes(3 << 20))},
        {"iCCP": b"unknown method\0\7data"},
        {"iCCP": b"no separator"},
        {"zTXt": b"large\0\0" + zlib.compress(bytes(3 << 20))},
        {"zTXt": b"unknown method\0\7data"},
        {"pHYs": b"\1"},
        {"gAMA": b""},
        {"sRGB": b""},
    ],
    ids=lambda chunks: next(iter(chunks)),
)
def test_a_large_or_damaged_png_chunk(chunks):
    assert_upright(sideways_png(**chunks))


def test_a_wrong_checksum_on_text():
    assert_upright(sideways_png(tEXt=b"Comment\0hello").replace(b"hello", b"jello"))


def test_large_xmp_in_a_png_is_still_read():
    packet = zlib.compress(xmp("<xmp:History/>" * 100_000, 'xmp:Rating="2"'))
    data = sideways_png(iTXt=b"XML:com.adobe.xmp\0\1\0\0\0" + packet)
    assert decode(data, properties=True).properties["rating"] == 2


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "AVIF", "TIFF"])
def test_a_damaged_profile(kind):
    assert_upright(saved(SCENE, kind, icc_profile=b"no profile" * 20, speed=10))


@pytest.mark.parametrize("kind", ["JPEG", "WEBP", "AVIF", "HEIF"])
def test_damaged_exif(kind):
    if kind == "HEIF":
        pytest.importorskip("pillow_heif").register_heif_opener()
    data = saved(SCENE, kind, exif=exif(1, "2020:05:06 07:08:09"), speed=10)
    header = b"MM\0*\0\0\0\x08"
    assert header in data
    for damaged in (b"XXXXXXXX", b"MM\0*\xff\xff\xff\xff", b"MM\0*\0\0\0\x09"):
        assert_upright(data.replace(header, damaged))


def test_damaged_tiff_tags():
    file = io.BytesIO()
    Image.fromarray(SCENE).save(file, "TIFF", tiffinfo={65000: 7})
    entry = struct.pack("<HHI", 65000, 3, 1)
    assert entry in file.getvalue()
    for tag in (34665, 34853, 700, 33723, 34675, 42113):
        assert_upright(file.getvalue().replace(entry, struct.pack("<HHI", tag, 3, 1)))
