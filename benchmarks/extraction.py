"""The extract stage against reduced-scale decoding and resizing alone, on one core.

    python -m benchmarks.extraction PHOTOS CAMERA

PHOTOS is a folder of small JPEGs, which is also packed into a tar shard. CAMERA is a folder of
camera JPEGs, which are repeated under distinct bytes.
"""

import argparse
import itertools
import os
import tarfile
import tempfile
import time
from pathlib import Path

from benchmarks.index import plain_pixels
from benchmarks.measure import show_table
from benchmarks.photos import find_photos
from mngs_core import build_index

ROUNDS = 3


def copies(folder: Path, count: int, target: Path) -> Path:
    target.mkdir()
    jpegs = [path for path in find_photos([folder]) if path.suffix.lower() != ".png"]
    for number, path in zip(range(count), itertools.cycle(jpegs), strict=False):
        (target / f"{number}.jpg").write_bytes(path.read_bytes() + str(number).encode())
    return target


def plain_ms(folder: Path) -> float:
    paths, started = find_photos([folder]), time.perf_counter()
    for path in paths:
        plain_pixels(path)
    return 1000 * (time.perf_counter() - started) / len(paths)


def extract_ms(source: Path) -> float:
    """Listing, reading, hashing, decoding, four views, a thumbnail, and storing them durably."""
    with tempfile.TemporaryDirectory() as work:
        report = build_index(source, work, fit_size=64)
    return 1000 * (report.seconds["scan"] + report.seconds["extract"]) / report.extracted


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("camera", type=Path)
    given = parser.parse_args()
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    rows = []
    with tempfile.TemporaryDirectory() as work:
        photos = copies(given.photos, 3000, Path(work, "photos"))
        camera = copies(given.camera, 600, Path(work, "camera"))
        with tarfile.open(shard := Path(work, "shard.tar"), "w") as archive:
            archive.add(photos, "photos")
        cases = {"folder": (photos, photos), "tar": (photos, shard), "camera": (camera, camera)}
        for name, (folder, source) in cases.items():
            rounds = [(plain_ms(folder), extract_ms(source)) for _ in range(ROUNDS)]
            plain, own = map(min, zip(*rounds, strict=True))
            beyond = f"{own - plain:.2f} ({own / plain - 1:.0%})"
            rows.append((name, f"{plain:.2f}", f"{own:.2f}", beyond))
    show_table(("ms an image", "decoding alone", "scan and extract", "beyond"), rows)


if __name__ == "__main__":
    main()
