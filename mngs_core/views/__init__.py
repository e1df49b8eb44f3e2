"""The classic views turn images into descriptors. See docs/reference/classic-views.md."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module

import numpy as np

from mngs_core.errors import UsageError
from mngs_core.settings import MODELS

SIDE = 128

# Images described at a time: this bounds the scratch memory, and keeps it in the cache.
_BATCH = 32


@dataclass(frozen=True)
class _View:
    module: str
    """Its `describe(planes, resolution)` gives the raw rows."""
    resolution: int
    """Orientations, bits, bins or side: what the compact preset lowers."""
    width: int
    revision: int = 1
    """Raise it whenever the output changes: stored features are keyed by it."""
    on_grey: bool = True
    rootable: bool = True


_VIEWS = {
    "gist": _View("gist", 8, 512),
    "hog": _View("hog", 8, 1152),
    "lbp": _View("lbp", 9, 512),
    "color": _View("color", 64, 192, on_grey=False),
    "gist256": _View("gist", 4, 256),
    "hog576": _View("hog", 4, 576),
    "lbp256": _View("lbp", 8, 256),
    "color96": _View("color", 32, 96, on_grey=False),
    "pixels": _View("grey", 32, 1024, rootable=False),
}


def _view(name: str) -> _View:
    if name not in _VIEWS:
        raise UsageError(f"unknown view {name!r}; choose from {', '.join(_VIEWS)}")
    return _VIEWS[name]


def is_learned(name: str) -> bool:
    """Whether a view comes from a model, or from the user's vectors."""
    return name in MODELS or name.startswith(("hf:", "vectors:"))


def widths(names: Sequence[str]) -> tuple[int, ...]:
    """The number of columns of each view."""
    return tuple(_view(name).width for name in names)


def signature(name: str, *, root: bool) -> str:
    """A key, safe in a file name, that changes whenever the view's output would."""
    view = _view(name)
    return f"{name}-{view.revision}-{'root' if root and view.rootable else 'raw'}"


def describe(pixels: np.ndarray, names: Sequence[str], *, root: bool) -> np.ndarray:
    """The views of uint8 images (n, SIDE, SIDE, 3), side by side as float32 (n, total width).

    `root` takes the square root of every view but `pixels`. A row depends on its image alone.
    """
    views = [_view(name) for name in names]
    if pixels.dtype != np.uint8 or pixels.shape[1:] != (SIDE, SIDE, 3):
        raise UsageError(
            f"images must be uint8 of shape (n, {SIDE}, {SIDE}, 3), "
            f"not {pixels.dtype} of shape {pixels.shape}"
        )
    from mngs_core.views.grey import to_grey

    modules = [import_module(f"{__name__}.{view.module}") for view in views]
    rows = np.empty((len(pixels), sum(widths(names))), np.float32)
    for first in range(0, len(pixels), _BATCH):
        # Numba would compile every kernel anew for a read-only array.
        batch = np.require(pixels[first : first + _BATCH], requirements=["C", "W"])
        grey = to_grey(batch) if any(view.on_grey for view in views) else None
        column = 0
        for view, module in zip(views, modules, strict=True):
            out = rows[first : first + _BATCH, column : column + view.width]
            out[:] = module.describe(grey if view.on_grey else batch, view.resolution)
            if root and view.rootable:
                np.sqrt(out, out=out)
            column += view.width
    return rows
