"""What `mngs duplicates` lists, beside pHash; what it drops; and how long it takes.

python -m benchmarks.duplicates negatives PHOTOS...
python -m benchmarks.duplicates plain PHOTOS...
python -m benchmarks.duplicates quality PHOTOS [--every 10]
python -m benchmarks.duplicates speed INDEX MORE
python -m benchmarks.duplicates versions INDEX... --baseline OTHER_MNGS
"""

import argparse
import itertools
import os
import random
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import imagehash
import numpy as np
from PIL import Image, ImageOps

from benchmarks import negatives as hard
from benchmarks.edits import BASIC, FURTHER, OTHER, PLAIN, Edit, encoded
from benchmarks.measure import mngs, run_measured, show_table
from benchmarks.photos import find_photos
from mngs_core import Index, build_index
from mngs_core.curation.duplicates import Copy, find_duplicates
from mngs_core.images.formats import format_of

EDITS = {"ten basic": BASIC, "further": FURTHER, "other": OTHER}
ORIGINAL = "original"
PRECISION = 0.99
KIND = '"kind"'  # once for each copy in the output of --json
NEGATIVES_SIDE = 192  # pixels; small images keep thousands of pairs cheap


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
            image = _opened(photo)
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


def _indexed(work: Path) -> Index:
    build_index(work / "photos", work / "index", views="color", fit_size=64)  # no view is used
    return Index.open(work / "index")


def _distinct_photos(given: argparse.Namespace) -> list[Path]:
    photos = [*{path.read_bytes(): path for path in find_photos(given.photos)}.values()]
    return photos[:: given.step]


def _opened(photo: Path) -> Image.Image:
    with Image.open(photo) as opened:
        return opened.convert("RGB")


def compare_pairs(pairs: Iterable[hard.Files], work: Path) -> list[tuple[bool, Copy] | None]:
    """Index all pairs together, with equal times, and with names that give no hint.

    Return for each whether its first file is kept, and the copy; None if it is not listed.
    """
    first_files = []
    for number, files in enumerate(pairs):
        (folder := work / "photos" / f"{number:06}").mkdir(parents=True)
        paths = []
        for name, data in zip(random.Random(number).sample("ab", 2), files, strict=True):
            paths.append(folder / f"{name}.{str(format_of(data)).lower()}")
            paths[-1].write_bytes(data)
            os.utime(paths[-1], (1e9, 1e9))
        first_files.append(str(paths[0]))
    found: list[tuple[bool, Copy] | None] = [None] * len(first_files)
    for group in find_duplicates(_indexed(work), folder_labels=False):
        home = Path(group.keep).parent
        for copy in group.copies:
            if Path(copy.path).parent == home:
                found[int(home.name)] = group.keep == first_files[int(home.name)], copy
            elif copy.drop:
                print(f"dropped for another photo: {copy.path} for {group.keep}")
    return found


