"""The binary batches of CIFAR-10 and CIFAR-100 (Krizhevsky, 2009).

A record is one label byte (CIFAR-100: a coarse and a fine one), then 32 x 32 pixels as a red, a
green and a blue plane.
"""

import functools
import os
import re
import struct
import zlib
from collections.abc import Iterator, Sequence
from typing import BinaryIO

from mngs_core.images.sources.archives.members import Members, Wanted
from mngs_core.images.sources.entries import IMAGE, SKIPPED, encode_metadata
from mngs_core.images.sources.names import CIFAR_BATCH, container_kind
from mngs_core.images.sources.ranges import naming_damage, read_ranges
from mngs_core.images.sources.selection import EXCLUDED

_SIDE = 32
PIXEL_BYTES = 3 * _SIDE * _SIDE
_RECORD_PATH = re.compile(rf"(?:^|/)(?:{CIFAR_BATCH})/[a-z_]+/\d+(?:~\d+)?\.png\Z".encode(), re.I)
_RECORDS_PER_READ = 256

_TEN = """
    airplane automobile bird cat deer dog frog horse ship truck
"""
_COARSE = """
    aquatic_mammals fish flowers food_containers fruit_and_vegetables household_electrical_devices
    household_furniture insects large_carnivores large_man-made_outdoor_things
    large_natural_outdoor_scenes large_omnivores_and_herbivores medium_mammals
    non-insect_invertebrates people reptiles small_mammals trees vehicles_1 vehicles_2
"""
_FINE = """
    apple aquarium_fish baby bear beaver bed bee beetle bicycle bottle bowl boy bridge bus butterfly
    camel can castle caterpillar cattle chair chimpanzee clock cloud cockroach couch crab crocodile
    cup dinosaur dolphin elephant flatfish forest fox girl hamster house kangaroo keyboard lamp
    lawn_mower leopard lion lizard lobster man maple_tree motorcycle mountain mouse mushroom
    oak_tree orange orchid otter palm_tree pear pickup_truck pine_tree plain plate poppy porcupine
    possum rabbit raccoon ray road rocket rose sea seal shark shrew skunk skyscraper snail snake
    spider squirrel streetcar sunflower sweet_pepper table tank telephone television tiger tractor
    train trout tulip turtle wardrobe whale willow_tree wolf woman worm
"""
TEN, COARSE, FINE = _TEN.split(), _COARSE.split(), _FINE.split()


def _png_chunk(body: bytes) -> bytes:
    return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))


def to_png(planes: bytes) -> bytes:
    """Return an uncompressed PNG, so that the image's id depends on no library's version."""
    pixels, area, line = bytearray(PIXEL_BYTES), _SIDE * _SIDE, 3 * _SIDE
    for channel in range(3):
        pixels[channel::3] = planes[channel * area : (channel + 1) * area]
    lines = b"".join([b"\0" + pixels[i : i + line] for i in range(0, PIXEL_BYTES, line)])
    stored = b"\x78\x01\x01" + struct.pack("<HH", len(lines), len(lines) ^ 0xFFFF) + lines
    return (
        b"\x89PNG\r\n\x1a\n"
        + _png_chunk(b"IHDR" + struct.pack(">IIBBBBB", _SIDE, _SIDE, 8, 2, 0, 0, 0))
        + _png_chunk(b"IDAT" + stored + struct.pack(">I", zlib.adler32(lines)))
        + _png_chunk(b"IEND")
    )


PNG_BYTES = len(to_png(bytes(PIXEL_BYTES)))


@functools.cache
def _describe(labels: bytes) -> tuple[bytes, str | None]:
    """Return the class and the metadata of a record; IndexError for a label that does not exist."""
    if len(labels) == 1:
        values = {"label": TEN[labels[0]]}
    else:
        values = {"label": FINE[labels[1]], "coarse_label": COARSE[labels[0]]}
    return values["label"].encode(), encode_metadata(values)


def is_batch(members: Members, name: bytes) -> bool:
    """Return whether this member of an archive is named like a batch, and not excluded."""
    return container_kind(os.fsdecode(name)) == "cifar" and members.tree.classify(name, 0) != (
        SKIPPED,
        EXCLUDED,
    )


def is_record(member: Wanted) -> bool:
    return member.size == PNG_BYTES and _RECORD_PATH.search(member.path) is not None


def add_records(stream: BinaryIO, members: Members, name: bytes, offset: int, size: int) -> bool:
    """Add the batch at which the stream stands; false if it is something else of that name."""
    label_bytes = 1 if b"_batch" in (name or members.path).rpartition(b"/")[2].lower() else 2
    record = label_bytes + PIXEL_BYTES
    if size < record:
        return False
    prefix = name + b"/" if name else b""
    for start in range(0, size, record * _RECORDS_PER_READ):
        length = min(size - start, record * _RECORDS_PER_READ)
        data = stream.read(length)
        starts = range(0, len(data) - record + 1, record)
        try:
            described = [_describe(data[i : i + label_bytes]) for i in starts]
        except IndexError:
            if start == 0:
                return False
            raise ValueError("a CIFAR label is out of range") from None
        for i, (label, metadata) in zip(starts, described, strict=True):
            members.count(0)
            path = b"%s%s/%d.png" % (prefix, label, (start + i) // record)
            if verdict := members.classify(path, PNG_BYTES):
                position = offset + start + i + label_bytes
                members.add(
                    path,
                    verdict,
                    position,
                    PNG_BYTES,
                    metadata=metadata if verdict[0] == IMAGE else None,
                )
        if len(data) < length or length % record:
            raise EOFError
    return True


def expand(file: BinaryIO, members: Members) -> None:
    with naming_damage():
        add_records(file, members, b"", 0, members.size)


def read(file: BinaryIO, wanted: Sequence[Wanted]) -> Iterator[bytes | Exception]:
    for planes in read_ranges(file, [(member.position, PIXEL_BYTES) for member in wanted]):
        yield planes if isinstance(planes, Exception) else to_png(planes)
