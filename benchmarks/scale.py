"""A large collection, from the first build to an update and a search, as whole processes.

    python -m benchmarks.scale SHARDS MORE --index DIR

SHARDS is the collection, and MORE a folder of other images to add. The index is left in DIR.
"""

import argparse
from pathlib import Path

from benchmarks.index import steps
from benchmarks.measure import median_run, mngs, show_table, stored_bytes
from benchmarks.photos import find_photos


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shards", type=Path)
    parser.add_argument("more", type=Path)
    parser.add_argument("--index", type=Path, required=True)
    given = parser.parse_args()
    if given.index.exists():
        parser.error(f"{given.index} exists: a first build needs a new folder")
    options = ("--index", given.index, "--json")
    first = mngs("index", given.shards, *options)
    images, size = first.json["images"], stored_bytes(given.index)
    print(
        f"{images:,} images at {images / first.seconds:,.0f} a second, {size / images:,.0f} bytes "
        f"an image without thumbnails, recall {first.json['recall']}; "
        f"{steps(first.json['seconds'])}\n",
        flush=True,
    )
    runs = {
        "first build": first,
        "no change": median_run("index", *options, times=3),
        "search": median_run("search", find_photos([given.more])[0], *options),
    }
    added = mngs("index", given.more, *options)
    runs[f"adding {added.json['added']:,}"] = added
    show_table(
        ("", "seconds", "of the first build", "peak MB"),
        [
            (name, f"{seconds:.2f}", f"{seconds / first.seconds:.2%}", f"{peak / 1e6:,.0f}")
            for name, (seconds, peak, _) in runs.items()
        ],
    )


if __name__ == "__main__":
    main()
