"""Zip archives.

A member is read from its own local header, so a reader of a thousand members never has to load
the directory of a million.
"""

from __future__ import annotations

import bz2
import calendar
import lzma
import stat
import struct
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO, NamedTuple

from mngs_core.errors import ImageError
from mngs_core.images.formats import MAX_FILE_BYTES
from mngs_core.images.sources.archives.members import Members, Wanted, member_name
from mngs_core.images.sources.entries import FAILED, IMAGE
from mngs_core.images.sources.ranges import naming_damage, read_at, read_ranges

_SIGNATURE, _DESCRIPTOR = b"PK\x03\x04", b"PK\x07\x08"
_ENCRYPTED, _SIZES_FOLLOW, _UTF8 = 0x1, 0x8, 0x800
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
_IN_ZIP64 = 0xFFFFFFFF
_FIELDS = struct.Struct("<4s2x4H3I2H")
_HEADER_ROOM = 1024
_STEP = 1 << 16


class _Local(NamedTuple):
    """The fixed part of the header that precedes a member's data."""

    signature: bytes
    flags: int
    method: int
    time: int
    date: int
    crc: int
    packed: int
    size: int
    name_length: int
    extra_length: int

    @classmethod
    def parse(cls, raw: bytes) -> _Local:
        if len(raw) < _FIELDS.size:
            raise EOFError
        if not raw.startswith(_SIGNATURE):
            raise ValueError("a member's header is missing")
        return cls(*_FIELDS.unpack_from(raw))

    @property
    def length(self) -> int:
        return _FIELDS.size + self.name_length + self.extra_length


def _obstacle(flags: int, method: int) -> str | None:
    if flags & _ENCRYPTED:
        return "encrypted"
    return None if method in _METHODS else f"zip compression method {method} is not supported"


def _add(members: Members, info: zipfile.ZipInfo) -> None:
    # The stored bytes are the name: most tools write UTF-8, and many do not say so.
    raw = info.orig_filename.encode("utf-8" if info.flag_bits & _UTF8 else "cp437")
    raw = raw.replace(b"\\", b"/")
    if raw.endswith(b"/"):
        return
    name = member_name(raw)
    verdict = members.classify(name, info.file_size)
    is_image = verdict is not None and verdict[0] == IMAGE
    members.count(info.file_size if is_image else 0)
    if verdict is None:
        return
    if is_image and stat.S_ISLNK(info.external_attr >> 16):
        verdict = FAILED, "a link inside a zip archive is not followed"
    elif is_image and (obstacle := _obstacle(info.flag_bits, info.compress_type)):
        verdict = FAILED, obstacle
    elif not 0 <= info.header_offset < members.size or info.file_size >= 1 << 62:
        members.add(name, (FAILED, "lies outside this archive, which is split or damaged"))
        return
    modified = calendar.timegm(info.date_time) if 1 <= info.date_time[1] <= 12 else None
    members.add(name, verdict, info.header_offset, info.file_size, modified)


def expand(file: BinaryIO, members: Members) -> None:
    with naming_damage(struct.error):
        try:
            directory = zipfile.ZipFile(file).infolist()
        except (zipfile.BadZipFile, NotImplementedError, ValueError):
            # The directory comes last, so a download that stopped early has none.
            for info in _walk(file, members):
                _add(members, info)
            raise ValueError("its zip directory is missing or unreadable") from None
        for info in directory:
            _add(members, info)


def _walk(file: BinaryIO, members: Members) -> Iterator[zipfile.ZipInfo]:
    """Yield the intact members from the start of the file, while their ends can be found."""
    offset = 0
    while (fixed := read_at(file, offset, _FIELDS.size)).startswith(_SIGNATURE):
        header = _Local.parse(fixed)
        name, extra = file.read(header.name_length), file.read(header.extra_length)
        size, packed, trailer = header.size, header.packed, 0
        zip64 = _zip64_sizes(extra)
        if header.flags & _SIZES_FOLLOW and (header.method or not name.endswith(b"/")):
            if header.method != zipfile.ZIP_DEFLATED or header.flags & _ENCRYPTED:
                return
            size, packed = _measure_deflated(file)
        elif zip64 and _IN_ZIP64 in (size, packed):
            size, packed = zip64
        end = offset + header.length + packed
        if header.flags & _SIZES_FOLLOW:
            signed = read_at(file, end, 4) == _DESCRIPTOR
            trailer = (4 if signed else 0) + (20 if zip64 else 12)
        if end + trailer > members.size:
            raise EOFError
        info = zipfile.ZipInfo(name.decode("cp437"), (1980, 0, 0, 0, 0, 0))
        info.flag_bits, info.compress_type = header.flags & ~_UTF8, header.method
        info.header_offset, info.file_size = offset, size
        yield info
        offset = end + trailer


