"""Zip archives.

A member is read from its own local header, so a reader of a thousand members never has to load
the directory of a million.
"""

import bz2
import calendar
import contextlib
import lzma
import os
import re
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
from mngs_core.images.sources.names import is_metadata_name
from mngs_core.images.sources.ranges import naming_damage, read_at, read_ranges
from mngs_core.images.sources.sidecars.joining import MAX_XMP_BYTES

_SIGNATURE, _DESCRIPTOR = b"PK\x03\x04", b"PK\x07\x08"
_ENCRYPTED, _SIZES_FOLLOW, _UTF8 = 0x1, 0x8, 0x800
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
_IN_ZIP64 = 0xFFFFFFFF
_ZIP64, _UNICODE_PATH = 0x0001, 0x7075
# Some Windows tools separate by backslashes. In Shift-JIS, GBK and Big5, the same byte after one
# above 0x7F is the second half of a character.
_LEGACY_SEPARATOR = re.compile(rb"(?<![\x80-\xff])\\")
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


def _name(info: zipfile.ZipInfo) -> bytes:
    """Return a member's name in UTF-8, with forward slashes."""
    raw = info.orig_filename.encode("utf-8" if info.flag_bits & _UTF8 else "cp437")
    # The field is void once a tool that does not know it has renamed the member.
    field = _extra_field(info.extra, _UNICODE_PATH)
    is_current = field[:5] == struct.pack("<BI", 1, zlib.crc32(raw))
    # Many tools, that of macOS among them, write UTF-8 without setting its flag.
    for candidate in filter(None, (field[5:] if is_current else b"", raw)):
        with contextlib.suppress(UnicodeDecodeError):
            return candidate.decode().replace("\\", "/").encode()
    return _LEGACY_SEPARATOR.sub(b"/", raw).decode("cp437").encode()


def _extra_field(extra: bytes, wanted: int) -> bytes:
    while len(extra) >= 4:
        kind, length = struct.unpack_from("<2H", extra)
        if kind == wanted:
            return extra[4 : 4 + length]
        extra = extra[4 + length :]
    return b""


def _add(members: Members, info: zipfile.ZipInfo) -> None:
    raw = _name(info)
    if raw.endswith(b"/"):
        return
    name = member_name(raw)
    verdict = members.classify(name, info.file_size)
    is_image = verdict is not None and verdict[0] == IMAGE
    is_text = is_metadata_name(os.fsdecode(name)) and info.file_size <= MAX_XMP_BYTES
    members.count(info.file_size if is_image or is_text else 0)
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
    try:
        with naming_damage(struct.error):
            for info in _directory(file, members):
                _add(members, info)
    finally:
        members.join_sidecars(lambda wanted: _read_in_any_order(file, wanted))


def _directory(file: BinaryIO, members: Members) -> Iterator[zipfile.ZipInfo]:
    try:
        directory = zipfile.ZipFile(file).infolist()
    except zipfile.BadZipFile, NotImplementedError, ValueError:
        # The directory comes last, so a download that stopped early has none.
        yield from _walk(file, members)
        raise ValueError("its zip directory is missing or unreadable") from None
    yield from directory


def _read_in_any_order(file: BinaryIO, wanted: Sequence[Wanted]) -> list[bytes | Exception]:
    """Read by position, so that neighbours on S3 share a request."""
    ordered = sorted(wanted, key=lambda member: member.position)
    results = dict(zip(ordered, read(file, ordered), strict=True))
    return [results[member] for member in wanted]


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
        info.header_offset, info.file_size, info.extra = offset, size, extra
        yield info
        offset = end + trailer


def _zip64_sizes(extra: bytes) -> tuple[int, ...]:
    field = _extra_field(extra, _ZIP64)
    return struct.unpack_from("<2Q", field) if len(field) >= 16 else ()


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