def negative_pairs(photos: Iterable[Path]) -> Iterator[tuple[str, hard.Files]]:
    """Yield a pair for each photo, with its kind. Each kind is saved in each way in turn."""
    drawn, savings = hard.TUNING | hard.HELD_OUT, [*hard.SAVINGS.values()]
    kinds = [*drawn, *hard.HIDDEN]
    for number, photo in enumerate(photos):
        (turn, at), rng = divmod(number, len(kinds)), random.Random(number)
        image = ImageOps.fit(_opened(photo), (NEGATIVES_SIDE, NEGATIVES_SIDE * 3 // 4))
        if (kind := kinds[at]) in hard.HIDDEN:
            yield kind, hard.HIDDEN[kind](image, rng)
        else:
            yield kind, savings[turn % len(savings)](*drawn[kind](image, rng))


def negatives(given: argparse.Namespace, work: Path) -> None:
    kinds, pairs = zip(*negative_pairs(_distinct_photos(given)), strict=True)
    found = compare_pairs(pairs, work)

    def row(name: str, own: Iterable[str]) -> tuple[str, int, int, int]:
        results = [one for kind, one in zip(kinds, found, strict=True) if kind in own]
        copies = [one[1] for one in results if one]
        return name, len(results), sum(copy.drop for copy in copies), len(copies)

    sets = {"tuning": hard.TUNING, "held out": hard.HELD_OUT, "hidden planes": hard.HIDDEN}
    rows = [row(kind, [kind]) for kind in dict.fromkeys(kinds)]
    rows += [row(f"all: {name}", own) for name, own in sets.items()]
    show_table(("kind", "pairs", "dropped", "listed as variants"), rows)


def plain(given: argparse.Namespace, work: Path) -> None:
    """Give each photo one plain copy: a pair offers the fewest hints of which is the original."""
    chosen = list(zip(_distinct_photos(given), itertools.cycle(PLAIN)))
    found = compare_pairs(
        ((photo.read_bytes(), PLAIN[kind](_opened(photo))) for photo, kind in chosen), work
    )

    def row(name: str, own: Iterable[str]) -> list[object]:
        results = [one for (_, kind), one in zip(chosen, found, strict=True) if kind in own]
        listed = [one for one in results if one]
        dropped = sum(is_original and copy.drop for is_original, copy in listed)
        kept = sum(is_original for is_original, _ in listed)
        shares = len(listed) / len(results), dropped / len(results), kept / max(len(listed), 1)
        return [name, len(results), *(f"{share:.3f}" for share in shares)]

    rows = [*(row(kind, [kind]) for kind in PLAIN), row("all", PLAIN)]
    show_table(("copy", "pairs", "listed", "dropped", "original kept"), rows)


def measure_quality(
    photos: list[Path], edits: Mapping[str, Edit], every: int, work: Path
) -> tuple[Found, Found]:
    plant(photos, edits, every, work / "photos")
    index = _indexed(work)
    return score_groups(index), score_phash(sorted(map(Path, index.paths())))


def quality(given: argparse.Namespace, work: Path) -> None:
    photos = _distinct_photos(given)

    def row(name: str) -> list[str]:
        ours, phash = measure_quality(photos, EDITS[name], given.every, work / name)
        figures = (ours.recall, ours.precision, ours.originals_kept, phash.recall, phash.precision)
        hardest = sorted(ours.by_edit, key=ours.by_edit.__getitem__)[:2]
        named = ", ".join(f"{edit} {ours.by_edit[edit]:.2f}" for edit in hardest)
        return [name, *(f"{figure:.3f}" for figure in figures), named]

    ours = "recall", "precision", "original kept"
    show_table(("edits", *ours, "pHash recall", "pHash precision", "hardest"), map(row, EDITS))


def speed(given: argparse.Namespace, _: Path) -> None:
    """Search an index and audit it; then add a folder of images to it, and do both again."""
    (location, more), columns = given.photos, ("step", "seconds", "peak MiB", "copies")
    shutil.rmtree(location / "derived", ignore_errors=True)
    search = "duplicates", "--json"
    steps = {
        "`mngs duplicates`": search,
        "again": search,
        "`mngs audit`": ("audit",),
        "`mngs index` of more images": ("index", more),
        "`mngs duplicates` after that": search,
        "`mngs audit` after that": ("audit",),
    }

    def row(name: str) -> list[object]:
        run = mngs(*steps[name], "--index", location)
        copies = f"{run.stdout.count(KIND):,}" if steps[name] is search else ""
        return [name, f"{run.seconds:.1f}", run.peak_bytes >> 20, copies]

    show_table(columns, map(row, steps))


def versions(given: argparse.Namespace, _: Path) -> None:
    """Time this version and another on indexes that both can read."""

    def row(index: Path) -> list[object]:
        shutil.rmtree(index / "derived", ignore_errors=True)
        words = "duplicates", "--index", index, "--json"
        own, other = mngs(*words), run_measured([given.baseline, *words])
        cells = (f"{run.seconds:.1f} s, {run.stdout.count(KIND):,} copies" for run in (own, other))
        return [index.name, *cells, f"{own.seconds / other.seconds:.2f}"]

    show_table(("index", "this version", "baseline", "ratio"), map(row, given.photos))


if __name__ == "__main__":
    commands = {one.__name__: one for one in (negatives, plain, quality, speed, versions)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=commands)
    parser.add_argument("photos", nargs="+", type=Path)
    parser.add_argument("--every", type=int, default=10, help="edit one photo in so many")
    parser.add_argument("--baseline", help="the mngs program of another version")
    parser.add_argument("--step", type=int, default=1, help="take one photo in so many")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        commands[arguments.what](arguments, Path(scratch))
