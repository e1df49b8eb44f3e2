"""The few pairs of pictures that are worth comparing."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import IO, NamedTuple, Self

import numpy as np
import pyarrow as pa
from threadpoolctl import threadpool_limits

from mngs_core.search.duplicates.album import Album
from mngs_core.search.duplicates.cells import Cells
from mngs_core.search.duplicates.plates import GLANCE_BYTES, Plate
from mngs_core.search.duplicates.signatures import MAPS, POSES, maps_of, signatures
from mngs_core.search.duplicates.tasks import Runner

# Scores count in thousandths. A pair is worth comparing if it is close, if it stands out from the
# pictures' other neighbours, or if it is a picture's best.
_LEAST, _CLOSE, _STANDING_OUT = 600, 920, 60
_JOB, _BLOCK = 2048, 2048
_THREADS = 8
_NEAREST = 16
# A picture keeps the pairs of these ranks. The late ones lead out of a crowd of near-equals.
_RANKS = np.array([0, 1, 2, 3, 5, 8, 12, 17])
_ORDINARY_RANK = 11
_UNIT = 400  # of a signature's values, when they are kept as bytes


class Faces(NamedTuple):
    """What is searched: each picture inside its frame and, if it has one, with it."""

    owners: np.ndarray
    to_places: np.ndarray
    """(n, 2, 3): from places in a face to those in its picture."""
    maps: np.ndarray

    @classmethod
    def of(cls, plates: Sequence[Plate]) -> Self:
        rows = []
        for number, plate in enumerate(plates):
            rows.append((number, POSES[0, :2], maps_of(plate.square())))
            if plate.framed:
                whole = maps_of(plate.square(whole=True))
                rows.append((number, np.linalg.inv(plate.to_whole)[:2], whole))
        owners, to_places, maps = zip(*rows, strict=True)
        return cls(np.array(owners, np.int32), np.array(to_places, np.float32), np.array(maps))


@dataclass(frozen=True, eq=False)
class Shortlist:
    """Pairs of pictures, the most promising first."""

    pairs: np.ndarray
    scores: np.ndarray
    _faces: np.ndarray
    _poses: np.ndarray
    _to_places: np.ndarray

    @classmethod
    def of(cls, found: np.ndarray, owners: np.ndarray, to_places: np.ndarray) -> Self:
        """From rows of two faces, a pose and a score in thousandths. Each pair is listed once."""
        found = found[np.argsort(-found[:, 3], kind="stable")]
        pairs = owners[found[:, :2]]
        first = np.sort(np.unique(pair_keys(pairs), return_index=True)[1])
        found = found[first]
        return cls(
            pairs[first], found[:, 3] / np.float32(1000), found[:, :2], found[:, 2], to_places
        )

    def guesses(self, chosen: np.ndarray) -> np.ndarray:
        """(n, 3, 3): from places in the first picture of these pairs to places in the second."""
        ends = np.tile(np.eye(3), (len(chosen), 2, 1, 1))
        ends[:, :, :2] = self._to_places[self._faces[chosen]]
        return ends[:, 1] @ np.linalg.inv(ends[:, 0] @ POSES[self._poses[chosen]])


def shortlist(album: Album, split: int | None, runner: Runner) -> tuple[Album, Shortlist]:
    """The album with a ``glance`` column, and its promising pairs.

    With `split`, only pairs of a picture before that number and one from it on.
    """
    starts = range(0, len(album), _JOB)
    spans = [np.arange(start, min(start + _JOB, len(album))) for start in starts]
    jobs = ((album.take(span),) for span in spans)
    pieces, glances = [], []
    # The maps are ten times the size of what must stay in memory.
    with tempfile.TemporaryFile() as spilled:
        described = runner.run("describe", _describe, jobs, [*map(len, spans)])
        for start, (faces, own) in zip(starts, described, strict=True):
            glances.append(own)
            spilled.write(faces.maps.data)
            points = (signatures(faces.maps, 1)[:, 0] * _UNIT).round().clip(-127, 127)
            pieces.append((faces.owners + start, faces.to_places, points.astype(np.int8)))
        owners, to_places, points = map(np.concatenate, zip(*pieces, strict=True))
        del pieces
        everything, cut = range(len(owners)), int(owners.searchsorted(split or 0))
        sides = (everything[:cut], everything[cut:])
        searches = [(everything, everything)] if split is None else [sides, sides[::-1]]
        ordinary = np.zeros(len(owners), np.int16)
        runner.report("shortlist", 0, len(owners))
        found = np.concatenate(
            [
                rows
                for askers, targets in searches
                for rows in _search(spilled, askers, targets, points, owners, ordinary, runner)
            ]
        )
    faces, scores, best = found[:, :2], found[:, 3], np.zeros(len(album), np.int32)
    np.maximum.at(best, owners[faces], scores[:, None])
    worthy = scores >= np.minimum(_CLOSE, ordinary[faces].mean(axis=1) + _STANDING_OUT)
    worthy |= scores == best[owners[faces]].min(axis=1)
    contents = album.contents.append_column("glance", pa.concat_arrays(glances))
    return replace(album, contents=contents), Shortlist.of(found[worthy], owners, to_places)


def shortlist_of_few(plates: Sequence[Plate]) -> Shortlist:
    """Every promising pair among a search's hits."""
    faces = Faces.of(plates)
    forms = signatures(faces.maps)
    scores, poses = np.empty((2, len(forms), len(forms)), np.int32)
    for number, own in enumerate(forms):
        products = own @ forms[:, 0].T
        scores[number], poses[number] = 1000 * products.max(axis=0), products.argmax(axis=0)
    first, second = np.nonzero((scores > 750) & (faces.owners[:, None] != faces.owners))
    found = np.column_stack([first, second, poses[first, second], scores[first, second]])
    return Shortlist.of(found, faces.owners, faces.to_places)


