"""Selected files as a list or a zip, made piece by piece while they are sent."""

import io
import os
import re
import zipfile
from collections.abc import Callable, Iterator
from datetime import datetime

import numpy as np
import pyarrow.compute as pc

from mngs_core.curation.tables import csv_bytes
from mngs_core.images import sources
from mngs_core.index import Index
from mngs_core.search.marks import LABEL, TAG
from mngs_core.search.originals import source_roots
from mngs_core.store.segments import content_id

_LINES_AT_ONCE = 4096
_ZIP_YEARS = range(1980, 2108)
LEFT_OUT = "left-out.txt"


def text_lines(index: Index, files: np.ndarray) -> Iterator[bytes]:
    for block in _blocks(files):
        yield b"".join(path + b"\n" for path in index.collection.addresses.take(block).to_pylist())


def csv_lines(index: Index, files: np.ndarray) -> Iterator[bytes]:
    marks = index.collection.marks
    sizes = [index.column(name) for name in ("width", "height", "size")]
    yield csv_bytes([("path", "id", "cluster", "label", "tags", "width", "height", "size")])
    for block in _blocks(files):
        numbers = zip(*(column.take(block).to_pylist() for column in sizes), strict=True)
        rows = []
        for image, own in zip(index.entries(block), numbers, strict=True):
            marked = (", ".join(sorted(marks.of(kind, image.id))) for kind in (LABEL, TAG))
            rows.append((image.path, image.id, image.cluster, *marked, *own))
        yield csv_bytes(rows)


def zip_pieces(index: Index, files: np.ndarray) -> Iterator[bytes]:
    """Yield a zip of the originals. It holds one file in memory at a time."""
    output, names, left_out = _Window(), {LEFT_OUT}, []
    with zipfile.ZipFile(output, "w") as archive:
        for name, file, data in _originals(index, files):
            if isinstance(data, Exception):
                left_out.append(file["address"] + os.fsencode(f": {data}\n"))
            elif content_id(data) != file["id"]:
                # Whatever lies at that path now, only the bytes that were indexed are given out.
                left_out.append(file["address"] + b": it has changed since it was indexed\n")
            else:
                entry = zipfile.ZipInfo(_unused(name, names), _zip_time(file["modified"]))
                entry.external_attr = 0o644 << 16
                archive.writestr(entry, data)
                yield output.take()
        if left_out:
            archive.writestr(LEFT_OUT, b"".join(left_out))
    yield output.take()


FORMATS: dict[str, tuple[str, Callable[[Index, np.ndarray], Iterator[bytes]]]] = {
    "txt": ("text/plain", text_lines),
    "csv": ("text/csv", csv_lines),
    "zip": ("application/zip", zip_pieces),
}


class _Window(io.BytesIO):
    """The end of a file that is being sent. `zipfile` seeks back within it to write each file's
    size before its bytes, which readers of streams need."""

    _sent = 0

    def tell(self) -> int:
        return self._sent + super().tell()

    def seek(self, position: int, whence: int = 0, /) -> int:
        return self._sent + super().seek(position - self._sent, whence)

    def take(self) -> bytes:
        data = self.getvalue()
        self._sent += len(data)
        super().seek(0)
        self.truncate()
        return data


def _blocks(files: np.ndarray) -> Iterator[np.ndarray]:
    return (files[start : start + _LINES_AT_ONCE] for start in range(0, len(files), _LINES_AT_ONCE))


def _originals(index: Index, files: np.ndarray) -> Iterator[tuple[str, dict, bytes | Exception]]:
    """Yield each file's name, row and bytes, in the order in which archives hold them."""
    table, roots = index.collection.files.take(files), source_roots(index.manifest)
    for source, root in roots.items():
        own = table.filter(pc.field("source") == source)
        own = own.sort_by([(name, "ascending") for name in ("container", "position", "path")])
        folder = f"{os.path.basename(root.rstrip('/'))}/" if len(set(roots.values())) > 1 else ""
        rows = own.select(("address", "path", "id", "modified")).to_pylist()
        for file, data in zip(rows, sources.read(root, own), strict=True):
            yield _safe_name(os.fsencode(folder) + file["path"]), file, data


def _safe_name(path: bytes) -> str:
    """Return a name that unpacks inside the folder, whatever a list or an archive called it."""
    steps = re.sub(r"[\\:\0-\x1f]", "_", path.decode(errors="replace")).split("/")
    return "/".join(step for step in steps if step.strip(". ")) or "_"


def _unused(name: str, taken: set[str]) -> str:
    """Number a name that is taken. Some disks do not tell letter case apart."""
    (stem, ending), number = os.path.splitext(name), 1
    while name.casefold() in taken:
        number += 1
        name = f"{stem} ({number}){ending}"
    taken.add(name.casefold())
    return name


def _zip_time(modified: datetime | None) -> tuple[int, int, int, int, int, int]:
    known = modified and modified.year in _ZIP_YEARS
    return modified.timetuple()[:6] if modified and known else (_ZIP_YEARS[0], 1, 1, 0, 0, 0)
