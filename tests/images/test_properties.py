import io
import struct

import numpy as np
import pytest
import tifffile
from PIL import Image, PngImagePlugin
from PIL.ExifTags import GPS, IFD, Base

from mngs_core.errors import ImageError
from mngs_core.images.decode import add_measures, decode
from mngs_core.images.metadata.values import iso_date
from mngs_core.images.metadata.xmp import read_xmp
from mngs_core.images.properties import PROPERTIES
from tests.images.pictures import box, deep_png, dng, saved, scene, xmp

SCENE = scene(64, 48)
EMBEDDED = ("captured", "camera", "lens", "latitude", "longitude", "rating", "title", "keywords")
EDITED = xmp(
    '<dc:title><rdf:Alt><rdf:li xml:lang="de">Hafen</rdf:li>'
    '<rdf:li xml:lang="x-default">Harbour</rdf:li></rdf:Alt></dc:title>'
    "<dc:subject><rdf:Bag><rdf:li>boat</rdf:li><rdf:li>Zürich</rdf:li></rdf:Bag></dc:subject>",
    'xmp:Rating="4" photoshop:DateCreated="1998-07-04T12:00"',
)


def properties(data, *names):
    image = decode(data, properties=True)
    add_measures([image])
    found = image.properties
    return tuple(found[name] for name in names) if names else found


def camera_exif(**main):
    tags = Image.Exif()
    tags.update({Base.Make: "NIKON CORPORATION", Base.Model: "NIKON D90 \0\0"})
    tags.update({Base[name]: value for name, value in main.items()})
    tags[IFD.Exif] = {
        Base.DateTimeOriginal: "2021:03:04 05:06:07",
        Base.SubsecTimeOriginal: "25 ",
        Base.OffsetTimeOriginal: "-03:00",
        Base.LensModel: "50mm f/1.8",
    }
    tags[IFD.GPSInfo] = {
        GPS.GPSLatitudeRef: "S",
        GPS.GPSLatitude: (22.0, 30.0, 36.0),
        GPS.GPSLongitudeRef: "W",
        GPS.GPSLongitude: (43.0, 15.0, 0.0),
    }
    return tags.tobytes()


def with_iptc(jpeg, *records):
    body = b"".join(struct.pack(">3BH", 0x1C, *tag, len(text)) + text for tag, text in records)
    block = b"Photoshop 3.0\x008BIM\4\4\0\0" + struct.pack(">I", len(body)) + body
    return jpeg[:2] + b"\xff\xed" + struct.pack(">H", len(block) + 2) + block + jpeg[2:]


def tiff(*pages, **options):
    file = io.BytesIO()
    with tifffile.TiffWriter(file, bigtiff=options.pop("bigtiff", False)) as writer:
        for values, subfile_type in pages:
            writer.write(values, subfiletype=subfile_type, **options)
    return file.getvalue()


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "AVIF", "TIFF", "GIF", "BMP"])
def test_a_bare_image_has_every_property_and_no_metadata(kind):
    found = properties(saved(SCENE, kind))
    assert found.keys() == PROPERTIES.keys()
    assert [found[name] for name in ("frames", "bands", "bit_depth", "alpha")] == [1, 3, 8, False]
    assert [found[name] for name in EMBEDDED] == [None] * len(EMBEDDED)


