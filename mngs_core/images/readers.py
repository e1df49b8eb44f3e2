"""Opening each format with Pillow, around the faults that it has with some of them."""

import importlib
import io
import struct
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from PIL import Image, ImageFile

from mngs_core.errors import ImageError
from mngs_core.images import color
from mngs_core.images.formats import format_of, require_extra
from mngs_core.images.frame import Frame, check_size, read_exif

Needed = Callable[[tuple[int, int]], tuple[int, int]]
"""From an image's stored size to the smallest size at which it may be decoded."""

# `Image.open` would import five plug-ins, try formats that are not listed, and apply Pillow's
# own pixel limit.
_CLASSES = {
    "JPEG": ("PIL.JpegImagePlugin", "JpegImageFile"),
    "PNG": ("PIL.PngImagePlugin", "PngImageFile"),
    "WEBP": ("PIL.WebPImagePlugin", "WebPImageFile"),
    "AVIF": ("PIL.AvifImagePlugin", "AvifImageFile"),
    "TIFF": ("PIL.TiffImagePlugin", "TiffImageFile"),
    "GIF": ("PIL.GifImagePlugin", "GifImageFile"),
    "BMP": ("PIL.BmpImagePlugin", "BmpImageFile"),
    "HEIC": ("pillow_heif.as_plugin", "HeifImageFile"),
}
_PNG_GREY_STEPS = {"L;2": 85, "L;4": 17}
_SAME_SHAPE = 1.02


def read(data: bytes, kind: str, needed: Needed) -> Frame:
    """The first frame of a file whose signature announced `kind`."""
    if kind == "TIFF":
        from mngs_core.images import tiff

        if not tiff.is_camera_raw(data):
            return _read_tiff(data)
        kind = "RAW"
    require_extra(kind)
    if kind == "RAW":
        return _read_raw(data, needed)
    if kind == "PNG":
        return _read_png(data)
    image = _open(data, kind)
    stored_size = image.size
    if kind == "AVIF" and 2 * image.width * image.height > (Image.MAX_IMAGE_PIXELS or np.inf):
        raise Image.DecompressionBombError  # its decoder would report this as damage
    reduced = image.draft(None, needed(stored_size))
    image.decodermaxblock = max(image.decodermaxblock, len(data))  # in one piece: fewer copies
    image.load()
    frame = replace(from_image(image, kind), stored_size=stored_size, box=reduced and reduced[1])
    if kind == "AVIF":
        from mngs_core.images.avif import crop_box

        if box := crop_box(data, stored_size):
            cropped = Image.new(image.mode, (box[2] - box[0], box[3] - box[1]))
            cropped.paste(image, (-box[0], -box[1]))
            return replace(frame, image=cropped, stored_size=cropped.size)
    return frame


def from_image(image: Image.Image, kind: str) -> Frame:
    """The frame of a loaded image, with the metadata that Pillow found."""
    orientation, captured = read_exif(image.info.get("exif"))
    return Frame(image, image.size, kind, orientation, captured, image.info.get("icc_profile"))


def _open(data: bytes, kind: str) -> ImageFile.ImageFile:
    module, name = _CLASSES[kind]
    image: ImageFile.ImageFile = getattr(importlib.import_module(module), name)(io.BytesIO(data))
    check_size(*image.size)
    return image


def _read_png(data: bytes) -> Frame:
    try:
        return _load_png(data)
    except ValueError:
        # Pillow refuses a megabyte of compressed text, which editors' histories do reach.
        return _load_png(_without_text(data))


def _load_png(data: bytes) -> Frame:
    image = _open(data, "PNG")
    layout = _layout(image)
    image.load()
    if layout in _PNG_GREY_STEPS and "transparency" in image.info:
        # Pillow scales these pixels to 8 bits, but not their transparent colour.
        step = _PNG_GREY_STEPS[layout]
        if image.info["transparency"] * step <= 255:
            image.info["transparency"] *= step
    return replace(from_image(image, "PNG"), image=_with_low_bytes(image, layout, data))


def _without_text(png: bytes) -> bytes:
    kept, start = [png[:8]], 8
    while start + 8 <= len(png):
        length, name = struct.unpack_from(">I4s", png, start)
        if name not in (b"zTXt", b"iTXt", b"tEXt"):
            kept.append(png[start : start + length + 12])
        start += length + 12
    return b"".join(kept)


