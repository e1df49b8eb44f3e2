"""Embedded metadata: what a file's EXIF, XMP and IPTC blocks say, merged into one answer.

Each parser is imported by the first file that has its block.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from PIL.ImageFile import ImageFile

from mngs_core.errors import ImageError
from mngs_core.images.metadata import values
from mngs_core.images.metadata.values import Values

# An editor's history and masks reach a few megabytes of XMP.
MAX_BLOCK_BYTES = 16 << 20

_ORIENTATION = 274
# A camera records these in EXIF. A person edits the others, and editors keep XMP up to date.
_FROM_CAMERA = ("captured", "digitized", "camera", "lens", "latitude", "longitude")


@dataclass(frozen=True)
class Metadata:
    """A file's metadata blocks. They are parsed on first use, and damage spoils no image."""

    exif: bytes | None = None
    """An EXIF block, or a whole TIFF file."""
    xmp: bytes | None = None
    iptc: ImageFile | None = None
    """An open image in which Pillow has seen IPTC records."""
    others: tuple[Callable[[], Values], ...] = ()
    """Further sources, for what the blocks lack."""
    incomplete: bool = False
    """Whether a block was dropped so that the pixels could be read."""

    @cached_property
    def orientation(self) -> int:
        """The EXIF orientation, 1 to 8.

        That in XMP is ignored, as in browsers: editors leave it behind after rotating the pixels.
        """
        try:
            value: Any = self._first_directory.get(_ORIENTATION) if self.exif else 1
        except Exception:
            return 1
        return int(value) if value in range(1, 9) else 1

    @cached_property
    def recorded_size(self) -> tuple[Any, Any] | None:
        """The width and height that the camera stored, before orientation."""
        from mngs_core.images.metadata.exif import read_size

        try:
            return read_size(self._tiff, self._first_directory)
        except Exception:
            return None

    def get(self, name: str) -> Any:
        """Return a value, or None if no readable block holds it."""
        merged, _ = self._parsed
        return merged.get(name)

    def require(self, name: str) -> Any:
        """Like `get`, but raise `ImageError` where a damaged block may have held the value."""
        merged, damaged = self._parsed
        if damaged and name not in merged:
            raise ImageError("damaged metadata")
        return merged.get(name)

    @cached_property
    def _tiff(self) -> bytes:
        return (self.exif or b"").removeprefix(b"Exif\0\0").removeprefix(b"Exif\0\0")

    @cached_property
    def _first_directory(self) -> Mapping[int, Any]:
        from mngs_core.images.metadata.exif import read_directory

        return read_directory(self._tiff)

    @cached_property
    def _parsed(self) -> tuple[Values, bool]:
        """The merged values, and whether any block was damaged."""
        blocks, damaged = [], self.incomplete
        for parse in (self._read_exif, *self._other_parsers()):
            try:
                blocks.append(parse())
            except Exception:  # damaged metadata fails in any number of ways
                blocks.append({})
                damaged = True
        return _merge(*blocks), damaged

    def _read_exif(self) -> Values:
        if not self._tiff:
            return {}
        from mngs_core.images.metadata.exif import read_exif

        return read_exif(self._tiff, self._first_directory)

    def _other_parsers(self) -> Iterator[Callable[[], Values]]:
        if self.xmp:
            from mngs_core.images.metadata.xmp import read_xmp

            yield partial(read_xmp, self.xmp)
        if self.iptc is not None:
            from mngs_core.images.metadata.iptc import read_iptc

            yield partial(read_iptc, self.iptc)
        yield from self.others


def _merge(exif: Values, *others: Values) -> Values:
    """Take each value from the first block that has it, and the keywords from all of them."""
    merged: Values = {}
    for block in reversed((*others, exif)):
        merged |= block
    merged |= {name: exif[name] for name in _FROM_CAMERA if name in exif}
    if "keywords" in merged:
        every = (word for block in (*others, exif) for word in block.get("keywords", ()))
        merged["keywords"] = values.keywords(every)
    if "digitized" in merged:
        merged.setdefault("captured", merged.pop("digitized"))
    return merged
