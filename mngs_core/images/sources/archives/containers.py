"""Opening what a listing names: the members of containers, and the bytes of images."""

import importlib
import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from types import ModuleType
from typing import Any

import pyarrow as pa

from mngs_core import s3
from mngs_core.addresses import address
from mngs_core.errors import ImageError, MngsError
from mngs_core.images.sources import folder
from mngs_core.images.sources.archives.members import Members, Wanted
from mngs_core.images.sources.entries import FAILED
from mngs_core.images.sources.names import container_kind
from mngs_core.images.sources.ranges import open_file
from mngs_core.images.sources.s3 import reader as objects


def _format(container: bytes) -> ModuleType:
    """Import the module with this container's `expand` and `read` on first use."""
    return importlib.import_module(f"{__package__}.{container_kind(os.fsdecode(container))}")


def expand(root: str, container: Mapping[str, Any], *, exclude: Sequence[str] = ()) -> pa.Table:
    """Return the entries inside a container, given its own row; never an empty table.

    Damage ends the list with a failed row for the container. What may pass is raised.
    """
    members = Members(root, container, exclude)
    try:
        with open_file(address(root, members.path), members.stamp) as file:
            _format(members.path).expand(file, members)
    except ImageError as error:
        return members.finish((FAILED, str(error)))
    return members.finish()


def read(root: str, entries: pa.Table) -> Iterator[bytes | Exception]:
    """Yield each row's bytes, or the error that reading it raised.

    An ImageError will come again; an OSError or a TransientError may pass.
    """
    columns = ("container", *Wanted._fields)
    rows = zip(*(entries[name].to_pylist() for name in columns), strict=True)

    def origin(row: tuple[Any, ...]) -> tuple[Any, Any]:
        container, path, _, _, stamp = row
        return (None, s3.is_s3(address(root, path))) if container is None else (container, stamp)

    for (container, stamp), group in itertools.groupby(rows, origin):
        wanted = [Wanted(*row[1:]) for row in group]
        done = 0
        try:
            if container is None:
                results = read_loose(root, [(one.path, one.size) for one in wanted])
            else:
                results = _read_members(address(root, container), container, stamp, wanted)
            for result in results:
                done += 1
                yield result
        except (OSError, MngsError) as error:
            yield from itertools.repeat(error, len(wanted) - done)


def read_loose(root: str, paths: Sequence[tuple[bytes, int]]) -> Iterator[bytes | Exception]:
    """Yield the bytes or the error of each (path, expected size), all on disk or all on S3."""
    files = [(address(root, path), size) for path, size in paths]
    if files and s3.is_s3(files[0][0]):
        yield from objects.read_files(files)
        return
    for location, _ in files:
        try:
            yield folder.read_file(location)
        except (OSError, ImageError) as error:
            yield error


def _read_members(
    location: str, container: bytes, stamp: str, wanted: Sequence[Wanted]
) -> Iterator[bytes | Exception]:
    with open_file(location, stamp) as file:
        yield from _format(container).read(file, wanted)
