"""The few pairs of images that are worth comparing."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import IO, NamedTuple, Self

import numpy as np
import pyarrow as pa
from threadpoolctl import threadpool_limits

from mngs_core.curation.duplicates import thresholds as t
from mngs_core.curation.duplicates.image_set import COARSE_LEVEL, ImageSet
from mngs_core.curation.duplicates.pyramid import COARSE_BYTES, GreyPyramid
from mngs_core.curation.duplicates.signatures import MAPS, TRANSFORMS, maps_of, signatures
from mngs_core.executor import SerialExecutor, usable_cores
from mngs_core.search.ann.ivf_flat import IVFFlat

_JOB, _BLOCK = 2048, 2048
_THREADS = 8
_NEAREST = 16
# An image keeps the pairs of these ranks. The late ones lead out of a crowd of near-equals.
_RANKS = np.array([0, 1, 2, 3, 5, 8, 12, 17])
_ORDINARY_RANK = 11
_UNIT = 400  # of a signature's values, when they are kept as bytes


class Crops(NamedTuple):
    """What is searched: each image inside its border and, if it has one, with it."""

    owners: np.ndarray
    to_image: np.ndarray
    """(n, 2, 3): from normalised coordinates in a crop to those in its image."""
    maps: np.ndarray

    @classmethod
    def of(cls, pyramids: Sequence[GreyPyramid]) -> Self:
        rows = []
        for number, pyramid in enumerate(pyramids):
            rows.append((number, TRANSFORMS[0, :2], maps_of(pyramid.square())))
            if pyramid.has_border:
                whole = maps_of(pyramid.square(whole=True))
                rows.append((number, np.linalg.inv(pyramid.to_whole)[:2], whole))
        owners, to_image, maps = zip(*rows, strict=True)
        return cls(np.array(owners, np.int32), np.array(to_image, np.float32), np.array(maps))


@dataclass(frozen=True, eq=False)
class CandidatePairs:
    """Pairs of images, the most promising first."""

    pairs: np.ndarray
    scores: np.ndarray
    _crops: np.ndarray
    _transforms: np.ndarray
    _to_image: np.ndarray

    @classmethod
    def of(cls, found: np.ndarray, owners: np.ndarray, to_image: np.ndarray) -> Self:
        """List each pair once, from rows of two crops, a transform and a score in thousandths."""
        found = found[np.argsort(-found[:, 3], kind="stable")]
        pairs = owners[found[:, :2]]
        first = np.sort(np.unique(pair_keys(pairs), return_index=True)[1])
        found = found[first]
        return cls(
            pairs[first], found[:, 3] / np.float32(1000), found[:, :2], found[:, 2], to_image
        )

    def guesses(self, chosen: np.ndarray) -> np.ndarray:
        """Return (n, 3, 3) maps from the first image of these pairs to the second."""
        ends = np.tile(np.eye(3), (len(chosen), 2, 1, 1))
        ends[:, :, :2] = self._to_image[self._crops[chosen]]
        return ends[:, 1] @ np.linalg.inv(ends[:, 0] @ TRANSFORMS[self._transforms[chosen]])


def find_candidates(
    image_set: ImageSet, split: int | None, executor: SerialExecutor
) -> tuple[ImageSet, CandidatePairs]:
    """Return the set with its `COARSE_LEVEL` column, and its candidate pairs.

    With `split`, only pairs of an image before that number and one from it on.
    """
    starts = range(0, len(image_set), _JOB)
    spans = [np.arange(start, min(start + _JOB, len(image_set))) for start in starts]
    jobs = ((image_set.take(span),) for span in spans)
    pieces, levels = [], []
    # The maps are ten times the size of what must stay in memory.
    with tempfile.TemporaryFile() as spilled:
        described = executor.imap("describe", _describe, jobs, [*map(len, spans)], "images")
        for start, (crops, own) in zip(starts, described, strict=True):
            levels.append(own)
            spilled.write(crops.maps.data)
            points = (signatures(crops.maps, 1)[:, 0] * _UNIT).round().clip(-127, 127)
            pieces.append((crops.owners + start, crops.to_image, points.astype(np.int8)))
        owners, to_image, points = map(np.concatenate, zip(*pieces, strict=True))
        del pieces
        everything, cut = range(len(owners)), int(owners.searchsorted(split or 0))
        sides = (everything[:cut], everything[cut:])
        searches = [(everything, everything)] if split is None else [sides, sides[::-1]]
        ordinary = np.zeros(len(owners), np.int16)
        executor.report("shortlist", 0, len(owners), "images")
        found = np.concatenate(
            [
                rows
                for queries, targets in searches
                for rows in _search(spilled, queries, targets, points, owners, ordinary, executor)
            ]
        )
    ends, scores, best = found[:, :2], found[:, 3], np.zeros(len(image_set), np.int32)
    np.maximum.at(best, owners[ends], scores[:, None])
    worthy = scores >= np.minimum(t.CLOSE_SCORE, ordinary[ends].mean(axis=1) + t.STANDING_OUT)
    worthy |= scores == best[owners[ends]].min(axis=1)
    contents = image_set.contents.append_column(COARSE_LEVEL, pa.concat_arrays(levels))
    return replace(image_set, contents=contents), CandidatePairs.of(found[worthy], owners, to_image)


def candidates_of_few(pyramids: Sequence[GreyPyramid]) -> CandidatePairs:
    """Return every candidate pair among a search's hits."""
    crops = Crops.of(pyramids)
    vectors = signatures(crops.maps)
    scores, transforms = np.empty((2, len(vectors), len(vectors)), np.int32)
    for number, own in enumerate(vectors):
        products = own @ vectors[:, 0].T
        scores[number], transforms[number] = 1000 * products.max(axis=0), products.argmax(axis=0)
    first, second = np.nonzero(
        (scores > t.LEAST_SCORE_OF_HITS) & (crops.owners[:, None] != crops.owners)
    )
    found = np.column_stack([first, second, transforms[first, second], scores[first, second]])
    return CandidatePairs.of(found, crops.owners, crops.to_image)


