"""The full name of a file, from its source's root and its path there."""

import os
import posixpath
import re

from mngs_core import s3

URL = re.compile(r"([a-z][a-z0-9+.-]+)://", re.IGNORECASE)


def address(root: str, path: bytes) -> str:
    """Return the full name of a file, as users see it."""
    name = os.fsdecode(path)
    if name.startswith("/") or URL.match(name):
        return name
    while name.startswith("../") and root != "/":
        if s3.is_s3(root):
            if not s3.split(root)[1]:
                break
        elif os.path.islink(root):
            root = os.path.realpath(root)
        root, name = posixpath.dirname(root), name.removeprefix("../")
    return f"{root.rstrip('/')}/{name}" if name else root
