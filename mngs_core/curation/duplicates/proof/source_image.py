"""A source file, decoded at full size, with what is known of how it was compressed."""

import io
from collections.abc import Iterator
from enum import Enum
from functools import cached_property
from typing import Any

import numpy as np
import xxhash
from PIL import Image, ImageChops, ImageSequence, JpegImagePlugin

from mngs_core.curation.duplicates import thresholds as t
from mngs_core.curation.duplicates.proof.annotations import (
    END_OF_JPEG,
    Annotations,
    read_annotations,
)
from mngs_core.errors import ImageError
from mngs_core.images import color
from mngs_core.images.decode import read_frame
from mngs_core.images.frame import check_size
from mngs_core.images.readers.pillow import open_image

# Other formats, such as RAW and PSD, hold more than the pixels that are read from them.
_UNDERSTOOD = ("JPEG", "PNG", "WEBP", "AVIF", "HEIC", "TIFF", "GIF", "BMP")
_TIFF_JPEG = ("jpeg", "tiff_jpeg")
_TIFF_BITS = 258
_HALVED_CHROMA = 2  # Pillow's number for 4:2:0
_TO_YCBCR = (
    *(0.299, 0.587, 0.114, 0),
    *(-0.168736, -0.331264, 0.5, 128),
    *(0.5, -0.418688, -0.081312, 128),
)


class Codec(Enum):
    LOSSLESS = "lossless"
    JPEG = "JPEG"
    PALETTE = "palette"
    OTHER = "lossy, in a way that cannot be simulated"


class SourceImage:
    """Pixels are as stored: before orientation, and before any colour profile."""

    def __init__(self, data: bytes) -> None:
        self.data, self.frame = data, read_frame(data)
        self.size = self.frame.image.size
        self.area = self.size[0] * self.size[1]

    @cached_property
    def pixels(self) -> Image.Image:
        """The first frame as opaque 8-bit RGB."""
        return color.to_srgb(color.resizable(self.frame.image), None)

    @cached_property
    def alpha(self) -> Image.Image | None:
        """The opacity, unless every pixel is opaque."""
        if not self.frame.image.has_transparency_data:
            return None
        alpha = color.resizable(self.frame.image).split()[-1]
        return None if alpha.getextrema() == (255, 255) else alpha

    @cached_property
    def annotations(self) -> Annotations | None:
        return read_annotations(self.data, self.frame)

    @cached_property
    def frames(self) -> int:
        return self.frame.count_frames()

    @property
    def is_understood(self) -> bool:
        """Whether the file holds no image data but those that are compared."""
        return self.frame.format in _UNDERSTOOD

    @property
    def has_hidden_planes(self) -> bool:
        """Whether it has frames or bands that `pixels` does not show."""
        shown = 4 if self.is_cmyk else 3
        return self.frames > 1 or self.frame.bands not in (1, shown)

    @property
    def is_cmyk(self) -> bool:
        return self.frame.image.mode == "CMYK"

    @property
    def is_deep(self) -> bool:
        return self.frame.bit_depth > 8

    @cached_property
    def codec(self) -> Codec:
        kind, image = self.frame.format, self.frame.image
        if kind == "JPEG" and not self.is_cmyk:
            return Codec.JPEG
        if image.mode == "P" and len(image.getcolors() or ()) >= t.LEAST_PALETTE_COLOURS:
            return Codec.PALETTE
        if kind == "WEBP":
            return Codec.OTHER if _is_lossy_webp(self.data) else Codec.LOSSLESS
        lossless = kind in ("PNG", "BMP", "GIF", "TIFF")
        is_jpeg_inside = image.info.get("compression") in _TIFF_JPEG
        return Codec.LOSSLESS if lossless and not is_jpeg_inside else Codec.OTHER

    @cached_property
    def noise(self) -> float:
        """The greatest residual that its compression can cause in a block, in grey levels."""
        if self.codec is Codec.JPEG:
            return t.NOISE_A_JPEG_STEP * float(np.mean(self._jpeg.quantization[0]))
        return 0.0 if self.codec is Codec.LOSSLESS else t.NOISE_OF_OTHER_CODECS

    @cached_property
    def planes(self) -> np.ndarray:
        """The first frame as uint8 (height, width, 3) YCbCr. A JPEG may lack its end marker."""
        return (
            _jpeg_planes(self.data + END_OF_JPEG)
            if self.codec is Codec.JPEG
            else to_planes(self.pixels)
        )

    def compress(self, image: Image.Image) -> np.ndarray:
        """Return the `planes` of an RGB image compressed like this file, as far as is known."""
        if self.codec is Codec.JPEG:
            own = self._jpeg
            options = {
                "qtables": own.quantization,
                "subsampling": JpegImagePlugin.get_sampling(own),
            }
            planes = _jpeg_planes(to_jpeg(image.convert(own.mode), **options))
            # The loss of colour is an edit, which a grey JPEG does not explain.
            if own.mode == "L":
                planes = np.dstack([planes[..., 0], to_planes(image)[..., 1:]])
                planes.flags.writeable = False  # as the others are, so that one kernel serves all
            return planes
        if self.codec is Codec.PALETTE:
            mapped = image.quantize(palette=self.frame.image, dither=Image.Dither.NONE).convert(
                "RGB"
            )
            # A palette is made for its image, so it has something near each true colour.
            is_near = (
                np.asarray(ImageChops.difference(mapped, image)).max(axis=2) <= t.PALETTE_ERROR
            )
            image = Image.composite(mapped, image, Image.fromarray(is_near))
        return to_planes(image)

    @cached_property
    def samples_digest(self) -> bytes | None:
        """A hash of every frame and band at its full depth, or None if they cannot all be read."""
        digest = xxhash.xxh3_128()
        try:
            for values, duration in self._all_frames():
                native = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
                digest.update(repr((native.shape, native.dtype.str, duration)).encode())
                digest.update(native.tobytes())
        except Exception:  # a later frame may be damaged in any way, or need a missing codec
            return None
        return digest.digest()

    def _all_frames(self) -> Iterator[tuple[np.ndarray, object]]:
        frame = self.frame
        if frame.format == "TIFF" and (self.is_deep or frame.bands not in (1, 3)):
            import tifffile

            with tifffile.TiffFile(io.BytesIO(self.data)) as tiff:
                for one in tiff.pages:
                    header = one.aspage()
                    check_size(header.imagewidth, header.imagelength)
                    yield one.asarray(maxworkers=1), None
            return
        if not self.is_understood or (self.is_deep and (frame.format, frame.bands) != ("PNG", 1)):
            raise ImageError("Pillow does not read all of its samples")
        if self.frames == 1 and not self.is_deep:
            yield np.asarray(frame.image if self.is_cmyk else frame.image.convert("RGBA")), None
            return
        file = open_image(self.data, frame.format)
        if getattr(file, "n_frames", 1) != self.frames:
            raise ImageError("Pillow does not read all of its frames")
        for page in ImageSequence.Iterator(file):
            check_size(*page.size)
            if max(getattr(page, "tag_v2", {}).get(_TIFF_BITS, (8,))) > 8:
                raise ImageError("a later page is deeper than the first")
            if page.mode == "CMYK" or (self.is_deep and page.mode != "I;16"):
                raise ImageError("Pillow does not read all of its samples")
            values = np.asarray(page if self.is_deep else page.convert("RGBA"))
            yield values, page.info.get("duration")

    @property
    def _jpeg(self) -> JpegImagePlugin.JpegImageFile:
        assert isinstance(self.frame.image, JpegImagePlugin.JpegImageFile)
        return self.frame.image