def pair_keys(pairs: np.ndarray) -> np.ndarray:
    """Return one integer for each pair, whichever way round it is."""
    return np.minimum(*pairs.T).astype(np.int64) << 32 | np.maximum(*pairs.T)


def _describe(image_set: ImageSet) -> tuple[Crops, pa.Array]:
    pyramids = [*map(GreyPyramid.of, image_set.thumbnails())]
    return Crops.of(pyramids), pa.array(
        [pyramid.coarse_level for pyramid in pyramids], pa.binary(COARSE_BYTES)
    )


def _search(
    spilled: IO[bytes],
    queries: range,
    targets: range,
    points: np.ndarray,
    owners: np.ndarray,
    ordinary: np.ndarray,
    executor: SerialExecutor,
) -> Iterator[np.ndarray]:
    """Yield rows for `CandidatePairs.of`: the best targets of each query, and the reverse.

    A crop is found only by the windows of a wider image, whose own list may be full of closer
    copies. A pair is packed into an integer that orders by score. Also records what score is
    `ordinary` among each query's neighbours.
    """
    ivf = IVFFlat.of(points[targets.start : targets.stop])
    reverse_neighbours = np.zeros((len(points), 2), np.int64)
    for own, found, transforms, scores in _search_blocks(spilled, queries, ivf):
        found += targets.start
        scores[owners[found] == owners[own, None]] = 0
        np.maximum.at(
            reverse_neighbours,
            (found, np.minimum(transforms, 1)),
            _pack(scores, own[:, None], transforms),
        )
        # Of the transforms that found a target, only the best.
        packed = np.sort(found << 18 | scores << 8 | transforms, axis=1)
        packed[:, :-1][packed[:, :-1] >> 18 == packed[:, 1:] >> 18] = 0
        packed = _pack(packed >> 8 & 1023, packed >> 18, packed & 255)
        ranked = np.sort(packed, axis=1)[:, ::-1]
        ordinary[own] = ranked[:, _ORDINARY_RANK] >> 40
        yield _unpack(own, ranked[:, _RANKS])
        executor.report("shortlist", int(own[-1]) + 1, len(points), "images")
    yield _unpack(np.arange(len(points)), reverse_neighbours)[:, [1, 0, 2, 3]]


def _search_blocks(
    spilled: IO[bytes], queries: range, ivf: IVFFlat
) -> Iterator[tuple[np.ndarray, ...]]:
    """Yield each block of queries with its `_nearest`. BLAS cannot spread such small products."""
    size = MAPS[0] * MAPS[1]

    def search(start: int) -> tuple[np.ndarray, ...]:
        own = np.arange(start, min(start + _BLOCK, queries.stop))
        maps = np.frombuffer(os.pread(spilled.fileno(), len(own) * size, start * size), np.uint8)
        return own, *_nearest(ivf, signatures(maps.reshape(-1, *MAPS)) * _UNIT)

    spilled.flush()
    with threadpool_limits(1), ThreadPoolExecutor(min(usable_cores(), _THREADS)) as pool:
        yield from pool.map(search, queries[::_BLOCK])


def _nearest(ivf: IVFFlat, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return for each image some points, the transform that found each, and their scores."""
    count, transforms, width = vectors.shape
    plain = ivf.nearest(vectors[:, 0], _NEAREST, 6)
    moved = ivf.nearest(vectors[:, 1:].reshape(-1, width), 2, 2).reshape(count, -1)
    found = np.hstack([plain, moved]).clip(0)
    used = np.concatenate([np.zeros(_NEAREST, np.int64), np.arange(1, transforms).repeat(2)])
    scores = [
        np.vecdot(ivf.points[points], vectors[:, at])
        for points, at in zip(found.T, used, strict=True)
    ]
    return found, used, (np.transpose(scores) * 1000 / _UNIT**2).clip(0, 1023).astype(np.int64)


def _pack(scores: np.ndarray, crops: np.ndarray, transforms: np.ndarray) -> np.ndarray:
    return scores << 40 | crops << 8 | transforms


def _unpack(crops: np.ndarray, packed: np.ndarray) -> np.ndarray:
    rows, columns = np.nonzero(packed >> 40 >= t.LEAST_SCORE)
    packed = packed[rows, columns]
    found = crops[rows], packed >> 8 & 0xFFFFFFFF, packed & 255, packed >> 40
    return np.column_stack(found).astype(np.int32)
