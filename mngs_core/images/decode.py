"""The one decoder: from a file's bytes to the image that a person sees."""

import io
import re
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from PIL import Image, JpegImagePlugin  # noqa: F401  (importing the plug-in registers its writer)

from mngs_core.errors import ImageError, MngsError
from mngs_core.images import color, formats, quality, readers
from mngs_core.images.formats import MAX_FILE_BYTES, MAX_PIXELS, format_of
from mngs_core.images.frame import Frame, Needed, check_size
from mngs_core.images.properties import Inspected, read_properties

REVISION = 1
"""Raised when most files would give other pixels. For a few, see `frame.PATCH_LEVEL`."""

SIDE = 128
_SQUARE = (SIDE, SIDE)
_THUMBNAIL_QUALITY = 70

_IGNORE_PILLOW: Any = ("ignore", None, Warning, re.compile(r"PIL\."), 0)
_PILLOW_LIMIT_LOCK = threading.Lock()


class Preprocessor(Protocol):
    """A view that wants pixels of its own."""

    @property
    def detail(self) -> int:
        """The shorter side beyond which a larger image is of no use."""

    def resize_and_crop(self, image: Image.Image) -> np.ndarray: ...


@dataclass(frozen=True, eq=False)
class Decoded:
    """What an index keeps of a file."""

    pixels: np.ndarray
    """The whole image, squeezed to uint8 (128, 128, 3)."""
    width: int
    height: int
    """Of the full image as it is seen, after orientation."""
    format: str
    captured: str | None
    """ISO 8601, with sub-seconds and an offset from UTC only where they were recorded."""
    thumbnail: bytes
    """A JPEG with the image's proportions; empty unless asked for."""
    inputs: tuple[np.ndarray, ...] = ()
    """What each preprocessor made of the image."""
    properties: dict[str, Any] = field(default_factory=dict)
    """Empty unless asked for. None is a value that the file lacks; unreadable ones are left out."""


def decode(
    data: bytes,
    *,
    thumbnail: bool = False,
    properties: bool = False,
    preprocessors: Sequence[Preprocessor] = (),
) -> Decoded:
    """Decode a file of any listed format. Raises only `ImageError` and `MissingExtraError`."""
    kind = _identify(data)
    with _named_errors(f"{kind} file"):
        frame = _read(data, kind, lambda size: _SQUARE)
        square = frame.render(_SQUARE)
        preview = _thumbnail(frame, square) if thumbnail else b""
        inputs = tuple(
            _model_input(_detailed(frame, data, kind, one.detail), one) for one in preprocessors
        )
        pixels = np.asarray(square)
        found = read_properties(Inspected(data, frame)) if properties else {}
        info = (*frame.size, frame.format, frame.metadata.get("captured"))
        return Decoded(pixels, *info, preview, inputs, found)


def add_measures(images: Sequence[Decoded]) -> None:
    """Complete the `properties` of decoded images with the measures of their quality."""
    if images:
        sizes = [(image.width, image.height) for image in images]
        measures = quality.measure([image.pixels for image in images], sizes)
        for image, values in zip(images, measures, strict=True):
            image.properties.update(values)


def picture(data: bytes, longest_side: int) -> Image.Image:
    """The RGB image in its own proportions, shrunk to `longest_side` but never enlarged."""
    kind = _identify(data)
    with _named_errors(f"{kind} file"):
        frame = _read(data, kind, lambda size: _fit(size, longest_side))
        return frame.render(_fit(frame.size, longest_side))


def read_frame(data: bytes) -> Frame:
    """Decode a file's first frame at its full size, and leave its pixels as they are stored."""
    kind = _identify(data)
    with _named_errors(f"{kind} file"):
        return _read(data, kind, lambda size: size)


def to_pixels(image: Image.Image | np.ndarray) -> np.ndarray:
    """The uint8 (128, 128, 3) pixels of an image that is already in memory."""
    return from_memory(image).pixels


def from_memory(
    image: Image.Image | np.ndarray, preprocessors: Sequence[Preprocessor] = ()
) -> Decoded:
    """`decode` for an image that is already in memory."""
    with _named_errors("image"):
        if isinstance(image, np.ndarray):
            image = color.from_array(image)
        elif data := _unread_file(image):
            return decode(data, preprocessors=preprocessors)
        check_size(*image.size)
        image.load()
        frame = readers.from_image(image, "memory")
        inputs = tuple(_model_input(frame, preprocessor) for preprocessor in preprocessors)
        return Decoded(np.asarray(frame.render(_SQUARE)), *frame.size, "memory", None, b"", inputs)


