"""JPEG XL, through the libjxl in imagecodecs. Pillow's plug-in for it is under the GPL."""

from contextlib import suppress
from dataclasses import replace

import imagecodecs

from mngs_core.errors import ImageError
from mngs_core.images import color
from mngs_core.images.cicp import choose_profile
from mngs_core.images.frame import Frame, Needed, check_size
from mngs_core.images.metadata import MAX_BLOCK_BYTES, Metadata
from mngs_core.images.readers import jpeg
from mngs_core.images.readers.boxes import read_boxes
from mngs_core.images.readers.jxl_header import read_header
from mngs_core.images.readers.pillow import from_image

_BARE_CODESTREAM = b"\xff\x0a"


def read(data: bytes, needed: Needed) -> Frame:
    boxes = (
        [(b"jxlc", memoryview(data))]
        if data.startswith(_BARE_CODESTREAM)
        else list(read_boxes(data))
    )
    # A codestream in pieces has their number before each. The header may span the first few.
    pieces = [body[4 * (name == b"jxlp") :] for name, body in boxes if name in (b"jxlc", b"jxlp")]
    header = read_header(b"".join(pieces))
    check_size(*header.size)
    if any(name == b"jbrd" for name, _ in boxes):
        # A repacked JPEG is restored, which keeps its ICC profile and allows a reduced scale.
        restored = bytes(imagecodecs.jpegxl_decode_jpeg(data, numthreads=1))
        return replace(jpeg.read(restored, needed), format="JXL")
    values = imagecodecs.jpegxl_decode(data, index=0, numthreads=1)
    white = 1 if values.dtype.kind == "f" else 2**header.bit_depth - 1

    def count_frames() -> int:
        if header.is_animated:
            raise ImageError("an animation's frames are counted only by decoding all of them")
        return 1

    return replace(
        from_image(color.from_array(values, white=white), "JXL"),
        metadata=_metadata(boxes),
        bit_depth=header.bit_depth,
        profile=choose_profile(None, header.cicp),
        count_frames=count_frames,
    )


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
