"""Images and files made for the decoder's tests."""

import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image


def scene(width=192, height=144):
    """Smooth colours from black to white, with no symmetry."""
    y, x = np.mgrid[0 : 1 : height * 1j, 0 : 1 : width * 1j]
    values = np.dstack([x, y, (x * y) ** 0.5])
    values[: height // 3, width // 2 :] = (0.9, 0.1, 0.6)
    return np.rint(values * 255).astype(np.uint8)


def saved(image, kind, **options):
    file = io.BytesIO()
    image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    image.save(file, kind, **options)
    return file.getvalue()


def heic(array, **options):
    """An RGB array of 8 bits, or of 16 bits, which are saved as 10."""
    pillow_heif = pytest.importorskip("pillow_heif")
    file, mode = io.BytesIO(), "RGB" if array.dtype == np.uint8 else "RGB;16"
    pillow_heif.from_bytes(mode, array.shape[1::-1], array.tobytes()).save(file, **options)
    return file.getvalue()


def squeezed(image):
    """The plain reference for 8-bit images."""
    image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    return np.asarray(image.convert("RGB").resize((128, 128), Image.Resampling.BICUBIC))


def distance(first, second):
    return np.abs(np.asarray(first, float) - np.asarray(second, float)).mean()


def exif(orientation=1, taken=None, zone=None):
    tags = Image.Exif()
    tags[0x0112] = orientation
    details = {tag: value for tag, value in ((0x9003, taken), (0x9011, zone)) if value}
    if details:
        tags[0x8769] = details
    return tags.tobytes()


def xmp(elements="", attributes=""):
    """An XMP packet with one description."""
    namespaces = {
        "dc": "http://purl.org/dc/elements/1.1/",
        "exif": "http://ns.adobe.com/exif/1.0/",
        "photoshop": "http://ns.adobe.com/photoshop/1.0/",
        "xmp": "http://ns.adobe.com/xap/1.0/",
    }
    declared = " ".join(f'xmlns:{prefix}="{name}"' for prefix, name in namespaces.items())
    return (
        '<?xpacket begin="" id="W5M0MpCehiHzreSzNTczkc9d"?><x:xmpmeta xmlns:x="adobe:ns:meta/">'
        '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        f"<rdf:Description {declared} {attributes}>{elements}</rdf:Description>"
        '</rdf:RDF></x:xmpmeta><?xpacket end="w"?>'
    ).encode()


def stored_as(upright, orientation):
    """What a camera stores under this EXIF orientation."""
    swapped = upright.swapaxes(0, 1)
    return np.ascontiguousarray(
        (
            upright,
            upright[:, ::-1],
            upright[::-1, ::-1],
            upright[::-1],
            swapped,
            swapped[::-1],
            swapped[::-1, ::-1],
            swapped[:, ::-1],
        )[orientation - 1]
    )


def box(name, body):
    return struct.pack(">I4s", len(body) + 8, name) + body


def png(width, height, depth, color_type, rows, **chunks):
    """A PNG of any kind; Pillow writes only some."""
    header = struct.pack(">IIBBBBB", width, height, depth, color_type, 0, 0, 0)
    pixels = zlib.compress(b"".join(b"\0" + row for row in rows), 1)
    parts = {"IHDR": header, **chunks, "IDAT": pixels, "IEND": b""}
    named = [name.encode() + body for name, body in parts.items()]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(part) - 4) + part + struct.pack(">I", zlib.crc32(part))
        for part in named
    )


def deep_png(values, **chunks):
    height, width, bands = np.atleast_3d(values).shape
    rows = [row.astype(">u2").tobytes() for row in values]
    return png(width, height, 16, {1: 0, 2: 4, 3: 2, 4: 6}[bands], rows, **chunks)


def dng(image, preview, orientation=1, *, versioned=True, tags=None):
    """A Bayer mosaic of `image` under a preview: JPEG bytes, an RGB array, or None."""
    file = bytearray(b"II*\0\0\0\0\0")

    def append(data):
        file.extend(b"\0" * (len(file) % 2) + data)
        return len(file) - len(data)

    def directory(tags):
        entries = b""
        for tag, value in sorted(tags.items()):
            if isinstance(value, str):
                kind, count, data = 2, len(value) + 1, value.encode() + b"\0"
            elif isinstance(value, bytes):
                kind, count, data = 1, len(value), value
            elif isinstance(value, tuple):
                kind, count, data = 3, len(value), struct.pack(f"<{len(value)}H", *value)
            else:
                kind, count, data = 4, 1, struct.pack("<I", value)
            data = data if len(data) <= 4 else struct.pack("<I", append(data))
            entries += struct.pack("<HHI4s", tag, kind, count, data)
        return append(struct.pack("<H", len(tags)) + entries + b"\0\0\0\0")

    def page(width, height, data):
        return {256: width, 257: height, 273: append(data), 278: height, 279: len(data)}

    mosaic = image[..., 1].astype("<u2")
    mosaic[::2, ::2], mosaic[1::2, 1::2] = image[::2, ::2, 0], image[1::2, 1::2, 2]
    first = page(*mosaic.shape[::-1], (mosaic * 257).astype("<u2").tobytes())
    first |= {254: 0, 258: (16,), 259: (1,), 262: (32803,), 277: (1,)}
    first |= {33421: (2, 2), 33422: bytes([0, 1, 1, 2])}
    if preview is not None:
        child = directory(first)
        if isinstance(preview, bytes):
            first = page(*Image.open(io.BytesIO(preview)).size, preview) | {259: (7,), 262: (6,)}
        else:
            first = page(*preview.shape[1::-1], preview.tobytes()) | {259: (1,), 262: (2,)}
        first |= {254: 1, 258: (8, 8, 8), 277: (3,), 330: child}
    first |= {271: "Test", 272: "Camera", 274: (orientation,)}
    first[34665] = directory({0x9003: "2020:05:06 07:08:09"})
    if versioned:
        first[50706] = bytes([1, 4, 0, 0])
    first = {tag: value for tag, value in (first | (tags or {})).items() if value is not None}
    file[4:8] = struct.pack("<I", directory(first))
    return bytes(file)
