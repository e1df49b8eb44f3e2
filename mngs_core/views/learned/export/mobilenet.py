"""MobileNetV4 (Qin et al. 2024) as an ONNX graph, written from timm's weights."""

from pathlib import Path

import numpy as np
from onnx import TensorProto

from mngs_core.views.learned.export.builder import GraphBuilder
from mngs_core.views.learned.export.weights import read_arrays

# The input is enlarged to this many pixels. That adds no detail, but brings objects nearer to the
# size that the network was trained on.
_SIDE = 160
# Each stage but the last halves the resolution in its first block.
_BLOCKS_PER_STAGE = (2, 2, 6, 6, 1)
_BATCH_NORM_EPSILON = 1e-5


def write(folder: Path, size: tuple[int, int], path: Path, *, classes: bool = False) -> None:
    """Write the graph from one image to its pooled features, or to its `classes`' probabilities."""
    graph = _MobileNetGraph(read_arrays(folder), size)
    states = graph.op("Resize", "input", "", "", [1, 3, _SIDE, _SIDE], mode="linear")
    states = graph.convolution(states, "conv_stem", "bn1", stride=2)
    for stage, blocks in enumerate(_BLOCKS_PER_STAGE):
        for number in range(blocks):
            halves = number == 0 and stage < len(_BLOCKS_PER_STAGE) - 1
            states = graph.block(states, f"blocks.{stage}.{number}", stride=2 if halves else 1)
    pooled = graph.op("GlobalAveragePool", states)
    graph.save(path, [graph.classifier(pooled) if classes else graph.op("Flatten", pooled)])


class _MobileNetGraph(GraphBuilder):
    def __init__(self, arrays: dict[str, np.ndarray], size: tuple[int, int]) -> None:
        super().__init__(TensorProto.FLOAT, [1, 3, *size[::-1]])
        self._arrays = arrays

    def block(self, states: str, name: str, stride: int) -> str:
        """Add a plain convolution, or a universal inverted bottleneck."""
        if f"{name}.conv.weight" in self._arrays:
            return self.convolution(states, f"{name}.conv", f"{name}.bn1", stride)
        hidden = states
        for layer in ("dw_start", "pw_exp", "dw_mid", "pw_proj"):
            if f"{name}.{layer}.conv.weight" in self._arrays:
                hidden = self.convolution(
                    hidden,
                    f"{name}.{layer}.conv",
                    f"{name}.{layer}.bn",
                    stride=stride if layer == "dw_mid" else 1,
                    relu=layer in ("pw_exp", "dw_mid"),
                )
        return self.op("Add", states, hidden) if stride == 1 else hidden

    def convolution(
        self, states: str, name: str, norm: str, stride: int = 1, relu: bool = True
    ) -> str:
        """Add a convolution with its batch norm folded in."""
        scale, shift, mean, variance = (
            self._arrays[f"{norm}.{part}"]
            for part in ("weight", "bias", "running_mean", "running_var")
        )
        gain = scale / np.sqrt(variance + _BATCH_NORM_EPSILON)
        weight = self._arrays[f"{name}.weight"] * gain[:, None, None, None]
        outputs, inputs, side, _ = weight.shape
        layout = {"strides": [stride] * 2, "pads": [side // 2] * 4}
        group = outputs if inputs == 1 else 1
        states = self.op("Conv", states, weight, shift - gain * mean, group=group, **layout)
        return self.op("Relu", states) if relu else states

    def classifier(self, pooled: str) -> str:
        hidden = self.op("Flatten", self.convolution(pooled, "conv_head", "norm_head"))
        weight, bias = self._arrays["classifier.weight"], self._arrays["classifier.bias"]
        return self.op("Softmax", self.op("Gemm", hidden, weight, bias, transB=1))
