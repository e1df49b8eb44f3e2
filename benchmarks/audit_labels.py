"""Planted wrong labels and outliers that the audit finds, beside cleanlab on the same vectors.

    python -m benchmarks.audit_labels INDEX... [--seeds 3]

Each INDEX has a learned view, and folders that are classes. A tenth of the labels move to the
class with the nearest mean vector. The error is 1 - F1, so a label that was wrong in the original
data counts against whoever finds it. cleanlab gets five-fold predictions of a logistic regression
on the view, with the best of `STRENGTHS` for that set: first with its default filter, then with
the best of all.

For outliers, 1,000 images of each INDEX get 20 from the next one, and the figure is the average
precision, against cleanlab's `OutOfDistribution` on the same vectors.
"""

import argparse
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, f1_score
from sklearn.model_selection import cross_val_predict

from benchmarks.measure import show_table
from mngs_core import Index, build_index, export
from mngs_core.curation.audit import Auditor
from mngs_core.curation.audit.labels import Labels
from mngs_core.models.linalg import unit_rows

NOISE = 0.1
STRENGTHS = (1, 3, 10)
FILTERS = ("prune_by_noise_rate", "confident_learning", "both", "low_normalized_margin")
USUAL, STRANGE = 1000, 20


def vectors_of(index: Index) -> np.ndarray:
    with tempfile.TemporaryDirectory() as work:
        export(index, f"{work}/vectors.npy")
        return np.load(f"{work}/vectors.npy").astype(np.float32)


def plant(vectors: np.ndarray, labels: np.ndarray, seed: int) -> np.ndarray:
    means = np.stack([vectors[labels == one].mean(axis=0) for one in range(labels.max() + 1)])
    likeness = unit_rows(means) @ unit_rows(means).T
    np.fill_diagonal(likeness, -1)
    moved = np.random.default_rng(seed).random(len(labels)) < NOISE
    return np.where(moved, likeness.argmax(axis=1)[labels], labels)


def doubted(index: Index, labels: np.ndarray, names: list[str]) -> np.ndarray:
    auditor = Auditor(index)
    auditor.labels = Labels(labels, names, np.zeros(len(labels), bool))
    return auditor.flags("wrong_label")


def label_errors(index: Index, vectors: np.ndarray, seeds: int) -> list[str]:
    from cleanlab.filter import find_label_issues

    (labels, names), ours, peer = index.labels(), [], defaultdict(list)
    for seed in range(seeds):
        noisy = plant(vectors, labels, seed)
        ours.append(1 - f1_score(noisy != labels, doubted(index, noisy, names)))
        for strength in STRENGTHS:
            model = LogisticRegression(C=strength)
            predicted = cross_val_predict(model, vectors, noisy, cv=5, method="predict_proba")
            for name in FILTERS:
                found = find_label_issues(noisy, predicted, filter_by=name, n_jobs=1)
                peer[name, strength].append(1 - f1_score(noisy != labels, found))
    default = min(np.mean(peer[FILTERS[0], strength]) for strength in STRENGTHS)
    errors = np.mean(ours), default, min(map(np.mean, peer.values()))
    return [*(f"{one:.3f}" for one in errors), f"{doubted(index, labels, names).mean():.1%}"]


def outlier_precision(
    usual: tuple[Index, np.ndarray], other: tuple[Index, np.ndarray]
) -> list[str]:
    from cleanlab.outlier import OutOfDistribution

    rng, chosen = np.random.default_rng(0), {}
    for (index, vectors), count in ((usual, USUAL), (other, STRANGE)):
        paths = index.paths()
        chosen |= {paths[at]: vectors[at] for at in rng.permutation(len(paths))[:count]}
    with tempfile.TemporaryDirectory() as work:
        Path(work, "list.csv").write_text("\n".join(["path", *chosen]))
        np.savez(f"{work}/own.npz", paths=list(chosen), vectors=list(chosen.values()))
        build_index(f"{work}/list.csv", f"{work}/index", views=f"vectors:{work}/own.npz", workers=1)
        mixed = Index.open(f"{work}/index")
        paths, scores = mixed.paths(), mixed.audit(duplicates=False).outlier_score
    strange, vectors = np.isin(paths, list(chosen)[-STRANGE:]), np.stack([*map(chosen.get, paths)])
    peer = -OutOfDistribution().fit_score(features=vectors, verbose=False)
    return [f"{average_precision_score(strange, one):.2f}" for one in (scores, peer)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("indexes", nargs="+", type=Path)
    parser.add_argument("--seeds", type=int, default=3, help="0 measures only the outliers")
    given = parser.parse_args()
    names = [path.name for path in given.indexes]
    sets = [(index, vectors_of(index)) for index in map(Index.open, given.indexes)]
    if given.seeds:
        header = "index", "mngs", "cleanlab", "cleanlab, best filter", "mngs flags with no noise"
        rows = ([n, *label_errors(*one, given.seeds)] for n, one in zip(names, sets, strict=True))
        show_table(header, rows)
    if len(sets) > 1:
        pairs = zip(names, sets, [*sets[1:], sets[0]], strict=True)
        rows = ([name, *outlier_precision(one, other)] for name, one, other in pairs)
        show_table(("outliers among", "mngs", "cleanlab"), rows)


if __name__ == "__main__":
    main()
