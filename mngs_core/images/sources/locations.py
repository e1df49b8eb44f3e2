"""The names of sources, and of the files in them."""

import os
import posixpath
import re
from collections.abc import Callable

from mngs_core import s3
from mngs_core.addresses import URL
from mngs_core.errors import UsageError
from mngs_core.images.formats import is_image_name
from mngs_core.images.sources.names import container_kind, is_text_table

_WILDCARD = re.compile(r"[*?]|\[.+\]")


def locate(source: str | os.PathLike[str]) -> str:
    """Return a location's absolute form. Links stay, so a source keeps its name offline."""
    text = os.fsdecode(source)
    if not text or "\0" in text:
        raise UsageError(f"{text!r} names no source")
    if url := URL.match(text):
        if url[1].lower() != "s3":
            raise UsageError(f"a source is a local path or an s3:// address, not {url[0]}")
        bucket, key = s3.split(s3.SCHEME + text[url.end() :])
        if not s3.is_addressable(key := key.rstrip("/")):
            raise UsageError(f"{text!r} has a control character or an empty part")
        return f"{s3.SCHEME}{bucket}/{key}".rstrip("/")
    path = text if os.path.lexists(text) else os.path.expanduser(text)
    # After a link, ".." leads somewhere else than the text suggests.
    before, up, after = os.path.join(os.getcwd(), path, "").rpartition("/../")
    path = f"{os.path.realpath(before + up)}/{after}" if up else after
    return os.path.normpath("/" + path.lstrip("/"))


def split_glob(location: str, exists: Callable[[str], bool]) -> tuple[str, str | None]:
    """Return the folder before the first wildcard and the pattern after it, or (location, None)."""
    parts = location.split("/")
    for i in range(3 if s3.is_s3(location) else 1, len(parts)):
        if _WILDCARD.search(parts[i]) and not exists("/".join(parts[: i + 1])):
            return "/".join(parts[:i]) or "/", "/".join(parts[i:])
    return location, None


def names_a_file(location: str) -> bool:
    name = posixpath.basename(location)
    if s3.is_s3(location) and not s3.split(location)[1]:
        return False
    return is_image_name(name) or is_text_table(name) or container_kind(name) is not None


def root_of(location: str) -> str:
    """Return the folder or prefix that a source's paths are relative to.

    Where the location is on S3 or missing, only its text decides; `Listing.root` is certain.
    """
    exists = (lambda _: False) if s3.is_s3(location) else os.path.lexists
    folder, pattern = split_glob(location, exists)
    if pattern is not None:
        return folder
    present = not s3.is_s3(location) and os.path.exists(location)
    is_file = not os.path.isdir(location) if present else names_a_file(location)
    return posixpath.dirname(location) if is_file else location
