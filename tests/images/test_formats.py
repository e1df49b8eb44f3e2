"""The formats beyond the common seven, those that are known and not read, and HDR."""

import io
import struct

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from mngs_core.errors import ImageError
from mngs_core.images import formats
from mngs_core.images.decode import decode, read_frame
from tests.images.pictures import (
    box,
    deep_png,
    distance,
    exif,
    heic,
    saved,
    scene,
    squeezed,
    stored_as,
    xmp,
)
from tests.images.test_decode_color import RED_AND_BLUE_SWAPPED

SCENE = scene()
DEEP = SCENE.astype(np.uint16) * 257


def linear(image):
    coded = image / 255
    return np.where(coded <= 0.04045, coded / 12.92, ((coded + 0.055) / 1.055) ** 2.4)


# The JPEG XL encoder marks all but 8-bit samples as linear light.
LINEAR = np.uint16(linear(SCENE) * 65535)


def jxl(values, **options):
    return bytes(imagecodecs.jpegxl_encode(values, effort=1, **options))


def psd(values, *, packed=False, resources=b""):
    planes = np.moveaxis(np.atleast_3d(values), 2, 0).astype(values.dtype.newbyteorder(">"))
    count, height, width = planes.shape
    rows = [row.tobytes() for plane in planes for row in plane]
    if packed:
        rows = [imagecodecs.packbits_encode(row) for row in rows]
        rows.insert(0, np.array([len(row) for row in rows], ">u2").tobytes())
    shape = count, height, width, 8 * values.itemsize, 1 if count < 3 else 3
    header = struct.pack(">4sH6xHIIHHII", b"8BPS", 1, *shape, 0, len(resources))
    return header + resources + struct.pack(">IH", 0, packed) + b"".join(rows)


def tiff(values, no_data=None, **options):
    file = io.BytesIO()
    tags = [] if no_data is None else [(42113, "s", 0, no_data)]
    tifffile.imwrite(file, values, extratags=tags, **options)
    return file.getvalue()


FILES = {
    "JXL": lambda: jxl(SCENE, distance=0.5),
    "JXL in boxes": lambda: jxl(SCENE, lossless=True, usecontainer=True),
    "JXL of 10 bits": lambda: jxl(LINEAR >> 6, lossless=True, bitspersample=10, transfer="linear"),
    "JXL of floats": lambda: jxl(np.float32(linear(SCENE)), lossless=True),
    "JXL with deep alpha": lambda: jxl(np.dstack([DEEP, DEEP[..., 0] | 65535]), lossless=True),
    "JXL from a JPEG": lambda: bytes(
        imagecodecs.jpegxl_encode_jpeg(saved(stored_as(SCENE, 6), "JPEG", exif=exif(6)))
    ),
    "JPEG2000": lambda: saved(SCENE, "JPEG2000"),
    "JPEG2000 bare": lambda: saved(SCENE, "JPEG2000", no_jp2=True),
    "PSD": lambda: psd(SCENE, packed=True),
    "PSD with a saved selection": lambda: psd(np.dstack([SCENE, SCENE[..., 0]])),
    "PSD of 16 bits": lambda: psd(DEEP),
    "PSD of 16 bits, packed": lambda: psd(DEEP, packed=True),
    "PSD of 32 bits": lambda: psd(np.float32(linear(SCENE))),
    "PNM": lambda: saved(SCENE, "PPM"),
    "PNM of 12 bits": lambda: b"P6\n# note\n192 144\n4095\n" + (DEEP >> 4).astype(">u2").tobytes(),
    "PNM as text": lambda: f"P3 192 144 255 {' '.join(map(str, SCENE.ravel()))}\n".encode(),
    "TGA": lambda: saved(SCENE, "TGA"),
    "TGA packed": lambda: saved(SCENE, "TGA", compression="tga_rle"),
    "ICO": lambda: saved(SCENE, "ICO", sizes=[(16, 12), (192, 144)]),
}


