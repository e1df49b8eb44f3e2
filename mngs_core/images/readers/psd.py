"""Photoshop documents, by the flattened image that is saved with their layers."""

from dataclasses import replace

import numpy as np
from PIL import Image, ImageFile

from mngs_core.errors import ImageError
from mngs_core.images import color
from mngs_core.images.cicp import LINEAR, SRGB_PRIMARIES, Cicp
from mngs_core.images.frame import Frame, Needed
from mngs_core.images.metadata import Metadata
from mngs_core.images.readers.pillow import from_image, open_image

_DEPTH = slice(22, 24)
_EXIF, _XMP = 1058, 1060
_SAMPLE_TYPES = {16: ">u2", 32: ">f4"}


def read(data: bytes, needed: Needed) -> Frame:
    # Pillow refuses deep files, though all but their samples is laid out as in 8-bit ones.
    depth = int.from_bytes(data[_DEPTH])
    is_deep = depth in _SAMPLE_TYPES
    opened = open_image(
        data[: _DEPTH.start] + b"\0\x08" + data[_DEPTH.stop :] if is_deep else data, "PSD"
    )
    image: Image.Image = opened
    if not opened.tile:
        raise ImageError("the PSD file's flattened image is missing, or compressed with ZIP")
    if is_deep:
        image = _read_deep(data, depth, opened)
    image.load()
    resources = {id: body for id, _, body in opened.resources}  # type: ignore[attr-defined]
    # The flattened image lies on white already, and a fourth channel may be a saved selection.
    return replace(
        from_image(image.convert("RGB") if image.mode == "RGBA" else image, "PSD"),
        metadata=Metadata(resources.get(_EXIF), resources.get(_XMP)),
        bit_depth=depth,
        profile=Cicp(SRGB_PRIMARIES, LINEAR) if depth == 32 else opened.info.get("icc_profile"),
    )


def _read_deep(data: bytes, depth: int, opened: ImageFile.ImageFile) -> Image.Image:
    from imagecodecs import packbits_decode

    mode, tile = opened.mode.replace("RGBA", "RGB"), opened.tile[0]
    if mode not in ("L", "RGB", "CMYK"):
        raise ImageError(f"a PSD file of {depth} bits must be grey, RGB or CMYK")
    samples = data[tile.offset :]
    samples = bytes(packbits_decode(samples)) if tile.codec_name == "packbits" else samples
    shape = len(mode), opened.height, opened.width
    planes = np.frombuffer(samples, _SAMPLE_TYPES[depth], np.prod(shape)).reshape(shape)
    white = 1 if depth == 32 else 2**depth - 1
    # Ink is stored inverted.
    bands = [
        color.from_array(white - one if mode == "CMYK" else one, white=white) for one in planes
    ]
    return Image.merge(mode, bands)
