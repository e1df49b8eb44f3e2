"""Opening a file with Pillow, and the steps that all of its formats share."""

import importlib
import io
from dataclasses import replace

import numpy as np
from PIL import Image, ImageFile, ImageMode

from mngs_core.images import color
from mngs_core.images.frame import Frame, Needed, check_size
from mngs_core.images.metadata import Metadata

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
    "JPEG2000": ("PIL.Jpeg2KImagePlugin", "Jpeg2KImageFile"),
    "PSD": ("PIL.PsdImagePlugin", "PsdImageFile"),
    "PNM": ("PIL.PpmImagePlugin", "PpmImageFile"),
    "TGA": ("PIL.TgaImagePlugin", "TgaImageFile"),
    "ICO": ("PIL.IcoImagePlugin", "IcoImageFile"),
    "HEIC": ("pillow_heif.as_plugin", "HeifImageFile"),
}


def open_image(data: bytes, kind: str) -> ImageFile.ImageFile:
    module, name = _CLASSES[kind]
    image: ImageFile.ImageFile = getattr(importlib.import_module(module), name)(io.BytesIO(data))
    check_size(*image.size)
    return image


def load_frame(data: bytes, kind: str, needed: Needed) -> Frame:
    """Decode the first frame, at a reduced scale where the format has one."""
    image = open_image(data, kind)
    stored_size = image.size
    reduced = image.draft(None, needed(stored_size))
    image.decodermaxblock = max(image.decodermaxblock, len(data))  # in one piece: fewer copies
    image.load()
    return replace(
        from_image(image, kind),
        stored_size=stored_size,
        box=reduced and reduced[1],
        count_frames=lambda: getattr(open_image(data, kind), "n_frames", 1),
    )


def from_image(image: Image.Image, kind: str) -> Frame:
    """Return the frame of a loaded image, with the metadata that Pillow found."""
    info, mode = image.info, ImageMode.getmode(image.mode)
    has_iptc = isinstance(image, ImageFile.ImageFile) and "photoshop" in info
    metadata = Metadata(info.get("exif"), info.get("xmp"), image if has_iptc else None)  # type: ignore[arg-type]
    has_alpha = image.mode in ("LA", "La", "RGBA", "RGBa", "RGBX")
    return Frame(
        image,
        image.size,
        kind,
        metadata,
        bands=3 if image.mode in ("P", "PA") else len(mode.bands) - has_alpha,
        bit_depth=1 if image.mode == "1" else 8 * np.dtype(mode.typestr).itemsize,
        orientation=metadata.orientation,
        profile=info.get("icc_profile"),
    )


def raw_mode(image: ImageFile.ImageFile) -> str:
    """Pillow's name for the order of bytes in the file, such as "RGB;16B"."""
    arguments = image.tile[0].args
    return str(arguments[0] if isinstance(arguments, tuple) else arguments)


def with_low_bytes(image: Image.Image, layout: str, data: bytes) -> Image.Image:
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
    again = open_image(data, str(image.format))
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
