"""Which images are copies of which: find candidates, link them, and verify against the kept."""

from collections.abc import Iterator

import numpy as np

from mngs_core.curation.duplicates import thresholds as t
from mngs_core.curation.duplicates.candidates import CandidatePairs, find_candidates, pair_keys
from mngs_core.curation.duplicates.components import settle, verifier_of
from mngs_core.curation.duplicates.image_set import ImageSet
from mngs_core.curation.duplicates.kinds import SIMILAR, Match
from mngs_core.curation.duplicates.verify import PairResult, source_comparer
from mngs_core.executor import SerialExecutor

# An image gives up after this many comparisons have found nothing; a component after a few more.
_TRIES, _MOST_FURTHER_TRIES = 3, 5
_ROUNDS = 24
# A job holds this many pairs of small images. Each so many pixels of a source count as one more.
_JOB, _PIXELS_A_PAIR = 256, 1_000_000


def match_within(
    image_set: ImageSet, kinds: frozenset[str], executor: SerialExecutor
) -> Iterator[Match]:
    """Yield the matches. No image is both kept and a copy, and none is a copy twice."""
    if len(image_set) < 2:
        return
    image_set, listed = find_candidates(image_set, None, executor)
    pairs, results, components = _link(image_set, listed, kinds, executor)
    order = np.argsort(components[pairs[:, 0]], kind="stable")
    starts = np.flatnonzero(np.diff(components[pairs[order, 0]], prepend=-1))
    cuts = starts[np.unique(_job_numbers(image_set, pairs[order])[starts], return_index=True)[1]]
    batches = np.split(order, cuts)[1:]
    jobs = ((*_part(image_set, pairs[own]), [results[at] for at in own], kinds) for own in batches)
    settled = executor.imap("choose", settle, jobs, [*map(len, batches)], "pairs")
    for own, matches in zip(batches, settled, strict=True):
        numbers = np.unique(pairs[own]).tolist()
        yield from (one._replace(keep=numbers[one.keep], copy=numbers[one.copy]) for one in matches)
    source_comparer().close()


def link_components(
    image_set: ImageSet, kinds: frozenset[str], executor: SerialExecutor
) -> np.ndarray:
    """Return for each image the number of its connected component of verified pairs."""
    if len(image_set) < 2:
        return np.arange(len(image_set))
    components = _link(*find_candidates(image_set, None, executor), kinds, executor)[2]
    source_comparer().close()
    return components


def match_across(
    image_set: ImageSet, split: int, kinds: frozenset[str], executor: SerialExecutor
) -> Iterator[Match]:
    """Yield for each image from `split` on the one before `split` that it is a copy of, if any."""
    if not 0 < split < len(image_set):
        return
    (image_set, listed), matches = find_candidates(image_set, split, executor), dict[int, Match]()
    held, new = listed.pairs.min(axis=1), listed.pairs.max(axis=1)
    untried, settled = np.ones(len(new), bool), np.zeros(len(image_set), bool)
    for _ in range(2 * _TRIES):
        waiting = np.flatnonzero(untried & ~settled[new])
        chosen = waiting[np.unique(new[waiting], return_index=True)[1]]
        untried[chosen] = False
        this_round = len(new) - len(waiting), len(new)
        for at, result in _verify(image_set, listed, chosen, kinds, executor, *this_round):
            loss = result.standings[int(listed.pairs[at].argmax())].loss
            match = Match(int(held[at]), int(new[at]), result.kind, result.score, loss)
            if result.kind in kinds:
                best = min(matches.get(match.copy, match), match, key=_weakness)
                # An image that is listed may yet be held in full by a later candidate.
                matches[match.copy], settled[match.copy] = best, best.loss is None
    executor.report("verify", len(new), len(new), "pairs")
    source_comparer().close()
    yield from matches.values()


def _weakness(match: Match) -> tuple[bool, bool]:
    return match.kind == SIMILAR, match.loss is not None


