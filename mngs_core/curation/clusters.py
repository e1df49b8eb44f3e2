"""The clusters of a collection at any level of their tree, with names and examples."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Integral

import numpy as np

from mngs_core.curation.cluster_names import Name, TermCounts, count_terms, guess_names
from mngs_core.encoding.encoders import open_encoder
from mngs_core.errors import UsageError
from mngs_core.models.linalg import unit_rows
from mngs_core.search.collection import Collection

SAMPLE_SIZE = 48
"""Examples are chosen among so many random members, or three times as many as are wanted."""
# An image with this cosine to an example is a near copy of it, and is shown last.
_NEAR_COPY = 0.9
# Typical images that a model looks at to guess a cluster's name.
_GUESS_IMAGES = 8


@dataclass(frozen=True)
class Example:
    path: str
    id: str


@dataclass(frozen=True)
class Cluster:
    cluster: int
    size: int
    """Files, copies included."""
    components: dict[int, int]
    """The size of each Gaussian component that was merged into it, largest first."""
    examples: tuple[Example, ...]
    name: str
    """What sets it apart, or else its number."""
    named_by: str | None
    """``label``, ``folder``, ``keyword``, ``caption``, ``model`` for a guess, or ``None``."""
    matching: int | None
    """How many of its files have that label, folder, keyword or word."""
    level: int | None
    """From 0, the coarsest; ``None`` for a cut of the tree between two levels."""
    parent: int | None
    """The cluster of the next coarser level that holds it."""

    @property
    def title(self) -> str:
        """The name with its evidence, as in ``starfish, 40 of 42``. A guess ends in ``?``."""
        if self.matching is not None:
            return f"{self.name}, {self.matching:,} of {self.size:,}"
        return f"{self.name}?" if self.named_by else self.name


class Clusters:
    """The clusters of one version. A *grouping* gives each component's cluster, (K,)."""

    def __init__(self, collection: Collection) -> None:
        self._collection = collection
        self._encoder = open_encoder(collection.storage, collection.manifest.model)
        self._terms: tuple[object, TermCounts] | None = None
        self._guesses: dict[tuple[int, ...], Name | None] = {}

    @property
    def default_level(self) -> int:
        return self._encoder.tree.level if self._encoder.tree else 0

    @cached_property
    def levels(self) -> list[np.ndarray]:
        """The grouping of each level, coarsest first. A model without a tree has one."""
        tree = self._encoder.tree
        levels = [tree.groups(level) for level in range(len(tree.levels))] if tree else []
        levels[self.default_level : self.default_level + 1] = [self._encoder.cluster_of]
        return levels

    def level_sizes(self) -> list[int]:
        """Return how many clusters hold images at each level."""
        return [len(np.unique(grouping[self._sizes > 0])) for grouping in self.levels]

    def labels(self, level: int | None, count: int | None) -> np.ndarray:
        """Return each file's cluster at a level, or among `count` clusters."""
        return self._grouping(level, count)[0][self._components[self._collection.rows_of_files]]

    def describe(self, examples: int, level: int | None, count: int | None) -> list[Cluster]:
        """Return the clusters that hold images, by number."""
        collection, sizes = self._collection, self._sizes
        grouping, level = self._grouping(level, count)
        coarser = [one for one in self.levels if len(set(one)) < len(set(grouping))]
        typical = self._typical_rows(grouping, max(examples, _GUESS_IMAGES))
        names = self._term_counts().names(grouping, coarser)
        by_size = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
        members: dict[int, list[int]] = {}
        for component in by_size.tolist():
            members.setdefault(int(grouping[component]), []).append(component)
        unnamed = sorted(members.keys() - names.keys(), key=lambda n: -sizes[members[n]].sum())
        names |= self._guess({number: tuple(typical[number][:_GUESS_IMAGES]) for number in unnamed})
        clusters = []
        for number, own in sorted(members.items()):
            name = names.get(number) or Name(str(number), None, None)
            shown = tuple(
                Example(collection.path_of(collection.files_of(row)[0]), collection.id_of(row))
                for row in typical[number][:examples]
            )
            parent = int(coarser[-1][own[0]]) if coarser else None
            components = {component: int(sizes[component]) for component in own}
            size = sum(components.values())
            clusters.append(Cluster(number, size, components, shown, *name, level, parent))
        return clusters

    def typical_first(self) -> np.ndarray:
        """Return the contents' rows: each cluster's examples, then the rest by falling density."""
        examples = self._typical_rows(self._encoder.cluster_of, _GUESS_IMAGES)
        first = np.concatenate([*examples.values()])
        rest = np.setdiff1d(np.flatnonzero(self._collection.live), first, assume_unique=True)
        densities = self._collection.contents["log_density"].to_numpy()[rest]
        return np.concatenate([first, rest[np.argsort(-densities, kind="stable")]])

    def _grouping(self, level: int | None, count: int | None) -> tuple[np.ndarray, int | None]:
        """Return the grouping that was asked for, and its level if it is one."""
        tree, counts = self._encoder.tree, [len(set(one)) for one in self.levels]
        if level is not None and count is not None:
            raise UsageError("give a level or a number of clusters, not both")
        if count is None:
            level = self.default_level if level is None else level
            if isinstance(level, Integral) and 0 <= level < len(counts):
                return self.levels[level], int(level)
            problem = f"there is no level {level}: the levels are 0 to {len(counts) - 1}"
        elif count in counts:
            return self.levels[counts.index(count)], counts.index(count)
        elif tree and isinstance(count, Integral) and 1 <= count <= len(tree.counts):
            return tree.cut(count), None
        else:
            problem = f"the tree can be cut into 1 to {len(self._sizes)} clusters, not {count}"
        if not tree:
            problem = (
                "this index's clusters have only level 0. The default model has more, once it is "
                "fitted again with `mngs index --refit`; --paper and lrntf have none"
            )
        raise UsageError(problem)

    @cached_property
    def _components(self) -> np.ndarray:
        """Each row's component."""
        return self._collection.contents["component"].to_numpy()

    @cached_property
    def _sizes(self) -> np.ndarray:
        """The files in each component."""
        k = len(self._encoder.cluster_of)
        return np.bincount(self._components, self._collection.file_counts, k).astype(int)

    def _term_counts(self) -> TermCounts:
        """Return the terms' counts, which new marks make stale."""
        collection, revision = self._collection, self._collection.marks.revision
        if self._terms is None or self._terms[0] != revision:
            components = self._components[collection.rows_of_files]
            self._terms = revision, count_terms(collection, components, self._sizes)
        return self._terms[1]

    def _guess(self, typical: dict[int, tuple[int, ...]]) -> dict[int, Name]:
        new = [rows for rows in typical.values() if rows not in self._guesses]
        self._guesses |= zip(new, guess_names(self._collection, new), strict=True)
        return {number: name for number, rows in typical.items() if (name := self._guesses[rows])}

    def _typical_rows(self, grouping: np.ndarray, count: int) -> dict[int, list[int]]:
        """Return up to `count` typical and varied rows of each cluster."""
        rows = np.flatnonzero(self._collection.live)
        clusters = grouping[self._components[rows]].astype(np.uint64)
        # Ids are hashes, so their order is a stable shuffle.
        order = np.argsort(clusters << 48 | self._collection.ids[rows, 0] >> 16)
        starts = np.flatnonzero(np.diff(clusters[order])) + 1
        samples = [some[: max(SAMPLE_SIZE, 3 * count)] for some in np.split(rows[order], starts)]
        points = unit_rows(self._encoder.embed(self._collection.codes(np.concatenate(samples))))
        points_of = np.split(points, np.cumsum([len(some) for some in samples])[:-1])
        return {
            int(grouping[self._components[some[0]]]): some[pick_examples(own, count)].tolist()
            for some, own in zip(samples, points_of, strict=True)
        }


def pick_examples(points: np.ndarray, count: int) -> list[int]:
    """Choose among unit rows (n, d) by greedy facility location.

    Each pick is the row most like those that the earlier picks resemble least. Its likeness to
    itself does not count, so an outlier comes late.
    """
    cosines = points @ points.T
    np.fill_diagonal(cosines, -1)
    # Among rows that add nothing, the central ones come first.
    bonus = 1e-3 * cosines.mean(axis=1)
    covered = np.full(len(points), -1, cosines.dtype)
    picks: list[int] = []
    for _ in range(min(count, len(points))):
        gains = np.maximum(cosines - covered, 0).sum(axis=1) + bonus
        gains[covered > _NEAR_COPY] -= 2 * len(points)
        gains[picks] = -np.inf
        picks.append(int(gains.argmax()))
        covered = np.maximum(covered, cosines[picks[-1]])
        covered[picks[-1]] = 1
    return picks
