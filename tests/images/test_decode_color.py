import io
import struct
import warnings

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms

from mngs_core.images.decode import decode, to_pixels
from tests.images.pictures import deep_png, distance, png, saved, scene, squeezed, stored_as

SCENE = scene()
GREY = SCENE[..., 2]


def tiff(values, **options):
    file = io.BytesIO()
    options.setdefault("photometric", "rgb" if values.ndim == 3 else "minisblack")
    tifffile.imwrite(file, values, **options)
    return file.getvalue()


def deepened(values, bits):
    return np.rint(values / 255 * (2**bits - 1)).astype(np.uint16)


def drawing(ink, rows):
    """Every pixel has the ink's colour; only the alpha band holds the shape."""
    values = np.full((256, 256, 4), ink, np.uint8)
    values[..., 3] = 0
    values[rows, 40:200, 3] = 255
    return values


@pytest.mark.parametrize("ink", [0, 128, 255])
@pytest.mark.parametrize(
    ("kind", "mode"),
    [
        ("PNG", "RGBA"),
        ("PNG", "LA"),
        ("PNG", "P"),
        ("GIF", "RGBA"),
        ("WEBP", "RGBA"),
        ("TIFF", "RGBA"),
    ],
)
def test_drawings_on_transparent_grounds_stay_visible_and_distinct(kind, mode, ink):
    upper, lower = (
        decode(saved(Image.fromarray(drawing(ink, rows)).convert(mode), kind)).pixels
        for rows in (np.s_[20:60], np.s_[150:190])
    )
    assert distance(upper[20, 60], ink) < 3
    assert distance(upper[20, 60], lower[20, 60]) > 100


