"""The few pairs of images that are worth comparing."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
from threadpoolctl import threadpool_limits

from mngs_core.curation.duplicates import thresholds as t
from mngs_core.curation.duplicates.crops import UNIT, CropFile, crops_of, describe_crops
from mngs_core.curation.duplicates.image_set import COARSE_LEVEL, ImageSet
from mngs_core.curation.duplicates.pyramid import COARSE_BYTES, GreyPyramid
from mngs_core.curation.duplicates.signatures import TRANSFORMS, signatures
from mngs_core.curation.duplicates.stored_shortlist import StoredShortlist
from mngs_core.executor import SerialExecutor, usable_cores
from mngs_core.search.ann.ivf_flat import EXACT_UP_TO, IVFFlat

_JOB, _BLOCK = 2048, 2048
# What a new image costs one core in the whole search, if one in ten has a copy to be compared with.
_SECONDS_AN_IMAGE, _SECONDS_A_PIXEL = 0.0006, 5e-9
_THREADS = 8
_NEAREST = 16
# An image keeps the pairs of these ranks. The late ones lead out of a crowd of near-equals.
_RANKS = np.array([0, 1, 2, 3, 5, 8, 12, 17])
_ORDINARY_RANK = 11


@dataclass(frozen=True, eq=False)
class CandidatePairs:
    """Pairs of images, the most promising first."""

    pairs: np.ndarray
    scores: np.ndarray
    _crops: np.ndarray
    _transforms: np.ndarray
    _to_image: np.ndarray

    @classmethod
    def of(cls, found: np.ndarray, crops: np.ndarray) -> Self:
        """List each pair once, from rows of two crops, a transform and a score in thousandths."""
        found = found[np.lexsort((found[:, 2], _join(*found[:, :2].T), -found[:, 3]))]
        pairs = crops["owner"][found[:, :2]]
        first = np.sort(np.unique(pair_keys(pairs), return_index=True)[1])
        found, to_image = found[first], crops["to_image"].copy()
        return cls(
            pairs[first], found[:, 3] / np.float32(1000), found[:, :2], found[:, 2], to_image
        )

    def guesses(self, chosen: np.ndarray) -> np.ndarray:
        """Return (n, 3, 3) maps from the first image of these pairs to the second."""
        ends = np.tile(np.eye(3), (len(chosen), 2, 1, 1))
        ends[:, :, :2] = self._to_image[self._crops[chosen]]
        return ends[:, 1] @ np.linalg.inv(ends[:, 0] @ TRANSFORMS[self._transforms[chosen]])


def find_candidates(
    image_set: ImageSet, executor: SerialExecutor, stored: StoredShortlist
) -> tuple[ImageSet, CandidatePairs]:
    """Return the set with its `COARSE_LEVEL` column, and its candidate pairs."""
    with CropFile(len(image_set)) as crops:
        is_known = stored.restore(crops)
        image_set = _describe(image_set, np.flatnonzero(~is_known), crops, executor)
        is_old = is_known[crops.summaries["owner"]]
        old, new = np.flatnonzero(is_old), np.flatnonzero(~is_old)
        search = _Search(crops, executor)
        rows = [stored.pairs(crops, is_known), *search.among(new, np.arange(len(is_old)))]
        found = _worthy([*rows, *search.among(old, new, is_update=True)], crops.summaries)
        stored.write(crops, found)
    return image_set, CandidatePairs.of(found, crops.summaries)


def find_candidates_across(
    image_set: ImageSet, split: int, executor: SerialExecutor
) -> tuple[ImageSet, CandidatePairs]:
    """Like `find_candidates`, for pairs of an image before `split` and one from it on."""
    with CropFile(len(image_set)) as crops:
        image_set = _describe(image_set, np.arange(len(image_set)), crops, executor)
        owners, search = crops.summaries["owner"], _Search(crops, executor)
        before, after = np.flatnonzero(owners < split), np.flatnonzero(owners >= split)
        rows = [*search.among(before, after), *search.among(after, before)]
    return image_set, CandidatePairs.of(_worthy(rows, crops.summaries), crops.summaries)


def candidates_of_few(pyramids: Sequence[GreyPyramid]) -> CandidatePairs:
    """Return every candidate pair among a search's hits."""
    crops = crops_of(pyramids)
    vectors = signatures(crops["maps"])
    scores, transforms = np.empty((2, len(vectors), len(vectors)), np.int32)
    for number, own in enumerate(vectors):
        products = own @ vectors[:, 0].T
        scores[number], transforms[number] = 1000 * products.max(axis=0), products.argmax(axis=0)
    first, second = np.nonzero(
        (scores > t.LEAST_SCORE_OF_HITS) & (crops["owner"][:, None] != crops["owner"])
    )
    found = np.column_stack([first, second, transforms[first, second], scores[first, second]])
    return CandidatePairs.of(found, crops)


def pair_keys(pairs: np.ndarray) -> np.ndarray:
    """Return one integer for each pair, whichever way round it is."""
    return _join(np.minimum(*pairs.T), np.maximum(*pairs.T))


def _join(high: np.ndarray, low: np.ndarray) -> np.ndarray:
    return high.astype(np.int64) << 32 | low


