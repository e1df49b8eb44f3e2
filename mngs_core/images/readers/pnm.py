"""Netpbm. Pillow decodes deep colour a sample at a time in Python, and drops its low bits."""

from dataclasses import replace

import numpy as np

from mngs_core.images import color
from mngs_core.images.frame import Frame, Needed
from mngs_core.images.readers.pillow import from_image, load_frame, open_image


def read(data: bytes, needed: Needed) -> Frame:
    image = open_image(data, "PNM")
    tile = image.tile[0]
    if tile.codec_name != "ppm":
        frame = load_frame(data, "PNM", needed)
        return replace(frame, bit_depth=16) if image.mode == "I" else frame
    assert isinstance(tile.args, tuple)
    white, shape = tile.args[-1], (image.height, image.width, len(image.getbands()))
    values = np.frombuffer(data, ">u2" if white > 255 else "u1", np.prod(shape), tile.offset)
    shown = color.from_array(values.reshape(shape), white=white)
    return replace(from_image(shown, "PNM"), bit_depth=white.bit_length())
