"""Parts: the contents of a version, with everything about them that depends on its model."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from mngs_core.store.arrow_ops import index_in
from mngs_core.store.files import having, read_files
from mngs_core.store.manifest import Manifest, Part
from mngs_core.store.storage.base import Storage

PLACE_COLUMNS = ("id", "segment", "row", "checksum")


def read_parts(
    storage: Storage, parts: Sequence[Part], columns: Sequence[str] | None = None
) -> pa.Table:
    """Concatenate the parts' tables, with ``segment`` indexing all their segments.

    A content that no file refers to any more stays until its part is rewritten.
    """
    tables, first = [], 0
    for part in parts:
        table = part.bundle.table(storage, "contents", columns)
        if (place := table.schema.get_field_index("segment")) >= 0:
            numbers = pc.add(table["segment"], pa.scalar(first, pa.int32()))
            table = table.set_column(place, "segment", numbers)
        tables.append(table)
        first += len(part.segments)
    return pa.concat_tables(tables).combine_chunks()


def read_file_places(storage: Storage, manifest: Manifest) -> pa.Table:
    """Return the indexed files, each with its id and the place of its features."""
    files = having(read_files(storage, manifest, ("id", "status")), "indexed")
    contents = read_parts(storage, manifest.parts, PLACE_COLUMNS)
    places = contents.take(index_in(files["id"], contents["id"]))
    return places.append_column("address", files["address"]).append_column("path", files["path"])
