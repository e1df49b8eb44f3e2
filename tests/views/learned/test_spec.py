from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from mngs_core.errors import MissingExtraError
from mngs_core.views.learned import runtime
from mngs_core.views.learned.export.quantize import Linear, Range
from mngs_core.views.learned.spec import ModelSpec, Preprocessing, agree

STEPS = Preprocessing((32, 32), 36, Image.Resampling.BICUBIC.value, (0, 10, 20), (1, 2, 4))
SPEC = ModelSpec("someone/model", "abc", STEPS, 8, text=False)


@pytest.mark.parametrize("size", [(90, 61), (61, 90), (36, 36), (7, 5)])
def test_cutting_is_resizing_and_then_cropping(size):
    noise = np.random.default_rng(0).integers(0, 256, (*size[::-1], 3), np.uint8)
    image = Image.fromarray(noise)
    width, height = (36 * side // min(size) for side in size)
    left, top = (width - 32) // 2, (height - 32) // 2
    plain = image.resize((width, height), Image.Resampling.BICUBIC)
    expected = np.asarray(plain, int)[top : top + 32, left : left + 32]
    assert np.abs(STEPS.resize_and_crop(image) - expected).max() <= 2


def test_half_an_odd_margin_is_dropped_or_rounded():
    columns = Image.fromarray(np.tile(np.arange(35, dtype=np.uint8)[:, None], (35, 1, 3)))
    variants = (replace(STEPS, resize=35, rounded=rounded) for rounded in (False, True))
    assert [preprocessing.resize_and_crop(columns)[0, 0, 0] for preprocessing in variants] == [1, 2]


def test_a_sliver_is_not_enlarged_whole():
    assert (STEPS.resize_and_crop(Image.new("RGB", (1_000_000, 1), "red")) == (255, 0, 0)).all()


def test_a_spec_is_read_back_from_its_signature_which_follows_the_vectors():
    squeezed = replace(SPEC, preprocessing=replace(STEPS, resize=(32, 32)))
    for spec in (SPEC, squeezed):
        assert ModelSpec.from_signature(spec.model, 8, spec.signature) == spec
    assert replace(SPEC, model="/a/moved/copy").signature == SPEC.signature
    changed = (SPEC, squeezed, replace(SPEC, revision="abd"))
    assert len({spec.signature for spec in changed}) == 3


def test_one_bad_vector_is_a_disagreement():
    exact = np.eye(2)
    assert agree(exact, exact)
    assert not agree(exact, np.array([[1, 0], [0.2, 0.98]]))
    assert not agree(exact, np.array([[1, 0], [np.nan, np.nan]]))


def test_smoothing_keeps_the_function_and_tames_an_outlying_channel():
    random = np.random.default_rng(0)
    inputs = random.normal(size=(200, 16)) * [100, *[1] * 15] + 30
    seen = Range(inputs.min(axis=0), inputs.mean(axis=0), inputs.max(axis=0))
    layer = Linear(random.normal(size=(16, 8)), random.normal(size=8), seen)
    smoothed, factors, shift = layer.smoothed()
    moved = (inputs - shift) * factors
    assert np.allclose(moved @ smoothed.weight + smoothed.bias, inputs @ layer.weight + layer.bias)
    assert moved.std(axis=0).max() < 20 * moved.std(axis=0).min()


def test_without_the_extra_the_message_says_how_to_get_it(monkeypatch):
    monkeypatch.setattr(runtime, "find_spec", lambda name: None)
    with pytest.raises(MissingExtraError, match=r"pip install '\.\[learned\]'"):
        runtime.bind("microsoft/resnet-50")
    assert runtime.bind("facebook/dinov2-small", 112).preprocessing.resize == 128
