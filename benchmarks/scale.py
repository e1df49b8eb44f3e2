"""An update and a search of a large index, as whole processes.

    python -m benchmarks.scale INDEX MORE [--times 3]

MORE is a folder of other images to add. Each run has its own hard-linked copy of INDEX, which
`benchmarks.capacity` leaves.
"""

import argparse
import os
import shutil
import tempfile
from pathlib import Path

from benchmarks.index import steps
from benchmarks.measure import Measured, median_run, mngs, show_table
from benchmarks.photos import find_photos


def update(index: Path, *sources: Path) -> Measured:
    # Beside the index, the copy finds a source at the same relative path.
    with tempfile.TemporaryDirectory(dir=index.parent) as copy:
        shutil.copytree(index, copy, copy_function=os.link, dirs_exist_ok=True)
        return mngs("index", *sources, "--index", copy, "--json")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("index", type=Path)
    parser.add_argument("more", type=Path)
    parser.add_argument("--times", type=int, default=3, help="of which the median counts")
    given = parser.parse_args()
    unchanged, added = (
        sorted(update(given.index, *sources) for _ in range(given.times))[given.times // 2]
        for sources in ((), (given.more,))
    )
    query = find_photos([given.more])[0]
    runs = {
        "no change": unchanged,
        f"adding {added.json['added']:,}": added,
        "search": median_run("search", query, "--index", given.index, times=given.times),
    }
    show_table(
        (f"{unchanged.json['images']:,} images", "seconds", "peak MB"),
        [
            (name, f"{run.seconds:.2f}", f"{run.peak_bytes / 1e6:,.0f}")
            for name, run in runs.items()
        ],
    )
    print(f"\nadding: {steps(added.json['seconds'])}")


if __name__ == "__main__":
    main()
