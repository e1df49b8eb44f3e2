"""What the NMF codes and the components are worth to search: as a ranking, and as a shortlist.

    python -m benchmarks.signals FOLDER... [--seeds 3]

Each FOLDER holds images as <class>/<file>, of which at most 2,000 are used. Every image is a query
against the others.
"""

from collections import defaultdict

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import euclidean_distances

from benchmarks.cluster_sets import FeatureSet
from benchmarks.defaults import LIMIT, WIDTHS, Trial, load, make_parser, show_columns, summarise
from mngs_core.models.mngs.fit import mix
from mngs_core.models.mngs.fusion import fit_fusion
from mngs_core.settings import Settings

K = 10
SHORTLIST_SHARE = 0.1


def best(scores: np.ndarray, count: int) -> np.ndarray:
    """Each row's best columns but its own; ties fall at random, not by the order of the classes."""
    order = np.random.default_rng(0).permutation(len(scores))
    others = np.where(np.eye(len(scores), dtype=bool), -np.inf, scores)[:, order]
    return order[np.argpartition(-others, count, axis=1)[:, :count]]


def measure(trial: Trial, labels: np.ndarray) -> dict[str, float]:
    X, (codes, basis) = trial.features, trial.factors
    mixture = mix(codes, basis, trial.settings)[0]
    directions = mixture.embed(codes)
    bandwidths, weights = np.array([trial.fitted.bandwidths, trial.fitted.weights], np.float32)
    fused = fit_fusion(X, WIDTHS, bandwidths, weights).scores(X, X)
    cosines, components = directions @ directions.T, mixture.assign(codes)[0]
    rankings = {
        "`fused`": fused,
        "nearest codes": -euclidean_distances(codes),
        "nearest directions": cosines,
        "`fused` plus the directions' cosine": fused + cosines,
        "`fused`, own component first": fused + 2 * np.equal.outer(components, components),
    }
    found = {
        f"precision at {K}: {name}": np.mean(labels[best(scores, K)] == labels[:, None])
        for name, scores in rankings.items()
    }
    cells = KMeans(len(mixture.weights), random_state=trial.settings.seed)
    distances = cells.fit_transform(X / np.repeat(bandwidths, WIDTHS))
    partitions = {
        "the likeliest components": mixture.log_densities(codes)[:, components],
        "as many k-means cells of the views": -distances[:, cells.labels_],
    }
    exact = best(fused, K)
    for name, scores in partitions.items():
        listed = best(scores, round(SHORTLIST_SHARE * len(X)))
        recall = (exact[:, :, None] == listed[:, None]).any(axis=2).mean()
        found[f"recall in {SHORTLIST_SHARE:.0%} of the images: {name}"] = recall
    return found


def main() -> None:
    given, columns = make_parser(__doc__, seeds=3).parse_args(), []
    for folder in given.folders:
        (raw, labels), scores = load(folder, LIMIT), defaultdict(list)
        views = np.hsplit(np.sqrt(raw), np.cumsum(WIDTHS)[:-1])
        data = FeatureSet(
            folder.name, views, np.ones(len(views)), np.zeros(len(views), bool), labels
        )
        for seed in range(given.seeds):
            for name, value in measure(Trial(data, Settings(seed=seed)), labels).items():
                scores[name].append(100 * value)
        columns.append(summarise(scores))
    show_columns("%", given.folders, columns)


if __name__ == "__main__":
    main()
