"""What each stage and default earns: NMI of the clusters, given C, as a Markdown table.

    python -m benchmarks.defaults FOLDER... [--seeds 5] [--limit 2000] [--only GROUP,...]

Each FOLDER holds images as <class>/<file>. Cells are the mean and standard deviation over seeds.
The groups are baselines, stages, choices and paper.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import normalized_mutual_info_score

from benchmarks.measure import show_table
from mngs_core import views
from mngs_core.images.decode import decode
from mngs_core.models.mngs import diffusion_map, kernel, nmf
from mngs_core.models.mngs.defaults import choose_sizes
from mngs_core.models.mngs.estimator import MNGS
from mngs_core.models.mngs.mixture import DIMENSIONS, Mixture, fit_gaussians, fit_mixture
from mngs_core.models.mngs.spectral import merge_components
from mngs_core.settings import PRESETS, Settings

VIEWS = PRESETS["classic"]
WIDTHS = views.widths(VIEWS)
LIMIT = 2000

Rows = Iterator[tuple[str, np.ndarray]]


def load(folder: Path, limit: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The raw views and the classes of a folder's images, or of a seeded sample of them."""
    paths = sorted(folder.glob("*/*"))
    if not paths:
        raise SystemExit(f"{folder} holds no <class>/<file>")
    paths = [paths[i] for i in np.sort(np.random.default_rng(0).permutation(len(paths))[:limit])]
    rows = []
    for start in range(0, len(paths), 256):
        pixels = [decode(path.read_bytes()).pixels for path in paths[start : start + 256]]
        rows.append(views.describe(np.stack(pixels), VIEWS, root=False))
    return np.vstack(rows), np.unique([path.parent.name for path in paths], return_inverse=True)[1]


@dataclass(frozen=True)
class Trial:
    """One seed's default fit on one data set, with the means to redo any stage of it."""

    raw: np.ndarray
    settings: Settings
    root: bool = True

    @cached_property
    def features(self) -> np.ndarray:
        return np.sqrt(self.raw) if self.root else self.raw

    @cached_property
    def fitted(self) -> kernel.Kernel:
        return kernel.fit_kernel(self.features, WIDTHS, self.settings.seed)

    @cached_property
    def block(self) -> kernel.SimilarityBlock:
        return kernel.similarity_block(self.fitted, self.features)

    @cached_property
    def default(self) -> tuple[np.ndarray, np.ndarray, Mixture]:
        return self.refit()

    @cached_property
    def directions(self) -> np.ndarray:
        codes, _, mixture = self.default
        return diffusion_map.unit_rows((codes - mixture.origin) @ mixture.transform)

    def refit(self, **changes: object) -> tuple[np.ndarray, np.ndarray, Mixture]:
        """The codes, B and the mixture under other settings."""
        settings, S = self.settings.changed(changes), self.block.values
        degrees = kernel.graph_degrees(self.fitted, self.block.row_sums)
        factors = nmf.fit_factors(S, degrees, settings)
        return factors.codes, factors.basis, fit_mixture(factors.codes, factors.basis, settings)

    def clusters(self, codes: np.ndarray, mixture: Mixture, **changes: object) -> np.ndarray:
        return merge_components(mixture, self.settings.changed(changes))[mixture.assign(codes)[0]]

    def kmeans(self, points: np.ndarray) -> np.ndarray:
        return KMeans(self.settings.clusters, random_state=self.settings.seed).fit_predict(points)


def baselines(trial: Trial) -> Rows:
    yield "k-means, raw views", trial.kmeans(trial.raw)
    yield "k-means, square roots", trial.kmeans(trial.features)
    bandwidths = np.repeat(trial.fitted.bandwidths, WIDTHS).astype(np.float32)
    yield "k-means, square roots over bandwidths", trial.kmeans(trial.features / bandwidths)


def stages(trial: Trial) -> Rows:
    codes, _, mixture = trial.default
    yield "k-means, codes", trial.kmeans(codes)
    yield "k-means, directions", trial.kmeans(trial.directions)
    yield "k-means, diffusion map", trial.kmeans(mixture.embed(codes))


