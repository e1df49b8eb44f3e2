"""Deciding which views a run stores, and what each of them is bound to."""

import contextlib

import numpy as np
import pyarrow as pa

from mngs_core import views
from mngs_core.encoding.features import classic_view, columns_of, current_spec, model_view, spec_of
from mngs_core.encoding.user_vectors import Vectors, read_vectors
from mngs_core.errors import CorruptionError, MngsError
from mngs_core.pipeline.fit.backends import BACKENDS
from mngs_core.settings import AUTO, LIGHT_VIEWS, SEMANTIC_VIEWS, Settings, model_of, vectors_of
from mngs_core.store.arrow_ops import texts
from mngs_core.store.manifest import Manifest, View
from mngs_core.store.parts import read_file_places
from mngs_core.store.segments import SegmentReader, places_of
from mngs_core.store.storage.base import Storage
from mngs_core.views.learned import hub

_COMPARED_AT_ONCE = 4096


def resolve_views(
    storage: Storage, settings: Settings, base: Manifest | None, auto: tuple[str, ...] = ()
) -> tuple[View, ...]:
    """Return the views that the run stores, in the order of their columns.

    `auto` is what that name stands for; by default, what it stood for in the base.
    """
    if AUTO in settings.views:
        named = settings.without_auto().views
        settings = Settings(views=(*named, *(auto or current_choice(base))), model=settings.model)
    names = BACKENDS[settings.model].view_names(settings.views)
    earlier = {view.name: view for view in base.views} if base else {}

    def view(name: str) -> View:
        if not views.is_learned(name):
            return classic_view(name, root=not settings.paper)
        if file := vectors_of(name):
            return _vectors_view(storage, base, name, read_vectors(file), earlier.get(name))
        return _model_view(name, earlier.get(name))

    return tuple(map(view, names))


def current_choice(base: Manifest | None) -> tuple[str, ...]:
    """Return those of the base's views that `auto` can stand for."""
    names = {view.name for view in base.views} if base else set()
    return next((one for one in (LIGHT_VIEWS, SEMANTIC_VIEWS) if names.issuperset(one)), ())


def _model_view(name: str, earlier: View | None) -> View:
    """A model from the Hub stays at its commit. A folder has no history, so it is followed."""
    model, _ = model_of(name)
    if earlier:
        with contextlib.suppress(MngsError):  # made by another release: it is made again
            revision = spec_of(earlier).revision
            if not hub.is_folder(model) or hub.current_revision(model) == revision:
                return earlier
    return model_view(name, current_spec(name))


def _vectors_view(
    storage: Storage, base: Manifest | None, name: str, vectors: Vectors, earlier: View | None
) -> View:
    """A file that has only gained or lost rows is still the same view."""
    view = View(name=name, width=vectors.values.shape[1], signature=f"vectors-{vectors.digest}")
    if base and earlier and earlier != view and earlier.width == view.width:
        with contextlib.suppress(CorruptionError):
            if _still_holds(storage, base, earlier, vectors):
                return earlier
    return view


def _still_holds(storage: Storage, base: Manifest, view: View, vectors: Vectors) -> bool:
    """Whether each content that the file speaks of has the vector of one of its paths."""
    files = read_file_places(storage, base)
    rows = vectors.find(texts(files["address"]), texts(files["path"]))
    files, rows = files.filter(rows >= 0), rows[rows >= 0]
    reader, places = SegmentReader(storage, base.segments, base.packing), places_of(files)
    same = np.empty(len(rows), bool)
    for start in range(0, len(rows), _COMPARED_AT_ONCE):
        some = slice(start, start + _COMPARED_AT_ONCE)
        stored = reader.features(places[some], columns_of(base.views)[view])
        same[some] = (stored == vectors.values[rows[some]]).all(axis=1)
    ids = files["id"]
    return len(rows) > 0 and len(ids.filter(pa.array(same)).unique()) == len(ids.unique())
