"""EXIF, which is laid out as TIFF directories."""

import io
from collections.abc import Mapping
from typing import Any

from PIL.ExifTags import GPS, IFD, Base
from PIL.TiffImagePlugin import ImageFileDirectory_v2 as Directory

from mngs_core.images.metadata import values
from mngs_core.images.metadata.values import Values

Tags = Mapping[int, Any]

_DATES = {
    "captured": (Base.DateTimeOriginal, Base.SubsecTimeOriginal, Base.OffsetTimeOriginal),
    "digitized": (Base.DateTimeDigitized, Base.SubsecTimeDigitized, Base.OffsetTimeDigitized),
}


def read_directory(data: bytes, offset: int | None = None, group: int | None = None) -> Directory:
    """Read the directory at `offset` of a TIFF structure; by default its first."""
    # Pillow knows BigTIFF only by its little-endian signature, and no RAW format's signature.
    header = b"II+\0" + data[4:16] if b"+" in data[2:4] else b"II*\0" + data[4:8]
    tags = Directory(header, prefix=data[:2], group=group)
    stream = io.BytesIO(data)
    stream.seek(tags.next if offset is None else offset)
    tags.load(stream)
    return tags


def read_exif(data: bytes, main: Tags) -> Values:
    """Return the values of an EXIF block or a TIFF file whose first directory is `main`."""
    photo, gps = (
        read_directory(data, main[group], group) if main.get(group) else {}
        for group in (IFD.Exif, IFD.GPSInfo)
    )
    return values_of(main, photo, gps)


def read_size(data: bytes, main: Tags) -> tuple[Any, Any]:
    photo = read_directory(data, main[IFD.Exif], IFD.Exif)
    return photo[Base.ExifImageWidth], photo[Base.ExifImageHeight]


def values_of(main: Tags, photo: Tags, gps: Tags) -> Values:
    """Return the values of the three directories that describe a photo."""
    dates = {
        name: values.iso_date(photo.get(date) or main.get(date), photo.get(part), photo.get(zone))
        for name, (date, part, zone) in _DATES.items()
    }
    return values.present(
        **dates,
        camera=values.camera(main.get(Base.Make), main.get(Base.Model)),
        lens=values.text(photo.get(Base.LensModel)),
        rating=values.rating(main.get(Base.Rating)),
        title=values.text(_windows_text(main.get(Base.XPTitle))),
        keywords=values.keywords(_windows_text(main.get(Base.XPKeywords)).split(";")),
        **values.position(
            _degrees(gps.get(GPS.GPSLatitude), gps.get(GPS.GPSLatitudeRef)),
            _degrees(gps.get(GPS.GPSLongitude), gps.get(GPS.GPSLongitudeRef)),
        ),
    )


def as_tuple(value: object) -> tuple[Any, ...]:
    """Pillow gives a tag's single value bare or in a tuple, depending on the tag."""
    return value if isinstance(value, tuple) else (value,)


def _degrees(angle: object, hemisphere: object) -> float | None:
    return values.degrees(as_tuple(angle), as_tuple(hemisphere)[0])


def _windows_text(value: object) -> str:
    return value.decode("utf-16-le", "replace") if isinstance(value, bytes) else ""
