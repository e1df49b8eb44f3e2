import io
import os
import struct
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image, ImageOps, PngImagePlugin

from mngs_core.errors import ImageError, MissingExtraError
from mngs_core.images import formats
from mngs_core.images.decode import decode, picture, to_pixels
from tests.images.pictures import distance, dng, exif, heic, png, saved, scene, squeezed, stored_as

KINDS = ["JPEG", "PNG", "WEBP", "AVIF", "TIFF", "GIF", "BMP"]
SCENE = scene()


def run_python(code, *arguments):
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True)


@pytest.mark.parametrize("kind", KINDS)
def test_every_format_gives_the_image(kind):
    result = decode(saved(SCENE, kind))
    assert (result.width, result.height, result.format) == (192, 144, kind)
    assert (result.pixels.shape, result.pixels.dtype) == ((128, 128, 3), np.uint8)
    assert distance(result.pixels, squeezed(SCENE)) < 4
    assert (result.captured, result.thumbnail) == (None, b"")


@pytest.mark.parametrize("size", [(1, 1), (1, 700), (700, 1), (257, 259), (1031, 1543)])
def test_reduced_decoding_keeps_the_geometry(size):
    data = saved(scene(*size), "JPEG", quality=95)
    result = decode(data, thumbnail=True)
    assert (result.width, result.height) == size
    assert distance(result.pixels, squeezed(Image.open(io.BytesIO(data)))) < 1


def test_fine_patterns_are_averaged():
    stripes = np.tile(np.array([0, 255], np.uint8), (700, 451))
    for image in (Image.fromarray(stripes).convert(mode) for mode in ("L", "1", "P")):
        assert np.ptp(decode(saved(image, "PNG")).pixels[:, 2:-2]) < 16


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "AVIF", "TIFF"])
def test_orientation_is_applied_once(kind, orientation):
    options = {"speed": 10} if kind == "AVIF" else {}
    data = saved(stored_as(SCENE, orientation), kind, exif=exif(orientation), **options)
    result = decode(data, thumbnail=True)
    assert (result.width, result.height) == (192, 144)
    assert distance(result.pixels, squeezed(SCENE)) < 3
    assert picture(data, 96).size == (96, 72)
    for shown in (picture(data, 96), Image.open(io.BytesIO(result.thumbnail))):
        assert distance(to_pixels(shown), squeezed(SCENE)) < 4


@pytest.mark.parametrize("orientation", [1, 2, 6])
def test_heic_is_turned_once(orientation):
    result = decode(heic(stored_as(SCENE, orientation), exif=exif(orientation)))
    assert (result.width, result.height, result.format) == (192, 144, "HEIC")
    assert distance(result.pixels, squeezed(SCENE)) < 3


def test_a_stale_orientation_in_xmp_is_ignored():
    data = saved(SCENE, "JPEG", xmp=b'<rdf:Description tiff:Orientation="6"/>')
    assert distance(decode(data).pixels, squeezed(SCENE)) < 3


@pytest.mark.parametrize("block", [exif(9), exif(0), b"Exif\0\0II*\0\xff\xff\0\0", b"Exif\0\0?"])
def test_damaged_metadata_spoils_no_image(block):
    with warnings.catch_warnings(action="error"):
        assert distance(decode(saved(SCENE, "JPEG", exif=block)).pixels, squeezed(SCENE)) < 3


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize(
    ("taken", "zone", "expected"),
    [
        ("2021:03:04 05:06:07", None, "2021-03-04T05:06:07"),
        ("2021-03-04 05:06:07", "-05:30", "2021-03-04T05:06:07-05:30"),
        ("2021:03:04 05:06:07", "   :  ", "2021-03-04T05:06:07"),
        ("0000:00:00 00:00:00", None, None),
        ("    :  :     :  :  ", None, None),
    ],
)
def test_capture_date(kind, taken, zone, expected):
    assert decode(saved(SCENE, kind, exif=exif(1, taken, zone))).captured == expected


