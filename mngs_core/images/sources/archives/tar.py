"""Tar archives and WebDataset shards, plain or compressed.

Headers are parsed here because `tarfile` takes twice as long over each, and takes a damaged
header for the end of the archive.
"""

import bz2
import gzip
import lzma
import os
import posixpath
import struct
import zlib
from collections.abc import Iterator, Sequence
from typing import BinaryIO, NamedTuple, cast

from mngs_core.errors import ImageError
from mngs_core.images.formats import NOT_AN_IMAGE
from mngs_core.images.sources.archives import cifar
from mngs_core.images.sources.archives.members import Members, Wanted, member_name
from mngs_core.images.sources.entries import FAILED, IMAGE, SKIPPED
from mngs_core.images.sources.names import is_metadata_name
from mngs_core.images.sources.ranges import naming_damage, read_at, read_ranges
from mngs_core.images.sources.sidecars.joining import size_limit

MAX_TEXT_BYTES = 1 << 30
_BLOCK = 512
_MAX_EXTENSION_BYTES = 16 << 20
# name, size, time, checksum, kind, link target, magic, prefix of the name
_FIELDS = struct.Struct("100s24x12s12s8sc100s6s82x155s")
_REGULAR, _HARD_LINK, _SYMBOLIC_LINK, _SPARSE = b"0", b"1", b"2", b"S"
_WITHOUT_DATA = b"123456"
_NOT_FILES = b"5DVg"
_EXTENSIONS = b"xXLK"


class _Header(NamedTuple):
    name: bytes
    kind: bytes
    offset: int
    size: int
    modified: int
    target: bytes


def _unpacked(file: BinaryIO) -> BinaryIO:
    """Decompress by the first bytes, because browsers unpack a download and keep its name."""
    (start,) = read_ranges(file, [(0, 10)])
    if isinstance(start, Exception):
        raise start
    file.seek(0)
    if start.startswith(b"\x1f\x8b"):
        return cast(BinaryIO, gzip.open(file))
    if start.startswith(b"BZh") and start.endswith(b"1AY&SY"):
        return cast(BinaryIO, bz2.open(file))
    if start.startswith(b"\xfd7zXZ\0"):
        return cast(BinaryIO, lzma.open(file))
    return file


def _text(field: bytes) -> bytes:
    return field.partition(b"\0")[0]


def _number(field: bytes) -> int:
    if field[0] == 0x80:
        return int.from_bytes(field[1:])
    if field[0] == 0xFF:
        return int.from_bytes(field, signed=True)
    return int(field.strip(b"\0 ") or b"0", 8)


def _is_header(block: bytes, checksum: bytes) -> bool:
    try:
        stated = _number(checksum)
    except ValueError:
        return False
    # The low half of Adler-32 is the sum of the bytes; the checksum's own field counts as spaces.
    total = (zlib.adler32(block, 0) & 0xFFFF) - sum(checksum) + 8 * ord(" ")
    return (total - stated) % 65521 == 0


