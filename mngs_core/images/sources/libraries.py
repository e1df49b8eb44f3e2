"""Folders that another program manages. Its database names their files, so none may be moved."""

import os
import re

# The endings of the folders that hold a whole library.
_BUNDLES = {
    ".photoslibrary": "Photos",
    ".photolibrary": "iPhoto",
    ".migratedphotolibrary": "iPhoto",
    "iphoto library": "iPhoto",
    ".aplibrary": "Aperture",
    ".migratedaplibrary": "Aperture",
    ".apvault": "Aperture",
    ".lrlibrary": "Lightroom",
    ".cocatalog": "Capture One",
    ".library": "Eagle",
    ".fcpbundle": "Final Cut Pro",
    ".imovielibrary": "iMovie",
    "photo booth library": "Photo Booth",
}
# The endings of the files that lie at the top of a library with an ordinary name.
_DATABASES = {
    ".immich": "Immich",
    ".lrcat": "Lightroom",
    ".cocatalogdb": "Capture One",
    ".cosessiondb": "Capture One",
    ".luminar": "Luminar",
}
# Where a library keeps what it can draw again from its originals. Rendered edits are not skipped.
_APPLE_PREVIEWS = (
    *("Previews", "Thumbnails", "Database", "private", "internal", "iPod Photo Cache"),
    *(f"**/resources/{name}" for name in ("derivatives", "proxies", "caches", "cpl", "media/face")),
)
_PREVIEWS = {
    **dict.fromkeys(("Photos", "iPhoto", "Aperture"), _APPLE_PREVIEWS),
    "Capture One": ("Cache",),
    "Lightroom": ("*/previews", "*/proxies"),
}
_ENDING = re.compile(r"\.[^.]*$")


def program_of_folder(name: str) -> str | None:
    """Return the program whose library a folder of this name is, if any."""
    return _look_up(_BUNDLES, name)


def program_of_database(name: str) -> str | None:
    """Return the program that manages the folder in which a file of this name lies, if any."""
    return _look_up(_DATABASES, name)


def preview_folders(name: str) -> tuple[str, ...]:
    """Return patterns for the folders of previews within a folder of this name."""
    # A Capture One session has such a folder beside each folder of images.
    program = "Capture One" if name == "CaptureOne" else program_of_folder(name)
    return _PREVIEWS.get(program or "", ())


def holds_previews(name: str, children: list[str]) -> bool:
    """Return whether a folder is Immich's for previews, which only its marker file tells."""
    return name == "thumbs" and ".immich" in children


def _look_up(programs: dict[str, str], name: str) -> str | None:
    name = name.lower()
    ending = _ENDING.search(name)
    return programs.get(ending[0] if ending else name)


class Libraries:
    """Tells whose library a path lies in. Each folder is read once."""

    def __init__(self) -> None:
        self._programs: dict[str, str | None] = {}

    def program_of(self, path: str) -> str | None:
        """Return the program that manages this file, also where a linked folder leads to it."""
        return self._of_folder(os.path.dirname(path))

    def _of_folder(self, folder: str) -> str | None:
        if folder not in self._programs:
            self._programs[folder] = self._find(folder)
        return self._programs[folder]

    def _find(self, folder: str) -> str | None:
        parent, name = os.path.split(folder)
        if not name:
            return None
        if os.path.islink(folder) and not os.path.islink(real := os.path.realpath(folder)):
            parent_program = self._of_folder(real) or self._of_folder(parent)
        else:
            parent_program = self._of_folder(parent)
        return parent_program or program_of_folder(name) or _program_of_contents(folder)


def _program_of_contents(folder: str) -> str | None:
    # A catalogue that was saved straight into the home folder does not manage all of it.
    if folder == os.path.expanduser("~") or os.path.dirname(folder) == "/":
        return None
    try:
        names = os.listdir(folder)
    except OSError:
        return None
    endings = tuple(_DATABASES)
    return next((program_of_database(n) for n in names if n.lower().endswith(endings)), None)
