"""From a family of linked images to those to keep, each with the copies verified against it."""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow.compute as pc

from mngs_core.curation.duplicates.align import inverse
from mngs_core.curation.duplicates.choose_original import Candidate, rank_originals
from mngs_core.curation.duplicates.image_set import ImageSet, file_times
from mngs_core.curation.duplicates.kinds import SIMILAR, Match
from mngs_core.curation.duplicates.similarity import is_cut_from
from mngs_core.curation.duplicates.verify import ImageInfo, PairResult, PairVerifier

# A kept image looks at this many relatives, and this many more for each copy that it finds.
# So the work is linear even in a family as long as a film.
_VISITS, _VISITS_A_COPY = 24, 8


Links = Mapping[int, Mapping[int, PairResult]]


def verifier_of(image_set: ImageSet, kinds: frozenset[str]) -> PairVerifier:
    facts, glances = ImageInfo.listed(image_set.contents), image_set.contents["glance"].to_pylist()
    return PairVerifier(
        image_set.thumbnails(), facts, image_set.original, similar=SIMILAR in kinds, glances=glances
    )


def settle(
    image_set: ImageSet, pairs: np.ndarray, verdicts: Sequence[PairResult], kinds: frozenset[str]
) -> list[Match]:
    """The matches within whole families, which are given by the verified pairs that link them."""
    links: dict[int, dict[int, PairResult]] = defaultdict(dict)
    for (first, second), verdict in zip(pairs.tolist(), verdicts, strict=True):
        links[first][second] = verdict
        links[second][first] = verdict.reversed()
    verifier, matches, seen = verifier_of(image_set, kinds), list[Match](), set[int]()
    times = file_times(image_set.contents).tolist()
    lengths = pc.binary_length(image_set.contents["path"]).to_pylist()
    preferences = image_set.contents["preference"].to_pylist()
    for root in sorted(links):
        if root not in seen:
            transforms, marks = {root: np.eye(3)}, {root: 0}
            for parent, child in _walk(links, root):
                transforms[child] = transforms[parent] @ links[child][parent].transform
                marks[child] = marks[parent] + links[parent][child].marks
            seen.update(transforms)
            family = [
                Candidate(n, transforms[n], marks[n], times[n], lengths[n], preferences[n])
                for n in sorted(transforms)
            ]
            order = [family[at].number for at in rank_originals(verifier, family)]
            matches.extend(_claim(verifier, links, transforms, order, kinds))
    return matches


def _claim(
    verifier: PairVerifier,
    links: Links,
    transforms: Mapping[int, np.ndarray],
    order: Sequence[int],
    kinds: frozenset[str],
) -> Iterator[Match]:
    free = set(order)
    for keep in order:
        if keep not in free:
            continue
        free.remove(keep)
        visits = _VISITS
        for _, relative in _walk(links, keep):
            if not (visits := visits - 1) or not free:
                break
            if relative not in free:
                continue
            verdict = links[keep].get(relative)
            if verdict is None:
                guess = inverse(transforms[relative]) @ transforms[keep]
                pyramids = verifier.pyramid(keep), verifier.pyramid(relative)
                if SIMILAR in kinds or is_cut_from(*pyramids, guess, 0.04):
                    verdict = verifier.compare(keep, relative, guess, rough=False)
            if verdict and verdict.kind in kinds:
                free.remove(relative)
                visits += _VISITS_A_COPY
                yield Match(keep, relative, verdict.kind, verdict.score)


def _walk(links: Links, start: int) -> Iterator[tuple[int, int]]:
    """Each relative, the nearest first, after the one through which it was reached."""
    seen, waiting = {start}, deque([start])
    while waiting:
        for child in links[parent := waiting.popleft()]:
            if child not in seen:
                seen.add(child)
                waiting.append(child)
                yield parent, child
