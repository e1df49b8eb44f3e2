"""How many edited copies `mngs duplicates` finds, beside pHash, and how long it takes.

python -m benchmarks.duplicates quality PHOTOS [--every 10]
python -m benchmarks.duplicates speed PHOTOS... [--count 20000]
"""

import argparse
import io
import os
import random
import shutil
import tarfile
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import imagehash
import numpy as np
from PIL import Image

from benchmarks.edits import BASIC, FURTHER, HELD_OUT, Edit, encoded
from benchmarks.measure import mngs, show_table
from benchmarks.photos import find_photos, make_collection
from mngs_core import Index, build_index
from mngs_core.curation.duplicates import find_duplicates

EDITS = {"ten basic": BASIC, "further": FURTHER, "held out": HELD_OUT}
ORIGINAL = "original"
PRECISION = 0.99


class Found(NamedTuple):
    by_edit: dict[str, float]
    """The share of each edit's copies that were put with their original."""
    precision: float
    """Of the listed copies, the share that come from the same photo as the file kept."""
    originals_kept: float = float("nan")

    @property
    def recall(self) -> float:
        return float(np.mean(list(self.by_edit.values())))


def plant(photos: list[Path], edits: Mapping[str, Edit], every: int, out: Path) -> None:
    """Write <photo>/<edit>.jpg: every photo, and edits of every so-manieth. All are equally old."""
    for number, photo in enumerate(photos):
        (folder := out / f"{number:06}").mkdir(parents=True)
        shutil.copyfile(photo, folder / f"{ORIGINAL}{photo.suffix}")
        if number % every == 0:
            with Image.open(photo) as opened:
                image = opened.convert("RGB")
            for name, edit in edits.items():
                (folder / f"{name}.jpg").write_bytes(encoded(edit(image, random.Random(number))))
        for file in folder.iterdir():
            os.utime(file, (1e9, 1e9))


def score_groups(index: Index) -> Found:
    """The photos' own duplicates count against precision, unless their bytes are the same."""
    groups = find_duplicates(index)
    home = {copy.path: group.keep for group in groups for copy in group.copies}
    paths = [Path(path) for path in index.paths()]
    originals = {path.parent: str(path) for path in paths if path.stem == ORIGINAL}
    found: dict[str, list[bool]] = {}
    for path in paths:
        if path.stem != ORIGINAL:
            ends = (home.get(one, one) for one in (str(path), originals[path.parent]))
            found.setdefault(path.stem, []).append(len(set(ends)) == 1)
    right = [
        Path(copy.path).parent == Path(group.keep).parent
        for group in groups
        for copy in group.copies
        if copy.kind != "identical"
    ]
    kept = [Path(group.keep).stem == ORIGINAL for group in groups]
    by_edit = {name: float(np.mean(flags)) for name, flags in found.items()}
    return Found(by_edit, float(np.mean(right)), float(np.mean(kept)))


def score_phash(paths: list[Path]) -> Found:
    """At the widest distance that keeps its precision, chosen with the answers in hand."""
    bits = [np.packbits(imagehash.phash(Image.open(path)).hash) for path in paths]
    hashes = np.array(bits).view(np.uint64)[:, 0]
    owners = np.array([int(path.parent.name) for path in paths])
    edits = np.array([path.stem for path in paths])
    originals = np.flatnonzero(edits == ORIGINAL)
    distances = np.bitwise_count(hashes[:, None] ^ hashes[originals])
    # An original is a false copy of another one at most once.
    distances[originals] |= np.triu(np.full((len(originals),) * 2, 128, np.uint8))
    nearest, right = distances.min(axis=1), owners[originals][distances.argmin(axis=1)] == owners
    precisions = {int(limit): right[nearest <= limit].mean() for limit in np.unique(nearest)}
    limit = max(precisions, key=lambda limit: (min(precisions[limit], PRECISION), limit))
    hit = right & (nearest <= limit)
    by_edit = {name: hit[edits == name].mean() for name in set(edits.tolist()) - {ORIGINAL}}
    return Found(by_edit, precisions[limit])


def measure_quality(
    photos: list[Path], edits: Mapping[str, Edit], every: int, work: Path
) -> tuple[Found, Found]:
    plant(photos, edits, every, work / "photos")
    build_index(work / "photos", work / "index", views="color", fit_size=64)  # thumbnails decide
    index = Index.open(work / "index")
    return score_groups(index), score_phash(sorted(map(Path, index.paths())))


def quality(given: argparse.Namespace, work: Path) -> None:
    photos = [*{path.read_bytes(): path for path in find_photos(given.photos)}.values()]

    def row(name: str) -> list[str]:
        ours, phash = measure_quality(photos, EDITS[name], given.every, work / name)
        figures = (ours.recall, ours.precision, ours.originals_kept, phash.recall, phash.precision)
        hardest = sorted(ours.by_edit, key=ours.by_edit.__getitem__)[:2]
        named = ", ".join(f"{edit} {ours.by_edit[edit]:.2f}" for edit in hardest)
        return [name, *(f"{figure:.3f}" for figure in figures), named]

    ours = "recall", "precision", "original kept"
    show_table(("edits", *ours, "pHash recall", "pHash precision", "hardest"), map(row, EDITS))


def speed(given: argparse.Namespace, work: Path) -> None:
    """A tenth of the files are one image; the rest are crops of the photos, many overlapping."""
    same, photos = given.count // 10, find_photos(given.photos)
    folder = make_collection(photos, work / "photos", given.count - same, tar=True)
    data = photos[0].read_bytes()
    with tarfile.open(folder / "same.tar", "w") as archive:
        for number in range(same):
            member = tarfile.TarInfo(f"{number}.jpg")
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    indexing = mngs("index", folder, "--index", work / "index")
    finding = mngs("duplicates", "--index", work / "index", "--json")
    show_table(
        (f"{given.count:,} images, {same:,} identical", "seconds", "against indexing", "peak MiB"),
        (
            (
                name,
                f"{run.seconds:.1f}",
                f"{run.seconds / indexing.seconds:.2f}",
                run.peak_bytes >> 20,
            )
            for name, run in (("`mngs index`", indexing), ("`mngs duplicates`", finding))
        ),
    )
    groups, copies = finding.stdout.count('"keep"'), finding.stdout.count('"kind"')
    print(f"\n{copies:,} copies in {groups:,} groups")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("quality", "speed"))
    parser.add_argument("photos", nargs="+", type=Path)
    parser.add_argument("--every", type=int, default=10, help="edit one photo in so many")
    parser.add_argument("--count", type=int, default=20_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        {"quality": quality, "speed": speed}[arguments.what](arguments, Path(scratch))
