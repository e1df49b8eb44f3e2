"""Split the files into training and test sets: by label, with no related images on two sides.

Each assignment is recorded in the index, so that an image stays in its split as others arrive.
"""

import logging
import math
import re
from collections.abc import Mapping

import numpy as np

from mngs_core.curation.duplicates.image_set import ImageSet
from mngs_core.curation.duplicates.kinds import COMPANION, SIMILAR, VARIANT
from mngs_core.curation.duplicates.matching import link_components
from mngs_core.errors import MngsError, UsageError
from mngs_core.executor import SerialExecutor
from mngs_core.search.collection import Collection
from mngs_core.search.labels import marked_labels
from mngs_core.search.searcher import Searcher
from mngs_core.store.splits import append_assignments, read_assignments

log = logging.getLogger(__name__)

MAX_SPLITS = 100
# Shares are typed with few digits, as in three times 0.33.
SUM_TOLERANCE = 0.011
NONE = -1

_SHARE = re.compile(r"\s*([^=,;]*[^=,;\s])\s*=\s*([0-9]*\.?[0-9]+)\s*(%?)\s*")


def parse_split(given: str | Mapping[str, float]) -> dict[str, float]:
    """Return ``train=0.8,test=0.2``, or the same in per cent, as shares that sum to 1."""
    if isinstance(given, str):
        items = [_SHARE.fullmatch(item) for item in re.split("[,;]", given) if item.strip()]
        if not all(items):
            raise UsageError(f"write a split as train=0.8,test=0.2, not {given!r}")
        pairs = [(one[1], float(one[2]) / (100 if one[3] else 1)) for one in filter(None, items)]
    else:
        pairs = [(str(name), float(share)) for name, share in given.items()]
    shares, total = dict(pairs), sum(share for _, share in pairs)
    if not 2 <= len(pairs) == len(shares) <= MAX_SPLITS or not all(x > 0 for x in shares.values()):
        raise UsageError(
            f"a split has 2 to {MAX_SPLITS} different names, each with a share above 0"
        )
    if not any(math.isclose(total, whole, rel_tol=SUM_TOLERANCE) for whole in (1, 100)):
        raise UsageError(f"the shares of a split must add up to 1 or to 100%, not to {total:g}")
    return {name: round(share / total, 6) for name, share in shares.items()}


def split_files(
    index: Searcher, shares: Mapping[str, float], mask: np.ndarray, executor: SerialExecutor
) -> np.ndarray:
    """Return the name of each file's split; an empty one for a file that `mask` does not flag."""
    collection = index.collection
    # The largest first: that is the side to which a leaked image can safely move.
    shares = dict(sorted(shares.items(), key=lambda item: (-item[1], item[0])))
    groups = _related_groups(collection, executor)
    rows, labels = collection.rows_of_files[mask], marked_labels(collection)[0][mask]
    while True:
        before, revision = read_assignments(collection.storage, shares, collection.ids)
        after = assign_splits(groups, before, rows, labels, np.array([*shares.values()]))
        changed = after != before
        try:
            if changed.any():
                ids = collection.ids[changed]
                append_assignments(collection.storage, shares, revision + 1, ids, after[changed])
        except FileExistsError:
            continue  # another export has just assigned some of them
        except MngsError as error:
            log.warning("the split is not recorded, so a later export may differ: %s", error)
        break
    if moved := np.count_nonzero(changed & (before != NONE)):
        log.warning("%d images changed their split: a new image links them to others", moved)
    return np.array([*shares, ""])[np.where(mask, after[collection.rows_of_files], NONE)]


def _related_groups(collection: Collection, executor: SerialExecutor) -> np.ndarray:
    """Number the groups of copies, variants and bursts, in the order of their lowest ids."""
    rows = np.flatnonzero(collection.live)
    rows = rows[np.lexsort(collection.ids[rows].T)]
    kinds = frozenset([VARIANT, SIMILAR, COMPANION])
    components = link_components(collection, ImageSet.of((collection, rows)), kinds, executor)
    _, firsts, numbers = np.unique(components, return_index=True, return_inverse=True)
    groups = np.arange(len(collection.live)) + len(rows)  # a content without a file is alone
    groups[rows] = firsts[numbers]
    return groups


def assign_splits(
    groups: np.ndarray, before: np.ndarray, rows: np.ndarray, labels: np.ndarray, shares: np.ndarray
) -> np.ndarray:
    """Return each content's split, or `NONE` for one that no file needs yet.

    `groups` (n_contents,) numbers the related contents in a random order, and `before` holds their
    earlier splits. `rows` and `labels` describe the files to split. Within each label, each new
    group goes to the split that lacks the most files, the largest groups first.
    """
    unassigned = len(shares)
    split_of = np.full(groups.max() + 1, unassigned)
    np.minimum.at(split_of, groups[before != NONE], before[before != NONE])
    order = np.argsort(labels, kind="stable")
    # What rounding leaves over in one label is made up in the next, so small labels are split too.
    owed = np.zeros(len(shares))
    for files in np.split(order, np.flatnonzero(np.diff(labels[order])) + 1):
        own, sizes = np.unique(groups[rows[files]], return_counts=True)
        held = np.bincount(split_of[own], sizes, unassigned + 1)[:unassigned]
        lacking = (shares * len(files) - held + owed).tolist()
        new = np.flatnonzero(split_of[own] == unassigned)
        new = new[np.argsort(-sizes[new], kind="stable")]
        for group, size in zip(own[new].tolist(), sizes[new].tolist(), strict=True):
            split_of[group] = split = lacking.index(max(lacking))
            lacking[split] -= size
        owed = np.clip(lacking, -1, 1)
    return np.where(split_of == unassigned, NONE, split_of)[groups]
