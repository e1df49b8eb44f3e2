"""Small sources for the tests, and what a caller sees of them."""

import io
import json
import os
import random
import tarfile
import zipfile

import pyarrow as pa

from mngs_core.images.sources import ENTRIES, expand, list_source, locate, read


def noise(seed, size=700):
    return random.Random(seed).randbytes(size)


def write(root, files):
    """Create files from a mapping of names to bytes, or from names alone."""
    if not isinstance(files, dict):
        files = {name: os.fsencode(name) for name in files}
    for name, data in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(data)
    return root


def pairs(files):
    return files.items() if isinstance(files, dict) else files


def tar_bytes(files, mode="w", **options):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode, **options) as archive:
        for name, data in pairs(files):
            info = tarfile.TarInfo(name)
            info.mtime = 1_600_000_000.5
            if isinstance(data, tuple):
                info.type, info.linkname = data
                archive.addfile(info)
            else:
                info.size = len(data)
                archive.addfile(info, io.BytesIO(data))
    return buffer.getvalue()


class _Unseekable(io.BytesIO):
    def seek(self, *_):
        raise OSError


def zip_bytes(files, method=zipfile.ZIP_DEFLATED, streamed=False, zip64=False):
    """`streamed` puts each member's sizes after its data, as macOS and Java do."""
    buffer = _Unseekable() if streamed else io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name, data in pairs(files):
            with archive.open(name, "w", force_zip64=zip64) as member:
                member.write(data)
    return buffer.getvalue()


class Scan:
    """A source listed and expanded, with its rows by path."""

    def __init__(self, source, exclude=(), ignore=()):
        self.listing = list_source(locate(source), exclude=exclude, ignore=ignore)
        self.root = self.listing.root
        rows = []
        for row in self.listing.entries.to_pylist():
            is_container = row["status"] == "container"
            rows += expand(self.root, row, exclude=exclude).to_pylist() if is_container else [row]
        self.rows = {os.fsdecode(row["path"]): row for row in rows}
        assert len(self.rows) == len(rows)

    def having(self, status):
        return {path: row["reason"] for path, row in self.rows.items() if row["status"] == status}

    @property
    def images(self):
        return set(self.having("image"))

    @property
    def metadata(self):
        return {path: json.loads(self.rows[path]["metadata"] or "{}") for path in self.images}

    def read(self, paths=None):
        """The result for each image, read in the order that the pipeline uses."""
        paths = paths or sorted(
            self.images,
            key=lambda p: (self.rows[p]["container"] or b"", self.rows[p]["position"] or 0, p),
        )
        table = pa.Table.from_pylist([self.rows[path] for path in paths], ENTRIES)
        return dict(zip(paths, read(self.root, table), strict=True))


def under(container, files):
    return {f"{container}/{name}": data for name, data in files.items()}
