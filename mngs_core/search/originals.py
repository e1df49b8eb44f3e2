"""Read an index's source files, where they are still there."""

import pyarrow as pa
from PIL import Image

from mngs_core.errors import MngsError
from mngs_core.images import sources
from mngs_core.images.decode import picture
from mngs_core.store.files import source_name
from mngs_core.store.manifest import Manifest
from mngs_core.store.segments import content_id


def source_roots(manifest: Manifest) -> dict[str, str]:
    """Return the root for each value of a files table's ``source`` column."""
    return {source_name(source.location): source.root for source in manifest.sources}


def read_original(root: str, entry: pa.Table, longest_side: int) -> Image.Image | None:
    """Decode the image of one row of a files table, unless its file is gone or has changed."""
    [data] = sources.read(root, entry)
    # Whatever lies at that path now, only the bytes that were indexed are decoded.
    if isinstance(data, Exception) or content_id(data) != entry["id"][0].as_py():
        return None
    try:
        return picture(data, longest_side)
    except MngsError:  # indexed where an extra was installed that is missing here
        return None