def _read_tiff(data: bytes) -> Frame:
    from PIL import ImageChops

    from mngs_core.images import tiff

    tags = tiff.first_directory(data)
    tiff.check_complete(tags, len(data))
    orientation, captured = read_exif(data)
    try:
        image = None if tiff.pillow_misreads(tags) else _open(data, "TIFF")
    except SyntaxError:
        image = None
    if image is None:
        shown, deep = color.from_array(tiff.read_array(data)), True
    else:
        layout = _layout(image)
        image.load()
        orientation = 1  # for this format alone, Pillow has applied it
        shown, deep = _with_low_bytes(image, layout, data), image.mode.startswith(("I", "F"))
    if deep and tags.get(tiff.PHOTOMETRIC) == tiff.WHITE_IS_ZERO:
        shown = ImageChops.invert(color.resizable(shown))
    return Frame(shown, shown.size, "TIFF", orientation, captured, tags.get(tiff.PROFILE))


def _layout(image: ImageFile.ImageFile) -> str:
    """Pillow's name for the order of bytes in the file, such as "RGB;16B"."""
    arguments = image.tile[0].args
    return str(arguments[0] if isinstance(arguments, tuple) else arguments)


def _with_low_bytes(image: Image.Image, layout: str, data: bytes) -> Image.Image:
    """Pillow keeps the high bytes of 16-bit colour, which for 12-bit data are nearly black.

    Decoding once more with the byte order reversed gives the low bytes.
    """
    bands, _, order = layout.partition(";16")
    if not order or bands not in ("RGB", "RGBA", "RGBX", "LA"):
        return image
    high = np.asarray(image)
    key = image.info.get("transparency")
    if key is None and not color.hides_detail(int(high[..., :3].min()), int(high[..., :3].max())):
        return image
    # Grey with alpha has no reversed layout, but its four bytes can be taken as they lie.
    reverse = "RGBA" if bands == "LA" else f"{bands};16{'L' if order == 'B' else 'B'}"
    again = _open(data, str(image.format))
    again.tile = [
        tile._replace(args=(reverse, *tile.args[1:]) if isinstance(tile.args, tuple) else reverse)
        for tile in again.tile
    ]
    low = np.asarray(again)[..., [1, 1, 1, 3]] if bands == "LA" else np.asarray(again)
    values = high.astype(np.uint16) << 8 | low
    whole = color.from_array(values)
    if key is not None:
        whole.putalpha(Image.fromarray((values != key).any(axis=2)))
    return whole


def _read_raw(data: bytes, needed: Needed) -> Frame:
    import rawpy

    with rawpy.imread(io.BytesIO(data)) as raw:
        sizes = raw.sizes
        check_size(sizes.raw_width, sizes.raw_height)
        try:
            preview = raw.extract_thumb().data
        except (rawpy.LibRawNoThumbnailError, rawpy.LibRawUnsupportedThumbnailError):
            preview = raw.postprocess(half_size=True, use_camera_wb=True, user_flip=0)
    if isinstance(preview, np.ndarray):
        frame = from_image(color.from_array(preview), "RAW")
    elif format_of(preview) == "JPEG":
        frame = read(preview, "JPEG", needed)
    else:
        raise ImageError("the RAW file's preview is damaged")
    # The preview may repeat the file's orientation, lack it, or be turned already.
    by_flip = (1, 2, 4, 3, 5, 8, 6, 7)[sizes.flip & 7]
    orientation = by_flip if frame.orientation == 1 else frame.orientation
    (width, height), full = frame.stored_size, (sizes.width, sizes.height)
    if (width - height) * (full[0] - full[1]) < 0:
        orientation, full = 1, full[::-1]
    scales = full[0] / width, full[1] / height
    if max(scales) > min(scales) * _SAME_SHAPE:  # shot in another shape than the sensor's
        full = round(width * min(scales)), round(height * min(scales))
    return replace(
        frame,
        format="RAW",
        stored_size=full,
        orientation=orientation,
        captured=read_exif(data)[1] or frame.captured,
    )
