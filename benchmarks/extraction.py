"""The extract stage against reduced-scale decoding and resizing alone, on one core.

    python -m benchmarks.extraction PHOTOS CAMERA [--against CHECKOUT] [--share 0.3]

PHOTOS is a folder of small JPEGs, which is also packed into a tar shard. CAMERA is a folder of
camera JPEGs, which are repeated under distinct bytes. With `--against`, another checkout of mngs
extracts the same files, in turns with this one.
"""

import argparse
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from benchmarks.index import plain_pixels
from benchmarks.measure import show_table
from benchmarks.photos import copies, find_photos

SMALL_FILES, CAMERA_FILES = 3000, 600

# Times listing, reading, hashing, decoding, four views, a thumbnail, and storing them durably.
EXTRACT = """
import sys, tempfile
from mngs_core import build_index

for source in sys.stdin:
    with tempfile.TemporaryDirectory() as work:
        report = build_index(source.strip(), work, views="classic", fit_size=64)
    seconds = report.seconds["scan"] + report.seconds["extract"]
    print(1000 * seconds / report.extracted, flush=True)
"""


def plain_ms(folder: Path) -> float:
    paths, started = find_photos([folder]), time.perf_counter()
    for path in paths:
        plain_pixels(path)
    return 1000 * (time.perf_counter() - started) / len(paths)


def start_extractor(checkout: Path, exits: ExitStack) -> Callable[[Path], float]:
    """Start a process with this checkout's code; return what gives its milliseconds an image."""
    process = subprocess.Popen(
        [sys.executable, "-P", "-c", EXTRACT],
        env={**os.environ, "PYTHONPATH": str(checkout.resolve())},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )
    exits.enter_context(process)

    def extract_ms(source: Path) -> float:
        print(source, file=process.stdin, flush=True)
        return float(process.stdout.readline())

    return extract_ms


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("camera", type=Path)
    parser.add_argument("--against", type=Path, help="another checkout of mngs")
    parser.add_argument("--share", type=float, default=1, help="of the usual number of files")
    parser.add_argument("--only", choices=("folder", "tar", "camera"))
    parser.add_argument("--rounds", type=int, default=3, help="of which the quickest counts")
    given = parser.parse_args()
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    rows = []
    with tempfile.TemporaryDirectory() as work, ExitStack() as exits:
        checkouts = filter(None, (Path(__file__).parents[1], given.against))
        extractors = [start_extractor(checkout, exits) for checkout in checkouts]
        photos = copies([given.photos], int(SMALL_FILES * given.share), Path(work, "photos"))
        camera = copies([given.camera], int(CAMERA_FILES * given.share), Path(work, "camera"))
        with tarfile.open(shard := Path(work, "shard.tar"), "w") as archive:
            archive.add(photos, "photos")
        cases = {"folder": (photos, photos), "tar": (photos, shard), "camera": (camera, camera)}
        for name in [given.only] if given.only else cases:
            folder, source = cases[name]
            rounds = [
                (plain_ms(folder), *(extract_ms(source) for extract_ms in extractors))
                for _ in range(given.rounds)
            ]
            plain, own, *others = map(min, zip(*rounds, strict=True))
            beyond = f"{own - plain:.2f} ({own / plain - 1:.0%})"
            against = (f"{other:.2f} ({own / other - 1:+.1%})" for other in others)
            rows.append((name, f"{plain:.2f}", f"{own:.2f}", beyond, *against))
    heads = ("ms an image", "decoding alone", "scan and extract", "beyond")
    show_table((*heads, "the other (this one against it)") if given.against else heads, rows)


if __name__ == "__main__":
    main()
