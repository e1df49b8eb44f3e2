"""Read the bytes of a container or a file list, on disk or on S3."""

import lzma
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import BinaryIO

from mngs_core import s3
from mngs_core.errors import ImageError
from mngs_core.images.sources import folder
from mngs_core.images.sources.s3 import reader as objects


def open_file(location: str, stamp: str) -> BinaryIO:
    """Open a seekable file. Raise a transient error if it no longer has this stamp."""
    return (objects if s3.is_s3(location) else folder).open_file(location, stamp)


def read_ranges(file: BinaryIO, ranges: Sequence[tuple[int, int]]) -> Iterator[bytes | Exception]:
    """Yield the bytes at each (offset, length); fewer where the file ends first."""
    if isinstance(file, objects.ObjectFile):
        yield from file.read_ranges(ranges)
        return
    for offset, length in ranges:
        try:
            yield read_at(file, offset, length)
        except OSError as error:
            yield error


def read_at(file: BinaryIO, offset: int, length: int) -> bytes:
    file.seek(offset)
    return file.read(length)


@contextmanager
def naming_damage(*others: type[Exception]) -> Iterator[None]:
    """Turn a parser's complaints into ImageError, and let failures of the storage through."""
    complaints: tuple[type[Exception], ...]
    complaints = (OSError, ValueError, zlib.error, lzma.LZMAError, *others)
    try:
        yield
    except EOFError:
        raise ImageError("the file is cut short") from None
    except complaints as error:
        # gzip, bz2 and Parquet report damage as an OSError too, but one without a number.
        if isinstance(error, OSError) and error.errno is not None:
            raise
        raise ImageError(f"the file is damaged: {error}".splitlines()[0]) from None
