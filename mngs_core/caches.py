"""The folder that caches downloads and compiled models between runs."""

import os
from pathlib import Path


def cache_folder(name: str) -> Path:
    caches = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(os.environ.get("MNGS_CACHE") or Path(caches, "mngs"), name)
