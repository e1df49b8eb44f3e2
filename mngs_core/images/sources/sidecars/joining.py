"""Give images the metadata of their sidecars, and of the tables in their folders and above."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from mngs_core.errors import ImageError
from mngs_core.images.sources.entries import MAX_METADATA_BYTES, SIDECAR, encode_metadata
from mngs_core.images.sources.names import is_metadata_table
from mngs_core.images.sources.sidecars.formats import (
    Values,
    is_takeout,
    parse_sidecar,
    parse_table,
    table_key,
)
from mngs_core.images.sources.sidecars.naming import FolderSidecars, fits_title, kind_of

USED = "metadata of an image"
UNUSABLE = "metadata that cannot be used: "
PARTLY_USED = "metadata that is used in part: "

MAX_TABLE_BYTES = 1 << 30
# An editor's history and masks reach a few megabytes.
MAX_XMP_BYTES = 16 << 20
# The metadata of a run is held in memory. Five million photos from Takeout have about this much.
MAX_TOTAL_BYTES = 4 << 30
_IMAGES_AT_ONCE = 1024

Reader = Callable[[Sequence[bytes]], Iterable[bytes | Exception]]
"""Yields the bytes of each of these files, or the error that reading it raised."""


class Link(NamedTuple):
    """A file that may describe an image."""

    path: bytes
    is_table: bool = False
    is_guess: bool = False


@dataclass
class Joined:
    metadata: dict[bytes, str | None] = field(default_factory=dict)
    """Each image's JSON object."""
    reasons: dict[bytes, str] = field(default_factory=dict)
    """What became of each file that was used, or could not be."""
    unread: set[bytes] = field(default_factory=set)
    """The files that another try may read."""
    idle_tables: dict[bytes, str] = field(default_factory=dict)
    """The tables that describe none of these images, with the reason to give if that is all."""


def size_limit(path: bytes) -> int:
    """Return the size in bytes past which a sidecar or a table is not read."""
    name = os.fsdecode(path.rpartition(b"/")[2])
    if is_metadata_table(name):
        return MAX_TABLE_BYTES
    return MAX_XMP_BYTES if kind_of(name) == "xmp" else MAX_METADATA_BYTES


def find_links(images: Iterable[bytes], others: Iterable[bytes]) -> dict[bytes, list[Link]]:
    """Match images with files that have the names of metadata. Of two links the later one wins."""
    tables: dict[bytes, list[str]] = defaultdict(list)
    names: dict[bytes, list[str]] = defaultdict(list)
    for folder, name in map(_split, sorted(others)):
        (tables if is_metadata_table(name) else names)[folder].append(name)
    by_folder = defaultdict(list)
    for folder, name in map(_split, images if tables or names else ()):
        by_folder[folder].append(name)

    links = {}
    for folder, own in by_folder.items():
        ends = [0, *(at + 1 for at, byte in enumerate(folder) if byte == ord("/"))]
        above = [
            Link(folder[:end] + os.fsencode(name), is_table=True)
            for end in ends
            for name in tables.get(folder[:end], ())
        ]
        sidecars = FolderSidecars([*own, *names[folder]]) if folder in names else None
        for image in own:
            beside = [
                Link(folder + os.fsencode(name), is_guess=is_guess)
                for name, is_guess in (sidecars.of(image) if sidecars else ())
                if not is_guess or kind_of(name) == "json"
            ]
            if above or beside:
                links[folder + os.fsencode(image)] = above + beside
    return links


def join(links: Mapping[bytes, list[Link]], sizes: Mapping[bytes, int], read: Reader) -> Joined:
    """Read the linked files, and merge them for each image. A damaged one costs only its values."""
    joiner, images = _Joiner(sizes, read), sorted(links)
    for start in range(0, len(images), _IMAGES_AT_ONCE):
        some = images[start : start + _IMAGES_AT_ONCE]
        joiner.load(dict.fromkeys(link.path for image in some for link in links[image]))
        for image in some:
            joiner.describe(image, links[image])
    for path in joiner.result.reasons:
        joiner.result.idle_tables.pop(path, None)
    return joiner.result