def _link(
    image_set: ImageSet, listed: CandidatePairs, kinds: frozenset[str], executor: SerialExecutor
) -> tuple[np.ndarray, list[PairResult], np.ndarray]:
    """Return verified pairs that connect the images, and each image's component.

    As in Borůvka's algorithm, each component tries its best pair with an outsider in every round.
    So a thousand copies take about a thousand comparisons, not half a million.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    count, pairs = len(image_set), listed.pairs
    components, failures = np.arange(count), np.zeros(count)
    waiting, linked = np.arange(len(pairs)), dict[int, PairResult]()
    # Pages or products with one layout all score high, and the true copy need not come first.
    costs = np.append(np.where(listed.scores > t.CROWDED_SCORE / 1000, t.CROWDED_COST, 1), 0)
    for _ in range(_ROUNDS):
        waiting = waiting[np.not_equal(*components[pairs[waiting]].T)]
        ends, best = components[pairs[waiting]], np.full(count, len(pairs))
        for side in ends.T:
            np.minimum.at(best, side, waiting)
        tries = _TRIES - 1 + np.bincount(components, minlength=count).clip(1, _MOST_FURTHER_TRIES)
        best[failures >= tries] = len(pairs)
        chosen = np.unique(best[best < len(pairs)])
        if not len(chosen):
            break
        this_round = len(pairs) - len(waiting), len(pairs)
        found = dict(_verify(image_set, listed, chosen, kinds, executor, *this_round))
        failures += costs[best]
        # Two components that have differed before are not compared through every other member.
        refused = components[pairs[np.setdiff1d(chosen, list(found))]]
        refused = refused[failures[refused].min(axis=1) >= 2]
        waiting = waiting[~np.isin(pair_keys(ends), pair_keys(refused)) & ~np.isin(waiting, chosen)]
        joined = components[pairs[list(found)]].T
        graph = coo_array((np.ones(len(found)), tuple(joined)), (count, count))
        merged = connected_components(graph, directed=False)[1]
        failures[merged] = failures.copy()
        failures[merged[joined]] = 0
        components = merged[components]
        linked.update(found)
    executor.report("verify", len(pairs), len(pairs), "pairs")
    return pairs[list(linked)], list(linked.values()), components


def _verify(
    image_set: ImageSet,
    listed: CandidatePairs,
    chosen: np.ndarray,
    kinds: frozenset[str],
    executor: SerialExecutor,
    done: int,
    total: int,
) -> Iterator[tuple[int, PairResult]]:
    # Pairs with an image in common come together, and decode it once.
    pairs = listed.pairs[chosen]
    busier = np.bincount(pairs.ravel())[pairs].argmax(axis=1)
    chosen = chosen[np.argsort(pairs[np.arange(len(pairs)), busier], kind="stable")]
    cuts = np.unique(_job_numbers(image_set, listed.pairs[chosen]), return_index=True)[1]
    batches = np.split(chosen, cuts)[1:]
    jobs = ((*_part(image_set, listed.pairs[own]), listed.guesses(own), kinds) for own in batches)
    found = executor.imap(
        "verify", _compare, jobs, [*map(len, batches)], "pairs", done=done, total=total
    )
    for own, results in zip(batches, found, strict=True):
        yield from ((at, one) for at, one in zip(own.tolist(), results, strict=True) if one)


def _job_numbers(image_set: ImageSet, pairs: np.ndarray) -> np.ndarray:
    """Number the pairs' jobs, in order, so that each job takes about as long."""
    width, height = (image_set.contents[name].to_numpy()[pairs] for name in ("width", "height"))
    costs = 1 + (width.astype(np.int64) * height).sum(axis=1) // _PIXELS_A_PAIR
    return (np.cumsum(costs) - costs) // _JOB


def _part(image_set: ImageSet, pairs: np.ndarray) -> tuple[ImageSet, np.ndarray]:
    """Return the images of these pairs, and the pairs by their numbers there."""
    numbers, renumbered = np.unique(pairs, return_inverse=True)
    return image_set.take(numbers), renumbered.reshape(pairs.shape)


def _compare(
    image_set: ImageSet, pairs: np.ndarray, guesses: np.ndarray, kinds: frozenset[str]
) -> list[PairResult | None]:
    verifier = verifier_of(image_set, kinds)
    return [
        verifier.compare(a, b, guess) for (a, b), guess in zip(pairs.tolist(), guesses, strict=True)
    ]
