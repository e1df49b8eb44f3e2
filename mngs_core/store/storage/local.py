"""Storage in a folder, on a local or a shared file system."""

import contextlib
import errno
import fcntl
import itertools
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence

import pyarrow as pa

from mngs_core.errors import MngsError
from mngs_core.store.storage.base import Bytes, Span, Stat, Storage

# Linux allows a process 65,530 mappings; past this many, objects are mapped for one read.
MAX_HELD = 16_384


class LocalStorage(Storage):
    """Reads are memory maps, which cost no copy and outlive the file's deletion."""

    def __init__(self, location: str) -> None:
        self.location = location
        self._held: dict[str, Bytes] = {}

    def create(self, key: str, data: Bytes) -> None:
        path = self._path(key)
        with self._draft(path, data) as draft:
            try:
                os.link(draft, path)
            except OSError as error:
                if error.errno not in (errno.EPERM, errno.ENOTSUP, errno.ENOSYS):
                    raise
                self._rename_if_free(draft, path)

    def replace(self, key: str, data: bytes) -> None:
        path = self._path(key)
        with self._draft(path, data) as draft:
            os.replace(draft, path)

    def write(self, objects: Mapping[str, Bytes], *, durable: bool) -> None:
        paths = [self._path(key) for key in objects]
        with self._named_errors():
            for path, data in zip(paths, objects.values(), strict=True):
                _write(path, data)
            if durable:
                self._sync(paths)

    def get(self, key: str) -> Bytes:
        if key in self._held:
            return self._held[key]
        try:
            descriptor = os.open(self._path(key), os.O_RDONLY)
        except NotADirectoryError:
            raise FileNotFoundError(key) from None
        # Unlike Python's own, Arrow's mapping keeps no descriptor open, and an index has
        # thousands of objects. Going through /dev/fd admits names that are not UTF-8.
        try:
            with pa.memory_map(f"/dev/fd/{descriptor}") as mapped:
                # Arrow prefetches whatever is asked for; the first byte's parent is the whole map.
                return memoryview(mapped.read_buffer(1).parent).cast("B") if mapped.size() else b""
        finally:
            os.close(descriptor)

    def hold(self, keys: Iterable[str]) -> None:
        for key in itertools.islice(keys, MAX_HELD - len(self._held)):
            # A missing object is reported by the read that needs it.
            with contextlib.suppress(FileNotFoundError):
                self._held[key] = self.get(key)

    def _get_spans(self, spans: Sequence[Span]) -> list[Bytes]:
        held, mapped = self._held, {}
        pieces = []
        for key, start, size, _ in spans:
            data = held.get(key)
            if data is None:
                if key not in mapped:
                    try:
                        mapped[key] = self.get(key)
                    except FileNotFoundError:
                        self.raise_damaged(key, "is missing")
                data = mapped[key]
            pieces.append(data[start : start + size])
        return pieces

    def listing(self, folder: str) -> dict[str, Stat]:
        found = {}
        for parent, _, names in os.walk(self._path(folder), onerror=_raise_unless_absent):
            prefix = parent[len(self.location) + 1 :]
            for name in names:
                with contextlib.suppress(FileNotFoundError):
                    stat = os.stat(f"{parent}/{name}")
                    found[os.path.join(prefix, name)] = Stat(stat.st_size, stat.st_mtime)
        return found

    def names(self, folder: str = "") -> list[str]:
        try:
            return os.listdir(self._path(folder))
        except FileNotFoundError:
            return []
        except NotADirectoryError:
            raise MngsError(f"{self.location} is a file, where an index is a folder") from None

    def delete(self, keys: Iterable[str]) -> None:
        folders = set()
        for key in keys:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(self._path(key))
            # The top folders stay, since another writer may be about to use them.
            while (key := os.path.dirname(key)).count("/"):
                folders.add(key)
        for folder in sorted(folders, reverse=True):
            with contextlib.suppress(OSError):
                os.rmdir(self._path(folder))

    def free_bytes(self) -> int:
        path = self.location
        while not os.path.exists(path):
            path = os.path.dirname(path)
        return shutil.disk_usage(path).free

    def _path(self, key: str) -> str:
        return f"{self.location}/{key}"

    @contextlib.contextmanager
    def _draft(self, path: str, data: Bytes) -> Iterator[str]:
        """Yield a durable temporary file beside `path`, for the caller to give its real name."""
        draft = f"{path}.{secrets.token_hex(6)}.draft"
        with self._named_errors():
            try:
                _write(draft, data)
                flush(draft)
                yield draft
            finally:
                with contextlib.suppress(OSError):
                    os.unlink(draft)
            self._sync([path])

    def _rename_if_free(self, draft: str, path: str) -> None:
        """Create a file under a lock, for file systems without hard links, such as exFAT."""
        with open(self._path(".lock"), "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if os.path.exists(path):
                raise FileExistsError(errno.EEXIST, "exists", path)
            os.rename(draft, path)

    def _sync(self, paths: list[str]) -> None:
        """Flush files, and the folders that lead to them from the index's own."""
        folders = set()
        for path in paths:
            flush(path)
            while path != self.location:
                path = os.path.dirname(path)
                folders.add(path)
        for folder in folders:
            flush(folder)

    @contextlib.contextmanager
    def _named_errors(self) -> Iterator[None]:
        try:
            yield
        except FileExistsError:
            raise
        except OSError as error:
            raise MngsError(f"cannot write to {self.location}: {error.strerror}") from None


def _raise_unless_absent(error: OSError) -> None:
    """Fail the listing: were it incomplete, `prune` would take objects in use for garbage."""
    if not isinstance(error, FileNotFoundError | NotADirectoryError):
        raise MngsError(f"cannot list {error.filename}: {error.strerror}")


def _write(path: str, data: Bytes) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "xb") as file:
        file.write(data)


def flush(path: str) -> None:
    """Make a file's bytes, or a folder's names, durable."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
