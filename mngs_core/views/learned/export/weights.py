"""Reading the towers of DINOv2, ViT, SigLIP and CLIP from a model's safetensors files."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open

from mngs_core.views.learned.export.quantize import Block, Linear, Norm, Tower


@dataclass(frozen=True)
class _Family:
    """Where an architecture keeps a block's layers, and what its configuration may leave out."""

    blocks: str
    norms: tuple[str, str]
    qkv: tuple[str, str, str]
    out: str
    up: str
    down: str
    activation: str
    epsilon: float


_VIT = _Family(
    blocks="encoder.layer",
    norms=("layernorm_before", "layernorm_after"),
    qkv=("attention.attention.query", "attention.attention.key", "attention.attention.value"),
    out="attention.output.dense",
    up="intermediate.dense",
    down="output.dense",
    activation="gelu",
    epsilon=1e-12,
)
_CLIP = _Family(
    blocks="encoder.layers",
    norms=("layer_norm1", "layer_norm2"),
    qkv=("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
    out="self_attn.out_proj",
    up="mlp.fc1",
    down="mlp.fc2",
    activation="quick_gelu",
    epsilon=1e-5,
)
_FAMILIES = {
    "vit": _VIT,
    "dinov2": replace(_VIT, norms=("norm1", "norm2"), up="mlp.fc1", down="mlp.fc2", epsilon=1e-6),
    "clip": _CLIP,
    "siglip": replace(_CLIP, activation="gelu_pytorch_tanh", epsilon=1e-6),
}
# All four default to the depth and the heads of ViT-Base.
_LAYERS = _HEADS = 12


def read_config(folder: Path) -> dict[str, Any]:
    return json.loads((folder / "config.json").read_bytes())


def read_arrays(folder: Path, prefix: str = "") -> dict[str, np.ndarray]:
    """Return a model's arrays whose names start with `prefix`, in float32."""
    arrays: dict[str, np.ndarray] = {}
    for path in folder.glob("model*.safetensors"):
        with safe_open(path, "np") as file:
            names = [name for name in file.keys() if name.startswith(prefix)]  # noqa: SIM118
            arrays |= {name: file.get_tensor(name).astype(np.float32, copy=False) for name in names}
    return arrays


def image_tower(folder: Path, size: tuple[int, int]) -> Tower:
    """Return the vision transformer for inputs of this width and height.

    Raises `KeyError` for another architecture.
    """
    model = _Checkpoint(folder, "vision")
    if model.kind in ("dinov2", "vit"):
        patches = "embeddings.patch_embeddings.projection"
        special = model.arrays["embeddings.cls_token"][0]
        positions = model.arrays["embeddings.position_embeddings"][0]
    else:
        patches = "embeddings.patch_embedding"
        positions = model.arrays["embeddings.position_embedding.weight"]
        special = positions[:0]
        if model.kind == "clip":
            special = model.arrays["embeddings.class_embedding"][None]
    convolution = model.arrays[f"{patches}.weight"]
    columns, rows = (length // convolution.shape[-1] for length in size)
    grid = _resize_positions(positions[len(special) :], rows, columns)
    grid += model.arrays.get(f"{patches}.bias", 0)
    tower = model.tower(convolution, np.vstack([special + positions[: len(special)], grid]))
    if model.kind == "siglip":
        blocks = (*tower.blocks, model.attention_pooling())
        return replace(tower, blocks=blocks, pooled=model.arrays["head.probe"][0])
    if model.kind == "clip":
        first, last = model.norm("pre_layrnorm"), model.norm("post_layernorm")  # CLIP's spelling
        projection = model.linear("visual_projection")
        return replace(tower, first_norm=first, last_norm=last, projection=projection)
    return replace(tower, last_norm=model.norm("layernorm"))


def text_tower(folder: Path) -> Tower:
    """Return SigLIP's text transformer, which masks no token and pools the last.

    Raises `KeyError` for another architecture.
    """
    model = _Checkpoint(folder, "text")
    positions = model.arrays["embeddings.position_embedding.weight"]
    return replace(
        model.tower(model.arrays["embeddings.token_embedding.weight"], positions),
        pooled=len(positions) - 1,
        last_norm=model.norm("final_layer_norm"),
        projection=model.linear("head"),
    )


class _Checkpoint:
    """The layers of a model's ``vision`` or ``text`` side, by name."""

    def __init__(self, folder: Path, side: str) -> None:
        config = read_config(folder)
        self.kind: str = config["model_type"]
        self._family = _FAMILIES[self.kind]
        self._config = config.get(f"{side}_config", config)
        two_sided = self._config is not config
        # "vis" also takes in CLIP's visual_projection.
        arrays = read_arrays(folder, side[:3] if two_sided else "")
        prefix = f"{side}_model." if two_sided else f"{self.kind}."
        self.arrays = {name.removeprefix(prefix): array for name, array in arrays.items()}

    def tower(self, embedding: np.ndarray, constants: np.ndarray) -> Tower:
        layers = range(self._config.get("num_hidden_layers", _LAYERS))
        return Tower(
            embedding=embedding,
            constants=constants,
            heads=self._config.get("num_attention_heads", _HEADS),
            activation=self._config.get("hidden_act", self._family.activation),
            blocks=tuple(self._block(f"{self._family.blocks}.{number}.") for number in layers),
        )

    def linear(self, name: str) -> Linear:
        weight = self.arrays[f"{name}.weight"].T
        return Linear(weight, self.arrays.get(f"{name}.bias", np.zeros_like(weight[0])))

    def norm(self, name: str) -> Norm:
        epsilon = self._config.get("layer_norm_eps", self._family.epsilon)
        return Norm(self.arrays[f"{name}.weight"], self.arrays[f"{name}.bias"], epsilon)

    def attention_pooling(self) -> Block:
        """Return SigLIP's head, which is one more block with a learned query."""
        weight, bias = (self.arrays[f"head.attention.in_proj_{one}"] for one in ("weight", "bias"))
        return Block(
            first=self.norm("post_layernorm"),
            qkv=Linear(weight.T, bias),
            out=self.linear("head.attention.out_proj"),
            second=self.norm("head.layernorm"),
            up=self.linear("head.mlp.fc1"),
            down=self.linear("head.mlp.fc2"),
        )

    def _block(self, prefix: str) -> Block:
        family = self._family
        first, second = (self.norm(prefix + name) for name in family.norms)
        parts = [self.linear(prefix + name) for name in family.qkv]
        qkv = Linear(
            np.hstack([one.weight for one in parts]), np.hstack([one.bias for one in parts])
        )
        out, up, down = (
            self.linear(prefix + name) for name in (family.out, family.up, family.down)
        )
        if self.kind == "dinov2":
            out = out.scaled(self.arrays[f"{prefix}layer_scale1.lambda1"])
            down = down.scaled(self.arrays[f"{prefix}layer_scale2.lambda1"])
        return Block(first, qkv, out, second, up, down)


def _resize_positions(positions: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """Resample a square grid of position embeddings, (side², width), to (rows * columns, width)."""
    side = round(len(positions) ** 0.5)
    grid = positions.reshape(side, side, -1)
    down, across = _bicubic(side, rows), _bicubic(side, columns)
    return (across @ np.tensordot(down, grid, 1)).reshape(rows * columns, -1)


def _bicubic(before: int, after: int) -> np.ndarray:
    """Return PyTorch's bicubic resampling (a = -0.75, no antialiasing) as (after, before)."""
    centres = (np.arange(after)[:, None] + 0.5) * before / after - 0.5
    taps = np.floor(centres) + np.arange(-1, 3)
    x, a = np.abs(taps - centres), -0.75
    weights = np.where(x <= 1, ((a + 2) * x - (a + 3)) * x * x + 1, a * (((x - 5) * x + 8) * x - 4))
    matrix = np.zeros((after, before), np.float32)
    np.add.at(matrix, (np.arange(after)[:, None], taps.clip(0, before - 1).astype(int)), weights)
    return matrix
