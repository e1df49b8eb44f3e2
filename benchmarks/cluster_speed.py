"""The time to cluster a large index's stored features, beside the peers and an earlier checkout.

    python -m benchmarks.cluster_speed INDEX ORIGINALS... [--baseline CHECKOUT]

INDEX holds what `benchmarks.photos` made from the ORIGINALS, whose folders
are the classes. A peer is stopped once it has taken twice as long as mngs does in all.
"""

import argparse
import multiprocessing
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np

from benchmarks.cluster_peers import PEERS
from benchmarks.cluster_sets import FeatureSet
from benchmarks.clusters import score
from benchmarks.measure import show_table
from benchmarks.photos import find_photos
from mngs_core.models.linalg import principal_axes, unit_rows
from mngs_core.models.mngs import first_order, growth

FIT_SIZE = 10_000
# It uses only what every version of the estimator has.
_TIME_FIT = """
import sys, time, numpy as np, scipy.sparse
from mngs_core import MNGS
weights, *views = np.load(sys.argv[1]).values()
started = time.perf_counter()
MNGS(view_weights=weights.tolist(), random_state=0).fit(views)
print(time.perf_counter() - started)
"""


def time_mngs(data: FeatureSet) -> tuple[dict[str, float], np.ndarray]:
    """Return the seconds of each step as the pipeline takes them, and the clusters."""
    features, times = np.hstack(data.views), [time.perf_counter()]
    model = data.take("fit set", np.arange(FIT_SIZE)).fit(0)
    times.append(time.perf_counter())
    others = first_order.encode(model.kernel_, features[FIT_SIZE:], model.code_map_)
    codes = np.vstack([model.codes_, others])
    times.append(time.perf_counter())
    model.mixture_.assign(codes)
    misfits = codes[growth.find_misfits(model.mixture_, codes)]
    fitted = growth.Clustering(model.mixture_, model.tree_, model.cluster_of_)
    grown = growth.grow(fitted, misfits, np.ones(len(misfits), bool))
    found = grown.cluster_of[grown.mixture.assign(codes)[0]]
    times.append(time.perf_counter())
    steps = "the fit", "codes of the other images", "their clusters, with rare subjects"
    return dict(zip(steps, np.diff(times), strict=True)), found


def time_baseline(data: FeatureSet, checkout: Path, folder: Path) -> float:
    np.savez(folder / "fit.npz", data.weights, *(view[:FIT_SIZE] for view in data.views))
    command = [sys.executable, "-c", _TIME_FIT, str(folder / "fit.npz")]
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    return float(subprocess.check_output(command, cwd=checkout, env=environment))


def reduce(vectors: np.ndarray) -> np.ndarray:
    """Return the 128 principal components of vectors that no one would cluster whole."""
    if vectors.shape[1] <= 1024:
        return vectors
    return unit_rows(vectors @ principal_axes(vectors[:5000], 128, np.random.default_rng(0)))


def run_peer(name: str, path: Path, n_subjects: int, connection: Connection) -> None:
    vectors = np.load(path)
    PEERS[name](reduce(vectors[:1000]), n_subjects, 0)  # imports and compiles
    connection.send("ready")
    started = time.perf_counter()
    found = PEERS[name](reduce(vectors), n_subjects, 0)
    connection.send((time.perf_counter() - started, found))


def time_peer(data: FeatureSet, name: str, path: Path, limit: float) -> tuple[str, str, str]:
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    child = context.Process(target=run_peer, args=(name, path, data.n_subjects, theirs))
    child.start()
    theirs.close()
    try:
        ours.recv()
        if not ours.poll(limit):
            return name, f"over {limit:.0f}", ""
        seconds, found = ours.recv()
        return name, f"{seconds:.1f}", "{:.3f} ({})".format(*score(data, found))
    finally:
        child.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("index", type=Path)
    parser.add_argument("originals", type=Path, nargs="+")
    parser.add_argument("--baseline", type=Path, help="a checkout of an earlier version")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--patience", type=float, default=2, help="a peer's limit, in our times")
    given = parser.parse_args()
    classes = [path.parent.name for path in find_photos(given.originals)]

    def class_of(path: Path) -> str:
        """Repeat the draw by which `benchmarks.photos`, at seed 0, chose the file's original."""
        return random.Random(f"0-{int(path.stem[-7:])}").choice(classes)

    data = FeatureSet.of_index(given.index, class_of)
    steps, found = time_mngs(data)
    total = sum(steps.values())
    rows = [("mngs", f"{total:.1f}", "{:.3f} ({})".format(*score(data, found)))]
    rows += [(f"of that, {step}", f"{seconds:.1f}", "") for step, seconds in steps.items()]
    header = f"{len(found):,} images", "seconds", "AMI (clusters)"
    show_table(header, rows)
    for row in time_others(
        data, given, given.patience * total
    ):  # as they come, since they take minutes
        print(f"| {' | '.join(row)} |", flush=True)


def time_others(
    data: FeatureSet, given: argparse.Namespace, limit: float
) -> Iterator[tuple[str, str, str]]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if given.baseline:
            seconds = time_baseline(data, given.baseline.resolve(), folder)
            yield "the baseline's fit", f"{seconds:.1f}", ""
        np.save(folder / "vectors.npy", data.vectors())
        for peer in given.peers:
            yield time_peer(data, peer, folder / "vectors.npy", limit)


if __name__ == "__main__":
    main()
