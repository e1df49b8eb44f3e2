"""The `manifold` ranking: the fused score, blended with diffusion from the query's best matches.

The diffusion covers a region of fixed size and takes no notice of filters, so its cost does not
grow with the collection, and a filter only leaves hits out.
"""

from dataclasses import dataclass, replace

import numpy as np

from mngs_core.search.ann.ivf import RowFilter
from mngs_core.search.ann.knn_graph import KnnGraph
from mngs_core.search.ranking.diffusion import diffuse
from mngs_core.search.ranking.exact import Ranked, Scorer

REGION = 1024
# The diffusion's share of the score.
SHARE = 0.9
# A match leads, with its fused score, if it is the best, scores this much, or is this much
# nearer to 1 than the tenth best. That is where copies lie.
COPY_SCORE, COPY_DISTANCE = 0.9, 0.6
# With several examples, the square of each one's reach also falls with rank, to half at this one.
# Else an example in a large, tight group would fill every page.
HALVING_RANK = 10
# The share of its reach that an image loses where that of a negative example is greatest.
UNLIKE_DAMPING = 0.7
# Hits are settled in pages, each this many times as far as the last.
FIRST_PAGE, GROWTH = 10, 4
# What each of the best fused matches puts into the diffusion.
SEEDS = (1 / (1 + np.arange(FIRST_PAGE) / 2)).astype(np.float32)


@dataclass(frozen=True, eq=False)
class DiffusionResult:
    """What diffusion found around one query."""

    region: np.ndarray
    """Rows, rising."""
    reach: np.ndarray
    """How strongly each is connected with the query, from 0 to 1."""
    ceiling: float
    """Fused scores from here up stay as they are; all others end below it."""
    share: float

    def blend(self, found: Ranked) -> Ranked:
        positions = np.minimum(self.region.searchsorted(found.rows), len(self.region) - 1)
        reach = self.reach[positions] * (self.region[positions] == found.rows)
        table, fused = found.table.copy(), found.scores
        blended = (1 - self.share) * fused + self.share * self.ceiling * reach
        np.copyto(table[:, 0], blended, where=fused < self.ceiling)
        return Ranked(found.rows, table)

    def strongest(self, row_filter: RowFilter, count: int) -> np.ndarray:
        allowed = row_filter.allowed[self.region]
        rows = self.region[allowed]
        if count < len(rows):
            return rows[(-self.reach[allowed]).argpartition(count)[:count]]
        return rows


def rank_by_manifold(
    scorer: Scorer, graph: KnnGraph, everything: RowFilter, row_filter: RowFilter, count: int
) -> Ranked:
    """Rank in pages that do not depend on `count`, so a longer answer extends a shorter one."""
    nearest, region = _find_region(scorer, everything)
    diffused = _diffuse_from(scorer, graph, scorer.best(nearest, REGION), region)
    if not scorer.query.single:
        diffused = _from_each_example(scorer, graph, everything, diffused)
    waiting = diffused.blend(nearest.take(row_filter.allowed[nearest.rows]))
    pages, settled, length = [], 0, FIRST_PAGE
    seen = nearest.rows
    while settled < count:
        rows = diffused.strongest(row_filter, 2 * length)
        if settled or row_filter is not everything:
            rows = np.concatenate([rows, scorer.candidates(row_filter, length)])
        rows = _without(rows, seen)
        seen = np.concatenate([seen, rows])
        found = Ranked.join([waiting, diffused.blend(scorer.score(rows))])
        found = scorer.best(found, len(found.rows))
        pages.append(found.take(slice(length - settled)))
        waiting = found.take(slice(length - settled, None))
        settled, length = length, GROWTH * length
    ranked = Ranked.join(pages).take(slice(count))
    # What an earlier page's candidates missed comes late, and scores no more than the hit before.
    ranked.table[:, 0] = np.minimum.accumulate(ranked.scores)
    return ranked


def _find_region(scorer: Scorer, everything: RowFilter) -> tuple[Ranked, np.ndarray]:
    """Return the first page's scored candidates, and the region, which includes the best ones."""
    count = scorer.count_candidates(everything, FIRST_PAGE)
    if count == everything.count:
        found = scorer.score(scorer.nearest(everything, count))
        return found, np.sort(scorer.best(found, REGION).rows)
    rows = scorer.nearest(everything, max(REGION, count), ordered=True)
    return scorer.score(rows[:count]), np.sort(rows)


def _diffuse_from(
    scorer: Scorer, graph: KnnGraph, best: Ranked, region: np.ndarray
) -> DiffusionResult:
    seeds, positions = np.zeros(len(region), np.float32), region.searchsorted(best.rows)
    seeds[positions[: len(SEEDS)]] = SEEDS[: len(positions)]
    reach = np.maximum(diffuse(graph.keys[region], graph.neighbours(region), seeds), 0)
    scores, last = best.scores, best.scores[: len(SEEDS)][-1]
    ceiling = min(float(scores[0]), COPY_SCORE, 1 - COPY_DISTANCE * (1 - float(last)))
    reach[positions[scores >= ceiling]] = 0
    reach = np.sqrt(reach / max(reach.max(), 1e-20))
    reach[positions[scores >= ceiling]] = 1
    # The graph follows the index's weights, so it says less about a query that has others.
    share = SHARE * (1 - scorer.shift) ** 2 if ceiling > 0 else 0
    return DiffusionResult(region, reach, ceiling, share)


def _from_each_example(
    scorer: Scorer, graph: KnnGraph, everything: RowFilter, joint: DiffusionResult
) -> DiffusionResult:
    """Replace the reach of a joint query by that of its examples, each diffused alone.

    The joint query's best matches can all lie around one example, which would silence the others.
    The greatest reach gives every example its hits; the fused score prefers what several share.
    """
    liked: list[DiffusionResult] = []
    unliked: list[DiffusionResult] = []
    for number, share in enumerate(scorer.query.shares):
        example = scorer.for_example(number)
        nearest, region = _find_region(example, everything)
        result = _diffuse_from(example, graph, example.best(nearest, REGION), region)
        if share > 0:
            liked.append(_falling_with_rank(result))
        else:
            unliked.append(result)
    region = np.unique(np.concatenate([one.region for one in (*liked, *unliked)]))
    reach = _greatest_reach(liked, region) * (1 - UNLIKE_DAMPING * _greatest_reach(unliked, region))
    return replace(joint, region=region, reach=reach)


def _falling_with_rank(result: DiffusionResult) -> DiffusionResult:
    ranks = np.argsort(np.argsort(-result.reach, kind="stable"))
    return replace(result, reach=np.sqrt(result.reach / (1 + ranks / HALVING_RANK)))


def _greatest_reach(results: list[DiffusionResult], region: np.ndarray) -> np.ndarray:
    greatest = np.zeros(len(region), np.float32)
    for result in results:
        positions = region.searchsorted(result.region)
        greatest[positions] = np.maximum(greatest[positions], result.reach)
    return greatest


def _without(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return the distinct `rows` not among `others`: `np.setdiff1d` is slow on short lists."""
    marked = np.sort(np.concatenate([[-2], 2 * others, 2 * rows + 1]))
    distinct = marked >> 1
    return distinct[1:][(distinct[1:] != distinct[:-1]) & (marked[1:] & 1 == 1)]