class _Joiner:
    def __init__(self, sizes: Mapping[bytes, int], read: Reader) -> None:
        self.result = Joined()
        self._sizes, self._read = sizes, read
        self._parsed: dict[bytes, Values] = {}
        self._total = 0

    def load(self, paths: Iterable[bytes]) -> None:
        """Parse these files, and forget all others. One that is parsed already is not read."""
        earlier, self._parsed, wanted = self._parsed, {}, []
        for path in paths:
            self._parsed[path] = earlier.get(path, {})
            if self._sizes[path] > (limit := size_limit(path)):
                self.result.reasons[path] = f"{UNUSABLE}too large: over {limit >> 20:,} MiB"
            elif path not in earlier:
                wanted.append(path)
        for path, data in zip(wanted, self._read(wanted), strict=True):
            if not isinstance(data, Exception):
                self._parse(path, data)
                continue
            self._refuse(path, data)
            if not isinstance(data, ImageError):
                self.result.unread.add(path)

    def describe(self, image: bytes, links: list[Link]) -> None:
        merged: Values = {}
        self.result.metadata[image] = None
        for path, values in self._parts(image, links):
            try:
                if self._total > MAX_TOTAL_BYTES:
                    raise ValueError(f"the source has more than {MAX_TOTAL_BYTES >> 30} GiB of it")
                larger = _merge(merged, values)
                self.result.metadata[image], merged = encode_metadata(larger), larger
                self.result.reasons.setdefault(path, USED)
            except (ValueError, RecursionError) as error:
                self._refuse(path, error)
        self._total += len(self.result.metadata[image] or "")

    def _parts(self, image: bytes, links: list[Link]) -> Iterator[tuple[bytes, Values]]:
        """Yield what each file says of the image, the weakest first."""
        for path in (link.path for link in links if link.is_table):
            rows, key = self._parsed[path], table_key(os.fsdecode(image[path.rfind(b"/") + 1 :]))
            # Many data sets list their images without the ending.
            if (row := rows.get(key, rows.get(os.path.splitext(key)[0]))) is not None:
                yield path, row
        guesses = [link.path for link in links if link.is_guess]
        for path in guesses:
            values = self._parsed[path]
            title = str(values.get("title"))
            if is_takeout(values) and (len(guesses) == 1 or fits_title(_split(image)[1], title)):
                yield path, values
                break
        for link in links:
            if not (link.is_table or link.is_guess):
                yield link.path, self._parsed[link.path]

    def _parse(self, path: bytes, data: bytes) -> None:
        name = _split(path)[1]
        try:
            if not is_metadata_table(name):
                self._parsed[path] = parse_sidecar(kind_of(name), data)
                return
            self._parsed[path], problems = parse_table(name, data)
            example = next(iter(self._parsed[path]), "")[:200].encode(errors="replace").decode()
            self.result.idle_tables[path] = (
                f"{UNUSABLE}its paths, such as {example!r}, name no image"
            )
            if problems:
                more = f" (and {len(problems) - 1:,} more)" if problems[1:] else ""
                self.result.reasons[path] = f"{PARTLY_USED}{problems[0]}{more}"
        except (ValueError, RecursionError) as error:
            self._refuse(path, error)

    def _refuse(self, path: bytes, error: Exception) -> None:
        text = getattr(error, "strerror", None) or str(error)
        self.result.reasons[path] = UNUSABLE + text.encode(errors="replace").decode()


def _merge(weaker: Values, stronger: Values) -> Values:
    """Let one file's values replace another's, and its properties one by one."""
    merged = weaker | stronger
    if isinstance(weaker.get(SIDECAR), dict) and isinstance(stronger.get(SIDECAR), dict):
        merged[SIDECAR] = weaker[SIDECAR] | stronger[SIDECAR]
    return merged


def _split(path: bytes) -> tuple[bytes, str]:
    """Return a path's folder with its slash, and its name."""
    cut = path.rfind(b"/") + 1
    return path[:cut], os.fsdecode(path[cut:])
