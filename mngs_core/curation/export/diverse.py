"""Choose a subset that covers a collection: the image nearest to each of many k-means centres."""

import math

import numpy as np

from mngs_core.curation.audit import Findings
from mngs_core.errors import UsageError
from mngs_core.models.kmeans import fit_centres, nearest_centres
from mngs_core.models.linalg import unit_rows
from mngs_core.search.issues import BLANK, DUPLICATE, OUTLIER
from mngs_core.search.searcher import Searcher

# More centres than this are fitted region by region, which keeps the time nearly linear.
MAX_CENTRES = 1024
STEPS = 10


def parse_share(given: str | float) -> float:
    """Return ``0.05`` or ``5%`` as a share."""
    text = str(given).strip()
    try:
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        share = math.nan
    if not 0 < share <= 1:
        raise UsageError(f"a share is above 0 and at most 1, as in 0.05 or 5%, not {given!r}")
    return share


def diverse_files(
    index: Searcher, findings: Findings, mask: np.ndarray, share: float
) -> np.ndarray:
    """Flag this share of the files in `mask`: no outlier, and at most one of a group of copies."""
    collection, issues = index.collection, findings.issues
    count = max(round(share * np.count_nonzero(mask)), 1)
    files = np.flatnonzero(mask & ~issues[OUTLIER] & ~issues[BLANK])
    files = files[np.argsort(issues[DUPLICATE][files], kind="stable")]  # kept files first
    groups = findings.duplicate_group[files]
    files = files[np.unique(np.where(groups < 0, -1 - files, groups), return_index=True)[1]]
    rows, first = np.unique(collection.rows_of_files[files], return_index=True)
    # By id, so that the choice does not depend on how the contents are stored.
    order = np.argsort(collection.ids[rows, 0])
    ivf, parts = index.ranker.ivf, range(len(index.manifest.parts))
    points = np.vstack([ivf.points(part, slice(None)) for part in parts])[rows[order]]
    chosen = cover(unit_rows(points), count, np.random.default_rng(index.settings.seed))
    flags = np.zeros(len(mask), bool)
    flags[files[first[order[chosen]]]] = True
    return flags


def cover(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return the positions of min(count, n) of the points (n, d), spread over all of them."""
    if count >= len(points) or not count:
        return np.arange(min(count, len(points)))
    n_centres = count if count <= MAX_CENTRES else math.ceil(4 * count / MAX_CENTRES)
    centres = fit_centres(points, n_centres, rng, steps=STEPS)
    labels = nearest_centres(points, centres)
    distances = np.linalg.norm(points - centres[labels], axis=1)
    order = np.lexsort((distances, labels))
    regions = np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)
    if n_centres < count and len(regions) > 1:
        ends = np.cumsum([0, *map(len, regions)]) * count // len(points)
        shares = zip(regions, np.diff(ends).tolist(), strict=True)
        return np.concatenate([own[cover(points[own], share, rng)] for own, share in shares])
    # Where a centre got no point, the points farthest from their centres make up the number.
    distances[[own[0] for own in regions]] = np.inf
    return np.argsort(-distances, kind="stable")[:count]
