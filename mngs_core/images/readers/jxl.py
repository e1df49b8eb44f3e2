"""JPEG XL, through the libjxl in imagecodecs. Pillow's plug-in for it is under the GPL."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import imagecodecs
import numpy as np

from mngs_core.images import color
from mngs_core.images.cicp import SRGB_PRIMARIES, Cicp, choose_profile
from mngs_core.images.frame import Frame, Needed, check_size
from mngs_core.images.metadata import MAX_BLOCK_BYTES, Metadata
from mngs_core.images.readers import jpeg
from mngs_core.images.readers.boxes import read_boxes
from mngs_core.images.readers.pillow import from_image

_BARE_CODESTREAM = b"\xff\x0a"
_ALPHA = imagecodecs.JPEGXL.CHANNEL.ALPHA
_P3, _DISPLAY_P3 = 11, 12  # JPEG XL codes the white point apart, so it has one number for both


def read(data: bytes, needed: Needed) -> Frame:
    header: Any = imagecodecs.jpegxl_info(data)
    height, width = header["shape"][header["frames"] > 1 :][:2]
    check_size(width, height)
    boxes = [] if data.startswith(_BARE_CODESTREAM) else list(read_boxes(data))
    if any(name == b"jbrd" for name, _ in boxes):
        # A repacked JPEG is restored, which allows a reduced scale.
        restored = bytes(imagecodecs.jpegxl_decode_jpeg(data, numthreads=1))
        return replace(jpeg.read(restored, needed), format="JXL")
    values = np.atleast_3d(imagecodecs.jpegxl_decode(data, index=0, numthreads=1))
    white = 1 if values.dtype.kind == "f" else 2 ** header["bitspersample"] - 1
    # Depth maps and masks count as bands, but are not shown.
    extras = header["extrachannels"]
    colors = values.shape[2] - len(extras)
    alpha = [colors + extras.index(_ALPHA)] if _ALPHA in extras else []
    shown = values[..., [*range(colors), *alpha]] if len(extras) > len(alpha) else values
    return replace(
        from_image(color.from_array(shown, white=white), "JXL"),
        metadata=_metadata(boxes),
        bands=values.shape[2] - len(alpha),
        bit_depth=header["bitspersample"],
        profile=_profile(header),
        count_frames=lambda: header["frames"],
    )


def _profile(header: dict[str, Any]) -> bytes | Cicp | None:
    if header["transfer"] is None:
        return header["iccprofile"]
    primaries = header["primaries"] or SRGB_PRIMARIES
    cicp = Cicp(_DISPLAY_P3 if primaries == _P3 else int(primaries), int(header["transfer"]))
    return choose_profile(None, cicp)


def _metadata(boxes: list[tuple[bytes, memoryview]]) -> Metadata:
    blocks = {name: bytes(body) for name, body in boxes if name in (b"Exif", b"xml ")}
    packed = {bytes(body[:4]): bytes(body[4:]) for name, body in boxes if name == b"brob"}
    wanted = packed.keys() & {b"Exif", b"xml "}
    for name in wanted:
        with suppress(imagecodecs.BrotliError):
            blocks[name] = bytes(imagecodecs.brotli_decode(packed[name], out=MAX_BLOCK_BYTES))
    exif = blocks.get(b"Exif", b"")
    start = 4 + int.from_bytes(exif[:4])
    return Metadata(exif[start:], blocks.get(b"xml "), incomplete=not wanted <= blocks.keys())
