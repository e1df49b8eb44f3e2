"""What a search looks for: examples to be like and unlike, text, and the views' weights."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mngs_core.errors import UsageError
from mngs_core.models.mngs.fusion import Fusion
from mngs_core.search.query import Features

MAX_EXAMPLES = 256
# All negative examples together, against 1 for all positive ones.
UNLIKE_SHARE = 0.5
# A text's cosines lie in a narrow band. Beside images they are stretched to this deviation,
# which is about that of an image's scores over a collection.
TEXT_DEVIATION = 0.15
_WHOLE = np.ones(1, np.float32)


@dataclass(frozen=True, eq=False)
class TextEmbedding:
    """A text's part in the score: ``factor * cosine + offset``, in one view."""

    view: int
    vector: np.ndarray
    factor: float = 1.0
    offset: float = 0.0


class QueryVector(NamedTuple):
    """Queries as the kernels take them. They differ only in `values`, and are usually one.

    The arrays are writable, or Numba would compile again.
    """

    values: np.ndarray
    """The example images, (n_queries, n, n_features); the positive ones come first."""
    shares: np.ndarray
    """Each one's part in the score, (n,); below 0 for a negative one."""
    weights: np.ndarray
    """Each one's view weights, (n, n_views); 0 for a view that it lacks."""
    text: TextEmbedding | None = None

    @property
    def single(self) -> bool:
        return len(self.shares) == 1 and self.text is None


def make_query_vector(
    fusion: Fusion,
    weights: np.ndarray,
    like: Sequence[Features],
    unlike: Sequence[Features] = (),
    text: TextEmbedding | None = None,
    sample: np.ndarray | None = None,
) -> QueryVector:
    """Combine examples. Text counts as a positive one, and beside images it needs a `sample`."""
    if len(like) == 1 and not (unlike or text):
        return make_batch(fusion, weights, like)
    positives = len(like) + (text is not None)
    shares = [1 / positives] * len(like) + [-UNLIKE_SHARE / max(len(unlike), 1)] * len(unlike)
    examples = [*like, *unlike]
    if text and sample is not None:
        cosines = sample[:, fusion.columns[text.view]].astype(np.float32) @ text.vector
        factor = TEXT_DEVIATION / max(float(cosines.std()), 1e-3) / positives
        text = TextEmbedding(text.view, text.vector, factor, -factor * float(cosines.mean()))
    return QueryVector(
        _values(examples, (1, len(examples), len(fusion.mean))),
        np.array(shares, np.float32),
        np.array([_usable(weights, one) for one in examples], np.float32).reshape(-1, len(weights)),
        text,
    )


def make_batch(fusion: Fusion, weights: np.ndarray, queries: Sequence[Features]) -> QueryVector:
    """Return queries of one example each, which all hold the same views."""
    values = _values(queries, (len(queries), 1, len(fusion.mean)))
    return QueryVector(values, _WHOLE, _usable(weights, queries[0])[None].copy())


def _values(examples: Sequence[Features], shape: tuple[int, int, int]) -> np.ndarray:
    """Check and copy the values: users can make `Features`, and kernels check no bounds."""
    values = np.empty(shape, np.float32)
    lines, flat = values.reshape(-1, shape[2]), values.ravel()
    for number, one in enumerate(examples):
        if (own := np.asarray(one.values)).shape != shape[2:]:
            raise UsageError("these features are not as long as their views")
        lines[number] = own
    if not math.isfinite(flat.dot(flat)):
        raise UsageError("features must be finite numbers")
    return values


def _usable(weights: np.ndarray, features: Features) -> np.ndarray:
    if not (only := features.only):
        return weights
    kept = weights * [view.name in only for view in features.views]
    if not kept.any():
        raise UsageError(f"this example has only {', '.join(only)}, and none of them has a weight")
    return kept / kept.sum()
