"""What is worked out once for each model and machine, kept under the user's cache folder."""

import json
import os
import platform
import shutil
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from mngs_core.caches import cache_folder
from mngs_core.errors import MngsError

_FORMAT = 2


def entry(name: str, make: Callable[[Path], dict[str, Any]]) -> tuple[Path, dict[str, Any]]:
    """An entry's folder and notes. If there is none, `make` fills a folder and gives the notes."""
    folder = cache_folder("models") / name
    if not (folder / "notes.json").is_file():
        try:
            _fill(folder, make)
        except OSError as error:
            raise MngsError(
                f"cannot keep the compiled model in {folder.parent}: {error.strerror or error}; "
                "set MNGS_CACHE to another folder"
            ) from None
    return folder, json.loads((folder / "notes.json").read_bytes())


def machine() -> str:
    """Part of a name, as machines that share a home folder may differ in what is fastest."""
    instructions = np.show_config(mode="dicts")["SIMD Extensions"]
    facts = [_FORMAT, platform.machine(), instructions, version("onnxruntime")]
    return xxhash.xxh32_hexdigest(json.dumps(facts).encode())


def _fill(folder: Path, make: Callable[[Path], dict[str, Any]]) -> None:
    from filelock import FileLock

    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):  # workers start together, and one does the work
        if (folder / "notes.json").is_file():
            return
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        (folder / "notes.part").write_text(json.dumps(make(folder)))
        for path in folder.iterdir():
            with path.open("rb+") as file:
                os.fsync(file.fileno())
        (folder / "notes.part").replace(folder / "notes.json")
