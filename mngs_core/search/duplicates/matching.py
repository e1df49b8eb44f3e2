"""Which pictures of an album are copies of which."""

import numpy as np

from mngs_core.search.duplicates.album import Album
from mngs_core.search.duplicates.kinds import VARIANT
from mngs_core.search.duplicates.tasks import Runner


def match(
    album: Album, kinds: set[str], runner: Runner, file_sizes: np.ndarray | None = None
) -> list[tuple[int, int, str, float]]:
    """(kept, copy, kind, score) for pictures with equal thumbnails."""
    first: dict[int, int] = {}
    sums = album.column("thumbnail_checksum").tolist()
    pairs = [(first.setdefault(value, number), number) for number, value in enumerate(sums)]
    return [(keep, copy, VARIANT, 1.0) for keep, copy in pairs if keep != copy]