@pytest.mark.parametrize("kind", ["GIF", "PNG", "WEBP", "AVIF", "TIFF", "MPO"])
def test_frames_and_pages_are_counted(kind):
    others = [Image.fromarray(255 - SCENE), Image.fromarray(SCENE // 2)]
    data = saved(SCENE, kind, save_all=True, append_images=others)
    assert properties(data, "frames") == (3,)


def test_overviews_and_gain_maps_are_not_frames():
    assert properties(tiff((SCENE, 0), (SCENE[::2, ::2], 1), (SCENE, 0)), "frames") == (2,)
    gain_map = Image.fromarray(SCENE[::2, ::2, 0])
    data = saved(SCENE, "MPO", save_all=True, append_images=[gain_map])
    assert properties(data, "frames") == (1,)
    assert properties(data[: data.rindex(b"\xff\xd8\xff")], "frames") == (1,)


def test_bands_depth_and_alpha():
    opaque = np.dstack([SCENE, np.full(SCENE.shape[:2], 255, np.uint8)])
    five = np.dstack([SCENE, SCENE[..., :2]]).astype(np.uint16)
    palette = Image.fromarray(SCENE).quantize(4)
    for data, expected in (
        (saved(SCENE[..., 0], "JPEG"), (1, 8, False)),
        (saved(Image.fromarray(SCENE).convert("CMYK"), "JPEG"), (4, 8, False)),
        (saved(SCENE[..., 0] > 99, "PNG"), (1, 1, False)),
        (saved(SCENE[..., 0].astype(np.uint16) * 257, "PPM"), (1, 16, False)),
        (saved(opaque, "PNG"), (3, 8, False)),
        (saved(np.dstack([SCENE, SCENE[..., 0]]), "TIFF"), (3, 8, True)),
        (saved(palette, "PNG", transparency=0), (3, 8, True)),
        (deep_png(SCENE.astype(np.uint16) * 257), (3, 16, False)),
        (deep_png(SCENE[..., :2].astype(np.uint16) * 257), (1, 16, True)),
        (tiff((five, 0), photometric="minisblack", planarconfig="contig"), (5, 16, False)),
        (tiff((SCENE[..., 0].astype(np.float32), 0), bigtiff=True), (1, 32, False)),
    ):
        assert properties(data, "bands", "bit_depth", "alpha") == expected


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "AVIF", "TIFF"])
def test_exif(kind):
    found = properties(saved(SCENE, kind, exif=camera_exif()), *EMBEDDED[:5])
    assert found == (
        "2021-03-04T05:06:07.25-03:00",
        "NIKON D90",
        "50mm f/1.8",
        pytest.approx(-22.51),
        -43.25,
    )


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "AVIF", "TIFF"])
def test_xmp(kind):
    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", EDITED.decode())
    data = saved(SCENE, kind, xmp=EDITED, pnginfo=text, tiffinfo={700: EDITED})
    found = properties(data, "captured", "rating", "title", "keywords")
    assert found == ("1998-07-04T12:00:00", 4, "Harbour", ["boat", "Zürich"])
    assert decode(data).captured == "1998-07-04T12:00:00"


@pytest.mark.parametrize(("declared", "encoding"), [(b"\x1b%G", "utf-8"), (b"", "cp1252")])
def test_iptc(declared, encoding):
    records = [((1, 90), declared), ((2, 5), "Café".encode(encoding))]
    records += [((2, 25), b"a"), ((2, 25), b"b"), ((2, 55), b"19980704"), ((2, 60), b"120000+0200")]
    found = properties(with_iptc(saved(SCENE, "JPEG"), *records), "title", "keywords", "captured")
    assert found == ("Café", ["a", "b"], "1998-07-04T12:00:00+02:00")


def test_the_camera_decides_the_date_and_the_editor_the_rating():
    windows = camera_exif(Rating=2, XPKeywords="sea; boat\0".encode("utf-16-le"))
    data = with_iptc(saved(SCENE, "JPEG", exif=windows, xmp=EDITED), ((2, 5), b"Stale"))
    assert properties(data, "captured", "rating", "title", "keywords") == (
        "2021-03-04T05:06:07.25-03:00",
        4,
        "Harbour",
        ["boat", "Zürich", "sea"],
    )


def test_a_scan_is_dated_by_its_photo_not_by_the_scanner():
    tags = Image.Exif()
    tags[IFD.Exif] = {Base.DateTimeDigitized: "2020:01:01 00:00:00"}
    assert decode(saved(SCENE, "JPEG", exif=tags)).captured == "2020-01-01T00:00:00"
    assert decode(saved(SCENE, "JPEG", exif=tags, xmp=EDITED)).captured == "1998-07-04T12:00:00"


