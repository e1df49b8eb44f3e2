"""What the audit adds to extraction, and how long it takes without the search for copies.

    python -m benchmarks.audit_speed PHOTOS INDEX

PHOTOS is a folder, whose classic index is built with one worker, to compare with the measures of
quality. INDEX is a large one, audited twice; the first time loads the libraries. Its clusters stand
in for labels, so that those are checked too.
"""

import argparse
import tempfile
import time
from itertools import batched
from pathlib import Path

import numpy as np

from benchmarks.measure import show_table
from benchmarks.photos import find_photos
from mngs_core import Index, build_index
from mngs_core.curation.audit import Auditor
from mngs_core.curation.audit.labels import Labels
from mngs_core.images.decode import add_measures, decode
from mngs_core.pipeline.extract.task import BATCH_FILES


def measuring_seconds(photos: list[bytes]) -> float:
    """Return the time that the measures take, each batch just after it was decoded."""
    spent = 0.0
    for batch in batched(photos, BATCH_FILES, strict=False):
        images = [decode(data, thumbnail=True, properties=True) for data in batch]
        started = time.thread_time()
        add_measures(images)
        spent += time.thread_time() - started
    return spent


def audit_seconds(location: Path) -> dict[str, float]:
    index = Index.open(location)
    auditor, seconds, clusters = Auditor(index, duplicates=False), {}, index.cluster_labels()

    def check_labels() -> None:
        marked = auditor.labels.marked
        auditor.labels = Labels(clusters, [*map(str, range(clusters.max() + 1))], marked)
        auditor.flags("wrong_label")

    steps = {
        "quality": lambda: auditor.faults,
        "outliers": lambda: auditor.outlier_scores,
        "labels": check_labels,
        "the rest": lambda: auditor.findings(np.ones(len(index), bool)),
    }
    for name, step in steps.items():
        started = time.perf_counter()
        step()
        seconds[name] = time.perf_counter() - started
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("index", type=Path)
    given, reports = parser.parse_args(), []
    photos = [path.read_bytes() for path in find_photos([given.photos])]
    for _ in range(2):
        with tempfile.TemporaryDirectory() as work:
            reports.append(build_index(given.photos, work, views="classic", workers=1).seconds)
    measuring = min(measuring_seconds(photos) for _ in range(2))
    times = {"extraction": reports[1]["extract"], "indexing": sum(reports[1].values())}
    print(f"The measures take {1e6 * measuring / len(photos):.0f} microseconds an image.")
    for name, seconds in times.items():
        print(f"That adds {measuring / (seconds - measuring):.1%} to {name} ({seconds:.2f} s).")
    runs = [audit_seconds(given.index) for _ in range(2)]
    rows = ([f"{one:.2f} s" for one in (*run.values(), sum(run.values()))] for run in runs)
    show_table([*runs[0], "in all"], rows)


if __name__ == "__main__":
    main()
