"""View weights: the defaults, those set by hand, and those fitted to labels."""

import difflib
from collections.abc import Mapping
from numbers import Real

import numpy as np

from mngs_core.errors import UsageError
from mngs_core.models.kernel import normalize_weights

OTHERS = "others"


def reweigh(usual: Mapping[str, float], given: Mapping[str, float]) -> np.ndarray:
    """Weights that sum to 1, from numbers for some of the views.

    A view that is not named keeps its usual weight, on a scale where the heaviest has 1. The
    name ``others`` multiplies all those.
    """
    names = {name.casefold(): name for name in (OTHERS, *usual)}
    named = {}
    for word, number in given.items():
        name = word if word in usual else names.get(word.casefold().replace("colour", "color"))
        if name is None:
            close = difflib.get_close_matches(word[:200], list(usual), 1)
            hint = f"did you mean {close[0]!r}?" if close else f"there are {', '.join(usual)}"
            raise UsageError(f"weights: the index has no view {word[:40]!r}; {hint}")
        if not isinstance(number, Real):
            raise UsageError(f"weights: give {name} a number, not {number!r}")
        named[name] = min(float(number), 1e300) if np.isfinite(float(number)) else np.nan
    scale = named.get(OTHERS, 1) / max(usual.values())
    shares = [named.get(name, scale * weight) for name, weight in usual.items()]
    return np.array(normalize_weights(shares, len(shares)), np.float32)
