"""Tiny models with random weights, saved as a user's folder would be."""

import json

import pytest

TOWER = {
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 3,
    "num_attention_heads": 2,
}
VISION = TOWER | {"image_size": 32, "patch_size": 8}
WORDS = ["</s>", "<unk>", "a", "red", "blue", "bus", "two", "dogs"]
TEXT = TOWER | {"vocab_size": len(WORDS), "max_position_embeddings": 16}
TEXT |= {"bos_token_id": 1, "eos_token_id": 0, "pad_token_id": 0}
CROPPED = {"size": {"shortest_edge": 36}, "crop_size": {"height": 32, "width": 32}}
SQUARE = {"size": {"height": 32, "width": 32}}
FAMILIES = {
    "dinov2": ("Dinov2", VISION | {"image_size": 48}, "Bit", CROPPED),
    "vit": ("ViT", VISION, "ViT", SQUARE),
    "siglip": ("Siglip", {"vision_config": VISION, "text_config": TEXT}, "Siglip", SQUARE),
    "clip": ("CLIP", {"vision_config": VISION, "text_config": TEXT}, "CLIP", CROPPED),
    "resnet": (
        "ResNet",
        {"embedding_size": 8, "hidden_sizes": [16, 32], "depths": [1, 1]},
        "ConvNext",
        {"size": {"shortest_edge": 32}, "crop_pct": 0.875},
    ),
}


def save_model(family, folder, seed=0):
    import torch
    import transformers
    from tokenizers import Tokenizer, models, pre_tokenizers, processors

    name, sizes, processor, steps = FAMILIES[family]
    torch.manual_seed(seed)
    model = getattr(transformers, f"{name}Model")(getattr(transformers, f"{name}Config")(**sizes))
    with torch.no_grad():
        # Fresh biases and scales are all 0 or 1, which would hide a misplaced one.
        for weights in model.parameters():
            weights += torch.randn_like(weights) * (0.2 if weights.ndim == 1 else 0.05)
    model.save_pretrained(folder)
    steps = steps | {"image_processor_type": f"{processor}ImageProcessor"}
    (folder / "preprocessor_config.json").write_text(json.dumps(steps))
    if "text_config" in sizes:
        numbers = {word: number for number, word in enumerate(WORDS)}
        tokenizer = Tokenizer(models.WordLevel(numbers, unk_token="<unk>"))
        tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
        tokenizer.post_processor = processors.TemplateProcessing("$A </s>", None, [("</s>", 0)])
        tokenizer.save(str(folder / "tokenizer.json"))
        (folder / "tokenizer_config.json").write_text(json.dumps({"pad_token": "</s>"}))
    return str(folder)


@pytest.fixture(scope="session")
def extra():
    from importlib.util import find_spec

    if not all(map(find_spec, ("torch", "transformers"))):
        pytest.skip("the 'learned' extra is not installed")
    from mngs_core.views.learned import export as compiler
    from mngs_core.views.learned import torch_backend

    with pytest.MonkeyPatch.context() as patch:
        # No clock decides which form is tested: a graph always counts as quicker.
        patch.setattr(
            compiler,
            "_seconds",
            lambda form, _: float(isinstance(form, torch_backend.TorchBackend)),
        )
        yield


@pytest.fixture(scope="session")
def tiny(extra, tmp_path_factory):
    """From a family's name to its model's folder."""
    folders = {}

    def folder(family):
        if family not in folders:
            folders[family] = save_model(family, tmp_path_factory.mktemp(family))
        return folders[family]

    return folder


@pytest.fixture(autouse=True)
def _own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("MNGS_CACHE", str(tmp_path_factory.getbasetemp() / "learned-cache"))
    monkeypatch.setenv("MNGS_DEVICE", "cpu")
