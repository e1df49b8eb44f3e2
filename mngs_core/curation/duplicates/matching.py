"""Which images are copies of which: find candidates, link them, and verify against the kept."""

import json
from collections.abc import Iterator
from itertools import starmap

import numpy as np

from mngs_core.curation.duplicates import thresholds as t
from mngs_core.curation.duplicates.candidates import (
    CandidatePairs,
    find_candidates,
    find_candidates_across,
    pair_keys,
)
from mngs_core.curation.duplicates.components import ranking_facts, settle, verifier_of
from mngs_core.curation.duplicates.image_set import ImageSet
from mngs_core.curation.duplicates.kinds import SIMILAR, Match
from mngs_core.curation.duplicates.memo import Memo, key_of
from mngs_core.curation.duplicates.stored_shortlist import StoredShortlist
from mngs_core.curation.duplicates.verify import PairResult, source_comparer
from mngs_core.executor import SerialExecutor
from mngs_core.search.collection import Collection

# An image gives up after this many comparisons have found nothing; a component after a few more.
_TRIES, _MOST_FURTHER_TRIES = 3, 5
_ROUNDS = 24
# A job holds this many pairs of small images. Each so many pixels of a source count as one more.
_JOB, _PIXELS_A_PAIR = 256, 1_000_000
_SECONDS_A_PAIR = 0.001


def match_within(
    collection: Collection,
    image_set: ImageSet,
    kinds: frozenset[str],
    executor: SerialExecutor,
    memo: Memo,
) -> list[Match]:
    """Return the matches. No image is both kept and a copy, and none is a copy twice."""
    if len(image_set) < 2:
        return []
    inputs = np.hstack([image_set.identities, ranking_facts(image_set).view(np.uint8)])
    if text := memo.recall([key := key_of(inputs)])[0]:
        memo.keep_all()
    else:
        stored = StoredShortlist(collection, image_set)
        image_set, listed = find_candidates(image_set, executor, stored)
        linked = _link(image_set, listed, kinds, executor, memo)
        text = json.dumps(sorted(_choose(image_set, inputs, *linked, kinds, executor, memo)))
        memo.add([key], [text], memo.is_complete)
        source_comparer().close()
    return [Match(*one) for one in json.loads(text)]


def link_components(
    collection: Collection, image_set: ImageSet, kinds: frozenset[str], executor: SerialExecutor
) -> np.ndarray:
    """Return for each image the number of its connected component of verified pairs."""
    if len(image_set) < 2:
        return np.arange(len(image_set))
    found = find_candidates(image_set, executor, StoredShortlist(collection, image_set))
    components = _link(*found, kinds, executor, Memo())[2]
    source_comparer().close()
    return components


