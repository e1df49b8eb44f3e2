"""Classify files and folders by their names."""

import os
import re

from mngs_core.images.formats import MAX_FILE_BYTES, has_extension, is_image_name, skip_reason
from mngs_core.images.sources.entries import CONTAINER, FAILED, IMAGE, SKIPPED, Verdict

INDEX_MARKER = "mngs-index.json"
QUARANTINE = ".mngs-quarantine"
QUARANTINE_JOURNAL = "mngs-quarantine.json"
PREVIEWS = "preview cache"
TOO_LARGE = f"larger than {MAX_FILE_BYTES >> 20} MiB"

_COMPRESSED_TAR = (".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tbz", ".tar.xz", ".txz")
_OTHER_ARCHIVES = (".7z", ".rar", ".tar.zst", ".tar.lz4")
CIFAR_BATCH = r"data_batch_\d\.bin|test_batch\.bin|train\.bin|test\.bin"

SIDECAR_KINDS = ("json", "txt", "cls", "xmp")
_METADATA_TABLES = ("metadata.csv", "metadata.jsonl")
METADATA_FILE = re.compile(
    rf"(?i)(\.({'|'.join(SIDECAR_KINDS)})|(^|/)({'|'.join(map(re.escape, _METADATA_TABLES))}))$"
)
"""Matches the paths of the files that may describe images, in Python and in Arrow."""

_CLUTTER = re.compile(
    r"""(?P<trash> \.trash.* | \$recycle\.bin | recycler | [#@]recycle | \.dtrash )
      | (?P<previews> @eadir | \.@__thumb | \.thumbnails | \.thumbs | .*\.lrdata )
      | (?P<copies> [.#]snapshots? | @recently-snapshot | \.stversions | \.dropbox\.cache
                  | \.ipynb_checkpoints | \.git | \.hg | \.svn )
      | (?P<system> __macosx | \.appledouble | \.spotlight-v100 | \.fseventsd | \.temporaryitems
                  | \.documentrevisions-v100 | system\ volume\ information | lost\+found )""",
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)
_CLUTTER_REASONS = {
    "trash": "trash",
    "previews": PREVIEWS,
    "copies": "folder of earlier versions",
    "system": "system folder",
}


def container_kind(name: str) -> str | None:
    """Return tar, zip, parquet or cifar, or None for a file that is no container."""
    name = name.lower()
    if name.endswith((".tar", *_COMPRESSED_TAR)):
        return "tar"
    if name.endswith(".zip"):
        return "zip"
    if name.endswith((".parquet", ".pq")):
        return "parquet"
    if name.endswith(".bin") and re.fullmatch(CIFAR_BATCH, name.rpartition("/")[2]):
        return "cifar"
    return None


def is_sequential(container: bytes) -> bool:
    """Return whether members can only be reached by reading the container from its start."""
    return os.fsdecode(container).lower().endswith(_COMPRESSED_TAR)


def is_undecided(path: bytes, container: bytes | None) -> bool:
    """Whether a listed file may be no image at all. In a table, the column says that it is one."""
    in_table = container is not None and container_kind(os.fsdecode(container)) == "parquet"
    return not (in_table or has_extension(os.fsdecode(path)))


def is_text_table(name: str) -> bool:
    return name.lower().endswith((".csv", ".tsv")) or is_json_lines(name)


def is_json_lines(name: str) -> bool:
    return name.lower().endswith((".jsonl", ".ndjson"))


def is_metadata_table(name: str) -> bool:
    """Return whether a table of this name describes the images in its folder and below."""
    return name.lower() in _METADATA_TABLES


def is_metadata_name(name: str) -> bool:
    return METADATA_FILE.search(name) is not None


def clutter_reason(folder_name: str) -> str | None:
    """Return why a folder of this name is skipped, or None for an ordinary one."""
    match = _CLUTTER.fullmatch(folder_name)
    return _CLUTTER_REASONS[str(match.lastgroup)] if match else None


def classify_name(name: str, size: int) -> Verdict:
    """Return the status of a regular file."""
    if name.startswith("."):
        if name.startswith("._"):
            return SKIPPED, "macOS resource fork"
        if name.startswith(".trashed-"):
            return SKIPPED, "trash"
    if is_image_name(name):
        return (IMAGE, None) if size <= MAX_FILE_BYTES else (FAILED, TOO_LARGE)
    if container_kind(name):
        return CONTAINER, None
    if name.lower().endswith(_OTHER_ARCHIVES):
        return SKIPPED, "only tar and zip archives are read; unpack this one"
    if not has_extension(name) and not name.startswith(".") and 0 < size <= MAX_FILE_BYTES:
        return IMAGE, None  # its first bytes decide, once it is read
    return SKIPPED, skip_reason(name)
