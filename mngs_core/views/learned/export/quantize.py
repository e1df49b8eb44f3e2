"""A transformer as plain arrays, and its preparation for 8-bit arithmetic."""

from dataclasses import dataclass, replace

import numpy as np

# The share of a channel's range that moves into the weights (SmoothQuant, Xiao et al. 2023).
_MIGRATION = 0.6


@dataclass(frozen=True)
class Range:
    """What each channel of an input was seen to hold."""

    low: np.ndarray
    mean: np.ndarray
    high: np.ndarray


@dataclass(frozen=True)
class Linear:
    weight: np.ndarray
    """(inputs, outputs)."""
    bias: np.ndarray
    seen: Range

    def scaled(self, factors: np.ndarray, shift: np.ndarray | float = 0.0) -> "Linear":
        """The layer whose output is (this one's - shift) * factors."""
        return replace(self, weight=self.weight * factors, bias=(self.bias - shift) * factors)

    def smoothed(self, *, centred: bool = True) -> tuple["Linear", np.ndarray, np.ndarray]:
        """The same function of (input - shift) * factors, whose channels have similar ranges.

        All channels share one 8-bit scale, which a few large ones would otherwise use up.
        """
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

    def rounded(self, limit: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Integers up to `limit`, each column's step, and a bias that cancels the mean error."""
        steps = np.maximum(np.abs(self.weight).max(axis=0), 1e-30) / limit
        integers = np.rint(self.weight / steps)
        bias = self.bias + self.seen.mean @ (self.weight - integers * steps)
        return integers.astype(np.int8), steps, bias


@dataclass(frozen=True)
class Norm:
    scale: np.ndarray
    bias: np.ndarray
    epsilon: float

    def scaled(self, factors: np.ndarray, shift: np.ndarray) -> "Norm":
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

    def smoothed(self) -> "Block":
        """The same function, with every linear layer's input levelled by the step before it."""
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
    """The patches' convolution (width, 3, side, side), or the words' table (n_words, width)."""
    constants: np.ndarray
    """Added to the embedded tokens, (n_tokens, width); special tokens are its first rows."""
    heads: int
    activation: str
    first_norm: Norm | None
    blocks: tuple[Block, ...]
    pooled: int | np.ndarray
    """The one token that the last block is computed for, or a learned probe (1, width)."""
    last_norm: Norm | None
    projection: Linear | None
