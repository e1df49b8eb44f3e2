"""Large collections made from real photos: seeded square crops with colour changes.

    python -m benchmarks.photos ORIGINALS... --out DIR --count 1000000 --tar

Most crops of a large collection are copies of one another. With `--mosaics`, only one image in a
hundred is: it is the one before it, saved again.
"""

import argparse
import functools
import io
import itertools
import random
import tarfile
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

SIDE = 256
SHARD = 5000
COPY_EVERY = 100


def find_photos(folders: Sequence[Path]) -> list[Path]:
    found = [path for folder in folders for path in sorted(folder.rglob("*"))]
    return [path for path in found if path.suffix.lower() in (".jpg", ".jpeg", ".png")]


def copies(folders: Sequence[Path], count: int, target: Path) -> Path:
    """Write `count` of the folders' JPEGs, in turn, each with distinct bytes."""
    target.mkdir()
    jpegs = [path for path in find_photos(folders) if path.suffix.lower() != ".png"]
    for number, path in zip(range(count), itertools.cycle(jpegs), strict=False):
        (target / f"{number}.jpg").write_bytes(path.read_bytes() + str(number).encode())
    return target


def make_collection(
    originals: list[Path],
    out: Path,
    count: int,
    *,
    seed: int = 0,
    tar: bool = False,
    side: int = SIDE,
    mosaics: bool = False,
) -> Path:
    """Write `count` distinct JPEGs, in folders or tar shards of `SHARD`. Whole shards are kept."""
    out.mkdir(parents=True, exist_ok=True)
    spans = [range(start, min(start + SHARD, count)) for start in range(0, count, SHARD)]
    draw = functools.partial(mosaic if mosaics else variant, originals, seed=seed, side=side)
    with ProcessPoolExecutor() as pool:
        list(pool.map(functools.partial(_write_shard, draw, out, tar), spans))
    return out


def mosaic(originals: list[Path], number: int, seed: int = 0, side: int = SIDE) -> bytes:
    is_copy = number % COPY_EVERY == COPY_EVERY - 1
    rng, half = random.Random(f"{seed}-{number - is_copy}"), side // 2
    picture, data = Image.new("RGB", (side, side)), io.BytesIO()
    for corner in itertools.product((0, half), repeat=2):
        tile = _tile(rng.choice(originals), half)
        picture.paste(tile.transpose(rng.choice(list(Image.Transpose))), corner)
    picture.save(data, "JPEG", quality=85)
    if is_copy:
        Image.open(data).save(data := io.BytesIO(), "JPEG", quality=50)
    return data.getvalue()


@functools.cache
def _tile(path: Path, side: int) -> Image.Image:
    return _open(path, 2 * side).resize((side, side))


def variant(originals: list[Path], number: int, seed: int = 0, side: int = SIDE) -> bytes:
    rng = random.Random(f"{seed}-{number}")
    original = _open(rng.choice(originals), side * 3 // 2)
    width, height = (length * rng.uniform(0.4, 1) for length in original.size)
    left, top = rng.uniform(0, original.width - width), rng.uniform(0, original.height - height)
    box = (left, top, left + width, top + height)
    picture = original.resize((side, side), Image.Resampling.BILINEAR, box)
    if rng.random() < 0.5:
        picture = picture.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    gains = np.array([[rng.uniform(0.75, 1.2)] for _ in "RGB"])
    curves = gains * np.linspace(0, 1, 256) ** rng.uniform(0.7, 1.4)
    data = io.BytesIO()
    picture.point((curves.clip(0, 1) * 255).astype(int).ravel().tolist()).save(
        data, "JPEG", quality=85
    )
    return data.getvalue()


@functools.cache
def _open(path: Path, side: int) -> Image.Image:
    with Image.open(path) as image:
        picture = image.convert("RGB")
    picture.thumbnail((side, side))
    return picture


def _write_shard(draw: Callable[[int], bytes], out: Path, tar: bool, span: range) -> None:
    target = out / f"{span.start // SHARD:04}{'.tar' if tar else ''}"
    if target.exists():
        return
    draft = out / f"{target.name}.partial"
    files = ((f"{number:07}.jpg", draw(number)) for number in span)
    if tar:
        with tarfile.open(draft, "w") as archive:
            for name, data in files:
                member = tarfile.TarInfo(name)
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))
    else:
        draft.mkdir(exist_ok=True)
        for name, data in files:
            (draft / name).write_bytes(data)
    draft.rename(target)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("originals", nargs="+", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--count", type=int, required=True)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--side", type=int, default=SIDE)
    parser.add_argument("--tar", action="store_true")
    parser.add_argument("--mosaics", action="store_true")
    options = vars(parser.parse_args())
    make_collection(find_photos(options.pop("originals")), **options)