def _pax_records(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    start = 0
    while start < len(data) and data[start]:
        space = data.index(b" ", start)
        end = start + int(data[start:space])
        if end <= space:
            raise ValueError("an extended tar header is invalid")
        key, _, value = data[space + 1 : end - 1].partition(b"=")
        yield key, value
        start = end


def _headers(stream: BinaryIO, members: Members) -> Iterator[_Header]:
    """Yield each header, with the stream at its data. Concatenated archives read as one."""
    offset, ended = 0, False
    extended: dict[bytes, bytes] = {}
    while block := read_at(stream, offset, _BLOCK):
        if ended := not block[0] and not block.strip(b"\0"):
            # Counted, so that endless padding meets the same limits as endless members.
            members.count(len(block))
            offset += len(block)
            continue
        if len(block) < _BLOCK:
            raise EOFError
        name, stated, time, checksum, kind, target, magic, prefix = _FIELDS.unpack_from(block)
        if not _is_header(block, checksum):
            raise ValueError(f"no tar header at byte {offset:,}")
        offset += _BLOCK
        is_extension = kind in _EXTENSIONS
        size = (
            int(extended[b"size"]) if b"size" in extended and not is_extension else _number(stated)
        )
        if size < 0 or (is_extension and size > _MAX_EXTENSION_BYTES):
            raise ValueError(f"impossible size at byte {offset:,}")
        if kind in _WITHOUT_DATA:
            size = 0
        members.count(size)

        if kind in b"LK":
            extended[b"path" if kind == b"L" else b"linkpath"] = _text(stream.read(size))
        elif is_extension:
            if len(data := stream.read(size)) < size:
                raise EOFError
            extended.update(_pax_records(data))
        else:
            name = _text(name)
            if prefix[0] and magic == b"ustar\0":
                name = _text(prefix) + b"/" + name
            name = extended.get(b"GNU.sparse.name") or extended.get(b"path") or name
            more_holes = kind == _SPARSE and block[482]
            while more_holes:
                more_holes = stream.read(_BLOCK)[504:505].strip(b"\0") != b""
                offset += _BLOCK
            if b"GNU.sparse.major" in extended or b"GNU.sparse.size" in extended:
                kind = _SPARSE
            if kind not in _NOT_FILES and not name.endswith(b"/"):
                exact_time = extended.get(b"mtime")
                yield _Header(
                    member_name(name),
                    _REGULAR if kind in b"\x007" else kind,
                    offset,
                    size,
                    int(exact_time.partition(b".")[0]) if exact_time else _number(time),
                    extended.get(b"linkpath") or _text(target),
                )
            extended = {}
        offset += -(-size // _BLOCK) * _BLOCK
    if not ended:
        raise EOFError


class _MetadataTexts:
    """Holds the metadata files met on the way through an archive, until its images are known."""

    def __init__(self) -> None:
        self._by_offset: dict[int, bytes] = {}
        self._room = MAX_TEXT_BYTES

    def collect(self, stream: BinaryIO, header: _Header) -> None:
        """Keep a member if it may be metadata. The stream stands at its data."""
        fits = header.size <= min(self._room, size_limit(header.name))
        if fits and is_metadata_name(os.fsdecode(header.name)):
            self._by_offset[header.offset] = stream.read(header.size)
            self._room -= header.size

    def read(self, wanted: Sequence[Wanted]) -> Iterator[bytes | Exception]:
        absent = f"it is a link to no metadata, or follows {MAX_TEXT_BYTES >> 30} GiB of it"
        return (self._by_offset.get(one.position, ImageError(absent)) for one in wanted)


def expand(file: BinaryIO, members: Members) -> None:
    texts = _MetadataTexts()
    files: dict[bytes, _Header] = {}
    links: list[_Header] = []
    try:
        with naming_damage():
            stream = _unpacked(file)
            for header in _headers(stream, members):
                name, kind, offset, size, modified, _ = header
                if kind == _HARD_LINK and (first := files.get(member_name(header.target))):
                    files[name] = first
                    links.append(
                        header._replace(kind=_REGULAR, offset=first.offset, size=first.size)
                    )
                    continue
                if kind != _REGULAR:
                    links.append(header)
                    continue
                verdict = members.classify(name, size)
                if verdict and verdict[0] != IMAGE and cifar.is_batch(members, name):
                    if cifar.add_records(stream, members, name, offset, size):
                        continue
                    verdict = SKIPPED, NOT_AN_IMAGE
                whole = len(members.rows)
                try:
                    if verdict:
                        members.add(name, verdict, offset, size, modified)
                        if verdict == (SKIPPED, NOT_AN_IMAGE):
                            texts.collect(stream, header)
                    end = offset + size
                    if end > (members.size if stream is file else stream.seek(end)):
                        raise EOFError
                except Exception:
                    del members.rows[whole:]
                    raise
                files[name] = header
    finally:
        _add_links(links, files, members)
        members.join_sidecars(texts.read)


def _add_links(links: list[_Header], files: dict[bytes, _Header], members: Members) -> None:
    """Add each link as one more name for its target's bytes."""
    for link in links:
        data = link
        if link.kind == _SYMBOLIC_LINK:
            target = posixpath.normpath(posixpath.join(posixpath.dirname(link.name), link.target))
            data = files.get(target, link)
        if verdict := members.classify(link.name, data.size):
            if verdict[0] == IMAGE and data.kind != _REGULAR:
                verdict = FAILED, "not a regular file, nor a link to one in the archive"
            members.add(link.name, verdict, data.offset, data.size, link.modified)


def read(file: BinaryIO, wanted: Sequence[Wanted]) -> Iterator[bytes | Exception]:
    is_record = [cifar.is_record(member) for member in wanted]
    ranges = [
        (member.position, cifar.PIXEL_BYTES if record else member.size)
        for member, record in zip(wanted, is_record, strict=True)
    ]
    stream = _unpacked(file)
    chunks = read_ranges(file, ranges) if stream is file else _read_forward(stream, ranges)
    for chunk, (_, length), record in zip(chunks, ranges, is_record, strict=True):
        if isinstance(chunk, Exception):
            yield chunk
        elif len(chunk) < length:
            yield ImageError("the archive is cut short")
        else:
            yield cifar.to_png(chunk) if record else chunk


def _read_forward(stream: BinaryIO, ranges: Sequence[tuple[int, int]]) -> Iterator[bytes]:
    last, data = None, b""
    with naming_damage():
        for span in ranges:
            # Links repeat a range, and going back means unpacking from the start again.
            if span != last:
                last, data = span, read_at(stream, *span)
            yield data
