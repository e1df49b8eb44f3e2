"""Properties: what is known of a content besides its views.

To add one, add an entry to `PROPERTIES`. To change what one gives, raise its `revision`. Either
way, an existing index treats it as unknown until its next update has filled it in.
"""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from mngs_core.images import quality
from mngs_core.images.frame import PATCH_LEVEL, Frame

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True)
class Inspected:
    """A file that has just been decoded."""

    data: bytes
    frame: Frame
    """The first frame, perhaps at a reduced scale."""


@dataclass(frozen=True)
class Property:
    type: Literal["bool", "int32", "float32", "float64", "string", "strings"]
    read: Callable[[Inspected], object] | None = None
    """Returns None if the file has no such value, and raises if that cannot be told.

    Without it, the value comes from `quality.measure`.
    """
    revision: int = 1


def _embedded(name: str) -> Callable[[Inspected], object]:
    return lambda file: file.frame.metadata.require(name)


def _has_alpha(file: Inspected) -> bool:
    image = file.frame.image
    if not image.has_transparency_data:
        return False
    alpha = (image if "A" in image.getbands() else image.convert("RGBA")).getchannel("A")
    return alpha.getextrema() != (255, 255)


PROPERTIES = {
    "frames": Property("int32", lambda file: file.frame.count_frames()),
    "bands": Property("int32", lambda file: file.frame.bands),
    "bit_depth": Property("int32", lambda file: file.frame.bit_depth),
    "alpha": Property("bool", _has_alpha),
    "patch_level": Property("int32", lambda file: file.frame.patch_level, revision=PATCH_LEVEL),
    "captured": Property("string", _embedded("captured")),
    "camera": Property("string", _embedded("camera")),
    "lens": Property("string", _embedded("lens")),
    "latitude": Property("float64", _embedded("latitude")),
    "longitude": Property("float64", _embedded("longitude")),
    # Cameras write 0 for "unrated".
    "rating": Property("float64", lambda file: file.frame.metadata.require("rating") or None),
    "title": Property("string", _embedded("title")),
    "keywords": Property("strings", _embedded("keywords")),
    **dict.fromkeys(("contrast", "darkest", "lightest"), Property("int32")),
    **dict.fromkeys(("overexposure", "sharpness"), Property("float32")),
}
SIGNATURES = {name: f"{entry.type}/{entry.revision}" for name, entry in PROPERTIES.items()}


def patch_level_of(signatures: Mapping[str, str]) -> int:
    """Return the decoder's patch level at the time when properties had these signatures."""
    return int(signatures.get("patch_level", "0").rpartition("/")[2])


def read_properties(file: Inspected) -> dict[str, Any]:
    """Return every property that can be read. One that cannot spoils neither image nor others."""
    found = {}
    for name, entry in PROPERTIES.items():
        try:
            if entry.read:
                found[name] = entry.read(file)
        except Exception:  # `suppress` would cost more than most properties do
            continue
    if quality.is_large(file.frame.size):
        with suppress(Exception):
            found["sharpness"] = quality.measure_fine_sharpness(file.frame)
    return found


def property_schema(names: Iterable[str] = PROPERTIES) -> pa.Schema:
    """Return the Arrow fields of these properties."""
    import pyarrow as pa  # the decoding process has no other use for it

    fields = []
    for name in names:
        entry = PROPERTIES[name]
        kind = pa.list_(pa.string()) if entry.type == "strings" else pa.type_for_alias(entry.type)
        fields.append(pa.field(name, kind))
    return pa.schema(fields)
