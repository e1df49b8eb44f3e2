"""The map's t-SNE against scikit-learn's, and openTSNE's if it is installed. One thread each.

    python -m benchmarks.layout INDEX

Quality is the share of each image's ten nearest that are also its ten nearest on the map.
"""

import argparse
from contextlib import suppress

import numpy as np
from scipy.spatial import KDTree
from sklearn.manifold import TSNE
from threadpoolctl import threadpool_limits

from benchmarks.measure import show_table, timed
from mngs_core import Index
from mngs_core.curation import layout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("index")
    index, rng = Index.open(parser.parse_args().index), np.random.default_rng(0)
    points = rng.permutation(index.ranker.ivf.points(0, slice(None)))
    vectors = layout.principal_directions(points[: layout.LANDMARKS])
    methods = {
        "mngs": lambda: layout.lay_out(vectors, rng),
        "scikit-learn": lambda: TSNE(max_iter=400, random_state=0).fit_transform(vectors),
    }
    with suppress(ImportError):
        import openTSNE

        tuned = {"early_exaggeration_iter": 40, "n_iter": 100, "theta": 0.8, "neighbors": "exact"}
        methods["openTSNE"] = lambda: np.asarray(openTSNE.TSNE(**tuned).fit(vectors))
    wanted, rows = np.argsort(-vectors @ vectors.T, axis=1)[:, None, 1:11], []
    for name, method in methods.items():
        with threadpool_limits(1):
            seconds, placed = timed(method, 2)
        kept = (KDTree(placed).query(placed, 11)[1][:, 1:, None] == wanted).any(axis=2).mean()
        rows.append((name, f"{seconds:.2f}", f"{kept:.3f}"))
    show_table((f"{len(vectors):,} images", "seconds", "neighbours kept"), rows)


if __name__ == "__main__":
    main()
