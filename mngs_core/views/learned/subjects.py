"""Naming what some images show, by the everyday subject whose words their text view is nearest to.

The words' vectors are shipped, as the text tower would take half a minute over them. After a
change to ``subjects.txt`` or to the pinned model, running this module renews them.
"""

from functools import cache
from pathlib import Path

import numpy as np

from mngs_core.views.learned import presets

MODEL = presets.SIGLIP
PROMPT = "a photo of a {}."
MIN_COSINE = 0.065
"""Images with less in the mean are like no word, though one word must be the nearest."""
# About the factor from cosines to logits that the model was trained with.
_SHARPNESS = 100
_VECTORS = Path(__file__).with_suffix(".npy")


def likely_subject(vectors: np.ndarray) -> tuple[str, float]:
    """Return the subject of highest mean probability for `MODEL`'s vectors, and that, or 0."""
    cosines = vectors @ word_vectors().T
    odds = np.exp(_SHARPNESS * (cosines - cosines.max(axis=1, keepdims=True)))
    mean = (odds / odds.sum(axis=1, keepdims=True)).mean(axis=0)
    best = int(mean.argmax())
    return words()[best], float(mean[best]) if cosines[:, best].mean() >= MIN_COSINE else 0.0


@cache
def words() -> list[str]:
    _credit, text = _VECTORS.with_suffix(".txt").read_text().split("\n", 1)
    return [word.replace("_", " ") for word in text.split()]


@cache
def word_vectors() -> np.ndarray:
    return np.load(_VECTORS).astype(np.float32)


if __name__ == "__main__":
    from mngs_core.views.learned.runtime import embed_text

    np.save(_VECTORS, np.array([embed_text(MODEL, PROMPT.format(w)) for w in words()], np.float16))
