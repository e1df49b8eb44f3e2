"""Turning what a user gives as an example into features."""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from mngs_core import s3, views
from mngs_core.errors import ImageError, MngsError, UsageError
from mngs_core.images.formats import MAX_FILE_BYTES
from mngs_core.store.manifest import Manifest, View
from mngs_core.store.segments import FEATURE_TYPE, content_id

if TYPE_CHECKING:
    from PIL.Image import Image


@dataclass(frozen=True, eq=False)
class Features:
    """A picture's views, to search any index that has the same ones."""

    views: tuple[View, ...]
    values: np.ndarray
    """The views side by side, rounded as an index stores them."""
    id: str | None = None
    """The id of the bytes that it came from, if it came from bytes."""
    path: str | None = None

    def __getitem__(self, name: str) -> np.ndarray:
        """One view."""
        start = 0
        for view in self.views:
            if view.name == name:
                return self.values[start : start + view.width]
            start += view.width
        raise KeyError(name)


Query: TypeAlias = "str | os.PathLike[str] | bytes | Image | np.ndarray | Features"


def describe(query: Query, manifest: Manifest) -> Features:
    """The features of a path, a file's bytes, a PIL image or an array of pixels."""
    if isinstance(query, Features):
        if query.views != manifest.views:
            raise UsageError("these features were made for an index with other views")
        return query
    from mngs_core.images.decode import decode, to_pixels

    path = id = None
    if isinstance(query, str | os.PathLike):
        path = os.fspath(query)
        query = read_query(path)
    if isinstance(query, bytes | bytearray | memoryview):
        data = bytes(query)
        try:
            pixels, id = decode(data).pixels, content_id(data).hex()
        except ImageError as error:
            raise ImageError(f"{path}: {error}" if path else str(error)) from None
    else:
        pixels = to_pixels(query)
    names, root = [view.name for view in manifest.views], not manifest.settings.paper
    for view in manifest.views:
        if view.signature != view_signature(view.name, root=root):
            raise MngsError(
                f"the index holds another revision of the view {view.name}: run `mngs index` again"
            )
    values = views.describe(pixels[None], names, root=root)[0]
    return Features(manifest.views, values.astype(FEATURE_TYPE).astype(np.float32), id, path)


def view_signature(name: str, *, root: bool) -> str:
    """What a view's values depend on: the view itself, and the decoder."""
    from mngs_core.images.decode import REVISION

    return f"{views.signature(name, root=root)}/decoder-{REVISION}"


def read_query(path: str) -> bytes:
    try:
        if s3.is_s3(path):
            bucket, key = s3.split(path)
            with s3.named_errors(path):
                return bytes(s3.open_bucket(bucket).get(key).bytes())
        with open(path, "rb") as file:
            if os.fstat(file.fileno()).st_size > MAX_FILE_BYTES:
                raise ImageError(f"{path}: larger than {MAX_FILE_BYTES >> 30} GiB")
            return file.read()
    except OSError as error:
        raise MngsError(f"cannot read {path}: {error.strerror or 'no such object'}") from None
