"""Objects on S3."""

from __future__ import annotations

import contextlib
import errno
import io
import itertools
import os
import posixpath
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING, BinaryIO, TypeVar

from mngs_core import s3
from mngs_core.errors import ImageError, MissingExtraError, MngsError, PassingError
from mngs_core.images.formats import MAX_FILE_BYTES
from mngs_core.images.sources.entries import (
    CONTAINER,
    SKIPPED,
    Facts,
    Listing,
    loose_row,
    to_table,
)
from mngs_core.images.sources.names import INDEX_MARKER, TOO_LARGE
from mngs_core.images.sources.selection import FlatTree, Scope

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer
    from obstore import GetOptions, GetResult, ObjectMeta

T = TypeVar("T")

REQUESTS_IN_FLIGHT = 32
BYTES_IN_FLIGHT = 64 << 20
REQUEST_BYTES = 8 << 20
# Fetching a gap of this size takes less time than another request.
GAP_BYTES = 256 << 10
_PAGE = 1000


def _facts(meta: ObjectMeta) -> Facts:
    modified = int(meta["last_modified"].timestamp())
    return Facts(meta["size"], (meta["e_tag"] or "").strip('"') or str(modified), modified)


def _pages(location: str, chunk_size: int = _PAGE) -> Iterator[Sequence[ObjectMeta]]:
    name, prefix = s3.split(location)
    store = s3.open_bucket(name)
    with s3.named_errors(location):
        yield from store.list(prefix or None, chunk_size=chunk_size)


def facts_of(location: str) -> Facts | None:
    """The facts of an object, or None if there is none."""
    name, key = s3.split(location)
    store = s3.open_bucket(name)
    with contextlib.suppress(FileNotFoundError), s3.named_errors(location):
        return _facts(store.head(key))
    return None


def exists(location: str) -> bool:
    """Whether this is a key or a prefix, taken literally."""
    return any(_pages(location, 1)) or facts_of(location) is not None


def list_prefix(root: str, scope: Scope, ignore: Sequence[str]) -> Listing:
    prefix = os.fsencode(s3.split(root)[1])
    start = len(prefix) + 1 if prefix else 0
    found: dict[bytes, Facts] = {}
    unreachable = {}
    try:
        for page in _pages(root):
            found.update((os.fsencode(meta["path"])[start:], _facts(meta)) for meta in page)
    except PassingError as error:
        unreachable[b""] = str(error)
    found.pop(b"", None)

    marker = os.fsencode(INDEX_MARKER)
    indexes = [p.removesuffix(marker) for p in found if p.rpartition(b"/")[2] == marker]
    below = (f"{place.rstrip('/')}/" for place in ignore)
    indexes += [os.fsencode(p[len(root) + 1 :]) for p in below if p.startswith(root + "/")]
    hidden = tuple(indexes)
    folders = set()
    for path in found:
        while (path := path.rpartition(b"/")[0]) and path not in folders:
            folders.add(path)

    tree, rows = FlatTree(scope), []
    for path, facts in found.items():
        # Consoles mark a folder with an empty object.
        if (path + b"/").startswith(hidden) or (path in folders and not facts.size):
            continue
        if verdict := tree.judge(path, facts.size):
            if verdict[0] == CONTAINER and path in folders:
                verdict = SKIPPED, "a folder of the same name is listed instead"
            rows.append(loose_row(path, facts, verdict))
    rows += [
        loose_row(path, Facts(), (SKIPPED, reason))
        for path, reason in tree.skipped_folders.items()
        if path not in found or not found[path].size
    ]
    return Listing(root, to_table(rows), unreachable)


def facts_of_many(locations: Iterable[str]) -> dict[str, Facts | Exception | None]:
    """The facts of scattered objects: by listing while that is the quicker way, then by HEAD."""
    known: dict[str, Facts | Exception | None] = {}
    for name, group in itertools.groupby(sorted(locations), lambda place: s3.split(place)[0]):
        wanted, base = set(group), f"{s3.SCHEME}{name}/"
        shared = base + posixpath.commonpath([posixpath.dirname(s3.split(p)[1]) for p in wanted])
        # The right to read objects does not bring the right to list them.
        with contextlib.suppress(OSError, MngsError):
            for page in itertools.islice(_pages(shared), len(wanted) // REQUESTS_IN_FLIGHT):
                known |= {base + m["path"]: _facts(m) for m in page if base + m["path"] in wanted}
        rest = sorted(wanted - known.keys())
        heads = _concurrently((partial(facts_of, place), 0) for place in rest)
        known.update(zip(rest, heads, strict=True))
    return known


@contextlib.contextmanager
def _get(location: str, options: GetOptions | None = None) -> Iterator[GetResult]:
    name, key = s3.split(location)
    store = s3.open_bucket(name)
    try:
        with s3.named_errors(location):
            yield store.get(key, options=options)
    except s3.AccessDeniedError as error:
        raise PermissionError(errno.EACCES, str(error)) from None


def _fetch(location: str) -> bytes:
    with _get(location) as response:
        if response.meta["size"] > MAX_FILE_BYTES:
            raise ImageError(TOO_LARGE)
        return bytes(response.bytes())


def read_files(files: Sequence[tuple[str, int]]) -> Iterator[bytes | Exception]:
    """The bytes of each (location, expected size), by one GET each."""
    return _concurrently((partial(_fetch, location), size) for location, size in files)


def _concurrently(jobs: Iterable[tuple[Callable[[], T], int]]) -> Iterator[T | Exception]:
    """The outcome of each (request, expected bytes) in order, with a bounded number under way."""
    pool = ThreadPoolExecutor(REQUESTS_IN_FLIGHT, "s3-source")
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
            # Each request has been retried already. Once all that were under way have failed,
            # the server is down, and the rest would only wait out their own retries.
            failures = failures + 1 if isinstance(error, PassingError) else 0
            if failures >= REQUESTS_IN_FLIGHT:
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
        pool.shutdown(wait=False, cancel_futures=True)


class _Object(io.RawIOBase):
    """One version of an object, read by ranges."""

    def __init__(self, location: str, stamp: str) -> None:
        size, _, self._stamp = stamp.partition(":")
        self._location, self._size, self._position = location, int(size), 0

    def fetch(self, start: int, end: int) -> bytes:
        end = min(end, self._size)
        if start >= end:
            return b""
        with _get(self._location, {"range": (start, end)}) as response:
            if _facts(response.meta)[:2] != (self._size, self._stamp):
                raise PassingError(f"{self._location} has changed since it was listed")
            return bytes(response.bytes())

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
        """The bytes at each (offset, length), with neighbours fetched together."""
        spans: list[tuple[int, int, int]] = []  # start, end, number of ranges
        for offset, length in ranges:
            start, end, count = spans[-1] if spans else (0, 0, 0)
            if count and start <= offset <= end + GAP_BYTES and offset - start < REQUEST_BYTES:
                spans[-1] = start, max(end, offset + length), count + 1
            else:
                spans.append((offset, offset + length, 1))
        jobs = ((partial(self._object.fetch, start, end), end - start) for start, end, _ in spans)
        remaining = iter(ranges)
        for (start, _, count), data in zip(spans, _concurrently(jobs), strict=True):
            for offset, length in itertools.islice(remaining, count):
                at = offset - start
                yield data if isinstance(data, Exception) else data[at : at + length]


def open_file(location: str, stamp: str) -> BinaryIO:
    return ObjectFile(location, stamp)
