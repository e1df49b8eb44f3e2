"""Folding the copies among a search's hits."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from mngs_core.search.duplicates.judge import Facts, Judge
from mngs_core.search.duplicates.kinds import COMPANION, VARIANT
from mngs_core.search.duplicates.shortlist import shortlist_of_few

if TYPE_CHECKING:
    from mngs_core.search.index import Hit, Index

# A hit is compared with this many of the better hits that are most like it.
_TRIES = 3
MOST_HITS = 2000


def collapse(index: "Index", hits: "Sequence[Hit]") -> "list[Hit]":
    """The hits that are no copy of a better one. The others' paths join its `other_paths`."""
    hits, rest = hits[:MOST_HITS], hits[MOST_HITS:]
    if len(hits) < 2:
        return list(hits)
    collection = index.collection
    rows = [collection.row_of(hit.id) for hit in hits]
    facts = Facts.listed(collection.contents.select(Facts._fields[:4]).take(rows))
    judge = Judge([*map(collection.thumbnail, rows)], facts, lambda *_: None, similar=False)
    listed = shortlist_of_few([judge.plate(number) for number in range(len(hits))])
    guesses, offers = listed.guesses(np.arange(len(listed.pairs))), defaultdict(list)
    for pair, guess in zip(listed.pairs.tolist(), guesses, strict=True):
        offers[max(pair)].append((min(pair), pair, guess))
    kept: dict[int, list[str]] = {}
    for number, hit in enumerate(hits):
        for better, pair, guess in [one for one in offers[number] if one[0] in kept][:_TRIES]:
            verdict = judge.compare(pair[0], pair[1], guess)
            if verdict and verdict.kind in (VARIANT, COMPANION):
                kept[better] += [hit.path, *hit.other_paths]
                break
        else:
            kept[number] = list(hit.other_paths)
    return [*(replace(hits[at], other_paths=(*paths,)) for at, paths in kept.items()), *rest]