def test_placeholders_are_not_values():
    tags = Image.Exif()
    tags[Base.Make] = "   "
    tags[IFD.GPSInfo] = {GPS.GPSLatitude: (0.0, 0.0, 0.0), GPS.GPSLongitude: (0.0, 0.0, 0.0)}
    data = saved(SCENE, "JPEG", exif=tags, xmp=xmp("", 'xmp:Rating="0"'))
    assert properties(data, "camera", "latitude", "rating") == (None, None, None)


def test_what_a_damaged_block_may_have_held_is_unreadable():
    found = properties(saved(SCENE, "JPEG", exif=camera_exif(), xmp=EDITED[:-30]))
    assert found["camera"] == "NIKON D90"
    assert PROPERTIES.keys() - found.keys() == {"rating", "title", "keywords"}


def test_raw_files_are_dated_by_libraw():
    pytest.importorskip("rawpy")
    # Only LibRaw takes the first directory's DateTime for the date of the shot.
    data = dng(SCENE, SCENE, tags={34665: None, 306: "2001:02:03 04:05:06"})
    assert properties(data, "captured", "camera") == ("2001-02-03T04:05:06", "Test Camera")
    assert properties(dng(SCENE, SCENE, tags={34665: None}), "captured") == (None,)


def test_the_boxes_of_a_cr3_file():
    raw = pytest.importorskip("mngs_core.images.readers.raw")

    def directory(tags):
        block = Image.Exif()
        block.update(tags)
        return block.tobytes()[6:]

    main = box(b"CMT1", directory({Base.Make: "Canon", Base.Model: "Canon EOS R5"}))
    photo = box(b"CMT2", directory({Base.DateTimeOriginal: "2021:03:04 05:06:07"}))
    canon = box(b"uuid", bytes.fromhex("85c0b687820f11e08111f4ce462b6a48") + main + photo)
    packet = box(
        b"uuid", bytes.fromhex("be7acfcb97a942e89c71999491e3afac") + xmp("", 'xmp:Rating="3"')
    )
    found = raw._metadata(box(b"ftyp", b"crx ") + box(b"moov", canon) + packet, None, {})
    values = [found.require(name) for name in ("camera", "captured", "rating", "latitude")]
    assert values == ["Canon EOS R5", "2021-03-04T05:06:07", 3, None]


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("1998", "1998-01-01T00:00:00"),
        ("1998-07-04", "1998-07-04T00:00:00"),
        ("1998-07-04T12:30Z", "1998-07-04T12:30:00+00:00"),
        ("1998-07-04T12:30:05.120+05:30", "1998-07-04T12:30:05.120+05:30"),
        ("1998-07-04T12:30:05.000", "1998-07-04T12:30:05"),
        ("1998: 7: 4  2:03:05", "1998-07-04T02:03:05"),
        ("1998/07/04 12:30:05", "1998-07-04T12:30:05"),
        ("1998-02-30", None),
        ("yesterday", None),
    ],
)
def test_dates(written, expected):
    assert iso_date(written) == expected


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_sidecar(encoding):
    nested = '<xmp:Pantry><rdf:Description xmp:Rating="1" dc:title="Another"/></xmp:Pantry>'
    fields = 'exif:GPSLatitude="48,51.6N" exif:GPSLongitude="2,21,0W" xmp:Rating="-1"'
    found = read_xmp(xmp(nested, fields).decode().encode(encoding))
    assert found == {"latitude": pytest.approx(48.86), "longitude": -2.35, "rating": -1}


def test_xmp_that_expands_without_end_is_refused():
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))
    with pytest.raises(ImageError, match="damaged XMP"):
        read_xmp(f'<!DOCTYPE x [<!ENTITY e0 "x">{entities}]><x>&e12;</x>'.encode())
