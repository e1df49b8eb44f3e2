"""The real models of the presets. They are downloaded once."""

import numpy as np
import pytest
from PIL import Image

from mngs_core.views.learned import runtime
from tests.views.learned.oracle import cut, photos, stock_vectors

pytestmark = [pytest.mark.full, pytest.mark.usefixtures("extra")]

DINO, SIGLIP = "facebook/dinov2-small", "google/siglip-base-patch16-224"
HALVED = {"size": {"shortest_edge": 128}, "crop_size": {"height": 112, "width": 112}}


@pytest.mark.parametrize(
    ("model", "side", "steps"), [(DINO, None, {}), (DINO, 112, HALVED), (SIGLIP, None, {})]
)
def test_vectors_are_those_of_transformers(model, side, steps):
    binding = runtime.bind(model, side)
    assert len(binding.revision) == 40
    vectors = runtime.encoder(binding).pictures(cut(binding, photos()))
    assert np.vecdot(vectors, stock_vectors(model, photos(), **steps)).min() >= 0.99


def test_words_find_their_pictures():
    from skimage import data

    binding = runtime.bind(SIGLIP)
    named = {"A cat!": data.chelsea(), "a cup of coffee": data.coffee(), "rocket": data.rocket()}
    vectors = runtime.encoder(binding).pictures(cut(binding, map(Image.fromarray, named.values())))
    best = [np.argmax(vectors @ runtime.embed_text(binding, words)) for words in named]
    assert best == [0, 1, 2]
