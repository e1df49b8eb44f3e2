"""What updates cost, as shares of the first build.

    python -m benchmarks.updates FOLDER [--small-updates 200] [--sidecars]

FOLDER is linked into a temporary folder, less some files that the updates then add.
"""

import argparse
import json
import os
import statistics
import tempfile
import time
from pathlib import Path

from benchmarks.measure import folder_bytes, median_run, mngs, show_table
from benchmarks.photos import find_photos
from mngs_core import Index, build_index, prune

ADDED, ROUNDS = 100, 3


def link(paths: list[Path], folder: Path, target: Path, sidecars: bool) -> None:
    for path in paths:
        new = target / path.relative_to(folder)
        new.parent.mkdir(parents=True, exist_ok=True)
        os.link(path, new)
        if sidecars:
            new.with_suffix(".json").write_text(json.dumps({"caption": path.stem}))


def query_ms(indexes: list[Index], queries: list[Path]) -> list[float]:
    """The median of each index, taking turns so that all meet the same machine."""
    times: list[list[float]] = [[] for _ in indexes]
    for features in [indexes[0].describe(query) for query in queries] * 5:
        for index, own in zip(indexes, times, strict=True):
            started = time.perf_counter()
            index.search(features)
            own.append(1000 * (time.perf_counter() - started))
    return [statistics.median(own) for own in times]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--small-updates", type=int, default=200)
    parser.add_argument("--sidecars", action="store_true", help="give each image a JSON sidecar")
    given = parser.parse_args()
    paths = find_photos([given.folder])
    with tempfile.TemporaryDirectory(dir=given.folder.parent) as work:
        source, index = Path(work, "photos"), Path(work, "index")
        queries, *batches = ([paths.pop() for _ in range(ADDED)] for _ in range(ROUNDS + 1))
        singles = [paths.pop() for _ in range(given.small_updates)]
        link(paths, given.folder, source, given.sidecars)
        command = ("index", source, "--index", index, "--views", "classic", "--json")
        first, unchanged, additions = mngs(*command), median_run(*command), []
        for batch in batches:
            link(batch, given.folder, source, given.sidecars)
            additions.append(mngs(*command))
        runs = {"first build": first, "no change": unchanged}
        runs[f"adding {ADDED}"] = sorted(additions)[ROUNDS // 2]
        show_table(
            (f"{len(paths):,} files", "seconds", "of the first build"),
            [
                (name, f"{run.seconds:.2f}", f"{run.seconds / first.seconds:.1%}")
                for name, run in runs.items()
            ],
        )

        prune(index, keep=1, grace_s=0)
        before, size = Index.open(index), folder_bytes(index)
        before.search(queries[0])
        for path in singles:
            link([path], given.folder, source, given.sidecars)
            build_index(None, index)
        earlier, later = query_ms([before, Index.open(index)], queries)
        prune(index, keep=1, grace_s=0)
        print(
            f"\nAfter {len(singles)} one-image updates and `prune`, the store has grown by "
            f"{folder_bytes(index) / size - 1:.1%}; a query takes {later:.2f} ms against "
            f"{earlier:.2f} ms ({later / earlier - 1:+.0%})."
        )


if __name__ == "__main__":
    main()
