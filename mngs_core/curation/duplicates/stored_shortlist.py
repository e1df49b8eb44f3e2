"""The crops and candidate pairs of the last search, so that the next looks only for new images'.

They are stored in blocks of images. A block has every pair of its images, so it is of use alone.
"""

import itertools
from contextlib import suppress

import numpy as np
import pyarrow as pa

from mngs_core.curation.duplicates.crops import CROP, CropFile
from mngs_core.curation.duplicates.image_set import ImageSet
from mngs_core.curation.duplicates.memo import code_digest
from mngs_core.errors import MngsError
from mngs_core.search.collection import Collection
from mngs_core.store.derived import (
    discard_earlier,
    read_derived,
    read_newest_derived,
    write_derived,
)

# Fewer images are searched afresh, in seconds.
STORED_FROM = 4096
_BLOCK_IMAGES = 8192
# Updates only add pairs to a crop. One that has gathered this many is searched afresh.
_MOST_PAIRS = 64
_KIND = "shortlist"


class StoredShortlist:
    """A crop is stored under a key: its image's, with the last bit set if it has the border."""

    def __init__(self, collection: Collection, image_set: ImageSet) -> None:
        self._place = collection.storage, collection.manifest
        self._is_whole = len(image_set) == np.count_nonzero(collection.live)
        words = image_set.identities.view(np.int64)
        self._keys = (words[:, 0] ^ words[:, 2]) & ~1
        self._order = np.argsort(self._keys)
        self._sorted = self._keys[self._order]
        self._pairs: list[np.ndarray] = [np.empty((0, 4), np.int64)]

    def restore(self, crops: CropFile) -> np.ndarray:
        """Append the stored crops that still hold, and return whether each image has its own.

        An image that was paired with one that is gone has to find other neighbours.
        """
        is_known = np.zeros(len(self._keys), bool)
        for number in itertools.count() if len(self._keys) >= STORED_FROM else ():
            if (table := read_newest_derived(*self._place, _name(number))) is None:
                break
            keys, own, pairs = (
                np.frombuffer(table[name][0].as_buffer(), kind)
                for name, kind in (("keys", np.int64), ("crops", CROP), ("pairs", (np.int64, 4)))
            )
            owners, ends = self._owners(keys), self._owners(pairs[:, :2])
            paired, counts = np.unique(ends, return_counts=True)
            outdated = [-1, *ends[(ends < 0).any(axis=1)].flat, *paired[counts > _MOST_PAIRS]]
            holds = ~np.isin(owners, outdated) & ~is_known[owners]
            own = own[holds]
            own["owner"], is_known[owners[holds]] = owners[holds], True
            crops.append(own)
            self._pairs.append(pairs)
        return is_known

    def pairs(self, crops: CropFile, is_known: np.ndarray) -> np.ndarray:
        """Return the stored pairs of known images, as rows for `CandidatePairs.of`."""
        pairs, self._pairs = np.concatenate(self._pairs), []
        owners = self._owners(pairs[:, :2])
        holds = np.append(is_known, False)[owners].all(axis=1)
        pairs, firsts = pairs[holds], np.diff(crops.summaries["owner"], prepend=-1).nonzero()[0]
        pairs[:, :2] = firsts[owners[holds]] + (pairs[:, :2] & 1)
        return pairs.astype(np.int32)

    def write(self, crops: CropFile, found: np.ndarray) -> None:
        """Store a search of the whole version, in place of those of earlier ones."""
        owners = crops.summaries["owner"]
        last = int(owners[-1]) // _BLOCK_IMAGES
        if len(self._keys) < STORED_FROM or not self._is_whole:
            return
        if read_derived(*self._place, _name(last)) is not None:
            return
        keys, blocks = self._keys[owners] | crops.summaries["has_border"], owners // _BLOCK_IMAGES
        first, second = blocks[found[:, 0]], blocks[found[:, 1]]
        with suppress(MngsError, OSError):  # the index may be read-only
            for number in range(last + 1):
                own, pairs = (blocks == number).nonzero()[0], (first == number) | (second == number)
                arrays = {
                    "keys": keys[own],
                    "crops": crops.read(own),
                    "pairs": np.hstack([keys[found[pairs, :2]], found[pairs, 2:]]),
                }
                table = pa.table({name: [values.tobytes()] for name, values in arrays.items()})
                write_derived(*self._place, _name(number), table)
            discard_earlier(*self._place, _KIND)

    def _owners(self, keys: np.ndarray) -> np.ndarray:
        """Return the number of each crop's image, or -1."""
        at = self._sorted.searchsorted(keys & ~1).clip(max=len(self._sorted) - 1)
        return np.where(self._sorted[at] == keys & ~1, self._order[at], -1)


def _name(block: int) -> str:
    return f"{_KIND}-{code_digest()}-{block}"
