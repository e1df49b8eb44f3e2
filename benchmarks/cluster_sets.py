"""Labelled feature sets for the clustering benchmarks: an index's, parts of one, and synthetic."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from mngs_core import MNGS, Index
from mngs_core.models.linalg import unit_rows
from mngs_core.views import is_learned

CLUTTER = -1
"""The label of an image that shows no subject of the set. Scores leave it out."""


def _folder(path: Path) -> str:
    return path.parent.name


@dataclass(frozen=True)
class FeatureSet:
    name: str
    views: list[np.ndarray]
    weights: np.ndarray
    learned: np.ndarray
    """Whether each view comes from a model."""
    labels: np.ndarray

    @classmethod
    def of_index(cls, location: Path, class_of: Callable[[Path], str] = _folder) -> Self:
        """Read an index of <class>/<file>, each content once, in the order of the ids."""
        index = Index.open(location)
        collection = index.collection
        rows, files = np.unique(collection.rows_of_files, return_index=True)
        order = np.argsort(collection.ids[rows, 0])
        classes = [class_of(Path(path)) for path in index.paths()]
        features = collection.features(rows[order])
        return cls(
            location.name,
            np.hsplit(features, np.cumsum([view.width for view in index.manifest.views])[:-1]),
            np.array(list(index.weights.values())),
            np.array([is_learned(name) for name in index.views]),
            np.unique(classes, return_inverse=True)[1][files[order]],
        )

    @property
    def n_subjects(self) -> int:
        return len(set(self.labels) - {CLUTTER})

    def vectors(self) -> np.ndarray:
        """Return what a peer gets: the learned views, weighted as in the index, at length 1.

        Without any, it gets the classic views, centred and each of the same variance.
        """
        if not self.learned.any():
            parts = [view - view[:2000].mean(axis=0, dtype=np.float32) for view in self.views]
            return unit_rows(np.hstack([part / np.linalg.norm(part[:2000]) for part in parts]))
        chosen = np.flatnonzero(self.learned & (self.weights > 0))
        parts = [np.sqrt(self.weights[v]) * self.views[v].astype(np.float32) for v in chosen]
        return unit_rows(np.hstack(parts, dtype=np.float32))

    def fit(self, seed: int, **options: object) -> MNGS:
        model = MNGS(view_weights=self.weights.tolist(), random_state=seed)
        return model.set_params(**options).fit(self.views)

    def take(self, name: str, rows: np.ndarray) -> Self:
        views = [view[rows] for view in self.views]
        return replace(self, name=name, views=views, labels=self.labels[rows])

    def classic(self) -> Self:
        """Return the set with only its classic views, equally weighted."""
        views = [self.views[v] for v in np.flatnonzero(~self.learned)]
        flags = np.zeros(len(views), bool)
        return replace(self, views=views, weights=np.ones(len(views)), learned=flags)

    def first_of_each(self, classes: np.ndarray, counts: object) -> np.ndarray:
        """Return the rows of the first `counts` images of each of these classes."""
        pairs = zip(classes, np.broadcast_to(np.array(counts), len(classes)), strict=True)
        return np.concatenate([np.flatnonzero(self.labels == one)[:n] for one, n in pairs])


def hard_subsets(whole: FeatureSet) -> list[FeatureSet]:
    """Draw the awkward collections from a set of fifty classes or more."""
    rng, sizes = np.random.default_rng(1), np.bincount(whole.labels)
    by_size, shuffled = np.argsort(-sizes, kind="stable"), rng.permutation(len(sizes))
    zipf = np.maximum(2 * sizes.max() // np.arange(1, len(sizes) + 1), 5)

    # Too few of each other class to make a subject.
    strays = whole.first_of_each(shuffled[10:], 3)
    subjects = whole.first_of_each(shuffled[:10], 2 * len(strays) // 10)
    cluttered = whole.take("a third of clutter", np.r_[subjects, strays])
    cluttered.labels[len(subjects) :] = CLUTTER

    originals = whole.first_of_each(shuffled[:20], 20)
    copied = whole.take("each image five times", np.repeat(originals, 5))
    noisy = [view * rng.normal(1, 0.05, view.shape).astype(np.float32) for view in copied.views]
    return [
        whole.take("long tail", whole.first_of_each(by_size, zipf)),
        cluttered,
        replace(copied, views=noisy),
        whole.take("five subjects of eight", whole.first_of_each(shuffled[:5], 8)),
        whole.take("one subject", whole.first_of_each(shuffled[:1], sizes.max())),
    ]


def class_subsets(whole: FeatureSet) -> list[FeatureSet]:
    """Draw collections of 8 and of 30 whole classes from a set of forty or more."""
    few, many = np.split(np.random.default_rng(2).permutation(whole.n_subjects)[:38], [8])
    return [
        whole.take(f"part of {whole.name}", np.flatnonzero(np.isin(whole.labels, classes)))
        for classes in (few, many)
    ]


def many_subjects(subjects: int = 2000, each: int = 10) -> FeatureSet:
    """Make synthetic vectors: each is its subject's random centre plus as much noise."""
    rng, labels = np.random.default_rng(0), np.arange(subjects * each) % subjects
    centres = rng.standard_normal((subjects, 384), np.float32)
    vectors = unit_rows(centres[labels] + rng.standard_normal((len(labels), 384), np.float32))
    return FeatureSet("synthetic", [vectors], np.ones(1), np.ones(1, bool), labels)