def choices(trial: Trial) -> Rows:
    codes, basis, mixture = trial.default
    n, rank = codes.shape
    k, settings = choose_sizes(n, trial.settings).components, trial.settings
    rng = np.random.default_rng(settings.seed)
    yield "the paper's merge", trial.clusters(codes, mixture, paper=True)
    plain = fit_gaussians(*diffusion_map.fit_identity(codes), k, rng)
    yield "mixture on the codes themselves", trial.clusters(codes, plain)
    diffused = diffusion_map.fit_diffusion(codes, basis, DIMENSIONS, rng)
    yield "full covariances", trial.clusters(codes, fit_gaussians(*diffused, k, rng, full=True))
    doubled = fit_mixture(codes, basis, settings.changed({"components": 2 * k}))
    yield "twice the components", trial.clusters(codes, doubled)
    # Alpha as if W's degrees averaged 1; beta in proportion to |S|², which grows as N².
    scaled = {
        "graph_weight": settings.graph_weight * n,
        "orthogonality_weight": settings.orthogonality_weight * (n / rank) ** 2,
    }
    for name, changes in {
        "half the rank": {"rank": rank // 2},
        "no penalties": dict.fromkeys(scaled, 0),
        "scaled penalties": scaled,
    }.items():
        other_codes, _, other_mixture = trial.refit(**changes)
        yield name, trial.clusters(other_codes, other_mixture)
    raw_codes, _, raw_mixture = replace(trial, root=False).default
    yield "no square roots", trial.clusters(raw_codes, raw_mixture)


def paper(trial: Trial) -> Rows:
    """D = 64, and K = C + 2 as in the paper's experiments."""
    clusters = trial.settings.clusters
    assert clusters
    model = MNGS(64, n_clusters=clusters, n_gaussians=clusters + 2, paper=True)
    model.set_params(random_state=trial.settings.seed)
    yield "`paper`", model.fit_predict([trial.raw[:, part] for part in trial.fitted.columns])


GROUPS = {group.__name__: group for group in (baselines, stages, choices, paper)}


def measure(raw: np.ndarray, labels: np.ndarray, seeds: int, groups: list[str]) -> dict[str, str]:
    """A column of the table."""
    scores, counts = defaultdict(list), []
    for seed in range(seeds):
        trial = Trial(raw, Settings(clusters=int(labels.max()) + 1, seed=seed))
        codes, basis, mixture = trial.default
        rows = {"**the default**": trial.clusters(codes, mixture)}
        for group in groups:
            rows.update(GROUPS[group](trial))
        free = Settings(seed=seed)
        mixture = fit_mixture(codes, basis, free)
        rows["C chosen from the data"] = chosen = trial.clusters(codes, mixture, clusters=None)
        counts.append(chosen.max() + 1)
        for name, found in rows.items():
            scores[name].append(100 * normalized_mutual_info_score(labels, found))
    return {**summarise(scores), "that C": f"{min(counts)} to {max(counts)}"}


def summarise(scores: dict[str, list[float]]) -> dict[str, str]:
    return {name: f"{np.mean(some):.1f} ± {np.std(some):.1f}" for name, some in scores.items()}


def show_columns(title: str, folders: list[Path], columns: list[dict[str, str]]) -> None:
    rows = [(name, *(column[name] for column in columns)) for name in columns[0]]
    show_table((title, *(folder.name for folder in folders)), rows)


def make_parser(description: str | None, seeds: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--seeds", type=int, default=seeds)
    return parser


def main() -> None:
    parser = make_parser(__doc__, seeds=5)
    parser.add_argument("--limit", type=int, default=LIMIT, help="images taken from a folder")
    parser.add_argument("--only", type=lambda text: text.split(","), default=list(GROUPS))
    arguments = parser.parse_args()
    if not set(arguments.only) <= set(GROUPS):
        parser.error(f"--only takes some of {','.join(GROUPS)}")
    samples = (load(path, arguments.limit) for path in arguments.folders)
    columns = [measure(*sample, arguments.seeds, arguments.only) for sample in samples]
    show_columns("NMI, %", arguments.folders, columns)


if __name__ == "__main__":
    main()
