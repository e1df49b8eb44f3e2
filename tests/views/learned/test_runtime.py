"""Each architecture against transformers, with tiny models that need no download."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from mngs_core.errors import CorruptionError, MngsError, UsageError
from mngs_core.views.learned import calibration, export, runtime
from mngs_core.views.learned.export import quantize, transformer, weights
from mngs_core.views.learned.onnx_backend import OnnxBackend
from mngs_core.views.learned.spec import Preprocessing
from tests.views.learned.conftest import FAMILIES, save_model
from tests.views.learned.oracle import cut, photos, stock_vectors


@pytest.mark.parametrize("family", FAMILIES)
def test_vectors_are_those_of_transformers_whatever_the_batch(tiny, family):
    spec = runtime.bind(tiny(family))
    encoder, pixels = runtime.encoder(spec), cut(spec, photos())
    vectors = encoder.embed_images(pixels, threads=2)
    assert vectors.shape == (len(pixels), spec.width)
    assert np.vecdot(vectors, stock_vectors(tiny(family), photos())).min() > 0.99
    assert np.allclose(encoder.embed_images(pixels[1:2]), vectors[1], atol=1e-6)
    assert spec.text == (family in ("siglip", "clip"))


@pytest.mark.parametrize("side", [None, 44])
@pytest.mark.parametrize("family", ["dinov2", "vit", "siglip", "clip"])
def test_the_rewritten_transformer_is_the_same_function(tiny, tmp_path, family, side):
    folder = Path(tiny(family))
    from mngs_core.views.learned import torch_backend

    preprocessing = torch_backend.read_preprocessing(family, folder, side)
    assert preprocessing.size == (side or 32,) * 2
    pixels, path = calibration.for_checking(preprocessing), tmp_path / "model.onnx"
    exact = torch_backend.TorchBackend(family, folder, preprocessing).embed_images(pixels)
    tower = weights.image_tower(folder, preprocessing.size)
    calibrated, vectors = export.calibrate(tower, preprocessing, path)
    assert np.allclose(vectors, exact, atol=2e-5)

    smoothed = [block.smoothed() for block in calibrated.blocks[:-1]]
    in_float32 = [replace(block, qkv=replace(block.qkv, seen=None)) for block in smoothed]
    transformer.write(
        replace(tower, blocks=(*in_float32, tower.blocks[-1])), preprocessing.size, path
    )
    vectors = OnnxBackend(path, preprocessing, "float32").embed_images(pixels)
    assert np.allclose(vectors, exact, atol=2e-5)


@pytest.mark.parametrize(
    ("error", "slowness", "kept"), [(1, 0, "int8"), (-5, 0, "float32"), (1, 2, None)]
)
def test_a_form_that_is_wrong_or_slower_is_not_kept(
    tiny, tmp_path, monkeypatch, error, slowness, kept
):
    spec = runtime.bind(tiny("vit"))
    from mngs_core.views.learned import torch_backend

    def quantized(layer, limit, exact=quantize.Linear.quantized):
        integers, steps, bias = exact(layer, limit)
        return integers, steps * error, bias

    model = torch_backend.TorchBackend("vit", Path(spec.model), spec.preprocessing)
    monkeypatch.setattr(quantize.Linear, "quantized", quantized)
    monkeypatch.setattr(export, "_seconds", lambda form, _: 1 if form is model else slowness)
    assert export.compile_other(model, Path(spec.model), tmp_path / "model.onnx") == kept
    assert (tmp_path / "model.onnx").exists() == (kept is not None)


@pytest.mark.parametrize(("accurate", "precision"), [(True, "bfloat16"), (False, "float32")])
def test_half_precision_is_used_only_if_its_vectors_hold(tiny, monkeypatch, accurate, precision):
    spec = runtime.bind(tiny("dinov2"))
    import torch

    from mngs_core.views.learned import spec as limits
    from mngs_core.views.learned import torch_backend

    model = torch_backend.TorchBackend("dinov2", Path(spec.model), spec.preprocessing)
    monkeypatch.setattr(torch_backend, "_half_precision", lambda device: torch.bfloat16)
    monkeypatch.setattr(limits, "MIN_COSINE", 0.99 if accurate else 1 - 1e-7)
    model.accelerate("cpu")
    assert model.runtime == f"PyTorch {precision} on cpu"
    exact = stock_vectors(spec.model, photos())
    assert np.vecdot(model.embed_images(cut(spec, photos())), exact).min() > 0.99


@pytest.mark.parametrize(("family", "padding"), [("siglip", 12), ("clip", 0)])
def test_text_vectors_are_those_of_transformers(tiny, family, padding):
    spec = runtime.bind(tiny(family))
    import torch
    from transformers import AutoModel

    ids = torch.tensor([[2, 3, 5, 0] + [0] * padding])
    with torch.inference_mode():
        exact = AutoModel.from_pretrained(spec.model).get_text_features(ids).pooler_output[0]
    vector = runtime.embed_text(spec, "  A RED\nbus")
    assert np.allclose(vector, exact.numpy() / exact.norm().item(), atol=2e-5)
    assert np.isfinite(runtime.embed_text(spec, "red \udcff " * 100)).all()
    with pytest.raises(UsageError, match="between 1 and"):
        runtime.embed_text(spec, " ")


def test_a_compiled_model_runs_without_pytorch_and_without_its_source(tiny, tmp_path):
    spec = runtime.bind(shutil.copytree(tiny("siglip"), tmp_path / "model").as_posix())
    expected = runtime.encoder(spec).embed_images(np.zeros((1, 32, 32, 3), np.uint8))[0]
    expected = expected @ runtime.embed_text(spec, "a bus")
    shutil.rmtree(spec.model)
    script = f"""
