"""From a family of linked pictures to those to keep, each with the copies verified against it."""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from mngs_core.search.duplicates.agreement import is_cut_from
from mngs_core.search.duplicates.album import Album, file_times
from mngs_core.search.duplicates.election import Version, best_first
from mngs_core.search.duplicates.judge import Facts, Judge, Verdict
from mngs_core.search.duplicates.kinds import SIMILAR
from mngs_core.search.duplicates.overlay import inverse

# A kept picture looks at this many relatives, and this many more for each copy that it finds.
# So the work is linear even in a family as long as a film.
_VISITS, _VISITS_A_COPY = 24, 8


class Match(NamedTuple):
    keep: int
    copy: int
    kind: str
    score: float


Links = Mapping[int, Mapping[int, Verdict]]


def judge_of(album: Album, kinds: frozenset[str]) -> Judge:
    facts, glances = Facts.listed(album.contents), album.contents["glance"].to_pylist()
    return Judge(
        album.thumbnails(), facts, album.original, similar=SIMILAR in kinds, glances=glances
    )


def settle(
    album: Album, pairs: np.ndarray, verdicts: Sequence[Verdict], kinds: frozenset[str]
) -> list[Match]:
    """The matches within whole families, which are given by the verified pairs that link them."""
    links: dict[int, dict[int, Verdict]] = defaultdict(dict)
    for (first, second), verdict in zip(pairs.tolist(), verdicts, strict=True):
        links[first][second] = verdict
        links[second][first] = verdict.reversed()
    judge, matches, seen = judge_of(album, kinds), list[Match](), set[int]()
    times = file_times(album.contents).tolist()
    lengths = pc.binary_length(album.contents["path"]).to_pylist()
    for root in sorted(links):
        if root not in seen:
            poses, marks = {root: np.eye(3)}, {root: 0}
            for parent, child in _walk(links, root):
                poses[child] = poses[parent] @ links[child][parent].pose
                marks[child] = marks[parent] + links[parent][child].marks
            seen.update(poses)
            family = [Version(n, poses[n], marks[n], times[n], lengths[n]) for n in sorted(poses)]
            order = [family[at].number for at in best_first(judge, family)]
            matches.extend(_claim(judge, links, poses, order, kinds))
    return matches


def _claim(
    judge: Judge,
    links: Links,
    poses: Mapping[int, np.ndarray],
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
                guess = inverse(poses[relative]) @ poses[keep]
                plates = judge.plate(keep), judge.plate(relative)
                if SIMILAR in kinds or is_cut_from(*plates, guess, 0.04):
                    verdict = judge.compare(keep, relative, guess, rough=False)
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
