"""Where contents' features lie in memory, so that compiled code reads them without a copy."""

import numpy as np

from mngs_core.search.collection import Collection
from mngs_core.store.storage.local import LocalStorage


class FeatureRows:
    """The addresses of feature rows. A row's checksum is verified on its first use only."""

    def __init__(self, collection: Collection) -> None:
        self.collection, self._segments = collection, collection.manifest.segments
        self._size, self.packing = (
            collection.manifest.packing.size,
            collection.manifest.packing.table,
        )
        self.addresses = np.zeros(len(collection.live), np.int64)
        """Each row's address, or 0 until `locate` has verified it. On S3 all stay 0."""
        self._starts = np.zeros(len(self._segments), np.int64)
        self._mapped: dict[int, np.ndarray] = {}

    def locate(self, rows: np.ndarray) -> tuple[np.ndarray, object]:
        """Return each row's address, and an object to keep alive while reading there."""
        addresses, collection = self.addresses[rows], self.collection
        if addresses.all():
            return addresses, self
        fresh = rows[addresses == 0]
        features = collection.packed(fresh)
        if not isinstance(collection.storage, LocalStorage):
            return features.ctypes.data + self._size * np.arange(len(rows)), features
        places = collection.places.take(fresh)
        segments = places["segment"]
        for number in segments[self._starts[segments] == 0].tolist():
            data = collection.storage.get(self._segments[number].bundle.chunk_key("features"))
            # Of two threads that map a segment at once, both must use the mapping that is kept.
            kept = self._mapped.setdefault(number, np.frombuffer(data, np.uint8))
            self._starts[number] = kept.ctypes.data
        self.addresses[fresh] = self._starts[segments] + places["row"] * np.int64(self._size)
        return self.addresses[rows], self