def pair_keys(pairs: np.ndarray) -> np.ndarray:
    """One integer for each pair, whichever way round it is."""
    return np.minimum(*pairs.T).astype(np.int64) << 32 | np.maximum(*pairs.T)


def _describe(album: Album) -> tuple[Faces, pa.Array]:
    plates = [*map(Plate.of, album.thumbnails())]
    return Faces.of(plates), pa.array([plate.glance for plate in plates], pa.binary(GLANCE_BYTES))


def _search(
    spilled: IO[bytes],
    askers: range,
    targets: range,
    points: np.ndarray,
    owners: np.ndarray,
    ordinary: np.ndarray,
    runner: Runner,
) -> Iterator[np.ndarray]:
    """Rows for `Shortlist.of`: the best targets of each asker, and the best askers of each target.

    A crop is found only by the windows of a wider picture, whose own list may be full of closer
    copies. A pair is packed into an integer that orders by score. Also notes what score is
    `ordinary` among each asker's neighbours.
    """
    cells = Cells.of(points[targets.start : targets.stop])
    suitors = np.zeros((len(points), 2), np.int64)
    for own, found, poses, scores in _ask_in_blocks(spilled, askers, cells):
        found += targets.start
        scores[owners[found] == owners[own, None]] = 0
        np.maximum.at(suitors, (found, np.minimum(poses, 1)), _pack(scores, own[:, None], poses))
        # Of the poses that found a target, only the best.
        packed = np.sort(found << 18 | scores << 8 | poses, axis=1)
        packed[:, :-1][packed[:, :-1] >> 18 == packed[:, 1:] >> 18] = 0
        packed = _pack(packed >> 8 & 1023, packed >> 18, packed & 255)
        ranked = np.sort(packed, axis=1)[:, ::-1]
        ordinary[own] = ranked[:, _ORDINARY_RANK] >> 40
        yield _unpack(own, ranked[:, _RANKS])
        runner.report("shortlist", int(own[-1]) + 1, len(points))
    yield _unpack(np.arange(len(points)), suitors)[:, [1, 0, 2, 3]]


def _ask_in_blocks(
    spilled: IO[bytes], askers: range, cells: Cells
) -> Iterator[tuple[np.ndarray, ...]]:
    """Each block of askers, with `_nearest` for it. BLAS cannot spread such small products."""
    size = MAPS[0] * MAPS[1]

    def ask(start: int) -> tuple[np.ndarray, ...]:
        own = np.arange(start, min(start + _BLOCK, askers.stop))
        maps = np.frombuffer(os.pread(spilled.fileno(), len(own) * size, start * size), np.uint8)
        return own, *_nearest(cells, signatures(maps.reshape(-1, *MAPS)) * _UNIT)

    spilled.flush()
    with threadpool_limits(1), ThreadPoolExecutor(min(os.cpu_count() or 1, _THREADS)) as pool:
        yield from pool.map(ask, askers[::_BLOCK])


def _nearest(cells: Cells, forms: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each picture some points, the pose that found each, and its score in thousandths."""
    count, poses, width = forms.shape
    plain = cells.nearest(forms[:, 0], _NEAREST, 6)
    posed = cells.nearest(forms[:, 1:].reshape(-1, width), 2, 2).reshape(count, -1)
    found = np.hstack([plain, posed]).clip(0)
    used = np.concatenate([np.zeros(_NEAREST, np.int64), np.arange(1, poses).repeat(2)])
    scores = [
        np.vecdot(cells.points[points], forms[:, at])
        for points, at in zip(found.T, used, strict=True)
    ]
    return found, used, (np.transpose(scores) * 1000 / _UNIT**2).clip(0, 1023).astype(np.int64)


def _pack(scores: np.ndarray, faces: np.ndarray, poses: np.ndarray) -> np.ndarray:
    return scores << 40 | faces << 8 | poses


def _unpack(faces: np.ndarray, packed: np.ndarray) -> np.ndarray:
    rows, columns = np.nonzero(packed >> 40 >= _LEAST)
    packed = packed[rows, columns]
    found = faces[rows], packed >> 8 & 0xFFFFFFFF, packed & 255, packed >> 40
    return np.column_stack(found).astype(np.int32)
