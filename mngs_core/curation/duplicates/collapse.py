"""Folding the copies among a search's hits."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from mngs_core.curation.duplicates.candidates import candidates_of_few
from mngs_core.curation.duplicates.kinds import COMPANION, VARIANT
from mngs_core.curation.duplicates.verify import ImageInfo, PairVerifier

if TYPE_CHECKING:
    from mngs_core.search.searcher import Hit, Searcher

# A hit is compared with this many of the better hits that are most like it.
_TRIES = 3
MOST_HITS = 2000


def collapse(index: Searcher, hits: Sequence[Hit]) -> list[Hit]:
    """Return the hits that are no copy of a better one, with the copies in `other_paths`."""
    hits, rest = hits[:MOST_HITS], hits[MOST_HITS:]
    if len(hits) < 2:
        return list(hits)
    collection = index.collection
    rows = [collection.row_of(hit.id) for hit in hits]
    info = ImageInfo.listed(collection.contents.select(ImageInfo._fields).take(rows))
    verifier = PairVerifier([*map(collection.thumbnail, rows)], info, lambda _: None, similar=False)
    listed = candidates_of_few([verifier.pyramid(number) for number in range(len(hits))])
    better, worse = np.sort(listed.pairs, axis=1).T
    ends = np.cumsum(np.bincount(worse, minlength=len(hits)))
    offers = np.split(np.argsort(worse, kind="stable"), ends[:-1])
    kept, is_kept = dict[int, list[str]](), np.zeros(len(hits), bool)
    for number, (hit, own) in enumerate(zip(hits, offers, strict=True)):
        for at in own[is_kept[better[own]]][:_TRIES]:
            first, second = listed.pairs[at].tolist()
            result = verifier.compare(first, second, listed.guesses(np.array([at]))[0])
            if result and result.kind in (VARIANT, COMPANION):
                kept[int(better[at])] += [hit.path, *hit.other_paths]
                break
        else:
            kept[number], is_kept[number] = list(hit.other_paths), True
    return [*(replace(hits[at], other_paths=(*paths,)) for at, paths in kept.items()), *rest]
