"""Turn what a user gives as an example into features."""

import io
import os
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from tokenize import TokenError
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from mngs_core import s3, views
from mngs_core.errors import ImageError, MngsError, UsageError
from mngs_core.images.formats import MAX_FILE_BYTES
from mngs_core.settings import STUDENT, vectors_of
from mngs_core.store.bundle import Bundle
from mngs_core.store.manifest import Manifest, View
from mngs_core.store.packing import FEATURE_TYPE
from mngs_core.store.segments import content_id
from mngs_core.store.storage.base import Storage

if TYPE_CHECKING:
    from PIL.Image import Image

    from mngs_core.images.decode import Decoded, Preprocessor


@dataclass(frozen=True, eq=False)
class Features:
    """An image's views, to search any index that has the same ones."""

    views: tuple[View, ...]
    values: np.ndarray
    """The views side by side, rounded as an index stores them."""
    id: str | None = None
    """The id of the bytes that it came from, if it came from bytes."""
    path: str | None = None
    only: tuple[str, ...] = ()
    """The views that hold values, unless all do; the others are 0."""
    distillation: Bundle | None = None
    """What gave the `light` view, which is each index's own."""

    def __getitem__(self, name: str) -> np.ndarray:
        """Return the values of one view."""
        start = 0
        for view in self.views:
            if view.name == name:
                return self.values[start : start + view.width]
            start += view.width
        raise KeyError(name)


type Query = "str | os.PathLike[str] | bytes | BinaryIO | Image | np.ndarray | Features"
type Decoder = "Callable[[bytes, Sequence[Preprocessor]], Decoded]"


def describe(
    query: Query,
    manifest: Manifest,
    storage: Storage,
    stored: Callable[[str], np.ndarray | None] | None = None,
    decoder: Decoder | None = None,
) -> Features:
    """Compute the features of a path, a file or its bytes, a PIL image, pixels or one vector.

    `stored` gives an id's features if it is indexed, which spares loading a model. `decoder`
    decodes a file's bytes in place of this process.
    """
    if isinstance(query, Features):
        if query.views != manifest.views:
            raise UsageError("these features were made for an index with other views")
        return _with_light(query, manifest, storage)
    learned, path, id = _learned(manifest), None, None
    if learned and isinstance(query, np.ndarray) and query.ndim == 1:
        return _describe_vector(query, manifest)
    if isinstance(query, str | os.PathLike):
        path = os.fspath(query)
        query = read_query(path)
    elif hasattr(query, "read") and not isinstance(query, io.TextIOBase):
        query = query.read()
    if isinstance(query, bytes | bytearray | memoryview):
        query = bytes(query)
        if learned and query.startswith(np.lib.format.MAGIC_PREFIX):
            return _describe_vector(_load_vector(query), manifest)
        id = content_id(query).hex()
        if learned and stored and (values := stored(id)) is not None:
            return Features(
                manifest.views, values.astype(np.float32), id, path, (), manifest.distillation
            )
    computed = [view for view in manifest.views if not vectors_of(view.name)]
    if not computed:
        raise UsageError(
            "this index holds only your own vectors: search with an indexed image, "
            "or with a vector in a .npy file"
        )
    from PIL.Image import Image

    from mngs_core.encoding.features import FeatureExtractor
    from mngs_core.images.decode import decode, from_memory

    if not isinstance(query, bytes | Image | np.ndarray):
        raise UsageError(
            "a query is a path, a binary file, bytes, a PIL image or an array, "
            f"not {type(query).__name__}"
        )
    extractor = FeatureExtractor(computed, root=not manifest.settings.paper)
    preprocessors = extractor.preprocessors
    try:
        if not isinstance(query, bytes):
            image = from_memory(query, preprocessors)
        elif decoder:
            image = decoder(query, preprocessors)
        else:
            image = decode(query, preprocessors=preprocessors)
    except ImageError as error:
        raise ImageError(f"{path}: {error}" if path else str(error)) from None
    [values] = manifest.packing.round(extractor.describe([image], manifest.views)).astype("f4")
    only = tuple(view.name for view in computed) if len(computed) < len(manifest.views) else ()
    return _with_light(Features(manifest.views, values, id, path, only), manifest, storage)


