"""Collecting the rows of one container."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from mngs_core.errors import ImageError, TransientError
from mngs_core.images.formats import NOT_AN_IMAGE
from mngs_core.images.sources.entries import (
    CONTAINER,
    FAILED,
    IMAGE,
    SKIPPED,
    Row,
    UniquePaths,
    Verdict,
    member_stamp,
    plausible_time,
    to_table,
)
from mngs_core.images.sources.names import is_metadata_name
from mngs_core.images.sources.selection import FileSelection, FlatTree
from mngs_core.images.sources.sidecars.joining import find_links, join

MAX_MEMBERS = 5_000_000
MAX_NAME_BYTES = 4096
MAX_RATIO, FREE_BYTES = 200, 1 << 30


class Wanted(NamedTuple):
    """A member to be read."""

    path: bytes
    position: int
    size: int
    stamp: str


class Members:
    """Names, selects and counts the members of a container, whatever its format."""

    def __init__(self, root: str, container: Mapping[str, Any], exclude: Sequence[str]) -> None:
        self.path: bytes = container["path"]
        self.size: int = container["size"]
        self.stamp = member_stamp(self.size, container["stamp"])
        self.rows: list[Row] = []
        self.tree = FlatTree(FileSelection.at_root(root, exclude).inside(self.path))
        self._paths = UniquePaths()
        self._seen = self._unpacked = 0

    def count(self, size: int) -> None:
        """Count one more member, and stop at a container that exceeds the limits."""
        self._seen += 1
        self._unpacked += size
        if self._seen > MAX_MEMBERS:
            raise ImageError(f"more than {MAX_MEMBERS:,} members; split it")
        check_unpacked(self._unpacked, self.size)

    def classify(self, name: bytes, size: int) -> Verdict | None:
        """Return a member's status, or None inside a folder that is skipped as a whole."""
        verdict = self.tree.classify(name, size)
        if verdict and verdict[0] == CONTAINER:
            return SKIPPED, "an archive or table inside an archive is not opened"
        return verdict

    def add(
        self,
        name: bytes,
        verdict: Verdict,
        position: int | None = None,
        size: int = 0,
        modified: int | None = None,
        metadata: str | None = None,
    ) -> None:
        path = self._paths.claim(self.path + b"/" + name)
        modified = plausible_time(modified)
        self.rows.append(
            (path, self.path, position, size, self.stamp, modified, metadata, *verdict)
        )

    def join_sidecars(self, read: Callable[[list[Wanted]], Iterable[bytes | Exception]]) -> None:
        """Give the images their metadata. `read` yields the bytes of members, in their order."""
        wanted = {
            path: Wanted(path, position or 0, size, self.stamp)
            for path, _, position, size, *_, status, reason in self.rows
            if status == SKIPPED and reason == NOT_AN_IMAGE and is_metadata_name(os.fsdecode(path))
        }
        links = find_links((row[0] for row in self.rows if row[-2] == IMAGE), wanted)

        def read_paths(paths: Sequence[bytes]) -> Iterator[bytes | Exception]:
            for data in read([wanted[path] for path in paths]):
                if isinstance(data, OSError | TransientError):
                    raise data
                yield data

        joined = join(links, {path: one.size for path, one in wanted.items()}, read_paths)
        reasons = joined.reasons | joined.idle_tables
        for at, row in enumerate(self.rows if links else ()):
            metadata = joined.metadata.get(row[0]) or row[6]
            self.rows[at] = (*row[:6], metadata, row[7], reasons.get(row[0], row[8]))

    def finish(self, own: Verdict | None = None) -> pa.Table:
        """Return the table, with a row for the container itself if it failed or was skipped."""
        for name, reason in self.tree.skipped_folders.items():
            self.add(name, (SKIPPED, reason))
        if own is None and not any(row[-2] in (IMAGE, FAILED) for row in self.rows):
            own = SKIPPED, "holds no images"
        if own:
            self.rows.append((self.path, self.path, None, self.size, self.stamp, None, None, *own))
        return to_table(self.rows)


def check_unpacked(unpacked: int, size: int) -> None:
    if unpacked > FREE_BYTES + MAX_RATIO * size:
        raise ImageError(f"unpacks to more than {MAX_RATIO} times its size")


def member_name(raw: bytes) -> bytes:
    """Return a stored name as a path that stays inside its container."""
    if len(raw) > MAX_NAME_BYTES:
        raise ImageError(f"a member's name is longer than {MAX_NAME_BYTES} bytes")
    return b"/".join([p for p in raw.split(b"/") if p not in (b"", b".", b"..")]) or b"unnamed"
