"""Samples: the ids and features of some contents, copied into a model.

A sample says itself how its rows are packed. One that does not is float16.
"""

from typing import Any

import numpy as np

from mngs_core.store.bundle import Bundle
from mngs_core.store.packing import Packing
from mngs_core.store.storage.base import Storage

_PACKING = "packing.json"


def sample_items(ids: np.ndarray, packing: Packing, packed: np.ndarray) -> dict[str, Any]:
    """Return the items of a sample's bundle."""
    return {"ids": ids, "features": packed, _PACKING: packing.model_dump_json().encode()}


def sample_rows(storage: Storage, sample: Bundle, rows: np.ndarray) -> dict[str, Any]:
    """Return the items of a sample that has only these rows of another."""
    items: dict[str, Any] = {name: values[rows] for name, values in sample.arrays(storage).items()}
    if _PACKING in sample.objects:
        items[_PACKING] = sample.bytes(storage, _PACKING)
    return items


def sample_features(storage: Storage, sample: Bundle) -> np.ndarray:
    """Return a sample's features, as float16."""
    stored = sample.array(storage, "features")
    if _PACKING not in sample.objects:
        return stored
    return Packing.model_validate_json(bytes(sample.bytes(storage, _PACKING))).unpack(stored)
