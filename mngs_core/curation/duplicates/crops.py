"""What the shortlist searches: each image inside its border and, if it has one, with it."""

import os
import tempfile
from collections.abc import Sequence
from typing import Self

import numpy as np

from mngs_core.curation.duplicates.image_set import ImageSet
from mngs_core.curation.duplicates.pyramid import COARSE_BYTES, GreyPyramid
from mngs_core.curation.duplicates.signatures import (
    DIMENSION,
    MAPS,
    TRANSFORMS,
    maps_of,
    signatures,
)

UNIT = 400
"""Of a signature's values, when they are kept as bytes."""

# `owner` is the image's number, and `to_image` maps normalised coordinates in the crop to those in
# the image. `point` is the plain signature, and `ordinary` a usual score among its neighbours.
_SUMMARY = np.dtype(
    [
        ("owner", "<i4"),
        ("has_border", "?"),
        ("to_image", "<f4", (2, 3)),
        ("point", "i1", DIMENSION),
        ("ordinary", "<i2"),
    ]
)
CROP = np.dtype([*_SUMMARY.descr, ("coarse_level", f"V{COARSE_BYTES}"), ("maps", "u1", MAPS)])


def crops_of(pyramids: Sequence[GreyPyramid]) -> np.ndarray:
    """Return the images' records of the type `CROP`."""
    rows = []
    for number, pyramid in enumerate(pyramids):
        for whole in (False, True)[: 1 + pyramid.has_border]:
            to_image = (np.linalg.inv(pyramid.to_whole) if whole else TRANSFORMS[0])[:2]
            maps = maps_of(pyramid.square(whole=whole))
            rows.append((number, whole, to_image, 0, 0, pyramid.coarse_level, maps))
    crops = np.array(rows, CROP)
    crops["point"] = (signatures(crops["maps"], 1)[:, 0] * UNIT).round().clip(-127, 127)
    return crops


def describe_crops(image_set: ImageSet, numbers: np.ndarray) -> np.ndarray:
    """Return the crops of some images, which have these `numbers` in the whole set."""
    crops = crops_of([*map(GreyPyramid.of, image_set.thumbnails())])
    crops["owner"] = numbers[crops["owner"]]
    return crops


class CropFile:
    """The crops of a whole set. Their maps are most of their size, and stay in a temporary file."""

    def __init__(self, n_images: int) -> None:
        self.coarse_levels = np.zeros(n_images, CROP["coarse_level"])
        self.summaries = np.empty(0, _SUMMARY)
        """The small fields of every crop, by owner, once they are `sort`ed."""
        self._pieces: list[np.ndarray] = []
        self._slots = np.empty(0, np.int64)

    def __enter__(self) -> Self:
        self._file = tempfile.TemporaryFile()
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def append(self, crops: np.ndarray) -> None:
        self._file.write(crops.tobytes())
        self.coarse_levels[crops["owner"]] = crops["coarse_level"]
        self._pieces.append(crops[[*(_SUMMARY.names or ())]].astype(_SUMMARY))

    def sort(self) -> None:
        """Number the crops by their owners, so that the order of their arrival does not show."""
        self._file.flush()
        summaries, self._pieces = np.concatenate(self._pieces), []
        self._slots = np.argsort(summaries["owner"], kind="stable")
        self.summaries = summaries[self._slots]

    def read(self, numbers: np.ndarray) -> np.ndarray:
        """Return whole crops."""
        size, descriptor = CROP.itemsize, self._file.fileno()
        pieces = (os.pread(descriptor, size, size * slot) for slot in self._slots[numbers].tolist())
        crops = np.frombuffer(bytearray().join(pieces), CROP)
        crops["ordinary"] = self.summaries["ordinary"][numbers]
        return crops
