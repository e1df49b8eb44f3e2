"""Write a result to a file: whole or not at all, and never over anything that was indexed."""

import os
import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import pyarrow.compute as pc

from mngs_core import s3
from mngs_core.addresses import address
from mngs_core.errors import MngsError, UsageError
from mngs_core.images.formats import is_image_name
from mngs_core.images.sources.names import is_metadata_table
from mngs_core.images.sources.sidecars.joining import USED
from mngs_core.images.sources.sidecars.naming import FolderSidecars
from mngs_core.settings import vectors_of
from mngs_core.store.arrow_ops import texts
from mngs_core.store.files import read_files, source_name
from mngs_core.store.storage.base import Location

if TYPE_CHECKING:
    from PIL.Image import Image

    from mngs_core.search.searcher import Searcher

_SIGNATURE = b"Software\0mngs"


def check_ending(path: Location, endings: Sequence[str]) -> str:
    """Return the file's ending in lower case, and refuse any but these."""
    if (ending := Path(path).suffix.lower()) not in endings:
        raise UsageError(f"{os.fspath(path)}: the name must end in {' or '.join(endings)}")
    return ending


def check_output(path: Location, index: Searcher, endings: Sequence[str] = ()) -> None:
    """Refuse a path that cannot be written, must not be, or has none of these `endings`."""
    if endings:
        check_ending(path, endings)
    name, real = os.fspath(path), Path(os.path.realpath(path))
    if s3.is_s3(name):
        raise UsageError(f"{name}: results are written to a local file")
    if real.is_dir() or not real.parent.is_dir():
        raise UsageError(f"{name} is a folder" if real.is_dir() else f"no folder {real.parent}")
    if real.is_relative_to(os.path.realpath(index.location)):
        raise UsageError(f"{name} lies inside the index: choose another place")
    if real.exists() and (_is_users_image(real) or _is_source(real, index)):
        raise UsageError(f"{name} is a source of the index, and is never overwritten")
    if real.exists() and any(
        _describes_images(one, index) for one in {Path(path).absolute(), real}
    ):
        raise UsageError(f"{name} holds the metadata of images, and is never overwritten")


@contextmanager
def replacing(path: Location, index: Searcher) -> Iterator[BinaryIO]:
    """Yield a file that takes the name `path` only once it is complete."""
    check_output(path, index)
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".mngs-{secrets.token_hex(6)}.partial")
    # A new result is no more open than the index; one that replaces a file takes that file's mode.
    mode = 0o666 if s3.is_s3(index.location) else 0o600 | os.stat(index.location).st_mode & 0o066
    mode = 0o600 if target.exists() else mode
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise MngsError(f"cannot write {os.fspath(path)}: {error.strerror or error}") from None
    finally:
        draft.unlink(missing_ok=True)


def save_drawing(image: Image, path: Location, index: Searcher) -> None:
    """Write a PNG that is signed as ours, so that a later drawing may take its place."""
    from PIL.PngImagePlugin import PngInfo

    check_ending(path, (".png",))
    notes = PngInfo()
    notes.add(b"tEXt", _SIGNATURE)
    with replacing(path, index) as file:
        image.save(file, "PNG", pnginfo=notes)


def _is_users_image(file: Path) -> bool:
    if not (is_image_name(file.name) and file.is_file()):
        return False
    with file.open("rb") as opened:
        return b"tEXt" + _SIGNATURE not in opened.read(128)


def _describes_images(file: Path, index: Searcher) -> bool:
    """Whether a file is a sidecar or a metadata table, even one that no run has read yet."""
    if is_metadata_table(file.name):
        roots = (os.path.realpath(source.root) for source in index.manifest.sources)
        return any(map(Path(os.path.realpath(file.parent)).is_relative_to, roots))
    names = os.listdir(file.parent) if os.access(file.parent, os.R_OK) else []
    owners = FolderSidecars(names).owners(file.name)
    return any(_is_users_image(file.with_name(owner)) for owner in owners)


def _is_source(file: Path, index: Searcher) -> bool:
    files = index.collection.files
    # A manifest may list an image under any name.
    names = files["address"].filter(pc.ends_with(files["address"], file.suffix, ignore_case=True))
    sources = [*map(os.fsdecode, names.to_pylist())]
    # A sidecar may be a link to this file, or describe an image that has no ending.
    every = read_files(index.collection.storage, index.manifest, ("reason",))
    read = every["address"].filter(pc.equal(every["reason"], USED))
    sources += texts(read.filter(pc.ends_with(read, file.suffix, ignore_case=True)))
    for source in index.manifest.sources:
        own = files["container"].filter(pc.equal(files["source"], source_name(source.location)))
        containers = own.unique().drop_null().to_pylist()
        sources += [source.location, *(address(source.root, name) for name in containers)]
    for vectors in filter(None, map(vectors_of, index.views)):
        sources += [vectors, str(Path(vectors).with_suffix(".txt"))]
    return any(os.path.exists(source) and file.samefile(source) for source in sources)
