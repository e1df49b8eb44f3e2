"""Whatever a copy holds besides its pixels counts as a loss, unless an encoder wrote it."""

import io
import struct

import numpy as np
import pytest
import tifffile
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

from mngs_core.curation.duplicates.proof.annotations import lacking
from mngs_core.curation.duplicates.proof.source_image import SourceImage

IMAGE = Image.new("RGB", (16, 16), "teal")
POSITION = {1: "N", 2: (48.0, 1.0, 2.0), 3: "E", 4: (2.0, 3.0, 4.0)}
PATH = b"8BIM" + struct.pack(">HHI", 2000, 0, 26) + bytes(range(26))


def saved(kind="JPEG", tags=None, **options):
    (exif := Image.Exif()).update(tags or {})
    IMAGE.save(file := io.BytesIO(), kind, **options, **({"exif": exif} if tags else {}))
    return file.getvalue()


def with_segment(data, marker, body):
    return data[:2] + struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body + data[2:]


def masked():
    with tifffile.TiffWriter(file := io.BytesIO()) as tiff:
        tiff.write(np.asarray(IMAGE), metadata=None)
        tiff.write(np.eye(16, dtype=bool), subfiletype=4, photometric=4, metadata=None)
    return file.getvalue()


def loss(kept, copy):
    return lacking(SourceImage(kept).annotations, SourceImage(copy).annotations)


@pytest.mark.parametrize(
    ("words", "make"),
    [
        ("GPS data", lambda: saved(tags={IFD.GPSInfo: POSITION | {GPS.GPSAltitude: 412.0}})),
        ("a date", lambda: saved(tags={Base.DateTime: "1998:07:04 12:00:00"})),
        ("EXIF or TIFF tags", lambda: saved(tags={IFD.Exif: {Base.FocalLength: 50.0}})),
        ("EXIF or TIFF tags", lambda: saved(tags={IFD.Exif: {Base.MakerNote: b"Canon"}})),
        ("EXIF or TIFF tags", lambda: saved("TIFF", tiffinfo={34682: "PixelWidth=1e-9"})),
        ("EXIF or TIFF tags", lambda: saved("TIFF", tiffinfo={33550: (30.0, 30.0, 0.0)})),
        ("a scale", lambda: saved("TIFF", dpi=(5080, 5080))),
        ("a caption or other text", lambda: with_segment(saved(comment="Lavc58"), 0xFE, b"May")),
        ("embedded data", lambda: with_segment(saved(), 0xED, b"Photoshop 3.0\0" + PATH)),
        ("embedded data", lambda: saved("TIFF", tiffinfo={Base.ImageResources: PATH})),
        ("embedded data", masked),
    ],
)
def test_what_only_the_copy_holds_is_a_loss(words, make):
    kept = saved(tags={IFD.GPSInfo: POSITION})
    assert loss(kept, make()) == f"it has {words} that the kept file lacks"
    assert loss(make(), make()) is None


def test_how_a_copy_is_stored_and_when_it_was_exported_is_no_loss():
    shot = {Base.DateTimeOriginal: "2024:05:06 07:08:09", Base.FocalLength: 4.15}
    exported = {
        Base.DateTime: "2025:01:01 00:00:00",
        IFD.Exif: shot | {Base.ExifVersion: b"0232", Base.ColorSpace: 1, Base.ExifImageWidth: 16},
    }
    for copy in (saved(tags=exported, dpi=(300, 300)), saved("TIFF", compression="tiff_lzw")):
        assert loss(saved(tags={IFD.Exif: shot}), copy) is None