import sys, numpy as np
from mngs_core.views.learned import runtime, spec
bound = spec.ModelSpec.from_signature({spec.model!r}, {spec.width}, {spec.signature!r})
vector = runtime.encoder(bound).embed_images(np.zeros((1, 32, 32, 3), np.uint8))[0]
print(vector @ runtime.embed_text(bound, "a bus"))
assert not {{"torch", "transformers", "huggingface_hub"}} & set(sys.modules)
"""
    assert float(subprocess.check_output([sys.executable, "-c", script])) == pytest.approx(expected)


def test_other_weights_in_a_bound_folder_are_refused(extra, tmp_path):
    before = runtime.bind(save_model("resnet", tmp_path, seed=3))
    after = runtime.bind(save_model("resnet", tmp_path, seed=4))
    assert before.signature != after.signature
    with pytest.raises(MngsError, match="has changed since"):
        runtime.encoder(before)


def test_timms_preprocessing_is_read_from_its_settings(extra):
    from mngs_core.views.learned.torch_backend import _timm_preprocessing

    steps = {"input_size": (3, 224, 224), "interpolation": "bicubic", "crop_pct": 0.95}
    steps |= {"crop_mode": "center", "mean": (0.5,) * 3, "std": (0.2,) * 3}
    preprocessing = _timm_preprocessing(steps)
    assert preprocessing == Preprocessing((224, 224), 235, 3, (127.5,) * 3, (51,) * 3, rounded=True)
    assert _timm_preprocessing(steps | {"crop_mode": "squash"}).resize == (235, 235)


def test_a_damaged_graph_names_the_folder_to_delete(tiny, tmp_path):
    preprocessing = runtime.bind(tiny("vit")).preprocessing
    (tmp_path / "model.onnx").write_bytes(b"half a file")
    with pytest.raises(CorruptionError, match=f"delete {tmp_path}"):
        OnnxBackend(tmp_path / "model.onnx", preprocessing, "int8")


def test_pickled_weights_are_not_read(tiny, tmp_path):
    folder = shutil.copytree(tiny("vit"), tmp_path / "model")
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(MngsError, match=r"no model\.safetensors"):
        runtime.bind(str(folder))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}, "code of its own"),
        ({"num_hidden_layers": 4}, "its weights lack"),
    ],
)
def test_a_model_that_its_weights_do_not_define_is_refused(tiny, tmp_path, changes, message):
    folder = shutil.copytree(tiny("vit"), tmp_path / "model")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | changes))
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(MngsError, match=message):
        runtime.bind(str(folder))
    assert not (tmp_path / "ran").exists()


def test_a_model_that_cannot_be_had_says_how_to_get_it(extra, tmp_path):
    script = "from mngs_core.views.learned import runtime; runtime.bind('microsoft/resnet-50')"
    offline = os.environ | {"HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    run = subprocess.run([sys.executable, "-c", script], env=offline, capture_output=True)
    assert b"run hf download microsoft/resnet-50" in run.stderr.splitlines()[-1]
