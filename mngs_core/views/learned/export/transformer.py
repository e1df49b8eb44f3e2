"""A tower as an ONNX graph for one image or one sentence, in float32 or in 8 bits.

One input at a time costs nothing on a CPU, and keeps a vector independent of its batch
although the activations' 8-bit scales are chosen as the graph runs.
"""

from pathlib import Path

import numpy as np
from onnx import TensorProto

from mngs_core.views.learned.export.builder import GraphBuilder
from mngs_core.views.learned.export.quantize import Block, Linear, Norm, Tower

# AVX2 adds two products in 16 bits, which saturates unless weights stay within 64. Up to 90 that
# is too rare to outweigh the finer steps; after the activation most inputs are near 0 anyway.
_LIMIT, _SPARSE_LIMIT = 90, 127


def write(tower: Tower, size: tuple[int, int] | None, path: Path, *, ranges: bool = False) -> None:
    """Write the graph for an image of this width and height, or for tokens if `size` is None.

    A calibrated tower is written in int8, but for its first and last blocks. With `ranges`, the
    vector is followed by the inputs of the linear layers, in the order of `Tower.calibrated`.
    """
    graph = _TowerGraph(tower, size)
    states = graph.embed(size)
    for number, block in enumerate(tower.blocks[:-1]):
        # Flat and hard-edged patches drive the first block far past its usual ranges.
        states = graph.block(block, states, integer=block.qkv.seen is not None and number > 0)
    observed = list(graph.linear_inputs) if ranges else []
    vector = graph.norm(tower.last_norm, graph.pooling_block(tower.blocks[-1], states))
    if tower.projection:
        vector = graph.linear(tower.projection, vector)
    graph.save(path, [vector, *observed])


class _TowerGraph(GraphBuilder):
    def __init__(self, tower: Tower, size: tuple[int, int] | None) -> None:
        if size:
            super().__init__(TensorProto.FLOAT, [1, 3, *size[::-1]])
        else:
            super().__init__(TensorProto.INT64, [None])
        self.tower = tower
        self.tokens, self.width = tower.constants.shape
        self.depth = self.width // tower.heads
        self.linear_inputs: list[str] = []

    def embed(self, size: tuple[int, int] | None) -> str:
        weights = self.tower.embedding
        if size is None:
            tokens = self.op("Gather", weights, "input")
        else:
            side = weights.shape[-1]
            columns, rows = size[0] // side, size[1] // side
            whole = self.op("Slice", "input", [0, 0], [rows * side, columns * side], [2, 3])
            grid = self.op("Reshape", whole, [3, rows, side, columns, side])
            patches = self.op("Transpose", grid, perm=[1, 3, 0, 2, 4])
            patches = self.op("Reshape", patches, [rows * columns, -1])
            tokens = self.op("MatMul", patches, weights.reshape(self.width, -1).T)
            tokens = self.op("Pad", tokens, [self.tokens - rows * columns, 0, 0, 0])
        return self.norm(self.tower.first_norm, self.op("Add", tokens, self.tower.constants))

    def block(self, block: Block, states: str, integer: bool) -> str:
        block = block.smoothed() if integer else block
        attention = self._integer_attention if integer else self._attention
        mixed = attention(block.qkv, self.norm(block.first, states))
        states = self.op("Add", states, self.linear(block.out, mixed, integer))
        return self._feed_forward(block, states, integer)

    def pooling_block(self, block: Block, states: str) -> str:
        """Add the last block for the one token that is kept.

        With one query, no token needs its key or its value: the query goes back through the
        keys' weights, and the values' weights apply after the averaging.
        """
        pooled, heads, depth = self.tower.pooled, self.tower.heads, self.depth
        normed = self.norm(block.first, states)
        to_query, to_key, to_value = np.hsplit(block.qkv.weight, 3)
        query_bias, _, value_bias = np.split(block.qkv.bias, 3)
        query_token = self.op("Gather", normed, [pooled]) if isinstance(pooled, int) else pooled
        query = self.op(
            "Reshape", self.op("Gemm", query_token, to_query, query_bias), [heads, 1, -1]
        )
        wanted = self.op("MatMul", query, to_key.T.reshape(heads, depth, -1) * depth**-0.5)
        scores = self.op("Gemm", self.op("Reshape", wanted, [heads, -1]), normed, transB=1)
        means = self.op(
            "Reshape", self.op("MatMul", self.op("Softmax", scores), normed), [heads, 1, -1]
        )
        values = self.op("MatMul", means, to_value.reshape(-1, heads, depth).transpose(1, 0, 2))
        mixed = self.op("Add", self.op("Reshape", values, [1, -1]), value_bias)
        token = self.linear(block.out, mixed)
        if isinstance(pooled, int):
            token = self.op("Add", token, self.op("Gather", states, [pooled]))
        return self._feed_forward(block, token)

    def norm(self, norm: Norm | None, states: str) -> str:
        if norm is None:
            return states
        return self.op("LayerNormalization", states, norm.scale, norm.bias, epsilon=norm.epsilon)

    def linear(self, layer: Linear, states: str, integer: bool = False, limit: int = _LIMIT) -> str:
        if not integer:
            self.linear_inputs.append(states)
            return self.op("Gemm", states, layer.weight, layer.bias)
        integers, steps, bias = layer.quantized(limit)
        return self.op("DynamicQuantizeMatMul", states, integers, steps, "", bias)

    def _attention(self, qkv: Linear, normed: str) -> str:
        shaped = self.op("Reshape", self.linear(qkv, normed), [self.tokens, -1, self.depth])
        by_head = self.op("Transpose", shaped, perm=[1, 0, 2])
        queries, keys, values = self.node("Split", [by_head], 3, num_outputs=3)
        scores = self.op("FusedMatMul", queries, keys, transB=1, alpha=self.depth**-0.5)
        mixed = self.op("MatMul", self.op("Softmax", scores), values)
        return self.op("Reshape", self.op("Transpose", mixed, perm=[1, 0, 2]), [self.tokens, -1])

    def _integer_attention(self, qkv: Linear, normed: str) -> str:
        """Use one operator, which writes each head's product where it is needed."""
        batch = self.op("Reshape", normed, [1, self.tokens, -1])
        inputs, step, zero = self.node("DynamicQuantizeLinear", [batch], 3)
        integers, steps, bias = qkv.quantized(_LIMIT)
        mixed = self.op(
            "QAttention", inputs, integers, bias, step, steps, "", zero, num_heads=self.tower.heads
        )
        return self.op("Reshape", mixed, [self.tokens, -1])

    def _feed_forward(self, block: Block, states: str, integer: bool = False) -> str:
        hidden = self.linear(block.up, self.norm(block.second, states), integer)
        if self.tower.activation == "quick_gelu":
            hidden = self.op("QuickGelu", hidden)
        else:
            # The tanh form is quicker, and its error vanishes beside that of 8 bits.
            exact = self.tower.activation == "gelu" and not integer
            hidden = self.op("Gelu", hidden, approximate="none" if exact else "tanh")
        if block.gains is not None:
            hidden = self.op("Mul", hidden, block.gains)
        change = self.linear(block.down, hidden, integer, _SPARSE_LIMIT)
        return self.op("Add", states, change)
