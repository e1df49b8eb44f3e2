"""The groups of a collection, each with its most typical images."""

from dataclasses import dataclass

import numpy as np

from mngs_core.search.collection import Collection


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


def list_clusters(collection: Collection, examples: int) -> list[Cluster]:
    """The clusters by number. Examples take turns among the components, densest first."""
    rows = np.flatnonzero(collection.live)
    components = collection.contents["component"].to_numpy()[rows]
    densities = collection.contents["log_density"].to_numpy()[rows]
    sizes = np.bincount(components, collection.file_counts[rows]).astype(int)
    order = np.lexsort((collection.ids[rows, 0], -densities, components))
    members = np.split(rows[order], np.cumsum(np.bincount(components))[:-1])
    grouped: dict[int, list[int]] = {}
    for component in np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)].tolist():
        grouped.setdefault(int(collection.clusters[members[component][0]]), []).append(component)
    clusters = []
    for number, own in sorted(grouped.items()):
        rounds = range(min(examples, max(len(members[c]) for c in own)))
        turns = [members[c][turn] for turn in rounds for c in own if turn < len(members[c])]
        shown = tuple(
            Example(collection.path_of(collection.files_of(row)[0]), collection.id_of(row))
            for row in turns[:examples]
        )
        clusters.append(
            Cluster(number, int(sizes[own].sum()), {c: int(sizes[c]) for c in own}, shown)
        )
    return clusters
