"""Narrow networks with random weights, stored as Hugging Face's cache holds the presets' models."""

import json

import numpy as np
from safetensors.numpy import save_file

from mngs_core.views.learned.presets import DINOV2, MOBILENET


def write_presets(cache):
    rng = np.random.default_rng(0)
    dinov2 = {"model_type": "dinov2", "num_hidden_layers": 1, "num_attention_heads": 6}
    for spec, config, shapes in [
        (DINOV2, dinov2, _dinov2_shapes()),
        (MOBILENET, {"pretrained_cfg": {}}, _mobilenet_shapes()),
    ]:
        folder = cache / f"models--{spec.model.replace('/', '--')}" / "snapshots" / spec.revision
        folder.mkdir(parents=True)
        (folder / "config.json").write_text(json.dumps(config))
        (folder / "preprocessor_config.json").write_text("{}")
        arrays = {name: _initial(name, shape, rng) for name, shape in shapes.items()}
        save_file(arrays, folder / "model.safetensors")
    return cache


def _initial(name, shape, rng):
    if len(shape) == 1:
        return np.full(shape, name.endswith(("weight", "var", "lambda1")), np.float32)
    return rng.normal(0, np.prod(shape[1:]) ** -0.5, shape).astype(np.float32)


def _dinov2_shapes():
    width, block = DINOV2.width, "encoder.layer.0"
    shapes = {
        "embeddings.cls_token": (1, 1, width),
        "embeddings.position_embeddings": (1, 5, width),
        "embeddings.patch_embeddings.projection.weight": (width, 3, 56, 56),
        f"{block}.mlp.fc1.weight": (8, width),
        f"{block}.mlp.fc2.weight": (width, 8),
    }
    for name in ("attention.query", "attention.key", "attention.value", "output.dense"):
        shapes[f"{block}.attention.{name}.weight"] = (width, width)
    for name in (f"{block}.norm1", f"{block}.norm2", "layernorm"):
        shapes |= {f"{name}.weight": (width,), f"{name}.bias": (width,)}
    return shapes | {f"{block}.layer_scale{number}.lambda1": (width,) for number in (1, 2)}


def _mobilenet_shapes():
    layers = {("conv_stem", "bn1"): (16, 3), ("conv_head", "norm_head"): (16, MOBILENET.width)}
    for stage, blocks in enumerate((2, 2, 6, 6, 1)):
        for name in (f"blocks.{stage}.{number}" for number in range(blocks)):
            if stage in (2, 3):
                layers[f"{name}.dw_mid.conv", f"{name}.dw_mid.bn"] = (16, 1)
            else:
                layers[f"{name}.conv", f"{name}.bn1"] = (MOBILENET.width if stage == 4 else 16, 16)
    shapes = {"classifier.weight": (1000, 16), "classifier.bias": (1000,)}
    for (convolution, norm), channels in layers.items():
        shapes[f"{convolution}.weight"] = (*channels, 1, 1)
        for part in ("weight", "bias", "running_mean", "running_var"):
            shapes[f"{norm}.{part}"] = channels[:1]
    return shapes