def _detailed(frame: Frame, data: bytes, kind: str, side: int) -> Frame:
    """A reduced frame is read again, so that no view's pixels depend on which others there are."""
    if frame.image.size == frame.stored_size:
        return frame
    return _read(data, kind, lambda size: (max(side, SIDE),) * 2)


def _model_input(frame: Frame, preprocessor: Preprocessor) -> np.ndarray:
    longest, held = max(frame.size) * preprocessor.detail // min(frame.size), max(frame.image.size)
    # Shrinking by less than half would save nothing, and blur what the model sees.
    return preprocessor.resize_and_crop(
        frame.render(_fit(frame.size, held if held <= 2 * longest else longest))
    )


def _identify(data: bytes) -> str:
    if not data:
        raise ImageError("the file is empty")
    if len(data) > MAX_FILE_BYTES:
        raise ImageError(f"the file is over the limit of {MAX_FILE_BYTES >> 30} GiB")
    if kind := format_of(data):
        return kind
    reason = formats.refusal(data)
    if reason is None:
        return "TGA"
    if reason != formats.NOT_AN_IMAGE:
        raise ImageError(reason)
    if readers.is_headerless_raw(data):
        return "RAW"
    raise ImageError("not an image in a supported format")


def _read(data: bytes, kind: str, needed: Needed) -> Frame:
    with suppress(Image.DecompressionBombError):
        return readers.read(data, kind, needed)
    # Some plug-ins enforce Pillow's own limit, which is lower than ours and global. It is
    # lifted only while such a file is read, and only as far as ours: Pillow refuses at twice it,
    # and AVIF at half of it.
    lifted = 2 * MAX_PIXELS if kind == "AVIF" else MAX_PIXELS // 2
    with _PILLOW_LIMIT_LOCK:
        theirs, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, lifted
        try:
            return readers.read(data, kind, needed)
        except Image.DecompressionBombError:
            raise ImageError(f"over the limit of {MAX_PIXELS // 10**6} megapixels") from None
        finally:
            Image.MAX_IMAGE_PIXELS = theirs


def _unread_file(image: Image.Image) -> bytes | None:
    """The file behind an image that was opened and never loaded, so cannot have been edited."""
    file = getattr(image, "fp", None)
    if file is None or not getattr(image, "tile", None) or image.tell():
        return None
    position = file.tell()
    file.seek(0)
    data: bytes = file.read(MAX_FILE_BYTES + 1)
    file.seek(position)
    return data if format_of(data) else None


def _thumbnail(frame: Frame, square: Image.Image) -> bytes:
    size = _fit(frame.size, SIDE)
    # From the square only one side needs resizing; but it would blur an image that it enlarged.
    enlarged = max(frame.size) < SIDE
    small = frame.render(size) if enlarged else square.resize(size, Image.Resampling.HAMMING)
    file = io.BytesIO()
    file.name = "thumbnail.jpg"  # from a format's name, Pillow would import four more plug-ins
    small.save(file, quality=_THUMBNAIL_QUALITY)
    return file.getvalue()


def _fit(size: tuple[int, int], longest_side: int) -> tuple[int, int]:
    scale = min(1.0, longest_side / max(size))
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


@contextmanager
def _named_errors(subject: str) -> Iterator[None]:
    """Silence Pillow's warnings, and turn whatever a codec raises into an `ImageError`."""
    # `catch_warnings` swaps the whole list, and overlapping threads would leave it swapped.
    filters: Any = warnings.filters
    filters.insert(0, _IGNORE_PILLOW)
    try:
        yield
    except MngsError:
        raise
    except MemoryError:
        raise ImageError(f"not enough memory to decode this {subject}") from None
    except Exception as error:
        detail = error.args[0] if len(error.args) == 1 else error
        text = " ".join((detail.decode() if isinstance(detail, bytes) else str(detail)).split())
        if "truncated" in text.lower():
            raise ImageError(f"truncated {subject}") from None
        raise ImageError(f"truncated or damaged {subject}: {text or repr(error)}") from None
    finally:
        with suppress(ValueError):  # another thread may have reset the filters
            filters.remove(_IGNORE_PILLOW)
