"""Subjects that arrive in small updates, with no refit.

    python -m benchmarks.cluster_arrivals INDEX --known CLASS... --arriving CLASS... [--step 10]

The model is fitted on the known classes of INDEX. Each arriving class is then added to it alone.
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.cluster_sets import FeatureSet
from benchmarks.measure import show_table
from mngs_core import MNGS, Index
from mngs_core.models.mngs import growth


def arrive(model: MNGS, views: list[np.ndarray], step: int) -> tuple[int, str, int]:
    """Return the new clusters, the largest one's share of the arrivals, and old images moved."""
    grown = growth.Clustering(model.mixture_, model.tree_, model.cluster_of_)
    n, codes = len(model.codes_), np.vstack([model.codes_, model.transform(views)])
    for start in range(n, len(codes), step):
        rows = np.flatnonzero(growth.find_misfits(grown.mixture, codes[: start + step]))
        grown = growth.grow(grown, codes[rows], rows >= start)
    labels = grown.cluster_of[grown.mixture.assign(codes)[0]]
    sizes = np.bincount(labels[n:])[model.n_clusters_ :]
    held = f"{sizes.max(initial=0)} of {len(codes) - n}"
    return np.count_nonzero(sizes), held, np.count_nonzero(labels[:n] != model.labels_)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("index", type=Path)
    parser.add_argument("--known", nargs="+", required=True)
    parser.add_argument("--arriving", nargs="+", required=True)
    parser.add_argument("--step", type=int, default=10)
    given = parser.parse_args()
    data = FeatureSet.of_index(given.index)
    names = np.unique([Path(path).parent.name for path in Index.open(given.index).paths()])

    def of(classes: list[str]) -> FeatureSet:
        return data.take("", np.flatnonzero(np.isin(names[data.labels], classes)))

    model = of(given.known).fit(0)
    show_table(
        ("class", "new clusters", "in the largest", "earlier images moved"),
        [(name, *arrive(model, of([name]).views, given.step)) for name in given.arriving],
    )


if __name__ == "__main__":
    main()
