"""View weights: the defaults, those set by hand, and those fitted to labels."""

import difflib
from collections.abc import Callable, Mapping, Sequence
from numbers import Real

import numpy as np

from mngs_core.errors import UsageError
from mngs_core.models.mngs.kernel import normalize_weights

OTHERS = "others"
# Equal weights ruin a learned view. The classic ones still tell its near ties apart.
LEARNED_SHARE = 0.9
_FACTORS = (4.0, 2.0, 1.4)
_MAX_ROUNDS = 3
_WORTH_A_STEP = 1e-3


def default_weights(used: Sequence[bool], learned: Sequence[bool]) -> np.ndarray:
    """Let the learned views split `LEARNED_SHARE` equally, and the other used ones the rest."""
    strong = np.logical_and(used, learned)
    weak = np.array(used) & ~strong
    shares = LEARNED_SHARE * strong / max(strong.sum(), 1)
    shares += (1 - LEARNED_SHARE) * weak / max(weak.sum(), 1)
    return (shares / shares.sum()).astype(np.float32)


def climb(quality: Callable[[np.ndarray], float], weights: np.ndarray) -> np.ndarray:
    """Multiply or divide one weight at a time, by ever smaller factors, while `quality` rises."""
    best = quality(weights)
    for factor in _FACTORS:
        for _ in range(_MAX_ROUNDS):
            before = best
            for view in np.flatnonzero(weights):
                for change in (factor, 1 / factor):
                    trial = weights.copy()
                    trial[view] *= change
                    trial /= trial.sum()
                    if (found := quality(trial)) > best + _WORTH_A_STEP:
                        weights, best = trial, found
                        break
            if best == before:
                break
    return weights


def reweigh(usual: Mapping[str, float], given: Mapping[str, float]) -> np.ndarray:
    """Return weights that sum to 1, from numbers for some of the views.

    A view that is not named keeps its usual weight, on a scale where the heaviest has 1. The
    name ``others`` multiplies all those.
    """
    named: dict[str, float] = {}
    for word, number in given.items():
        name = word if word in usual else _named(str(word), (OTHERS, *usual))
        if name is None:
            close = difflib.get_close_matches(word[:200], list(usual), 1)
            hint = f"did you mean {close[0]!r}?" if close else f"there are {', '.join(usual)}"
            raise UsageError(f"weights: the index has no view {word[:40]!r}; {hint}")
        if not isinstance(number, Real):
            raise UsageError(f"weights: give {name} a number, not {number!r}")
        named[name] = min(float(number), 1e300) if np.isfinite(float(number)) else np.nan
    scale = named.get(OTHERS, 1) / max(usual.values())
    shares = [named.get(name, scale * weight) for name, weight in usual.items()]
    return normalize_weights(shares, len(shares)).astype(np.float32)


def _named(word: str, names: Sequence[str]) -> str | None:
    """Return the name that equals a word in any case, or else the only one that starts so."""
    word = word.casefold().replace("colour", "color")
    equal = [name for name in names if name.casefold() == word]
    longer = [name for name in names if len(word) > 1 and name.casefold().startswith(word)]
    return (equal or longer)[0] if len(equal or longer) == 1 else None
