"""A transformer as plain arrays, and its preparation for 8-bit arithmetic."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

# The share of a channel's range that moves into the weights (SmoothQuant, Xiao et al. 2023).
_MIGRATION = 0.6
LINEAR_LAYERS = ("qkv", "out", "up", "down")


@dataclass(frozen=True)
class Range:
    """The least, mean and greatest value of each input channel, over the calibration images."""

    low: np.ndarray
    mean: np.ndarray
    high: np.ndarray


@dataclass(frozen=True)
class Linear:
    weight: np.ndarray
    """(inputs, outputs)."""
    bias: np.ndarray
    seen: Range | None = None
    """Known once the tower is calibrated."""

    def scaled(self, factors: np.ndarray, shift: np.ndarray | float = 0.0) -> Linear:
        """Return the layer whose output is (this one's - shift) * factors."""
        return replace(self, weight=self.weight * factors, bias=(self.bias - shift) * factors)

    def smoothed(self, *, centred: bool = True) -> tuple[Linear, np.ndarray, np.ndarray]:
        """Return the same function of (input - shift) * factors, whose channels have like ranges.

        All channels share one 8-bit scale, which a few large ones would otherwise use up.
        """
        assert self.seen, "the tower is calibrated first"
        low, mean, high = self.seen.low, self.seen.mean, self.seen.high
        shift = mean if centred else np.zeros_like(mean)
        reach = np.maximum(high - shift, shift - low)
        # A channel that the samples left quiet may not be quiet for other images.
        reach = reach + np.median(reach) + 1e-12
        strength = np.sqrt(np.mean(self.weight**2, axis=1)) + 1e-12
        factors = strength ** (1 - _MIGRATION) / reach**_MIGRATION
        seen = Range(*((values - shift) * factors for values in (low, mean, high)))
        layer = Linear(self.weight / factors[:, None], self.bias + shift @ self.weight, seen)
        return layer, factors, shift

    def quantized(self, limit: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return integers up to `limit`, each column's step, and a bias for the mean error."""
        assert self.seen, "the tower is calibrated first"
        steps = np.maximum(np.abs(self.weight).max(axis=0), 1e-30) / limit
        integers = np.rint(self.weight / steps)
        bias = self.bias + self.seen.mean @ (self.weight - integers * steps)
        return integers.astype(np.int8), steps, bias


@dataclass(frozen=True)
class Norm:
    scale: np.ndarray
    bias: np.ndarray
    epsilon: float

    def scaled(self, factors: np.ndarray, shift: np.ndarray) -> Norm:
        return Norm(self.scale * factors, (self.bias - shift) * factors, self.epsilon)


@dataclass(frozen=True)
class Block:
    """x += out(attention(qkv(first(x)))), then x += down(activation(up(second(x))) * gains)."""

    first: Norm
    qkv: Linear
    out: Linear
    second: Norm
    up: Linear
    down: Linear
    gains: np.ndarray | None = None

    def smoothed(self) -> Block:
        """Return the same function, with each linear layer's input scaled by the step before."""
        qkv, *into_qkv = self.qkv.smoothed()
        up, *into_up = self.up.smoothed()
        out, factors, shift = self.out.smoothed()
        # Attention averages the values, so a change to them passes straight through it.
        before = (2 * len(factors), 0)
        qkv = qkv.scaled(np.pad(factors, before, constant_values=1), np.pad(shift, before))
        down, gains, _ = self.down.smoothed(centred=False)
        first, second = self.first.scaled(*into_qkv), self.second.scaled(*into_up)
        return Block(first, qkv, out, second, up, down, gains)


@dataclass(frozen=True)
class Tower:
    embedding: np.ndarray
    """The patches' convolution (width, 3, side, side), or the token table (n_tokens, width)."""
    constants: np.ndarray
    """Added to the embedded tokens, (n_tokens, width); special tokens are its first rows."""
    heads: int
    activation: str
    blocks: tuple[Block, ...]
    first_norm: Norm | None = None
    pooled: int | np.ndarray = 0
    """The one token that the last block is computed for, or a learned probe (1, width)."""
    last_norm: Norm | None = None
    projection: Linear | None = None

    def calibrated(self, ranges: Sequence[Range]) -> Tower:
        """Return the tower with the inputs' ranges of the `LINEAR_LAYERS` of its first blocks."""
        blocks = list(self.blocks)
        for position, seen in enumerate(ranges):
            number, layer = divmod(position, len(LINEAR_LAYERS))
            block, name = blocks[number], LINEAR_LAYERS[layer]
            blocks[number] = replace(block, **{name: replace(getattr(block, name), seen=seen)})
        return replace(self, blocks=tuple(blocks))