@pytest.mark.parametrize("kind", ["GIF", "PNG", "WEBP", "AVIF", "TIFF", "MPO"])
def test_the_first_frame_is_used(kind):
    data = saved(SCENE, kind, save_all=True, append_images=[Image.fromarray(255 - SCENE)])
    assert distance(decode(data).pixels, squeezed(SCENE)) < 4


def test_thumbnails_keep_proportions_and_are_never_enlarged():
    for size, expected in (((600, 400), (128, 85)), ((100, 400), (32, 128)), ((40, 30), (40, 30))):
        thumbnail = decode(saved(scene(*size), "PNG"), thumbnail=True).thumbnail
        shown = Image.open(io.BytesIO(thumbnail))
        assert (shown.format, shown.size) == ("JPEG", expected)
    assert picture(saved(SCENE, "JPEG"), 1000).size == (192, 144)


def test_a_png_with_a_long_editing_history():
    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", "<ancestor/>" * 200_000, zip=True)
    assert distance(decode(saved(SCENE, "PNG", pnginfo=text)).pixels, squeezed(SCENE)) == 0


class TestRaw:
    @pytest.fixture(autouse=True)
    def _needs_rawpy(self):
        pytest.importorskip("rawpy")

    @pytest.mark.parametrize("orientation", range(1, 9))
    @pytest.mark.parametrize("preview", ["jpeg", "tagged jpeg", "bitmap"])
    def test_the_preview_is_used_and_turned_once(self, preview, orientation):
        stored = stored_as(SCENE, orientation)
        previews = {
            "jpeg": saved(stored, "JPEG"),
            "tagged jpeg": saved(stored, "JPEG", exif=exif(orientation)),
            "bitmap": stored,
        }
        sensor = 255 - stored_as(scene(384, 288), orientation)
        result = decode(dng(sensor, previews[preview], orientation))
        assert (result.width, result.height, result.format) == (384, 288, "RAW")
        assert result.captured == "2020-05-06T07:08:09"
        assert distance(result.pixels, squeezed(SCENE)) < 3

    def test_a_preview_that_is_upright_already(self):
        result = decode(dng(stored_as(scene(384, 288), 6), saved(SCENE, "JPEG"), 6))
        assert (result.width, result.height) == (384, 288)
        assert distance(result.pixels, squeezed(SCENE)) < 3

    def test_a_shot_in_another_shape_than_the_sensors(self):
        result = decode(dng(scene(384, 288), saved(scene(192, 108), "JPEG")))
        assert (result.width, result.height) == (384, 216)

    def test_without_a_preview_the_sensor_data_is_developed(self):
        result = decode(dng(stored_as(SCENE, 6), None, 6))
        assert (result.width, result.height) == (192, 144)
        assert np.corrcoef(result.pixels.ravel(), squeezed(SCENE).ravel())[0, 1] > 0.9

    def test_sensor_data_in_a_subdirectory_marks_a_tiff_as_raw(self):
        assert decode(dng(SCENE, SCENE, versioned=False)).format == "RAW"

    def test_a_truncated_file_fails_quietly(self, capfd):
        data = dng(SCENE, saved(SCENE, "JPEG"))
        with pytest.raises(ImageError, match="truncated"):
            decode(data[: len(data) // 2])
        assert capfd.readouterr().err == ""


class TestRefusals:
    def test_empty(self):
        with pytest.raises(ImageError, match="empty"):
            decode(b"")

    @pytest.mark.parametrize(
        "data",
        [b"<html>404</html>", b"BMW service record, 2019", b"P1 is the first prize", bytes(99_999)],
        ids=["html", "text", "like pnm", "zeros"],
    )
    def test_not_a_listed_format(self, data):
        with pytest.raises(ImageError, match="not an image"):
            decode(data)

    @pytest.mark.parametrize(
        ("kind", "options"),
        [
            *((kind, {}) for kind in [*KINDS, "HEIC"]),
            ("JPEG", {"progressive": True}),
            ("TIFF", {"compression": "tiff_lzw"}),
        ],
    )
    def test_truncated(self, kind, options, capfd):
        data = heic(SCENE) if kind == "HEIC" else saved(SCENE, kind, **options)
        for length in (40, len(data) // 2, len(data) * 9 // 10):
            with pytest.raises(ImageError, match=f"^truncated (or damaged )?{kind} file"):
                decode(data[:length])
        assert capfd.readouterr().err == ""

    @pytest.mark.parametrize("kind", KINDS)
    def test_random_damage_gives_an_image_or_a_one_line_error(self, kind):
        random = np.random.default_rng(0)
        intact = np.frombuffer(saved(scene(24, 18), kind, exif=exif(6)), np.uint8)
        outcomes = []
        for _ in range(60):
            data = intact.copy()
            data[random.integers(len(data), size=3)] = random.integers(256, size=3)
            try:
                outcomes.append(str(decode(data.tobytes(), thumbnail=True).pixels.shape))
            except ImageError as error:
                outcomes.append(str(error))
        assert all(outcome and "\n" not in outcome for outcome in outcomes)

    @pytest.mark.parametrize("kind", ["PNG", "JPEG", "GIF", "BMP"])
    def test_over_the_pixel_limit(self, kind):
        """These files hold no such pixels: only the header can have been read."""
        data = bytearray(png(20_000, 20_000, 8, 0, []) if kind == "PNG" else saved(SCENE, kind))
        if kind == "JPEG":
            struct.pack_into(">HH", data, data.index(b"\xff\xc0") + 5, 20_000, 20_000)
        elif kind != "PNG":
            layout, offset = ("<HH", 6) if kind == "GIF" else ("<II", 18)
            struct.pack_into(layout, data, offset, 20_000, 20_000)
        with pytest.raises(ImageError, match="over the limit of 256 megapixels"):
            decode(bytes(data))

    @pytest.mark.parametrize(("module", "extra"), [("pillow_heif", "heic"), ("rawpy", "raw")])
    def test_a_missing_extra_names_its_command(self, module, extra, monkeypatch):
        data = dng(SCENE, SCENE) if extra == "raw" else b"\0\0\0\x14ftypheic\0\0\0\0mif1"
        monkeypatch.setitem(sys.modules, module, None)
        monkeypatch.setattr(formats, "_installed", formats._installed.__wrapped__)
        with pytest.raises(MissingExtraError, match=rf"pip install .*\[{extra}\]"):
            decode(data)
        assert formats.missing_extra("a.NEF" if extra == "raw" else "a.Heic").extra == extra
        assert formats.missing_extra("a.jpg") is None


class TestHostProgram:
    @pytest.mark.parametrize("kind", KINDS)
    def test_pillows_own_limit_neither_applies_nor_changes(self, kind, monkeypatch):
        data = saved(SCENE, kind)
        monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
        assert decode(data).width == 192
        assert Image.MAX_IMAGE_PIXELS == 100

    @pytest.mark.full
    @pytest.mark.parametrize("kind", ["JPEG", "TIFF"])
    def test_200_megapixels_are_decoded(self, kind):
        data = saved(Image.new("L", (16_384, 12_288), 77), kind)
        with warnings.catch_warnings(action="error"):
            assert distance(decode(data).pixels, 77) < 1

    def test_threads_agree_and_leave_the_warning_filters_alone(self):
        files = [saved(SCENE, kind) for kind in KINDS] * 6
        expected = [decode(data).pixels for data in files]
        filters = list(warnings.filters)
        with ThreadPoolExecutor(4) as pool:
            assert np.array_equal([each.pixels for each in pool.map(decode, files)], expected)
        assert warnings.filters == filters

    def test_a_jpeg_loads_only_what_it_needs(self, tmp_path):
        (tmp_path / "a.jpg").write_bytes(saved(SCENE, "JPEG"))
        code = (
            "import sys; from mngs_core.images.decode import decode\n"
            "decode(open(sys.argv[1], 'rb').read(), thumbnail=True); print(*sys.modules)"
        )
        loaded = set(run_python(code, os.fspath(tmp_path / "a.jpg")).stdout.split())
        assert {name for name in loaded if name.endswith("Plugin")} == {"PIL.JpegImagePlugin"}
        assert not loaded & {"PIL.ImageCms", "pillow_heif", "rawpy", "tifffile", "pydantic"}


class TestInMemory:
    @pytest.mark.parametrize("kind", KINDS)
    def test_an_opened_file_equals_its_bytes_and_is_unchanged(self, kind):
        data = saved(scene(640, 520), kind, exif=exif(6), speed=10)
        image, untouched = Image.open(io.BytesIO(data)), Image.open(io.BytesIO(data))
        assert np.array_equal(to_pixels(image), decode(data).pixels)
        assert np.array_equal(image, untouched)

    @pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF"])
    def test_a_loaded_image_is_turned_once(self, kind):
        image = Image.open(io.BytesIO(saved(stored_as(SCENE, 6), kind, exif=exif(6))))
        image.load()
        for given in (image, image.convert("RGBA"), ImageOps.exif_transpose(image)):
            assert distance(to_pixels(given), squeezed(SCENE)) < 3

    def test_edits_and_the_chosen_frame_count(self):
        image = Image.open(io.BytesIO(saved(SCENE, "JPEG")))
        image.paste((0, 0, 0), (0, 0, 192, 144))
        assert not to_pixels(image).any()
        pages = saved(SCENE, "TIFF", save_all=True, append_images=[Image.fromarray(255 - SCENE)])
        image = Image.open(io.BytesIO(pages))
        image.seek(1)
        assert np.array_equal(to_pixels(image), squeezed(255 - SCENE))

    def test_the_callers_metadata_is_kept(self):
        image = Image.fromarray(scene(128, 128))
        image.info["note"] = "mine"
        to_pixels(image)
        assert image.info == {"note": "mine"}

    @pytest.mark.parametrize("bands", [np.s_[..., 0], np.s_[..., :1], np.s_[..., :3], np.s_[:]])
    @pytest.mark.parametrize(
        ("dtype", "white"),
        [
            ("u1", 255),
            ("i8", 255),
            ("u2", 65535),
            (">u2", 65535),
            ("f2", 1),
            ("f4", 1),
            ("f8", 255),
        ],
    )
    def test_arrays(self, bands, dtype, white):
        eight = np.dstack([SCENE, np.full(SCENE.shape[:2], 255, np.uint8)])[bands]
        array = (eight.astype(float) * white / 255).astype(dtype)
        with warnings.catch_warnings(action="error"):
            assert distance(to_pixels(array), squeezed(eight.squeeze())) < 0.1

    def test_a_mask(self):
        mask = SCENE[..., 0] > 99
        assert np.array_equal(to_pixels(mask), squeezed(mask * np.uint8(255)))

    @pytest.mark.parametrize("shape", [(), (9,), (0, 9), (3, 32, 32), (2, 8, 8, 3)])
    def test_bad_shapes(self, shape):
        with pytest.raises(ImageError, match="shape"):
            to_pixels(np.zeros(shape, np.uint8))

    def test_bad_values(self):
        with pytest.raises(ImageError, match="real numbers"):
            to_pixels(np.array([["a"]]))


def test_names():
    for name in ("a.JPG", "x/b.Jpeg", "c.mpo", "d.tar.tif", "e.HEIF", "f.CR3", "\udcff\n.webp"):
        assert formats.is_image_name(name)
    for name in ("jpg", "a.jpg.txt", "a.png/notes", "a.eps", "a.", ""):
        assert not formats.is_image_name(name)
