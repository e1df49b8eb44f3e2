"""Planted faults that the audit finds, beside cleanvision on the same files.

    python -m benchmarks.audit_faults FOLDER... [--photos 1000] [--each 12]

Of each FOLDER's photos, `--each` get each fault of `benchmarks.faults`, as many a soft background,
and the rest stay as they are. An error is a fault that was not flagged as its own kind, or a sound
photo with any flag. cleanvision runs with its defaults, and again with the threshold for each kind
that makes the fewest errors on that very set.
"""

import argparse
import contextlib
import io
import random
import shutil
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.faults import FAULTS, with_soft_background
from benchmarks.measure import show_table
from benchmarks.photos import find_photos
from mngs_core import Index, build_index

PEER_NAMES = {
    "blank": "low_information",
    "dark": "dark",
    "bright": "light",
    "blurry": "blurry",
    "tiny": "odd_size",
    "odd_shape": "odd_aspect_ratio",
}
SOUND = "sound"

Flags = dict[str, np.ndarray]


def plant(folder: Path, target: Path, count: int, each: int) -> dict[str, tuple[str, str]]:
    """Write the files, and return each one's kind and strength by its path."""
    photos = find_photos([folder])
    photos = random.Random(0).sample(photos, min(count, len(photos)))
    edits = [(kind, *one) for kind, some in FAULTS.items() for one in some.items()]
    edits = [*edits, (SOUND, "soft background", with_soft_background)] * each
    truth = {}
    for number, photo in enumerate(photos):
        path = target / f"{number}{photo.suffix}"
        if number < len(edits):
            kind, strength, edit = edits[number]
            edit(Image.open(photo).convert("RGB")).save(path, quality=90)
        else:
            kind, strength = SOUND, ""
            shutil.copy(photo, path)
        truth[str(path)] = kind, strength
    return truth


def run_peer(paths: list[str], kinds: np.ndarray) -> tuple[Flags, Flags]:
    """Return cleanvision's flags by default, and at its best thresholds."""
    from cleanvision import Imagelab

    with contextlib.redirect_stdout(io.StringIO()):
        lab = Imagelab(filepaths=paths, verbose=False)
        lab.find_issues({name: {} for name in PEER_NAMES.values()}, n_jobs=1, verbose=False)
    table, default, tuned = lab.issues.loc[paths], {}, {}
    for kind, name in PEER_NAMES.items():
        default[kind] = table[f"is_{name}_issue"].to_numpy()
        scores = table[f"{name}_score"].to_numpy()
        choices = scores < np.unique(scores)[:, None]
        errors = (~choices & (kinds == kind)).sum(axis=1) + (choices & (kinds == SOUND)).sum(axis=1)
        tuned[kind] = choices[errors.argmin()]
    return default, tuned


def score(flags: Flags, kinds: np.ndarray) -> list[object]:
    false = np.logical_or.reduce([flags[kind] for kind in FAULTS])[kinds == SOUND]
    found = [flags[kind][kinds == kind] for kind in FAULTS]
    errors = false.sum() + sum((~one).sum() for one in found)
    return [*(f"{one.mean():.2f}" for one in found), f"{false.mean():.1%}", errors]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--photos", type=int, default=1000)
    parser.add_argument("--each", type=int, default=12)
    given, rows = parser.parse_args(), []
    for folder in given.folders:
        with tempfile.TemporaryDirectory() as work:
            (photos := Path(work, "photos")).mkdir()
            truth = plant(folder, photos, given.photos, given.each)
            build_index(photos, f"{work}/index", views="color", fit_size=64, workers=1)
            index = Index.open(f"{work}/index")
            kinds, strengths = np.array([truth[path] for path in index.paths()]).T
            ours = index.audit(duplicates=False).issues
            default, tuned = run_peer(index.paths(), kinds)
        tools = {"mngs": ours, "cleanvision": default, "cleanvision, tuned": tuned}
        rows += [[folder.name, name, *score(flags, kinds)] for name, flags in tools.items()]
        missed = [one for kind in FAULTS for one in strengths[(kinds == kind) & ~ours[kind]]]
        false = {kind: int(ours[kind][kinds == SOUND].sum()) for kind in FAULTS}
        soft = ours["blurry"][strengths == "soft background"].sum()
        counts = {str(one): missed.count(one) for one in missed}
        print(f"{folder.name}: missed {counts}; false {false}, of them {soft} soft backgrounds")
    show_table(["set", "tool", *FAULTS, "sound flagged", "errors"], rows)


if __name__ == "__main__":
    main()
