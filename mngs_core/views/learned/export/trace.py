"""Reading a plain transformer's weights out of a model, by watching it run.

Module names differ between architectures and between releases of transformers, but the order
in which norms and linear layers are called does not. What is read here is only a guess until
its vectors have been compared with the model's own.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import nn

from mngs_core.views.learned.export.quantize import Block, Linear, Norm, Range, Tower
from mngs_core.views.learned.torch_backend import TorchBackend

# Convolution or Embedding, Norm, Linear, Scale, Attention to a learned probe.
_SHAPE = re.compile(r"(CE?|E+)(N?)((?:NLLLLS?NLLS?)+)N(ANLL|L?)")
_LETTERS = {
    nn.Conv2d: "C",
    nn.Embedding: "E",
    nn.LayerNorm: "N",
    nn.Linear: "L",
    nn.MultiheadAttention: "A",
}
_ACTIVATIONS = ("gelu", "gelu_pytorch_tanh", "quick_gelu")


@dataclass
class _Call:
    letter: str
    name: str
    module: Any
    first: np.ndarray
    """The input for the first example."""
    seen: Range


def picture_tower(stock: TorchBackend, pixels: np.ndarray) -> Tower | None:
    """The vision transformer, with the ranges of its activations over these images."""
    planes = torch.from_numpy(stock.preprocessing.normalise(pixels))
    blank = _watch(stock.module, lambda: stock.forward(torch.zeros_like(planes[:1])))
    if _tower(blank, stock.vision_config) is None:
        return None
    calls = _watch(stock.module, lambda: stock.forward(planes))
    tower = _tower(calls, stock.vision_config)
    assert tower is not None
    patches = blank[0].module
    if patches.stride != patches.kernel_size:
        return None
    # For a blank input the first norm sees just the special tokens, positions and biases.
    return replace(tower, embedding=_array(patches.weight), constants=_embedded(blank))


def word_tower(stock: TorchBackend, tokens: np.ndarray) -> Tower | None:
    """A text transformer that pools its last token and masks none, as SigLIP's does."""
    ids = torch.from_numpy(tokens[None])
    calls = _watch(stock.module, lambda: stock.module.get_text_features(input_ids=ids))
    tower = _tower(calls, stock.module.config.text_config)
    if tower is None:
        return None
    table = _array(calls[0].module.weight)
    positions = _embedded(calls) - table[tokens]
    return replace(tower, embedding=table, constants=positions, pooled=len(tokens) - 1)


def _embedded(calls: list[_Call]) -> np.ndarray:
    return next(call.first for call in calls if call.letter == "N")


def _watch(model: nn.Module, run: Callable[[], object]) -> list[_Call]:
    calls: list[_Call] = []

    def watcher(letter: str, name: str) -> Callable[..., None]:
        def record(module: nn.Module, inputs: tuple[torch.Tensor, ...]) -> None:
            rows = inputs[0].float().flatten(0, -2)
            seen = Range(*map(_array, (rows.amin(0), rows.mean(0), rows.amax(0))))
            calls.append(_Call(letter, name, module, _array(inputs[0][0]), seen))

        return record

    hooks = [
        module.register_forward_pre_hook(watcher(letter, name))
        for name, module in model.named_modules()
        if (letter := "S" if hasattr(module, "lambda1") else _LETTERS.get(type(module)))
    ]
    try:
        with torch.inference_mode():
            run()
    finally:
        for hook in hooks:
            hook.remove()
    return calls


def _tower(calls: list[_Call], config: Any) -> Tower | None:
    # ViT's pooler runs, but its output is not used.
    calls = [call for call in calls if not call.name.startswith("pooler.")]
    shape = _SHAPE.fullmatch("".join(call.letter for call in calls))
    if shape is None or getattr(config, "hidden_act", None) not in _ACTIVATIONS:
        return None
    body = calls[slice(*shape.span(3))]
    starts = [number for number, call in enumerate(body) if call.letter == "N"][::2]
    blocks = [_block(body[a:b]) for a, b in zip(starts, [*starts[1:], len(body)], strict=True)]
    last_norm, tail = _norm(calls[shape.end(3)]), calls[shape.start(4) :]
    probed = shape[4].startswith("A")
    return Tower(
        embedding=np.empty(0),
        constants=np.empty(0),
        heads=config.num_attention_heads,
        activation=config.hidden_act,
        first_norm=_norm(calls[shape.start(2)]) if shape[2] else None,
        blocks=(*blocks, _probe_block(last_norm, tail)) if probed else tuple(blocks),
        pooled=tail[0].first if probed else 0,
        last_norm=None if probed else last_norm,
        projection=_linear(tail[0]) if shape[4] == "L" else None,
    )


def _block(calls: list[_Call]) -> Block:
    layers: list[Linear] = []
    for call in calls[4:]:
        if call.letter == "L":
            layers.append(_linear(call))
        elif call.letter == "S":
            layers[-1] = layers[-1].scaled(_array(call.module.lambda1))
    ordered = sorted(calls[1:4], key=lambda call: "qkv".find(call.name.rpartition(".")[2][0]))
    parts = [_linear(call) for call in ordered]
    qkv = Linear(
        np.hstack([part.weight for part in parts]),
        np.hstack([part.bias for part in parts]),
        parts[0].seen,
    )
    first, second = (_norm(call) for call in calls if call.letter == "N")
    return Block(first, qkv, layers[0], second, layers[1], layers[2])


def _probe_block(norm: Norm, calls: list[_Call]) -> Block:
    attention, second, up, down = calls
    module, seen = attention.module, attention.seen
    qkv = Linear(_array(module.in_proj_weight).T, _array(module.in_proj_bias), seen)
    out = _linear(replace(attention, module=module.out_proj))
    return Block(norm, qkv, out, _norm(second), _linear(up), _linear(down))


def _linear(call: _Call) -> Linear:
    weight, bias = call.module.weight.detach().numpy().T, call.module.bias
    return Linear(weight, np.zeros_like(weight[0]) if bias is None else _array(bias), call.seen)


def _norm(call: _Call) -> Norm:
    return Norm(_array(call.module.weight), _array(call.module.bias), call.module.eps)


def _array(tensor: torch.Tensor) -> np.ndarray:
    return tensor.detach().numpy().copy()
