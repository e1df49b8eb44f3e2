"""Storage on S3, and the local cache through which searches read it."""

import contextlib
import os
import secrets
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

import xxhash

from mngs_core import s3
from mngs_core.caches import cache_folder
from mngs_core.errors import MngsError, TransientError, UsageError
from mngs_core.store.storage.base import Bytes, Span, Stat, Storage, checksum
from mngs_core.store.storage.local import LocalStorage

if TYPE_CHECKING:
    from obstore.store import S3Store


PARALLEL_REQUESTS = 32
# Fetching a gap of this size costs about as much as another request.
JOINED_GAP = 64 << 10
DEFAULT_CACHE_BYTES = 10 << 30
# One PUT cannot pass 5 GiB. Larger objects than this go in parts, of which S3 allows 10,000.
PART_BYTES, MAX_PARTS = 64 << 20, 10_000
# An empty object that is created twice, to see whether the server refuses the second time.
PROBE = ".conditional-write"

_probed: set[tuple[str, str]] = set()


class S3Storage(Storage):
    def __init__(self, location: str) -> None:
        self.location = location
        bucket, prefix = s3.split(location)
        self._bucket = s3.open_bucket(bucket)
        self._prefix = f"{prefix}/" if prefix else ""

    def create(self, key: str, data: Bytes) -> None:
        self._check_conditional_writes()
        # A request whose answer was lost is sent again, and then meets its own object.
        if self._put_if_absent(key, data) not in (None, data):
            raise FileExistsError(f"{self.location}/{key}")

    def replace(self, key: str, data: Bytes) -> None:
        path, size = self._prefix + key, max(PART_BYTES, -(-len(data) // MAX_PARTS))
        in_parts = len(data) > size
        body = data if in_parts else bytes(data)
        self._request(
            lambda store: store.put(
                path, body, use_multipart=in_parts, chunk_size=size, max_concurrency=4
            )
        )

    def write(self, objects: Mapping[str, Bytes], *, durable: bool) -> None:
        with ThreadPoolExecutor(PARALLEL_REQUESTS) as pool:
            list(pool.map(self.replace, objects.keys(), objects.values()))

    def get(self, key: str) -> Bytes:
        return memoryview(self._request(lambda store: store.get(self._prefix + key).bytes()))

    def _get_spans(self, spans: Sequence[Span]) -> list[Bytes]:
        by_key = defaultdict(list)
        for span in spans:
            by_key[span.key].append(span)
        found: dict[Span, Bytes] = {}
        with ThreadPoolExecutor(PARALLEL_REQUESTS) as pool:
            for pieces in pool.map(self._get_from_one, by_key.values()):
                found.update(pieces)
        return [found[span] for span in spans]

    def _get_from_one(self, spans: list[Span]) -> dict[Span, Bytes]:
        key = spans[0].key
        try:
            pieces = self._request(
                lambda store: store.get_ranges(
                    self._prefix + key,
                    starts=[span.start for span in spans],
                    lengths=[span.size for span in spans],
                    coalesce=JOINED_GAP,
                )
            )
        except FileNotFoundError:
            self.raise_damaged(key, "is missing")
        return {span: bytes(piece) for span, piece in zip(spans, pieces, strict=True)}

    def listing(self, folder: str) -> dict[str, Stat]:
        items = self._request(lambda store: store.list(self._prefix + folder or None).collect())
        return {
            item["path"].removeprefix(self._prefix): Stat(
                item["size"], item["last_modified"].timestamp()
            )
            for item in items
        }

    def names(self, folder: str = "") -> list[str]:
        found = self._request(
            lambda store: store.list_with_delimiter(self._prefix + folder or None)
        )
        paths = [*found["common_prefixes"], *(item["path"] for item in found["objects"])]
        return [path.rpartition("/")[2] for path in paths]

    def delete(self, keys: Iterable[str]) -> None:
        if paths := [self._prefix + key for key in keys]:
            self._request(lambda store: store.delete(paths))

    def _put_if_absent(self, key: str, data: Bytes) -> bytes | None:
        """Store an object, or return the bytes of the one that is there already."""
        from obstore.exceptions import AlreadyExistsError

        path, body = self._prefix + key, bytes(data)

        def put(store: S3Store) -> bytes | None:
            try:
                store.put(path, body, mode="create", use_multipart=False)
            except AlreadyExistsError:
                # The client raises this also for a 409, which only asks for another try.
                with contextlib.suppress(FileNotFoundError):
                    return bytes(store.get(path).bytes())
                raise TransientError(f"{self.location}/{key}: writes keep conflicting") from None
            return None

        return self._request(put)

    def _check_conditional_writes(self) -> None:
        """Refuse a server on which the later of two racing writers would silently win."""
        if (probed := (self._bucket.endpoint, self.location)) in _probed:
            return
        problem = "it ignores If-None-Match"
        try:
            if any(self._put_if_absent(PROBE, b"") is not None for _ in range(2)):
                _probed.add(probed)
                return
        except s3.RefusedError as error:
            problem = str(error).removeprefix(f"{self.location}: ")
        raise MngsError(
            f"{self.location} cannot hold an index, for its S3 server failed a test of "
            f"conditional writes ({problem}); without them, racing writers would lose versions"
        )

    def _request[Result](self, send: Callable[[S3Store], Result]) -> Result:
        return self._bucket.request(self.location, send)


class CachedS3Storage(S3Storage):
    """Keeps each object and span that it has verified, so that it is fetched once."""

    def __init__(self, location: str) -> None:
        super().__init__(location)
        folder = cache_folder("objects")
        with contextlib.suppress(OSError):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._cache = LocalStorage(str(folder))
        limit = os.environ.get("MNGS_CACHE_BYTES", "").strip() or str(DEFAULT_CACHE_BYTES)
        if not limit.isdecimal():
            raise UsageError(f"MNGS_CACHE_BYTES must be a whole number of bytes, not {limit!r}")
        self._limit = int(limit)

    def load(self, key: str, expected: int) -> Bytes:
        data = self._read_cache(key, expected)
        if data is None:
            data = super().load(key, expected)
            self._write_cache(key, expected, data)
        return data

    def load_spans(self, spans: Sequence[Span]) -> list[Bytes]:
        found = {
            span: data
            for span in spans
            if (data := self._read_cache(span.key, span.checksum)) is not None
        }
        wanted = [span for span in spans if span not in found]
        for span, data in zip(wanted, super().load_spans(wanted), strict=True):
            self._write_cache(span.key, span.checksum, data)
            found[span] = data
        return [found[span] for span in spans]

    def _read_cache(self, key: str, expected: int) -> Bytes | None:
        try:
            data = self._cache.get(_cache_name(key, expected))
        except OSError:
            return None
        return data if checksum(data) == expected else None

    def _write_cache(self, key: str, expected: int, data: Bytes) -> None:
        path = Path(self._cache.location, _cache_name(key, expected))
        draft = path.with_suffix(f".{secrets.token_hex(6)}")
        if len(data) > self._limit:
            return
        # A cache that cannot be written only costs speed.
        with contextlib.suppress(OSError, MngsError):
            # Trimming lists the whole cache: do it about once for each 1/64 of it written.
            if secrets.randbelow(self._limit // 64 + 1) < len(data):
                self._trim()
            draft.write_bytes(data)
            draft.replace(path)

    def _trim(self) -> None:
        newest_first = sorted(self._cache.listing("").items(), key=lambda item: -item[1].modified)
        total, surplus = 0, []
        for name, stat in newest_first:
            total += stat.size
            if total > self._limit:
                surplus.append(name)
        self._cache.delete(surplus)


def _cache_name(key: str, expected: int) -> str:
    return xxhash.xxh3_128_hexdigest(f"{key}:{expected}".encode())