@pytest.mark.parametrize("name", FILES)
def test_each_format_gives_the_image_and_fails_when_truncated(name):
    data = FILES[name]()
    result = decode(data, properties=True)
    assert (result.width, result.height, result.format) == (192, 144, name.split()[0])
    assert distance(result.pixels, squeezed(SCENE)) < 4
    assert (result.properties["frames"], result.properties["alpha"]) == (1, False)
    with pytest.raises(ImageError):
        decode(data[: len(data) * 2 // 3])


@pytest.mark.parametrize("size", [(600, 520), (601, 517), (1030, 1025)])
@pytest.mark.parametrize("resolutions", [1, 6])
def test_jpeg_2000_is_decoded_at_a_reduced_scale(size, resolutions):
    data = saved(scene(*size)[..., 0], "JPEG2000", num_resolutions=resolutions)
    result = decode(data)
    assert (result.width, result.height) == size
    assert distance(result.pixels, squeezed(scene(*size)[..., 0])) < 2
    assert read_frame(data).image.size == size


def test_metadata_in_jpeg_xl_and_psd():
    packet, block = xmp("", 'xmp:Rating="3"'), exif(1, "2020:05:06 07:08:09")[6:]
    boxes = box(b"Exif", bytes(4) + block) + box(
        b"brob", b"xml " + imagecodecs.brotli_encode(packet)
    )
    resources = b"".join(
        struct.pack(">4sHHI", b"8BIM", id, 0, len(body)) + body + bytes(len(body) % 2)
        for id, body in ((1058, block), (1060, packet))
    )
    for data in (jxl(SCENE, usecontainer=True) + boxes, psd(SCENE, resources=resources)):
        found = decode(data, properties=True).properties
        assert (found["captured"], found["rating"]) == ("2020-05-06T07:08:09", 3)


def test_a_jpeg_xl_animation_is_not_taken_for_a_still():
    result = decode(jxl(np.stack([SCENE, 255 - SCENE]), lossless=True), properties=True)
    assert distance(result.pixels, squeezed(SCENE)) == 0
    assert result.properties["frames"] == 2


def test_a_depth_map_in_jpeg_xl_is_a_band_and_not_alpha():
    data = jxl(np.dstack([SCENE, SCENE[..., 0]]), lossless=True, extrasample="unspecified")
    result = decode(data, properties=True)
    assert distance(result.pixels, squeezed(SCENE)) == 0
    assert (result.properties["bands"], result.properties["alpha"]) == (4, False)


def test_a_jpeg_xl_over_the_limit_is_refused_by_its_header(monkeypatch):
    data = jxl(SCENE)
    monkeypatch.setattr("mngs_core.images.frame.MAX_PIXELS", 20_000)
    monkeypatch.setattr(imagecodecs, "jpegxl_decode", None)
    with pytest.raises(ImageError, match="192 x 144 pixels is over the limit"):
        decode(data)


def test_the_profile_of_a_lossless_jpeg_xl_is_applied():
    data = jxl(SCENE[..., ::-1].copy(), lossless=True, iccprofile=RED_AND_BLUE_SWAPPED)
    assert distance(decode(data).pixels, squeezed(SCENE)) < 2


def test_raw_without_a_header_is_known_by_its_size():
    pytest.importorskip("rawpy")
    sensor = np.tile(np.linspace(0, 255, 1024).astype(np.uint8), (768, 1))
    result = decode(sensor[:, ::-1].tobytes())
    assert (result.format, result.width, result.height) == ("RAW", 1024, 768)
    assert result.pixels[:, 2:12].mean() > result.pixels[:, -12:-2].mean() + 100
    with pytest.raises(ImageError, match="not an image"):
        decode(sensor[:, ::-1].tobytes() + b"x")


@pytest.mark.parametrize(
    ("name", "data", "kind"),
    [
        ("a.DCM", bytes(128) + b"DICM", "DICOM"),
        ("a.svg", b'<?xml version="1.0"?>\n<!-- made by hand -->\n<svg/>', "SVG"),
        ("a.pdf", saved(SCENE, "PDF"), "PDF"),
        ("a.eps", saved(SCENE, "EPS"), "PostScript"),
        ("a.mp4", b"\0\0\0\x14ftypisom\0\0\0\0mp42", "video"),
        ("a.qoi", b"qoif\0\0\0\1", "QOI"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_known_formats_that_are_not_read_are_named(name, data, kind):
    assert formats.skip_reason(name) == f"unsupported format: {kind}"
    with pytest.raises(ImageError, match=f"^unsupported format: {kind}$"):
        decode(data)


def without_rotation(data):
    """Make the container's rotation a property that means nothing."""
    assert b"irot" in data
    at = data.index(b"irot")
    return data[: at + 4] + b"\0" + data[at + 5 :]


@pytest.mark.parametrize("orientation", [3, 6, 8])
def test_exif_counts_where_the_container_has_no_rotation(orientation):
    stored = stored_as(SCENE, orientation)
    both = heic(stored, exif=exif(orientation))
    for data in (both, without_rotation(both)):
        result = decode(data, properties=True)
        assert (result.width, result.height, result.properties["patch_level"]) == (
            192,
            144,
            data != both,
        )
        assert distance(result.pixels, squeezed(SCENE)) < 3


def test_exif_that_a_converter_left_behind_does_not_count():
    tags = Image.Exif()
    tags[0x0112], tags[0x8769] = 6, {0xA002: 144, 0xA003: 192}
    result = decode(without_rotation(heic(SCENE, exif=tags.tobytes())))
    assert distance(result.pixels, squeezed(SCENE)) < 3


def as_hdr(image, transfer):
    """Map sRGB into BT.2100 as BT.2408 does, with white at 203 nits. Returns 0 to 1."""
    to_2020 = [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]]
    nits = 203 * linear(image) @ np.transpose(to_2020)
    if transfer == 16:
        power = (nits / 10_000) ** (2610 / 16384)
        return ((3424 / 4096 + 2413 / 128 * power) / (1 + 2392 / 128 * power)) ** (2523 / 32)
    luminance = np.maximum(nits @ [0.2627, 0.6780, 0.0593], 1e-9)[..., None] / 1000
    scene_light = nits / 1000 * luminance ** (-0.2 / 1.2)
    upper = 0.17883277 * np.log(np.maximum(12 * scene_light - 0.28466892, 1e-9)) + 0.55991073
    return np.where(scene_light <= 1 / 12, np.sqrt(3 * scene_light), upper)


@pytest.mark.parametrize("transfer", [16, 18], ids=["PQ", "HLG"])
@pytest.mark.parametrize("kind", ["HEIC", "AVIF", "PNG"])
def test_hdr_looks_like_its_ordinary_copy(kind, transfer):
    ordinary = SCENE * 0.8 + 20
    values = np.rint(as_hdr(ordinary, transfer) * 65535).astype(np.uint16)
    if kind == "PNG":
        data = deep_png(values, cICP=bytes([9, transfer, 0, 1]))
    elif kind == "AVIF":
        options = {"primaries": 9, "transfer": transfer, "matrix": 9, "speed": 10}
        data = bytes(imagecodecs.avif_encode(values >> 6, 90, bitspersample=10, **options))
    else:
        options = {"color_primaries": 9, "transfer_characteristics": transfer}
        data = heic(values, quality=90, matrix_coefficients=9, **options)
    result = decode(data, properties=True)
    assert distance(result.pixels, squeezed(ordinary.astype(np.uint8))) < 4
    assert result.properties["bit_depth"] == (16 if kind == "PNG" else 10)
    assert result.properties["patch_level"] == 1


def test_highlights_above_white_keep_their_order_and_hue():
    ramp = np.linspace(0.58, 0.8, 128)[None, :, None] * [1, 0.9, 0.8]
    data = deep_png(np.tile(ramp * 65535, (8, 1, 1)), cICP=bytes([9, 16, 0, 1]))
    row = decode(data).pixels[0].astype(int)
    assert row[0, 0] < row[-1, 0] <= 255
    assert (row[:, 0] > row[:, 2] + 40).all()


@pytest.mark.parametrize("compression", [None, "lzw"])
@pytest.mark.parametrize(
    ("dtype", "no_data"),
    [
        ("f4", "-9999"),
        ("f4", "-3.4028234663852886e+38"),
        ("f8", "nan"),
        ("i2", "-32768"),
        ("u2", "65535"),
    ],
)
def test_declared_gaps_do_not_flatten_the_terrain(dtype, no_data, compression, capfd):
    heights, expected = SCENE[..., 2].astype(dtype) + 200, SCENE[..., 2].copy()
    heights[-40:, :40], expected[-40:, :40] = float(no_data), 0
    result = decode(tiff(heights, no_data, compression=compression), properties=True)
    assert distance(result.pixels, squeezed(expected)) < 0.1
    assert (result.properties["patch_level"], capfd.readouterr().err) == (1, "")


def test_masks_show_and_dark_photos_stay_dark():
    mask = (SCENE[..., 0] // 86).astype(np.uint8)
    for data in (tiff(mask), saved(mask, "PNG")):
        assert distance(decode(data).pixels, squeezed(np.uint8(mask * 127.5))) < 1
        assert np.array_equal(read_frame(data).image, mask)
    noise = np.random.default_rng(0).integers(3, size=mask.shape, dtype=np.uint8)
    assert decode(saved(SCENE[..., 0] // 16 + noise, "PNG")).pixels.max() < 20
    assert decode(tiff(mask * 0 + 1)).pixels.max() == 1


def test_names_without_an_extension():
    for name in ("IMG_1", "1.2.840.10008", "a.jpg?w=300", "a.jpg_large", "May 3. Beach day"):
        assert not formats.has_extension(name)
    for name in ("a.txt", "a.MP4", "a.7z", "a.parquet", ".profile"):
        assert formats.has_extension(name)
