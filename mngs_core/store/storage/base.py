"""The object storage interface that a disk and a bucket both provide."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, NoReturn

import xxhash

from mngs_core.errors import CorruptionError

Bytes = bytes | memoryview
Location = str | os.PathLike[str]

checksum = xxhash.xxh3_64_intdigest


class Stat(NamedTuple):
    size: int
    modified: float


class Span(NamedTuple):
    """A byte range of an object with a checksum of its own, so that it can be read alone."""

    key: str
    start: int
    size: int
    checksum: int


class Storage(ABC):
    """Objects are created once and never changed, so whatever was read may be kept."""

    location: str

    @abstractmethod
    def create(self, key: str, data: Bytes) -> None:
        """Make an object appear whole and durably, or raise `FileExistsError`."""

    @abstractmethod
    def write(self, objects: Mapping[str, Bytes], *, durable: bool) -> None:
        """Store objects under keys that no other writer knows."""

    @abstractmethod
    def replace(self, key: str, data: bytes) -> None:
        """Swap an object for another in one step."""

    @abstractmethod
    def get(self, key: str) -> Bytes:
        """Return an object's bytes, unchecked; `FileNotFoundError` if there is none."""

    @abstractmethod
    def listing(self, folder: str) -> dict[str, Stat]:
        """Return every object under a folder, at any depth, by key."""

    @abstractmethod
    def names(self, folder: str = "") -> list[str]:
        """Return the objects and folders that lie directly in a folder."""

    @abstractmethod
    def delete(self, keys: Iterable[str]) -> None:
        """Remove objects; those that are already gone are no error."""

    @abstractmethod
    def _get_spans(self, spans: Sequence[Span]) -> list[Bytes]: ...

    def hold(self, keys: Iterable[str]) -> None:  # noqa: B027
        """Keep objects readable through this handle even if they are deleted, where possible."""

    def free_bytes(self) -> int | None:
        """Return the room that is left, where the storage can tell."""
        return None

    def load(self, key: str, expected: int) -> Bytes:
        """Return an object's bytes, verified by their checksum."""
        try:
            data = self.get(key)
        except FileNotFoundError:
            self.raise_damaged(key, "is missing")
        if checksum(data) != expected:
            self.raise_damaged(key, "is damaged")
        return data

    def load_spans(self, spans: Sequence[Span]) -> list[Bytes]:
        """Return byte ranges of objects, each verified by its checksum."""
        pieces = self._get_spans(spans)
        for span, piece in zip(spans, pieces, strict=True):
            if checksum(piece) != span.checksum:
                self.raise_damaged(span.key, "is damaged")
        return pieces

    def raise_damaged(self, key: str, problem: str) -> NoReturn:
        raise CorruptionError(
            f"stored object {self.location}/{key} {problem}; `mngs index --repair` rebuilds it"
        ) from None
