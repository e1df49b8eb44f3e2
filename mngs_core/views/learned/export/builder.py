"""A small builder of ONNX graphs, whose nodes take arrays and the names of earlier results."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

_CONTRIB_OPERATORS = {"DynamicQuantizeMatMul", "FusedMatMul", "QAttention", "QuickGelu"}


class GraphBuilder:
    """Collects the nodes of a graph that has one input, named ``input``."""

    def __init__(self, input_type: int, input_shape: Sequence[int | None]) -> None:
        self._input = helper.make_tensor_value_info("input", input_type, input_shape)
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node with one output, and return that output's name."""
        return self.node(kind, inputs, 1, **attributes)[0]

    def node(self, kind: str, inputs: Sequence[Any], outputs: int, **attributes: Any) -> list[str]:
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        results = [f"{kind}{len(self._nodes)}.{number}" for number in range(outputs)]
        domain = "com.microsoft" if kind in _CONTRIB_OPERATORS else ""
        self._nodes.append(helper.make_node(kind, names, results, domain=domain, **attributes))
        return results

    def save(self, path: Path, outputs: Sequence[str]) -> None:
        """Write the graph, with its weights in a second file that ONNX Runtime can map."""
        results = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
        graph = helper.make_graph(self._nodes, path.stem, [self._input], results, self._constants)
        operators = [helper.make_opsetid("", 20), helper.make_opsetid("com.microsoft", 1)]
        model = helper.make_model(graph, opset_imports=operators, ir_version=10)
        weights = path.with_suffix(".weights")
        weights.unlink(missing_ok=True)  # onnx would append to it
        onnx.save_model(model, path, save_as_external_data=True, location=weights.name)

    def _constant(self, value: Any) -> str:
        name = f"constant{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.ascontiguousarray(value), name))
        return name