def test_a_cut_out_equals_its_copy_on_white_whatever_lies_under_the_transparency():
    alpha = np.where(GREY > 100, GREY, 0).astype(np.uint8)
    image = Image.fromarray(np.dstack([SCENE // 2, alpha]))
    flat = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    assert distance(decode(saved(image, "PNG")).pixels, squeezed(flat)) < 0.6


@pytest.mark.parametrize(
    ("depth", "color_type", "row", "key"),
    [
        (2, 0, b"\x55\x00", (1,)),
        (4, 0, b"\x33\x33\0\0", (3,)),
        (8, 0, b"\7" * 4 + b"\0" * 4, (7,)),
        (16, 0, b"\1\2" * 4 + b"\0\0" * 4, (258,)),
        (8, 2, b"\0\0\7" * 4 + b"\0\0\0" * 4, (0, 0, 7)),
        (16, 2, b"\0\0\0\0\0\7" * 4 + b"\0" * 24, (0, 0, 7)),
    ],
)
def test_a_transparent_colour(depth, color_type, row, key):
    data = png(8, 1, depth, color_type, [row], tRNS=struct.pack(f">{len(key)}H", *key))
    pixels = decode(data).pixels
    assert (pixels[:, :20] == 255).all()
    assert (pixels[:, -20:] == 0).all()


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
@pytest.mark.parametrize("eight", [GREY, SCENE], ids=["grey", "colour"])
@pytest.mark.parametrize(
    "write",
    [
        deep_png,
        lambda values: deep_png(np.dstack([values, np.full(GREY.shape, 65535)])),
        tiff,
        lambda values: tiff(values, byteorder=">"),
        lambda values: tiff(values, compression="zlib", predictor=True),
        lambda values: tiff(values, compression="zlib", byteorder=">"),
        lambda values: tiff(values, tile=(64, 64), bigtiff=True),
        lambda values: tiff(values.astype(np.int32)),
    ],
    ids=["png", "png alpha", "tiff", "big-endian", "deflate", "big-endian deflate", "tiles", "i32"],
)
def test_a_deep_copy_looks_like_its_original(write, eight, bits):
    assert distance(decode(write(deepened(eight, bits))).pixels, squeezed(eight)) < 0.6


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("bits", [12, 16])
def test_deep_colour_in_planes(compression, bits):
    planes = np.moveaxis(deepened(SCENE, bits), 2, 0)
    data = tiff(planes, planarconfig="separate", compression=compression)
    assert distance(decode(data).pixels, squeezed(SCENE)) < 0.6


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("eight", [GREY, SCENE], ids=["grey", "colour"])
@pytest.mark.parametrize(("black", "white"), [(0, 1), (0, 255), (-1, 1), (0, 1e-3), (-50, 9000)])
def test_floats_are_scaled(dtype, eight, black, white):
    values = (black + eight / 255 * (white - black)).astype(dtype)
    assert distance(decode(tiff(values)).pixels, squeezed(eight)) < 0.6


@pytest.mark.parametrize("dtype", ["u2", "f4"])
def test_a_deep_tiff_is_turned_once(dtype):
    values = deepened(stored_as(SCENE, 6), 12).astype(dtype)
    result = decode(tiff(values, extratags=[(274, "H", 1, 6)]))
    assert (result.width, result.height) == (192, 144)
    assert distance(result.pixels, squeezed(SCENE)) < 0.6


@pytest.mark.parametrize("dtype", ["i1", "<i2", ">i2", ">i4", "<u4", ">u4", ">f4"])
@pytest.mark.parametrize("compression", [None, "zlib"])
def test_signed_and_wide_samples(dtype, compression):
    limits = np.iinfo(dtype.replace("f", "i"))
    values = (limits.min + GREY / 255 * (limits.max - limits.min)).round().astype(dtype)
    assert distance(decode(tiff(values, compression=compression)).pixels, squeezed(GREY)) < 0.6


def test_big_endian_bigtiff():
    assert distance(decode(tiff(SCENE, bigtiff=True, byteorder=">")).pixels, squeezed(SCENE)) == 0


def test_a_narrow_band_of_measurements_is_stretched():
    thermal = GREY.astype(np.uint16) + 29_000
    assert distance(decode(deep_png(thermal)).pixels, squeezed(GREY)) < 0.6


def test_a_deep_picture_of_low_contrast_or_one_colour_is_left_so():
    for eight in (GREY // 2 + 60, np.full_like(GREY, 128), np.zeros_like(GREY)):
        assert distance(decode(deep_png(deepened(eight, 16))).pixels, squeezed(eight)) < 0.6


@pytest.mark.parametrize("order", "<>")
def test_deep_white_is_zero(order):
    data = tiff(deepened(255 - GREY, 16), photometric="miniswhite", byteorder=order)
    assert distance(decode(data).pixels, squeezed(GREY)) < 0.6


def test_of_many_bands_the_first_three_are_shown(capfd):
    data = tiff(np.dstack([SCENE, *[GREY] * 9]), photometric="minisblack", planarconfig="contig")
    assert distance(decode(data).pixels, squeezed(SCENE)) == 0
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("gap", [np.nan, np.inf, -np.inf, np.finfo("f4").min])
def test_gaps_in_floats_are_black_and_do_not_set_the_scale(gap):
    values, expected = (GREY / 255).astype("f4"), GREY.copy()
    values[:30, :30], expected[:30, :30] = gap, 0
    with warnings.catch_warnings(action="error"):
        assert distance(decode(tiff(values)).pixels, squeezed(expected)) < 0.6
        assert not to_pixels(np.full((4, 4), gap)).any()


@pytest.mark.parametrize(
    ("kind", "mode"), [("JPEG", "CMYK"), ("TIFF", "CMYK"), ("TIFF", "LAB"), ("PNG", "P")]
)
def test_other_colour_spaces(kind, mode):
    image = Image.fromarray(SCENE)
    image = image.quantize() if mode == "P" else image.convert(mode)
    seen = squeezed(image if mode == "P" else SCENE)
    assert distance(decode(saved(image, kind)).pixels, seen) < 4


SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
RED_AND_BLUE_SWAPPED = (
    SRGB.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")
)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "AVIF", "TIFF"])
def test_a_colour_profile_is_applied(kind):
    data = saved(SCENE[..., ::-1], kind, icc_profile=RED_AND_BLUE_SWAPPED)
    assert distance(decode(data).pixels, squeezed(SCENE)) < 3


def profile_with(tag, body, device, space, connection):
    """An ICC profile of one tag."""
    header = struct.pack(
        ">I4xI4s4s4s12x4s", 144 + len(body), 2 << 24, device, space, connection, b"acsp"
    )
    table = struct.pack(">I4sII", 1, tag, 144, len(body))
    return header + SRGB[40:128] + table + body


def test_a_grey_profile():
    linear = profile_with(b"kTRC", b"curv" + bytes(8), b"mntr", b"GRAY", b"XYZ ")
    data = saved(Image.new("L", (8, 8), 55), "PNG", icc_profile=linear)
    assert distance(decode(data).pixels, 255 * (1.055 * (55 / 255) ** (1 / 2.4) - 0.055)) < 1


def test_a_cmyk_profile():
    """In this profile cyan prints black, and the other inks print nothing."""
    ramp = bytes(range(256))
    corners = bytes([255, 128, 128] * 8 + [0, 128, 128] * 8)
    identity = (np.eye(3) * 65536).astype(">i4").tobytes()
    table = b"mft1\0\0\0\0\4\3\2\0" + identity + ramp * 4 + corners + ramp * 3
    profile = profile_with(b"A2B0", table, b"prtr", b"CMYK", b"Lab ")
    for inks, level in (((255, 0, 0, 0), 0), ((0, 255, 0, 0), 255)):
        data = saved(Image.new("CMYK", (8, 8), inks), "JPEG", icc_profile=profile)
        assert distance(decode(data).pixels, level) < 3


def test_a_profile_applies_to_palettes_and_under_transparency():
    swapped = Image.fromarray(SCENE[..., ::-1])
    for image in (swapped.quantize(), swapped.convert("RGBA")):
        data = saved(image, "PNG", icc_profile=RED_AND_BLUE_SWAPPED)
        assert distance(decode(data).pixels, squeezed(image)[..., ::-1]) < 2


@pytest.mark.parametrize(
    ("values", "profile"),
    [(SCENE, SRGB), (SCENE, b"broken"), (GREY, RED_AND_BLUE_SWAPPED)],
    ids=["sRGB", "broken", "of another colour space"],
)
def test_profiles_that_change_nothing(values, profile):
    assert distance(decode(saved(values, "PNG", icc_profile=profile)).pixels, squeezed(values)) == 0
