"""From a connected component of matching images to those to keep, each with its copies."""

import json
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow.compute as pc

from mngs_core.curation.duplicates import thresholds as t
from mngs_core.curation.duplicates.align import inverse
from mngs_core.curation.duplicates.choose_original import Candidate, Evidence, Versions
from mngs_core.curation.duplicates.image_set import COARSE_LEVEL, ImageSet, file_times
from mngs_core.curation.duplicates.kinds import SIMILAR, Match
from mngs_core.curation.duplicates.proof.compare import OTHER_VIEW
from mngs_core.curation.duplicates.similarity import is_cut_from
from mngs_core.curation.duplicates.verify import ImageInfo, PairResult, PairVerifier

# A kept image is compared with this many others, and this many more for each copy that it finds.
# So the work is linear even in a component as long as a film.
_VISITS, _VISITS_A_COPY = 24, 8
# How often the best image may be replaced because its comparisons showed a better one.
_MOST_CHALLENGES = 3

Links = Mapping[int, Mapping[int, PairResult]]


def verifier_of(image_set: ImageSet, kinds: frozenset[str]) -> PairVerifier:
    return PairVerifier(
        image_set.thumbnails(),
        ImageInfo.listed(image_set.contents),
        image_set.read_source,
        similar=SIMILAR in kinds,
        coarse_levels=image_set.contents[COARSE_LEVEL].to_pylist(),
    )


def ranking_facts(image_set: ImageSet) -> np.ndarray:
    """Return int64 (n, 5): the fields of each image's `Candidate` that its files give."""
    contents = image_set.contents
    columns = (
        *(contents[name].to_numpy() for name in ("preference", "tie_break")),
        file_times(contents),
        contents["size"].to_numpy(),
        pc.binary_length(contents["path"]).to_numpy(),
    )
    return np.column_stack(columns).astype(np.int64)


def settle(
    image_set: ImageSet, pairs: np.ndarray, results: Sequence[str], kinds: frozenset[str]
) -> tuple[list[str], bool]:
    """Find the matches within whole components, given the verified pairs that connect them.

    Return each component's as JSON, in the order of the pairs, with its images numbered from 0;
    and whether every source could be read.
    """
    links: dict[int, dict[int, PairResult]] = defaultdict(dict)
    for (first, second), text in zip(pairs.tolist(), results, strict=True):
        links[first][second] = result = PairResult.from_json(text)
        links[second][first] = result.reversed()
    facts = ranking_facts(image_set).tolist()
    verifier, settled, seen = verifier_of(image_set, kinds), list[str](), set[int]()
    for root in links:
        if root not in seen:
            component = _Component(verifier, links, root, kinds)
            seen.update(transforms := component.transforms)
            at = {number: position for position, number in enumerate(sorted(transforms))}
            candidates = [Candidate(number, transforms[number], *facts[number]) for number in at]
            matches = component.matches(Versions(verifier, candidates))
            settled.append(json.dumps([(at[one.keep], at[one.copy], *one[2:]) for one in matches]))
    return settled, verifier.is_complete


class _Component:
    """The images that are connected to `root`, and every comparison among them so far."""

    def __init__(
        self, verifier: PairVerifier, links: Links, root: int, kinds: frozenset[str]
    ) -> None:
        self._verifier, self._links, self._kinds = verifier, links, kinds
        self.transforms = {root: np.eye(3)}
        for parent, child in _walk(links, root):
            self.transforms[child] = self.transforms[parent] @ links[child][parent].transform
        self._results: dict[int, dict[int, PairResult | None]] = {
            number: dict(links[number]) for number in sorted(self.transforms)
        }

    def matches(self, versions: Versions) -> Iterator[Match]:
        """Yield each image's match with the best image that it was verified against."""
        order = versions.ranked([*map(self._evidence, self._results)])
        for _ in range(_MOST_CHALLENGES if len(order) > 2 else 0):
            self._copies_of(best := order[0], set(order[1:]))
            order = versions.ranked([*map(self._evidence, self._results)])
            if order[0] == best:
                break
        free = set(order)
        for keep in order:
            if keep in free:
                free.remove(keep)
                yield from self._copies_of(keep, free)

    def _copies_of(self, keep: int, free: set[int]) -> list[Match]:
        """Take the copies of an image out of the `free` ones."""
        copies, visits = [], _VISITS
        for _, other in _walk(self._links, keep):
            if not (visits := visits - 1) or not free:
                break
            result = self._compare(keep, other) if other in free else None
            if result and result.kind in self._kinds:
                free.remove(other)
                visits += _VISITS_A_COPY
                copies.append(
                    Match(keep, other, result.kind, result.score, result.standings[1].loss)
                )
        return copies

    def _compare(self, keep: int, other: int) -> PairResult | None:
        if other not in self._results[keep]:
            guess, result = inverse(self.transforms[other]) @ self.transforms[keep], None
            pyramids = self._verifier.pyramid(keep), self._verifier.pyramid(other)
            if SIMILAR in self._kinds or is_cut_from(*pyramids, guess, t.CHAINED_SLACK):
                result = self._verifier.compare(keep, other, guess, rough=False)
            self._results[keep][other] = result
            self._results[other][keep] = result and result.reversed()
        return self._results[keep][other]

    def _evidence(self, number: int) -> Evidence:
        info = self._verifier.info
        found = [
            (*result.standings, info[number][:2] == info[other][:2])
            for other, result in self._results[number].items()
            if result
        ]
        whole = [own for own, _, _ in found if own.loss != OTHER_VIEW]
        return Evidence(
            # Saving keywords or a rating may encode a photo again. It is still the user's copy.
            derived=any(
                own.derived and not (own.curated and as_large) for own, _, as_large in found
            ),
            redundant=any(not own.loss and other.loss for own, other, _ in found),
            # One comparison may mistake which image bears the mark.
            marked=sum(own.marked - other.marked for own, other, _ in found) > 0,
            clipped=bool(whole) and all(own.clipped for own in whole),
            blurred=2 * sum(own.blurred for own in whole) > len(whole),
            curated=any(own.curated for own, _, _ in found),
        )


def _walk(links: Links, start: int) -> Iterator[tuple[int, int]]:
    """Yield each other image of a component, breadth first, after the one that led to it."""
    seen, waiting = {start}, deque([start])
    while waiting:
        for child in links[parent := waiting.popleft()]:
            if child not in seen:
                seen.add(child)
                waiting.append(child)
                yield parent, child
