"""The `manifold` ranking: the fused score, blended with diffusion from the query's best matches.

The diffusion covers a region of fixed size and takes no notice of filters, so its cost does not
grow with the collection, and a filter only leaves hits out.
"""

from typing import NamedTuple

import numpy as np

from mngs_core.search.ann.ivf import RowFilter
from mngs_core.search.ranking.exact import Ranked, Scorer
from mngs_core.search.ranking.reach import blend, find_reach, rows_to_score

REGION = 1024
# The first page of one example's unfiltered hits lies well inside this smaller region.
FIRST_REGION = 256
# The diffusion's share of the score.
SHARE = 0.9
# Conjugate gradients, stopped early: each step reaches one edge further.
STEPS = 10
# With several examples, the square of each one's reach also falls with rank, to half at this one.
# Else an example in a large, tight group would fill every page.
HALVING_RANK = 10
# The share of its reach that an image loses where that of a negative example is greatest.
UNLIKE_DAMPING = 0.7
# Hits are settled in pages, each this many times as far as the last.
FIRST_PAGE, GROWTH = 10, 5


class DiffusionResult(NamedTuple):
    """What diffusion found around each query."""

    region: np.ndarray
    reach: np.ndarray
    """How strongly each of those rows is connected with the query, from 0 to 1."""
    ceilings: np.ndarray
    """Fused scores from here up stay as they are; all others end below it."""


def rank_by_manifold(scorer: Scorer, row_filter: RowFilter, count: int) -> Ranked:
    """Rank in pages that do not depend on `count`, so a longer answer extends a shorter one."""
    unfiltered = row_filter is scorer.data.everything
    size = FIRST_REGION if unfiltered and scorer.query.single else REGION
    scored, diffused = _diffuse(scorer, size)
    if not scorer.query.single:
        diffused = _from_each_example(scorer, diffused)
    # The graph follows the index's weights, so it says less about a query that has others.
    share, allowed = SHARE * (1 - scorer.shift) ** 2, row_filter.allowed
    pages: list[Ranked] = []
    settled = candidates = np.empty((len(scored.rows), 0), np.int32)
    length = FIRST_PAGE
    while True:
        if pages or not unfiltered:
            candidates = scorer.candidates(row_filter, length)
        strongest = min(2 * length, diffused.region.shape[1])
        rows = np.empty((len(settled), strongest + candidates.shape[1]), np.int32)
        rows_to_score(diffused.region, diffused.reach, allowed, candidates, scored.rows, rows)
        scored = Ranked.join([scored, scorer.score(rows)])
        waiting = Ranked(np.empty_like(scored.rows), scored.table.copy())
        blend(*scored, *diffused, share, allowed, settled, *waiting)
        pages.append(scorer.best(waiting, min(length, count) - settled.shape[1]))
        ranked = Ranked.join(pages)
        if length >= count:
            break
        settled, length = ranked.rows, GROWTH * length
        if size < min(REGION, row_filter.count):
            scored, diffused = _diffuse(scorer, size := REGION)
    # What an earlier page's candidates missed comes late, and scores no more than the hit before.
    scores = ranked.scores
    np.minimum.accumulate(scores, axis=1, out=scores)
    return ranked


def _diffuse(scorer: Scorer, size: int) -> tuple[Ranked, DiffusionResult]:
    """Return the first page's scored candidates, and the diffusion from the best of them."""
    data, everything = scorer.data, scorer.data.everything
    count, size = scorer.count_candidates(everything, FIRST_PAGE), min(size, everything.count)
    if count < size:
        region = scorer.nearest(everything, size, count)
        scored = scorer.score(region[:, :count].copy())
        best = scorer.best(scored, count)
    else:
        scored = scorer.score(scorer.candidates(everything, FIRST_PAGE))
        best = scorer.best(scored, size)
        region = best.rows
    reach, ceilings = np.empty(region.shape, np.float32), np.empty(len(region), np.float32)
    find_reach(region, *best, data.collection.ids, data.graph.layout, STEPS, reach, ceilings)
    return scored, DiffusionResult(region, reach, ceilings)


def _from_each_example(scorer: Scorer, joint: DiffusionResult) -> DiffusionResult:
    """Replace the reach of a joint query by that of its examples, each diffused alone.

    The joint query's best matches can all lie around one example, which would silence the others.
    The greatest reach gives every example its hits; the fused score prefers what several share.
    """
    liked: list[DiffusionResult] = []
    unliked: list[DiffusionResult] = []
    for number, share in enumerate(scorer.query.shares):
        _, result = _diffuse(scorer.for_example(number), REGION)
        if share > 0:
            liked.append(_falling_with_rank(result))
        else:
            unliked.append(result)
    region = np.unique(np.concatenate([one.region for one in (*liked, *unliked)]))
    reach = _greatest_reach(liked, region) * (1 - UNLIKE_DAMPING * _greatest_reach(unliked, region))
    return DiffusionResult(region[None], reach[None], joint.ceilings)


def _falling_with_rank(result: DiffusionResult) -> DiffusionResult:
    ranks = np.argsort(np.lexsort((result.region, -result.reach)))
    return result._replace(reach=np.sqrt(result.reach / (1 + ranks / HALVING_RANK)))


def _greatest_reach(results: list[DiffusionResult], region: np.ndarray) -> np.ndarray:
    greatest = np.zeros(len(region), np.float32)
    for result in results:
        positions = region.searchsorted(result.region)
        greatest[positions] = np.maximum(greatest[positions], result.reach)
    return greatest