def _describe(
    image_set: ImageSet, numbers: np.ndarray, crops: CropFile, executor: SerialExecutor
) -> ImageSet:
    """Complete the crops with those of these images. Return the set with its `COARSE_LEVEL`."""
    width, height = (image_set.contents[name].to_numpy()[numbers] for name in ("width", "height"))
    executor.expect(_SECONDS_AN_IMAGE * len(numbers) + _SECONDS_A_PIXEL * width @ height)
    # In the order of storage, a job reads few segments, and each of them in one piece.
    keys = [image_set.contents[name].to_numpy()[numbers] for name in ("thumbnail_start", "segment")]
    numbers = numbers[np.lexsort(keys)]
    spans = [numbers[start : start + _JOB] for start in range(0, len(numbers), _JOB)]
    jobs = ((image_set.take(span), span) for span in spans)
    for own in executor.imap("describe", describe_crops, jobs, [*map(len, spans)], "images"):
        crops.append(own)
    crops.sort()
    buffers = [None, pa.py_buffer(crops.coarse_levels.view(np.uint8))]
    levels = pa.Array.from_buffers(pa.binary(COARSE_BYTES), len(image_set), buffers)
    return replace(image_set, contents=image_set.contents.append_column(COARSE_LEVEL, levels))


def _worthy(rows: list[np.ndarray], crops: np.ndarray) -> np.ndarray:
    """Keep the pairs that are close, that stand out, or that are an image's best; each once."""
    found = np.concatenate(rows)
    ends, scores, best = found[:, :2], found[:, 3], np.zeros(len(crops), np.int32)
    owners, ordinary = crops["owner"][ends], crops["ordinary"][ends].mean(axis=1)
    np.maximum.at(best, owners, scores[:, None])
    worthy = scores >= np.minimum(t.CLOSE_SCORE, ordinary + t.STANDING_OUT)
    found = found[worthy | (scores == best[owners].min(axis=1))]
    found = found[np.lexsort((found[:, 2], found[:, 0], -found[:, 3]))]
    return found[np.unique(pair_keys(found[:, :2]), return_index=True)[1]]


class _Search:
    """Finds the nearest of some crops to others, and reports the progress through all of them."""

    def __init__(self, crops: CropFile, executor: SerialExecutor) -> None:
        self._crops, self._executor, self._done = crops, executor, 0
        self._report(0)

    def among(
        self, queries: np.ndarray, targets: np.ndarray, *, is_update: bool = False
    ) -> Iterator[np.ndarray]:
        """Yield rows for `CandidatePairs.of`: the best targets of each query, and the reverse.

        A crop is found only by the windows of a wider image, whose own list may be full of closer
        copies. A pair is packed into an integer that orders by score. This also records what score
        is ``ordinary`` among each query's neighbours. In an update, the targets are just the new
        ones, and a query takes only those that beat that score.
        """
        if not (len(queries) and len(targets)):
            self._report(len(queries))
            return
        summaries = self._crops.summaries
        owners, ordinary = summaries["owner"].copy(), summaries["ordinary"]
        ivf = IVFFlat.of(summaries["point"][targets], exact_up_to=0 if is_update else EXACT_UP_TO)
        reverse_neighbours = np.zeros((len(owners), 2), np.int64)
        for own, found, transforms, scores in self._blocks(queries, ivf):
            found = targets[found]
            scores[owners[found] == owners[own, None]] = 0
            np.maximum.at(
                reverse_neighbours,
                (found, np.minimum(transforms, 1)),
                _pack(scores, own[:, None], transforms),
            )
            if is_update:
                scores[scores < ordinary[own, None]] = 0
            # Of the transforms that found a target, only the best.
            packed = np.sort(found << 18 | scores << 8 | transforms, axis=1)
            packed[:, :-1][packed[:, :-1] >> 18 == packed[:, 1:] >> 18] = 0
            packed = _pack(packed >> 8 & 1023, packed >> 18, packed & 255)
            ranked = np.sort(packed, axis=1)[:, ::-1]
            if not is_update:
                ordinary[own] = ranked[:, _ORDINARY_RANK] >> 40
            yield _unpack(own, ranked[:, _RANKS])
            self._report(len(own))
        yield _unpack(np.arange(len(owners)), reverse_neighbours)[:, [1, 0, 2, 3]]

    def _blocks(self, queries: np.ndarray, ivf: IVFFlat) -> Iterator[tuple[np.ndarray, ...]]:
        """Yield each block of queries with its `_nearest`. BLAS cannot spread such small work."""

        def search(start: int) -> tuple[np.ndarray, ...]:
            own = queries[start : start + _BLOCK]
            return own, *_nearest(ivf, signatures(self._crops.read(own)["maps"]) * UNIT)

        threads, starts = min(usable_cores(), _THREADS), range(0, len(queries), _BLOCK)
        with threadpool_limits(1), ThreadPoolExecutor(threads) as pool:
            yield from pool.map(search, starts, buffersize=2 * threads)

    def _report(self, count: int) -> None:
        self._done += count
        self._executor.report("shortlist", self._done, len(self._crops.summaries), "images")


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
    return found, used, (np.transpose(scores) * 1000 / UNIT**2).clip(0, 1023).astype(np.int64)


def _pack(scores: np.ndarray, crops: np.ndarray, transforms: np.ndarray) -> np.ndarray:
    return scores << 40 | crops << 8 | transforms


def _unpack(crops: np.ndarray, packed: np.ndarray) -> np.ndarray:
    rows, columns = np.nonzero(packed >> 40 >= t.LEAST_SCORE)
    packed = packed[rows, columns]
    found = crops[rows], packed >> 8 & 0xFFFFFFFF, packed & 255, packed >> 40
    return np.column_stack(found).astype(np.int32)
