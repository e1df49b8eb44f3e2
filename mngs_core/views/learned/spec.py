"""The spec of a learned view: its model, that model's revision and its preprocessing."""

import json
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
import xxhash
from PIL import Image

REVISION = 1
"""Raised whenever the same spec would give other vectors: stored features are keyed by it."""
_PREFIX = f"model-{REVISION}:"

MIN_COSINE = 0.99


@dataclass(frozen=True)
class Preprocessing:
    """The steps from an image to a model's input."""

    size: tuple[int, int]
    """Width and height of the input."""
    resize: int | tuple[int, int]
    """The shorter side, or the width and height, before the centre is cut out."""
    resample: int
    """One of Pillow's filters."""
    mean: tuple[float, ...]
    deviation: tuple[float, ...]
    """Both on the scale of 0 to 255."""
    bgr: bool = False
    rounded: bool = False
    """Whether half an odd margin is rounded, as timm does; transformers drops the half pixel."""

    @property
    def detail(self) -> int:
        """The shorter side beyond which a larger image adds nothing."""
        # Twice the size leaves the antialiasing to this filter, which models notice.
        return 2 * int(np.max(self.resize))

    def at_side(self, side: int | None) -> Self:
        """Return these steps scaled to an input whose shorter side is `side`, if one is given."""
        if side is None:
            return self
        scale = side / min(self.size)
        width, height = (round(length * scale) for length in self.size)
        resize = np.rint(np.multiply(self.resize, scale)).astype(int).tolist()
        resize = resize if isinstance(resize, int) else tuple(resize)
        return replace(self, size=(width, height), resize=resize)

    def resize_and_crop(self, image: Image.Image) -> np.ndarray:
        """Return an RGB image's uint8 pixels, (height, width, 3)."""
        full = np.array(image.size)
        if isinstance(self.resize, int):
            resized = self.resize * full // full.min()
        else:
            resized = np.array(self.resize)
        # Resizing only the part that is kept bounds the work for an image of any proportions.
        corner = (np.rint if self.rounded else np.floor)(np.maximum(resized - self.size, 0) / 2)
        edges = np.array([corner, np.minimum(corner + self.size, resized)]) * full / resized
        left, top, right, bottom = edges.ravel().tolist()
        return np.asarray(image.resize(self.size, self.resample, (left, top, right, bottom)))

    def normalise(self, pixels: np.ndarray) -> np.ndarray:
        """From uint8 (..., height, width, 3) to float32 (..., 3, height, width)."""
        planes = np.moveaxis(pixels, -1, -3).astype(np.float32, order="C")
        planes -= np.array(self.mean, np.float32)[:, None, None]
        planes /= np.array(self.deviation, np.float32)[:, None, None]
        return planes[..., ::-1, :, :].copy() if self.bgr else planes


@dataclass(frozen=True)
class ModelSpec:
    """Everything that decides a learned view's vectors."""

    model: str
    """A name on the Hugging Face Hub, or an absolute folder."""
    revision: str
    """The Hub's commit, or a hash of the folder's files."""
    preprocessing: Preprocessing
    width: int
    text: bool
    """Whether the model also embeds text in the same space."""

    @property
    def signature(self) -> str:
        """What a version stores: it changes whenever the vectors would."""
        fields = {"revision": self.revision, "text": self.text, **asdict(self.preprocessing)}
        return _PREFIX + json.dumps(fields, separators=(",", ":"))

    @property
    def key(self) -> str:
        """The signature, short and safe in a file name."""
        return xxhash.xxh3_64_hexdigest(self.signature.encode())

    @classmethod
    def from_signature(cls, model: str, width: int, signature: str) -> Self | None:
        """Parse a signature. Returns None for the signature of another release."""
        if not (signature.startswith(_PREFIX) and signature.endswith("}")):
            return None
        fields: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value
            for name, value in json.loads(signature.removeprefix(_PREFIX)).items()
        }
        revision, text = fields.pop("revision"), fields.pop("text")
        return cls(model, revision, Preprocessing(**fields), width, text)


def unit(vectors: np.ndarray) -> np.ndarray:
    """Scale rows to length 1, in float32; a row of zeros stays."""
    lengths = np.linalg.norm(vectors.astype(np.float64), axis=-1, keepdims=True)
    return (vectors / np.where(lengths > 0, lengths, 1)).astype(np.float32)


def agree(exact: np.ndarray, vectors: np.ndarray) -> bool:
    """Whether every unit vector of a faster form is close enough to float32's."""
    return exact.shape == vectors.shape and bool(np.all(np.vecdot(exact, vectors) >= MIN_COSINE))