def _zip64_sizes(extra: bytes) -> tuple[int, ...]:
    while len(extra) >= 4:
        kind, length = struct.unpack_from("<2H", extra)
        if kind == 1 and length >= 16:
            return struct.unpack_from("<2Q", extra, 4)
        extra = extra[4 + length :]
    return ()


def _measure_deflated(file: BinaryIO) -> tuple[int, int]:
    """Return the unpacked and the packed size of the data at which the file stands."""
    inflater, size, packed = zlib.decompressobj(-zlib.MAX_WBITS), 0, 0
    while not inflater.eof:
        if not (chunk := file.read(_STEP)):
            raise EOFError
        size, packed = size + len(inflater.decompress(chunk)), packed + len(chunk)
        if size > MAX_FILE_BYTES:
            raise ValueError("its zip directory is missing, and a member is too large to pass")
    return size, packed - len(inflater.unused_data)


def read(file: BinaryIO, wanted: Sequence[Wanted]) -> Iterator[bytes | Exception]:
    # Packing can make data longer, by an eighth at worst.
    ranges = [(m.position, 2 * _HEADER_ROOM + m.size + m.size // 7) for m in wanted]
    for member, (offset, length), raw in zip(
        wanted, ranges, read_ranges(file, ranges), strict=True
    ):
        if isinstance(raw, Exception):
            yield raw
            continue
        try:
            with naming_damage(struct.error):
                header = _Local.parse(raw)
                if header.length > _HEADER_ROOM:
                    raw = read_at(file, offset, length + header.length)
                data = _unpack(header, memoryview(raw)[header.length :], member.size)
        except (OSError, ImageError) as error:
            yield error
        else:
            yield data


def _unpack(header: _Local, packed: memoryview, size: int) -> bytes:
    """Decompress at most the size that was listed, whatever the data would expand to."""
    if obstacle := _obstacle(header.flags, header.method):
        raise ImageError(obstacle)
    crc, follows = header.crc, header.flags & _SIZES_FOLLOW
    if header.method == zipfile.ZIP_STORED:
        data, after = bytes(packed[:size]), bytes(packed[size : size + 8])
    else:
        unpacker: Any
        if header.method == zipfile.ZIP_DEFLATED:
            unpacker = zlib.decompressobj(-zlib.MAX_WBITS)
        elif header.method == zipfile.ZIP_BZIP2:
            unpacker = bz2.BZ2Decompressor()
        else:
            unpacker, packed = _lzma_unpacker(packed, size), packed[9:]
        # LZMA data may have no end marker, and then must not be asked for more than it holds.
        unmarked = header.method == zipfile.ZIP_LZMA and not header.flags & 0x2
        data = unpacker.decompress(packed, size if unmarked else size + 1)
        after = unpacker.unused_data
    if follows:
        crc = int.from_bytes(after.removeprefix(_DESCRIPTOR)[:4], "little")
    if len(data) != size or zlib.crc32(data) != crc:
        raise ValueError("its checksum (CRC) or size is wrong")
    return data


def _lzma_unpacker(packed: memoryview, size: int) -> lzma.LZMADecompressor:
    bits, window = struct.unpack_from("<BI", packed, 4)
    options = {"lc": bits % 9, "lp": bits // 9 % 5, "pb": bits // 45}
    options |= {"id": lzma.FILTER_LZMA1, "dict_size": min(window, max(size, 4096))}
    return lzma.LZMADecompressor(lzma.FORMAT_RAW, filters=[options])
