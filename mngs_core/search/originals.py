"""Read an index's source files, where they are still there."""

import io
import os

import pyarrow as pa
from PIL import Image

from mngs_core.errors import MngsError
from mngs_core.images import sources
from mngs_core.images.decode import picture
from mngs_core.images.sources.names import container_kind
from mngs_core.search.collection import Collection
from mngs_core.store.files import source_name
from mngs_core.store.manifest import Manifest
from mngs_core.store.segments import content_id

# A preview is made while a person waits, so larger files and further copies are not read.
MAX_PREVIEW_SOURCE_BYTES = 128_000_000
PREVIEW_COPIES_TRIED = 3
PREVIEW_QUALITY = 85


def source_roots(manifest: Manifest) -> dict[str, str]:
    """Return the root for each value of a files table's ``source`` column."""
    return {source_name(source.location): source.root for source in manifest.sources}


def read_unchanged(root: str, entry: pa.Table) -> bytes | None:
    """Return the bytes of one row of a files table, unless its file is gone or has changed."""
    [data] = sources.read(root, entry)
    # Whatever lies at that path now, only the bytes that were indexed are given out.
    if isinstance(data, Exception) or content_id(data) != entry["id"][0].as_py():
        return None
    return bytes(data)


def read_original(root: str, entry: pa.Table, longest_side: int) -> Image.Image | None:
    """Decode the image of one row of a files table, unless its file is gone or has changed."""
    if (data := read_unchanged(root, entry)) is None:
        return None
    try:
        return picture(data, longest_side)
    except MngsError:  # indexed where an extra was installed that is missing here
        return None


def read_preview(collection: Collection, row: int, longest_side: int) -> bytes | None:
    """Return a JPEG without the file's metadata, or ``None`` if no source is quick to read."""
    roots = source_roots(collection.manifest)
    for position in collection.files_of(row)[:PREVIEW_COPIES_TRIED]:
        entry = collection.files.slice(position, 1)
        [file] = entry.select(("source", "container", "size")).to_pylist()
        if file["size"] > MAX_PREVIEW_SOURCE_BYTES or _is_slow(file["container"] or b""):
            continue
        if image := read_original(roots[file["source"]], entry, longest_side):
            image.save(output := io.BytesIO(), "JPEG", quality=PREVIEW_QUALITY)
            return output.getvalue()
    return None


def _is_slow(container: bytes) -> bool:
    """Tell whether reading one member may mean reading all those before it."""
    return sources.is_sequential(container) or container_kind(os.fsdecode(container)) == "parquet"
