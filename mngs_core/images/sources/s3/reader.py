"""Read objects on S3, with many requests in flight."""

import errno
import io
import itertools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, partial
from typing import TYPE_CHECKING, BinaryIO

from mngs_core import s3
from mngs_core.errors import ImageError, MissingExtraError, MngsError, TransientError
from mngs_core.images.formats import MAX_FILE_BYTES
from mngs_core.images.sources.entries import FileStat
from mngs_core.images.sources.names import TOO_LARGE

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer
    from obstore import GetOptions, ObjectMeta
    from obstore.store import S3Store


REQUESTS_IN_FLIGHT = 96
OUTAGE_AFTER = 32
BYTES_IN_FLIGHT = 64 << 20
REQUEST_BYTES = 8 << 20
# Fetching a gap of this size takes less time than another request.
GAP_BYTES = 256 << 10
ARCHIVED = "the object is archived: restore it, then run `mngs index --retry-failed`"


def file_stat(meta: ObjectMeta) -> FileStat:
    modified = int(meta["last_modified"].timestamp())
    return FileStat(meta["size"], (meta["e_tag"] or "").strip('"') or str(modified), modified)


def _get(
    location: str,
    open_bucket: Callable[[str], s3.Bucket],
    options: GetOptions | None = None,
) -> tuple[FileStat, bytes]:
    name, key = s3.split(location)

    def get(store: S3Store) -> tuple[FileStat, bytes]:
        response = store.get(key, options=options)
        if not options and response.meta["size"] > MAX_FILE_BYTES:
            raise ImageError(TOO_LARGE)
        return file_stat(response.meta), bytes(response.bytes())

    try:
        return open_bucket(name).request(location, get)
    except s3.ArchivedError:
        # Like a damaged file, it is not requested again until it changes.
        raise ImageError(ARCHIVED) from None
    except s3.AccessDeniedError as error:
        raise PermissionError(errno.EACCES, str(error)) from None
    except s3.RefusedError as error:
        raise OSError(errno.EIO, str(error)) from None


def _fetch(location: str, open_bucket: Callable[[str], s3.Bucket]) -> bytes:
    return _get(location, open_bucket)[1]


def read_files(files: Sequence[tuple[str, int]]) -> Iterator[bytes | Exception]:
    """Return the bytes of each (location, expected size), by one GET each."""
    opened = cache(s3.open_bucket)  # looking through the environment costs a tenth of a GET
    return concurrently((partial(_fetch, location, opened), size) for location, size in files)


def concurrently[T](jobs: Iterable[tuple[Callable[[], T], int]]) -> Iterator[T | Exception]:
    """Yield the outcome of each (request, expected bytes) in order; bound those in flight."""
    pool = _pool(os.getpid())
    pending: deque[tuple[Future[T], int]] = deque()
    held = failures = 0
    outage: Exception | None = None

    def oldest() -> T | Exception:
        nonlocal held, failures, outage
        future, size = pending.popleft()
        held -= size
        try:
            result = future.result()
        except MissingExtraError:
            raise
        except (OSError, MngsError) as error:
            # Each request has been retried already. Once this many in a row have failed,
            # the server is down, and the rest would only wait out their own retries.
            failures = failures + 1 if isinstance(error, TransientError) else 0
            if failures >= OUTAGE_AFTER:
                outage = error
            return error
        failures = 0
        return result

    try:
        for request, size in jobs:
            while pending and (
                outage or len(pending) >= 2 * REQUESTS_IN_FLIGHT or held + size > BYTES_IN_FLIGHT
            ):
                if outage:
                    pending.popleft()[0].cancel()
                yield outage or oldest()
            if outage:
                yield outage
            else:
                pending.append((pool.submit(request), size))
                held += size
        while pending:
            yield oldest()
    finally:
        for future, _ in pending:
            future.cancel()


@cache
def _pool(pid: int) -> ThreadPoolExecutor:
    """Return the shared pool, since threads are slow to start. A fork gets its own."""
    return ThreadPoolExecutor(REQUESTS_IN_FLIGHT, "s3-source")


class _Object(io.RawIOBase):
    """One version of an object, read by ranges."""

    def __init__(self, location: str, stamp: str) -> None:
        size, _, self._stamp = stamp.partition(":")
        self.name, self._size, self._position = location, int(size), 0

    def fetch(self, start: int, end: int) -> bytes:
        end = min(end, self._size)
        if start >= end:
            return b""
        info, data = _get(self.name, s3.open_bucket, {"range": (start, end)})
        if info[:2] != (self._size, self._stamp):
            raise TransientError(f"{self.name} has changed since it was listed")
        return data

    def readinto(self, buffer: WriteableBuffer) -> int:
        view = memoryview(buffer)
        data = self.fetch(self._position, self._position + len(view))
        view[: len(data)] = data
        self._position += len(data)
        return len(data)

    def readall(self) -> bytes:
        data = self.fetch(self._position, self._size)
        self._position += len(data)
        return data

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
        self._position = position
        return position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True


class ObjectFile(io.BufferedReader):
    """An object as a seekable file that fetches large pieces."""

    def __init__(self, location: str, stamp: str) -> None:
        self._object = _Object(location, stamp)
        super().__init__(self._object, REQUEST_BYTES)

    def read_ranges(self, ranges: Sequence[tuple[int, int]]) -> Iterator[bytes | Exception]:
        """Yield the bytes at each (offset, length), with neighbours fetched together."""
        spans: list[tuple[int, int, int]] = []  # start, end, number of ranges
        for offset, length in ranges:
            start, end, count = spans[-1] if spans else (0, 0, 0)
            if count and start <= offset <= end + GAP_BYTES and offset - start < REQUEST_BYTES:
                spans[-1] = start, max(end, offset + length), count + 1
            else:
                spans.append((offset, offset + length, 1))
        jobs = ((partial(self._object.fetch, start, end), end - start) for start, end, _ in spans)
        remaining = iter(ranges)
        for (start, _, count), data in zip(spans, concurrently(jobs), strict=True):
            for offset, length in itertools.islice(remaining, count):
                at = offset - start
                yield data if isinstance(data, Exception) else data[at : at + length]


def open_file(location: str, stamp: str) -> BinaryIO:
    return ObjectFile(location, stamp)
