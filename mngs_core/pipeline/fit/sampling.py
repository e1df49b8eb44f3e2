"""Seeded samples of the contents, gathered from their segments into blocks."""

import numpy as np

from mngs_core.pipeline.state import Extracted
from mngs_core.store.bundle import Bundle
from mngs_core.store.manifest import Segment
from mngs_core.store.packing import Packing
from mngs_core.store.runs import Workspace
from mngs_core.store.samples import sample_items
from mngs_core.store.segments import SegmentReader, id_array, places_of, select_segments


class HashSampler:
    """The run's contents in an order that depends on their ids and the seed alone.

    A content keeps its rank as others come and go, so successive fit sets overlap.
    """

    def __init__(self, run: Extracted) -> None:
        contents = run.tables.table(run.storage, "contents")
        ids = id_array(contents["id"])
        order = np.argsort(_mix(ids[:, 0] ^ _mix(np.array([run.settings.seed + 1], np.uint64))))
        self._ids, self._places = ids[order], places_of(contents)[order]
        self._segments, self._packing = run.segments, run.baseline.packing

    def __len__(self) -> int:
        return len(self._ids)

    def draw(self, rows: slice) -> tuple[np.ndarray, list[Segment], np.ndarray, Packing]:
        """Return the arguments of `gather`, which name only the segments in use."""
        segments, places = select_segments(self._segments, self._places[rows])
        return self._ids[rows], segments, places, self._packing


def gather(
    workspace: Workspace,
    ids: np.ndarray,
    segments: list[Segment],
    places: np.ndarray,
    packing: Packing,
    packed: bool = False,
) -> Bundle:
    """Copy a sample into the model, where no later change to the collection can touch it.

    Its features are float16, unless they are to stay `packed`.
    """
    reader = SegmentReader(workspace.storage, segments, packing)
    if packed:
        return workspace.write("models", sample_items(ids, packing, reader.packed(places)))
    return workspace.write("models", {"ids": ids, "features": reader.features(places)})


def _mix(values: np.ndarray) -> np.ndarray:
    """The finaliser of SplitMix64."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        values = (values ^ (values >> np.uint64(shift))) * np.uint64(factor)
    return values ^ (values >> np.uint64(31))
