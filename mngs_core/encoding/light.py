"""The `light` view, which is computed from the `mobilenet` view of the same rows."""

from collections.abc import Sequence

import numpy as np

from mngs_core.encoding.features import columns_of
from mngs_core.settings import LIGHT, STUDENT
from mngs_core.store.bundle import Bundle
from mngs_core.store.manifest import View
from mngs_core.store.storage.base import Storage
from mngs_core.views.learned.distillation import Distillation

# The last one that was loaded, by its bundle's folder: a worker or a server uses one many times.
_loaded: dict[str, Distillation] = {}


def load_distillation(storage: Storage, bundle: Bundle) -> Distillation:
    if (distillation := _loaded.get(bundle.folder)) is None:
        distillation = bundle.fields(storage, Distillation)
        _loaded.clear()
        _loaded[bundle.folder] = distillation
    return distillation


def fill_light(rows: np.ndarray, views: Sequence[View], distillation: Distillation) -> None:
    """Write the `light` columns of `rows`, (n, the views' total width), in place."""
    rows[:, _columns(views, LIGHT)] = distillation.transform(rows[:, student_columns(views)])


def student_columns(views: Sequence[View]) -> slice:
    return _columns(views, STUDENT)


def _columns(views: Sequence[View], name: str) -> slice:
    return next(span for view, span in columns_of(views).items() if view.name == name)
