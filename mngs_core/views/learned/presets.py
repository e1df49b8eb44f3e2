"""The models of the presets, pinned to a commit each. They run without PyTorch."""

from dataclasses import replace
from typing import NamedTuple

from PIL.Image import Resampling

from mngs_core.views.learned.spec import ModelSpec, Preprocessing

# The mean and the deviation of each channel.
_IMAGENET = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
_SYMMETRIC = (127.5,) * 3, (127.5,) * 3

DINOV2 = ModelSpec(
    model="facebook/dinov2-small",
    revision="ed25f3a31f01632728cabb09d1542f84ab7b0056",
    preprocessing=Preprocessing((224, 224), 256, Resampling.BICUBIC.value, *_IMAGENET),
    width=384,
    text=False,
)
SIGLIP = ModelSpec(
    model="google/siglip-base-patch16-224",
    revision="7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
    preprocessing=Preprocessing((224, 224), (224, 224), Resampling.BICUBIC.value, *_SYMMETRIC),
    width=768,
    text=True,
)
MOBILENET = ModelSpec(
    model="timm/mobilenetv4_conv_small.e2400_r224_in1k",
    revision="331fb803779522b685cf942e15f914fb6741c1eb",
    preprocessing=Preprocessing((128, 128), (128, 128), Resampling.BILINEAR.value, *_IMAGENET),
    width=960,
    text=False,
)
"""It takes the classic views' pixels, so nothing is decoded or resized for it."""
CLASSIFIER_GRAPH = "classifier.onnx"
"""The small network with its head, which lies beside the graph of its view."""

TRANSFORMERS = {spec.model: spec for spec in (DINOV2, SIGLIP)}


class Download(NamedTuple):
    megabytes: int
    licence: str


DOWNLOADS = {
    DINOV2.model: Download(88, "Apache-2.0"),
    SIGLIP.model: Download(815, "Apache-2.0"),
    MOBILENET.model: Download(15, "Apache-2.0"),
}


def is_preset(spec: ModelSpec) -> bool:
    """Whether the graph of this model is built from its weights alone."""
    return spec.model in TRANSFORMERS or spec == MOBILENET


def transformer(model: str, side: int | None) -> ModelSpec:
    """Return one of `TRANSFORMERS`, at its own input size or at `side`."""
    spec = TRANSFORMERS[model]
    return replace(spec, preprocessing=spec.preprocessing.at_side(side))
