"""The default clusters beside EVoC, HDBSCAN, Leiden and k-means, each choosing its own number.

    python -m benchmarks.clusters INDEX... [--subsets INDEX] [--parts INDEX] [--synthetic]
    python -m benchmarks.clusters INDEX... --classic

Each INDEX is of images as <class>/<file>, with a learned view. Models are fitted on its stored
features. A cell is the mean adjusted mutual information over the seeds, with the number of
clusters. --classic takes only the classic views, and gives every method the number of classes.
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_mutual_info_score, normalized_mutual_info_score

from benchmarks.cluster_peers import PEERS
from benchmarks.cluster_sets import CLUTTER, FeatureSet, class_subsets, hard_subsets, many_subjects
from benchmarks.defaults import show_columns, summarise
from benchmarks.measure import show_table


def score(data: FeatureSet, found: np.ndarray) -> tuple[float, int]:
    """Return the adjusted mutual information on all but the clutter, and the clusters found."""
    known = data.labels != CLUTTER
    return adjusted_mutual_info_score(data.labels[known], found[known]), len(set(found))


def compare(data: FeatureSet, seeds: int, cache: dict[str, tuple[float, int]]) -> np.ndarray:
    """Return the mean score and number of clusters (methods, 2), for mngs and then each peer."""
    results = [[score(data, data.fit(seed).labels_) for seed in range(seeds)]]
    for name, peer in PEERS.items():
        keys = [f"{data.name}/{len(data.labels)}/{name}/{seed}" for seed in range(seeds)]
        for seed, key in enumerate(keys):
            if key not in cache:
                cache[key] = score(data, peer(data.vectors(), data.n_subjects, seed))
        results.append([cache[key] for key in keys])
    return np.mean(results, axis=1)


def measure_classic(data: FeatureSet, seeds: int) -> dict[str, str]:
    roots, scores = np.hstack(data.views, dtype=np.float32), defaultdict(list)
    for seed in range(seeds):
        kmeans = KMeans(data.n_subjects, random_state=seed)
        for name, found in {
            "mngs": data.fit(seed, n_clusters=data.n_subjects).labels_,
            "k-means, raw views": kmeans.fit_predict(roots**2),
            "k-means, square roots": kmeans.fit_predict(roots),
        }.items():
            scores[name].append(100 * normalized_mutual_info_score(data.labels, found))
    return summarise(scores)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("indexes", type=Path, nargs="*")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--subsets", type=Path, help="an index of fifty classes or more")
    parser.add_argument("--parts", type=Path, help="another, from which whole classes are drawn")
    parser.add_argument("--synthetic", action="store_true", help="add 2,000 synthetic subjects")
    parser.add_argument("--cache", type=Path, help="a JSON file that keeps the peers' scores")
    parser.add_argument("--classic", action="store_true")
    given = parser.parse_args()
    sets = [FeatureSet.of_index(path) for path in given.indexes]
    if given.classic:
        columns = [measure_classic(data.classic(), given.seeds) for data in sets]
        show_columns("NMI, %", given.indexes, columns)
        return
    sets += hard_subsets(FeatureSet.of_index(given.subsets)) if given.subsets else []
    sets += class_subsets(FeatureSet.of_index(given.parts)) if given.parts else []
    sets += [many_subjects()] if given.synthetic else []
    cache = json.loads(given.cache.read_text()) if given.cache and given.cache.exists() else {}
    rows, scores = [], []
    for data in sets:
        results = compare(data, given.seeds, cache)
        cells = [f"{value:.3f} ({count:.0f})" for value, count in results]
        rows.append([f"{data.name} ({data.n_subjects})", *cells])
        scores.append(results[:, 0])
        if given.cache:
            given.cache.write_text(json.dumps(cache))
    mean = ["mean", *(f"{value:.3f}" for value in np.mean(scores, axis=0))]
    show_table(("set (subjects)", "mngs", *PEERS), [*rows, mean])


if __name__ == "__main__":
    main()
