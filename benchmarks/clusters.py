"""The pipeline's default clusters, given C, against k-means on the index's concatenated views.

    python -m benchmarks.clusters FOLDER... [--seeds 3]

Each FOLDER holds images as <class>/<file>, and is indexed whole.
"""

import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import normalized_mutual_info_score

from benchmarks.defaults import make_parser, show_columns, summarise
from mngs_core import Index, build_index


def measure(folder: Path, seeds: int) -> dict[str, str]:
    count, scores = sum(path.is_dir() for path in folder.iterdir()), defaultdict(list)
    with tempfile.TemporaryDirectory() as location:
        for seed in range(seeds):
            build_index(folder, location, clusters=count, seed=seed)
            index = Index.open(location)
            classes = [Path(path).parent.name for path in index.paths()]
            roots = index.collection.features(index.collection.rows_of_files).astype(np.float32)
            kmeans = KMeans(count, random_state=seed)
            for name, found in {
                "the index's clusters": index.cluster_labels(),
                "k-means, raw views": kmeans.fit_predict(roots**2),
                "k-means, square roots": kmeans.fit_predict(roots),
            }.items():
                scores[name].append(100 * normalized_mutual_info_score(classes, found))
    return summarise(scores)


if __name__ == "__main__":
    given = make_parser(__doc__, seeds=3).parse_args()
    show_columns("NMI, %", given.folders, [measure(path, given.seeds) for path in given.folders])