def match_across(
    image_set: ImageSet, split: int, kinds: frozenset[str], executor: SerialExecutor
) -> Iterator[Match]:
    """Yield for each image from `split` on the one before `split` that it is a copy of, if any."""
    if not 0 < split < len(image_set):
        return
    image_set, listed = find_candidates_across(image_set, split, executor)
    matches = dict[int, Match]()
    held, new = listed.pairs.min(axis=1), listed.pairs.max(axis=1)
    untried, settled = np.ones(len(new), bool), np.zeros(len(image_set), bool)
    for _ in range(2 * _TRIES):
        waiting = np.flatnonzero(untried & ~settled[new])
        chosen = waiting[np.unique(new[waiting], return_index=True)[1]]
        untried[chosen] = False
        this_round = len(new) - len(waiting), len(new)
        for at, text in _verify(image_set, listed, chosen, kinds, executor, Memo(), *this_round):
            result = PairResult.from_json(text)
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
    image_set: ImageSet,
    listed: CandidatePairs,
    kinds: frozenset[str],
    executor: SerialExecutor,
    memo: Memo,
) -> tuple[np.ndarray, list[str], np.ndarray]:
    """Return verified pairs that connect the images, their results, and each image's component.

    As in Borůvka's algorithm, each component tries its best pair with an outsider in every round.
    So a thousand copies take about a thousand comparisons, not half a million.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    count, pairs = len(image_set), listed.pairs
    components, failures = np.arange(count), np.zeros(count)
    waiting, linked = np.arange(len(pairs)), dict[int, str]()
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
        found = dict(_verify(image_set, listed, chosen, kinds, executor, memo, *this_round))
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
    memo: Memo,
    done: int,
    total: int,
) -> Iterator[tuple[int, str]]:
    """Yield each of the `chosen` pairs that matches, with its `PairResult` as JSON."""
    inputs = zip(image_set.identities[listed.pairs[chosen]], listed.guesses(chosen), strict=True)
    keys = dict(zip(chosen.tolist(), starmap(key_of, inputs), strict=True))
    known = memo.recall([*keys.values()])
    yield from ((at, text) for at, text in zip(keys, known, strict=True) if text)
    chosen = chosen[np.array([text is None for text in known], bool)]
    # Pairs with an image in common come together, and decode it once.
    pairs = listed.pairs[chosen]
    busier = np.bincount(pairs.ravel())[pairs].argmax(axis=1)
    chosen = chosen[np.argsort(pairs[np.arange(len(pairs)), busier], kind="stable")]
    cuts = np.unique(_job_numbers(image_set, listed.pairs[chosen]), return_index=True)[1]
    batches = np.split(chosen, cuts)[1:]
    executor.expect(_SECONDS_A_PAIR * _JOB * len(batches))
    jobs = ((*_part(image_set, listed.pairs[own]), listed.guesses(own), kinds) for own in batches)
    found = executor.imap(
        "verify", _compare, jobs, [*map(len, batches)], "pairs", done=done, total=total
    )
    for own, (texts, is_complete) in zip(batches, found, strict=True):
        memo.add([keys[at] for at in own.tolist()], texts, is_complete)
        yield from ((at, text) for at, text in zip(own.tolist(), texts, strict=True) if text)


def _choose(
    image_set: ImageSet,
    inputs: np.ndarray,
    pairs: np.ndarray,
    results: list[str],
    components: np.ndarray,
    kinds: frozenset[str],
    executor: SerialExecutor,
    memo: Memo,
) -> Iterator[Match]:
    """Settle each component. What it gives depends only on its pairs and its images' `inputs`."""
    order = np.lexsort((*pairs.T, components[pairs[:, 0]]))
    links = np.split(order, np.flatnonzero(np.diff(components[pairs[order, 0]], prepend=-1)))[1:]
    keys = [key_of(inputs[pairs[own]], *(results[at].encode() for at in own)) for own in links]
    texts = dict(enumerate(memo.recall(keys)))
    if waiting := [number for number, text in texts.items() if text is None]:
        sizes = np.array([len(links[number]) for number in waiting])
        numbers = _job_numbers(image_set, pairs[np.concatenate([links[one] for one in waiting])])
        cuts = np.unique(numbers[np.cumsum(sizes) - sizes], return_index=True)[1]
        batches = np.split(waiting, cuts)[1:]
        executor.expect(_SECONDS_A_PAIR * _JOB * len(batches))
        owned = (np.concatenate([links[one] for one in batch]) for batch in batches)
        jobs = (
            (*_part(image_set, pairs[own]), [results[at] for at in own], kinds) for own in owned
        )
        found = executor.imap(
            "choose", settle, jobs, np.add.reduceat(sizes, cuts).tolist(), "pairs"
        )
        for batch, (settled, is_complete) in zip(batches, found, strict=True):
            memo.add([keys[number] for number in batch], settled, is_complete)
            texts.update(zip(batch.tolist(), settled, strict=True))
    for own, text in zip(links, texts.values(), strict=True):
        images = sorted(set(pairs[own].ravel().tolist()))
        for keep, copy, *rest in json.loads(text or ""):
            yield Match(images[keep], images[copy], *rest)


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
) -> tuple[list[str], bool]:
    """Return each result as JSON, empty for no match; and whether every source could be read."""
    verifier = verifier_of(image_set, kinds)
    results = map(verifier.compare, *pairs.T.tolist(), guesses, strict=True)
    return [one.to_json() if one else "" for one in results], verifier.is_complete
