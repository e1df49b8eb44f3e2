"""The cache of compiled models, with an entry for each model and kind of processor."""

import fcntl
import functools
import json
import os
import platform
import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from mngs_core.caches import cache_folder
from mngs_core.errors import MngsError

_FORMAT = 3
_CPU_INFO = Path("/proc/cpuinfo")
# With these instructions int8 products do not saturate, so a graph that passed its check with
# them may fail it without. NumPy does not report them all.
_INT8_INSTRUCTIONS = re.compile(r"\b(?:\w*vnni\w*|amx_int8|asimddp|i8mm)\b")


def entry(name: str, make: Callable[[Path], dict[str, Any]]) -> tuple[Path, dict[str, Any]]:
    """Return an entry's folder and metadata. If it is missing, `make` fills the folder first."""
    folder = cache_folder("models") / name
    if not exists(name):
        try:
            _fill(folder, make)
        except OSError as error:
            raise MngsError(
                f"cannot keep the compiled model in {folder.parent}: {error.strerror or error}; "
                "set MNGS_CACHE to another folder"
            ) from None
    return folder, json.loads((folder / "notes.json").read_bytes())


def exists(name: str) -> bool:
    return (cache_folder("models") / name / "notes.json").is_file()


@functools.cache
def machine() -> str:
    """Return a key for this kind of processor: machines that share a home folder may differ."""
    import onnxruntime

    instructions = np.show_config(mode="dicts")["SIMD Extensions"]
    flags = _CPU_INFO.read_text() if _CPU_INFO.exists() else ""
    int8 = sorted(set(_INT8_INSTRUCTIONS.findall(flags)))
    traits = [_FORMAT, platform.machine(), instructions, int8, onnxruntime.__version__]
    return xxhash.xxh32_hexdigest(json.dumps(traits).encode())


def _fill(folder: Path, make: Callable[[Path], dict[str, Any]]) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    # Workers start together, and one does the work. NFS locks only files that are open for writing.
    with open(f"{folder}.lock", "a") as lock:
        with suppress(OSError):  # not every file system has locks
            fcntl.flock(lock, fcntl.LOCK_EX)
        if exists(folder.name):
            return
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        (folder / "notes.part").write_text(json.dumps(make(folder)))
        for path in folder.iterdir():
            with path.open("rb+") as file:
                os.fsync(file.fileno())
        (folder / "notes.part").replace(folder / "notes.json")