def to_planes(image: Image.Image) -> np.ndarray:
    """Convert to YCbCr. Pillow's own conversion rounds down, and would leave a bias."""
    return np.asarray(image.convert("RGB").convert("RGB", _TO_YCBCR))


def to_jpeg(image: Image.Image, **options: Any) -> bytes:
    image.save(file := io.BytesIO(), "JPEG", **options)
    return file.getvalue()


def _jpeg_planes(data: bytes) -> np.ndarray:
    """Decode a JPEG so that no block's errors reach another block or channel.

    Clipping to RGB would mix the channels, and smooth upsampling the blocks of subsampled chroma.
    """
    image = open_image(data, "JPEG")
    image.draft("YCbCr", None)
    if image.mode != "YCbCr":
        return to_planes(image)
    if JpegImagePlugin.get_sampling(image) == _HALVED_CHROMA and min(image.size) > 1:
        half = open_image(data, "JPEG")  # at half size, libjpeg gives the chroma as it is stored
        half.draft("YCbCr", (image.width // 2, image.height // 2))
        box = 0, 0, image.width / 2, image.height / 2
        _, *chroma = half.resize(image.size, Image.Resampling.NEAREST, box).split()
        return np.asarray(Image.merge("YCbCr", (image.getchannel(0), *chroma)))
    return np.asarray(image)


def _is_lossy_webp(data: bytes) -> bool:
    """Walk the RIFF chunks up to the first image, which is named "VP8L" if it is lossless."""
    at = 12
    while (name := data[at : at + 4]) not in (b"VP8 ", b"VP8L", b""):
        length = int.from_bytes(data[at + 4 : at + 8], "little")
        at += 8 + length + length % 2
    return name != b"VP8L"
