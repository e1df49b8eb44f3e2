"""The labels that the audit judges, and those of them that are in conflict or probably wrong."""

from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from mngs_core.curation.audit.neighbours import Neighbourhood
from mngs_core.curation.duplicates.folders import label_folders
from mngs_core.errors import UsageError
from mngs_core.search.collection import Collection
from mngs_core.search.labels import labels_of, marked_labels
from mngs_core.search.marks import LABEL
from mngs_core.store.arrow_ops import texts

# A class with less than this share of the median class's files is called rare.
RARE_SHARE = 0.25
_RARE_NAMED = 5


class Labels(NamedTuple):
    numbers: np.ndarray
    """Each file's position in `names`, or -1."""
    names: list[str]
    marked: np.ndarray
    """Whether a person gave each file its label."""


class Doubts(NamedTuple):
    probability: np.ndarray
    """For each file, that its label is wrong."""
    suggested: np.ndarray
    """The number of the likeliest other label, or -1."""


def read_labels(collection: Collection, column: str | None) -> Labels:
    """Return the labels in a column. By default, folders count only where they are classes."""
    numbers, names = marked_labels(collection, column or LABEL)
    marked = np.zeros(len(collection.live), bool)
    if (column or LABEL).casefold() in (LABEL, "folder"):
        marked[list(collection.marks.by_row(LABEL))] = True
    marked = marked[collection.rows_of_files]
    if column is None and not _has_label_column(collection):
        numbers = np.where(marked | _in_class_folder(collection), numbers, -1)
    # "Cat" and "cat" are one class, as they are to a filter.
    first: dict[str, int] = {}
    merged = [first.setdefault(name.casefold(), number) for number, name in enumerate(names)]
    return Labels(np.array([*merged, -1])[numbers], names, marked)


def describe_balance(classes: dict[str, int], n_files: int) -> str:
    """Describe the sizes of the classes, which are given largest first."""
    if not classes:
        return "No labels were found, so none were checked; --labels names them."
    (largest, most), (smallest, least) = (
        next(iter(classes.items())),
        next(reversed(classes.items())),
    )
    median = np.median(list(classes.values()))
    text = f"Classes: {len(classes):,}, with {most:,} files each."
    if most > least:
        text = (
            f"Classes: {len(classes):,}, from {least:,} files ({smallest}) to {most:,} "
            f"({largest}), a ratio of {most / least:.1f}; the median has {median:,.0f}."
        )
    if rare := [name for name in reversed(classes) if classes[name] < RARE_SHARE * median]:
        more = f" and {len(rare) - _RARE_NAMED:,} more" if rare[_RARE_NAMED:] else ""
        text += f" Rare: {', '.join(rare[:_RARE_NAMED])}{more}."
    if unlabelled := n_files - sum(classes.values()):
        text += f" Files without a label: {unlabelled:,}."
    return text


def in_conflict(labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Flag the labelled files whose group has more than one label. In both, -1 is none."""
    files = np.flatnonzero((labels >= 0) & (groups >= 0))
    some_label, mixed = np.zeros(groups.max() + 1, np.int64), np.zeros(groups.max() + 1, bool)
    some_label[groups[files]] = labels[files]
    mixed[groups[files[labels[files] != some_label[groups[files]]]]] = True
    flags = np.zeros(len(labels), bool)
    flags[files] = mixed[groups[files]]
    return flags


def doubt_labels(collection: Collection, near: Neighbourhood, labels: Labels) -> Doubts:
    doubts = Doubts(np.zeros(len(labels.numbers)), np.full(len(labels.numbers), -1))
    files = np.flatnonzero(labels.numbers >= 0)
    own, file_rows = labels.numbers[files], collection.rows_of_files[files]
    if not len(files) or own.min() == own.max():
        return doubts
    from mngs_core.curation.audit.label_noise import infer_classes

    by_row, trust = np.full(len(collection.live), -1), np.zeros(len(collection.live), np.int8)
    by_row[file_rows] = own
    trust[file_rows[own != by_row[file_rows]]] = -1
    trust[collection.rows_of_files[labels.marked]] = 1
    rows = np.flatnonzero(by_row >= 0)
    position = np.full(len(by_row) + 1, -1, np.int32)
    position[rows] = np.arange(len(rows))
    neighbours = position[near.neighbours[rows]]
    beliefs = infer_classes(near.codes[rows], neighbours, by_row[rows], trust[rows])

    classes, shares = (one[position[file_rows]] for one in beliefs)
    shares[classes == own[:, None]] = 0
    doubts.probability[files] = shares.sum(axis=1).clip(max=1)
    doubts.suggested[files] = classes[np.arange(len(files)), shares.argmax(axis=1)]
    return doubts


def _has_label_column(collection: Collection) -> bool:
    try:
        labels_of(collection.files, LABEL)
    except UsageError:
        return False
    return True


def _in_class_folder(collection: Collection) -> np.ndarray:
    # Only identical files count as overlap here, so that labels never wait for the duplicates.
    repeated = np.flatnonzero(collection.file_counts > 1).tolist()
    classes = label_folders(collection, (collection.files_of(row).tolist() for row in repeated))
    folders = pc.replace_substring_regex(collection.addresses, "/[^/]*$", "").dictionary_encode()
    is_class = np.array([folder in classes for folder in texts(folders.dictionary)])
    return is_class[folders.indices.to_numpy()]
