"""The first-order kernel against the exact one, from stored features to clusters.

    python -m benchmarks.first_order INDEX...

Each INDEX is of over 2,048 images as <class>/<file>. --classic gives the number of clusters.
"""

from collections import defaultdict
from functools import partial
from unittest.mock import patch

import numpy as np

from benchmarks.cluster_sets import FeatureSet
from benchmarks.clusters import score
from benchmarks.defaults import make_parser, show_columns, summarise
from benchmarks.measure import timed
from mngs_core.models.mngs import first_order


def measure(data: FeatureSet, seeds: int, clusters: int | None) -> dict[str, str]:
    figures = defaultdict(list)
    for seed in range(seeds):
        for name, limit in ("first order", 0), ("exact", np.inf):
            with patch.object(first_order, "MAX_EXACT_IMAGES", limit):
                seconds, model = timed(partial(data.fit, seed, n_clusters=clusters))
            figures[f"{name}: AMI, %"].append(100 * score(data, model.labels_)[0])
            figures[f"{name}: CPU seconds"].append(seconds)
    return summarise(figures)


if __name__ == "__main__":
    parser = make_parser(__doc__, seeds=3)
    parser.add_argument("--classic", action="store_true")
    given = parser.parse_args()
    sets = [FeatureSet.of_index(location) for location in given.folders]
    columns = [
        measure(data.classic(), given.seeds, data.n_subjects)
        if given.classic
        else measure(data, given.seeds, None)
        for data in sets
    ]
    show_columns("the fit", given.folders, columns)