def _with_light(features: Features, manifest: Manifest, storage: Storage) -> Features:
    """Return the features with this version's `light` view, if it has one and they have another."""
    own, only = manifest.distillation, features.only
    is_own = features.distillation is own or features.distillation == own
    if not own or is_own or (only and STUDENT not in only):
        return features
    from mngs_core.encoding.light import fill_light, load_distillation

    rows = features.values.astype(FEATURE_TYPE)[None]
    fill_light(rows, manifest.views, load_distillation(storage, own))
    return replace(features, values=manifest.packing.round(rows)[0].astype("f4"), distillation=own)


def text_view(manifest: Manifest) -> View | None:
    """Return the first view whose model reads text. No model is loaded."""
    from mngs_core.encoding.features import spec_of

    models = (view for view in _learned(manifest) if not vectors_of(view.name))
    return next((view for view in models if spec_of(view).text), None)


def describe_text(text: str, manifest: Manifest) -> Features:
    """Embed text in the view that reads it."""
    from mngs_core.encoding.features import spec_of
    from mngs_core.views.learned.runtime import embed_text

    if (view := text_view(manifest)) is None:
        views_then = shlex.quote(",".join((*manifest.settings.views, "siglip")))
        raise UsageError(
            f"no view of this index reads text: add one with mngs index --views {views_then}"
        )
    return _one_view(manifest, view, embed_text(spec_of(view), text))


def _load_vector(data: bytes) -> np.ndarray:
    try:
        vector = np.load(io.BytesIO(data), allow_pickle=False).squeeze()
    except (ValueError, MemoryError, TokenError) as error:
        raise UsageError(f"cannot read the .npy file: {error}") from None
    if vector.ndim != 1:
        raise UsageError(f"a .npy query holds one vector, not shape {vector.shape}")
    return vector


def _describe_vector(vector: np.ndarray, manifest: Manifest) -> Features:
    from mngs_core.views.learned.spec import unit

    fitting = [view for view in _learned(manifest) if view.width == len(vector)]
    fitting = [view for view in fitting if vectors_of(view.name)] or fitting
    if len(fitting) != 1:
        widths = ", ".join(f"{view.name} has {view.width}" for view in _learned(manifest))
        raise UsageError(f"a vector of {len(vector)} values must fit exactly one view: {widths}")
    if vector.dtype.kind not in "fiu" or not (np.isfinite(vector).all() and vector.any()):
        raise UsageError("a vector must hold finite numbers, not all of them 0")
    return _one_view(manifest, fitting[0], unit(vector).astype(FEATURE_TYPE))


def _one_view(manifest: Manifest, view: View, vector: np.ndarray) -> Features:
    features = Features(manifest.views, np.zeros(manifest.width, np.float32), only=(view.name,))
    features[view.name][:] = vector
    return features


def _learned(manifest: Manifest) -> list[View]:
    return [view for view in manifest.views if views.is_learned(view.name)]


def read_query(path: str) -> bytes:
    try:
        if s3.is_s3(path):
            bucket, key = s3.split(path)
            return s3.open_bucket(bucket).request(path, lambda store: bytes(store.get(key).bytes()))
        with open(path, "rb") as file:
            if os.fstat(file.fileno()).st_size > MAX_FILE_BYTES:
                raise ImageError(f"{path}: larger than {MAX_FILE_BYTES >> 30} GiB")
            return file.read()
    except NotADirectoryError:
        raise MngsError(f"cannot read {path}: for a member of an archive, give its id") from None
    except OSError as error:
        raise MngsError(f"cannot read {path}: {error.strerror or 'no such object'}") from None
