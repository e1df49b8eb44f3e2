"""The labelled queries of an evaluation: indexed images, or those of another source."""

import os
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from mngs_core.errors import ImageError, MissingExtraError, MngsError
from mngs_core.images import sources
from mngs_core.index import Index
from mngs_core.search.labels import labels_of
from mngs_core.search.query import Features
from mngs_core.store.files import having


@dataclass(frozen=True)
class Probe:
    features: Features
    label: int
    row: int | None
    """The query's own row, if it is indexed: it is left out of its answers."""


def indexed_probes(
    index: Index, labels: np.ndarray, sample: int, rng: np.random.Generator
) -> tuple[list[Probe], int]:
    """Sample the contents that share their label with another, and count them all."""
    collection, rows = index.collection, np.flatnonzero(labels >= 0)
    rows = rows[np.bincount(labels[rows])[labels[rows]] > 1]
    if not len(rows):
        raise MngsError("no two images share a label, so no search can be right")
    drawn = rng.permutation(rows[np.argsort(collection.ids[rows, 0])])[:sample].tolist()
    probes = [Probe(index.describe_id(collection.id_of(row)), labels[row], row) for row in drawn]
    return probes, len(rows)


def outside_probes(
    index: Index,
    source: str,
    column: str,
    names: list[str],
    sample: int,
    rng: np.random.Generator,
    notes: list[str],
) -> tuple[list[Probe], int]:
    """Sample a source's images whose labels the index has, and count them all."""
    root, entries = _list_images(source)
    addresses = [os.fsencode(sources.address(root, path)) for path in entries["path"].to_pylist()]
    entries = entries.append_column("address", pa.array(addresses, pa.large_binary()))
    own_labels, own_names = labels_of(entries, column)
    number_of = {name: number for number, name in enumerate(names)}
    labels = np.array([*(number_of.get(name, -1) for name in own_names), -1])[own_labels]
    rows = np.flatnonzero(labels >= 0)
    if strangers := len(labels) - len(rows):
        notes.append(f"{strangers:,} queries have no label that the index has, and are left out")
    drawn = entries.append_column("label", pa.array(labels)).take(rng.permutation(rows)[:sample])
    drawn = drawn.sort_by([(name, "ascending") for name in ("container", "position", "path")])

    probes = []
    columns = drawn["address"].to_pylist(), drawn["label"].to_pylist(), sources.read(root, drawn)
    for address, label, data in zip(*columns, strict=True):
        try:
            if isinstance(data, Exception):
                raise ImageError(str(data))
            features = index.describe(data)
        except (ImageError, MissingExtraError) as error:
            notes.append(f"{os.fsdecode(address)} is left out: {error}")
            continue
        probes.append(Probe(features, label, index.collection.find_row(features.id or "")))
    if not probes:
        raise MngsError(
            f"{source} has no readable image with a label ({column}) that the index has"
        )
    if indexed := sum(probe.row is not None for probe in probes):
        notes.append(f"{indexed:,} queries are in the index; each is left out of its own answers")
    return probes, len(rows)


def _list_images(source: str) -> tuple[str, pa.Table]:
    try:
        listing = sources.list_source(sources.locate(source))
    except FileNotFoundError:
        raise MngsError(f"the source {source} does not exist") from None
    containers = having(listing.entries, "container").to_pylist()
    tables = [listing.entries, *(sources.expand(listing.root, one) for one in containers)]
    entries = having(pa.concat_tables(tables), "image")
    if not len(entries):
        raise MngsError(f"no images found in {source}")
    return listing.root, entries
