"""Images sharper than the stored thumbnails, made from the source files while those are there."""

import io
import os

from mngs_core.images import sources
from mngs_core.images.sources.names import container_kind
from mngs_core.search.collection import Collection
from mngs_core.search.originals import read_original, source_roots

MAX_SOURCE_BYTES = 128_000_000
_COPIES_TRIED = 3
_QUALITY = 85


def preview(collection: Collection, row: int, side: int) -> bytes | None:
    """A JPEG without the file's own metadata, or ``None`` if no source is at hand."""
    roots = source_roots(collection.manifest)
    for file in collection.files_of(row)[:_COPIES_TRIED]:
        entry = collection.files.slice(file, 1)
        [facts] = entry.select(("source", "container", "size")).to_pylist()
        if facts["size"] > MAX_SOURCE_BYTES or _is_slow(facts["container"] or b""):
            continue
        if shown := read_original(roots[facts["source"]], entry, side):
            output = io.BytesIO()
            shown.save(output, "JPEG", quality=_QUALITY)
            return output.getvalue()
    return None


def _is_slow(container: bytes) -> bool:
    """Whether reaching one member may mean reading all those before it."""
    return sources.is_sequential(container) or container_kind(os.fsdecode(container)) == "parquet"
