"""From decoded images to an index's columns, the same way for indexing and for queries."""

from collections.abc import Sequence

import numpy as np

from mngs_core import views
from mngs_core.errors import MngsError
from mngs_core.images import decode
from mngs_core.settings import AUTO, LIGHT, LIGHT_VIEWS, STUDENT, model_of, vectors_of
from mngs_core.store.manifest import View
from mngs_core.store.packing import BYTE, FEATURE_TYPE, HALF, NIBBLE, SIGNED_BYTE, Packing
from mngs_core.views.learned import presets, runtime
from mngs_core.views.learned.distillation import OWN_WIDTH
from mngs_core.views.learned.spec import ModelSpec

_DECODER = f"/decoder-{decode.REVISION}"
# The fewest bits at which each view keeps its precision. A view that is not named is float16.
_CODES = {
    **dict.fromkeys(("gist", "lbp", "color", "gist256", "lbp256", "color96", STUDENT), BYTE),
    **dict.fromkeys(("hog", "hog576"), NIBBLE),
    LIGHT: SIGNED_BYTE,
}
# Beside `light` the classic views only tell near ties apart, and its collections are large.
_CODES_WITH_LIGHT = _CODES | {name: NIBBLE for name in _CODES if not views.is_learned(name)}


class FeatureExtractor:
    """Computes some views, none of which is a file of vectors. `light` is left to `fill_light`."""

    def __init__(
        self, wanted: Sequence[View], *, root: bool, threads: int = 1, bulk: bool = False
    ) -> None:
        self.views, self._root, self._threads, self._bulk = tuple(wanted), root, threads, bulk
        self._classic = [view for view in wanted if not views.is_learned(view.name)]
        learned = [view for view in wanted if view not in self._classic and view.name != LIGHT]
        self._models = {view: spec_of(view) for view in learned}
        self.preprocessors = tuple(
            spec.preprocessing for view, spec in self._models.items() if view.name != STUDENT
        )
        """What the decoder must cut from each image."""
        for view in self._classic:
            if view != classic_view(view.name, root=root):
                raise _outdated(view)

    def load(self) -> list[str]:
        """Get the models ready, and say how each of them runs."""
        return [
            f"{view.name} runs with {runtime.encoder(spec, bulk=self._bulk).runtime}"
            for view, spec in self._models.items()
        ]

    def describe(self, images: Sequence[decode.Decoded], among: Sequence[View]) -> np.ndarray:
        """Return rows of the views `among`, with zeros for those that are not this extractor's."""
        columns = columns_of(among)
        rows = np.zeros((len(images), sum(view.width for view in among)), FEATURE_TYPE)
        pixels = np.stack([image.pixels for image in images])
        if self._classic:
            values = views.describe(pixels, [view.name for view in self._classic], root=self._root)
            for view, span in columns_of(self._classic).items():
                rows[:, columns[view]] = values[:, span]
        resized = zip(*(image.inputs for image in images), strict=True)
        for view, spec in self._models.items():
            inputs = pixels if view.name == STUDENT else np.stack(next(resized))
            vectors = runtime.encoder(spec, bulk=self._bulk).embed_images(inputs, self._threads)
            if not np.isfinite(vectors).all():
                raise MngsError(f"the model {spec.model} gives values that are not numbers")
            rows[:, columns[view]] = vectors
        return rows


def packing_for(among: Sequence[View], *, exact: bool) -> Packing:
    """Return how a new index stores these views. With `exact`, none is quantized."""
    known = _CODES_WITH_LIGHT if any(view.name == LIGHT for view in among) else _CODES
    codes = [HALF if exact else known.get(view.name, HALF) for view in among]
    return Packing.of((view.width for view in among), codes)


def columns_of(among: Sequence[View]) -> dict[View, slice]:
    ends = np.cumsum([view.width for view in among]).tolist()
    return {view: slice(end - view.width, end) for view, end in zip(among, ends, strict=True)}


def classic_view(name: str, *, root: bool) -> View:
    """Its values depend on the view itself, and on the decoder."""
    [width] = views.widths([name])
    return View(name=name, width=width, signature=views.signature(name, root=root) + _DECODER)


def model_view(name: str, spec: ModelSpec) -> View:
    width = spec.width + (OWN_WIDTH if name == LIGHT else 0)
    return View(name=name, width=width, signature=spec.signature + _DECODER)


def current_spec(name: str) -> ModelSpec:
    """Return the model, revision and preprocessing that a new view of this name gets."""
    return presets.MOBILENET if name == STUDENT else runtime.bind(*model_of(name))


def fetch_models(names: Sequence[str]) -> list[ModelSpec]:
    """Download and compile every model that these views can need, and return their specs."""
    names = [one for name in names for one in (LIGHT_VIEWS if name == AUTO else [name])]
    models = [name for name in names if views.is_learned(name) and not vectors_of(name)]
    specs = list(dict.fromkeys(map(current_spec, models)))
    for spec in specs:
        runtime.encoder(spec)
        if spec.text:
            runtime.embed_text(spec, "a photo")
    return specs


def spec_of(view: View) -> ModelSpec:
    """Return the model, revision and preprocessing that a stored view was made with."""
    model, _ = model_of(view.name)
    spec = ModelSpec.from_signature(model, view.width, view.signature.removesuffix(_DECODER))
    if spec is None:
        raise _outdated(view)
    return spec


def _outdated(view: View) -> MngsError:
    return MngsError(
        f"the index holds another revision of the view {view.name}: run `mngs index` again"
    )
