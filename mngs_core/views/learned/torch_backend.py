"""Any image model as transformers runs it: the reference, and the route for GPUs."""

import logging
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image
from transformers.models.auto.image_processing_auto import AutoImageProcessor

from mngs_core.errors import MngsError
from mngs_core.views.learned import calibration
from mngs_core.views.learned.spec import Preprocessing, agree, unit

_BATCH = {"cpu": 8, "cuda": 64, "mps": 32}
_LOCAL: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}

log = logging.getLogger(__name__)


class TorchBackend:
    """A loaded model. It starts in float32 on the CPU."""

    def __init__(self, name: str, folder: Path, preprocessing: Preprocessing) -> None:
        with _named_errors(name):
            self.module, report = transformers.AutoModel.from_pretrained(
                folder,
                use_safetensors=True,
                dtype=torch.float32,
                output_loading_info=True,
                **_LOCAL,
            )
        # Weights that the file lacks are drawn at random; only a pooler is never used.
        if lacking := sorted(key for key in report["missing_keys"] if "pooler" not in key):
            raise MngsError(f"the model {name} cannot be used: its weights lack {lacking[0]}")
        self.name, self.preprocessing = name, preprocessing
        self.device = torch.device("cpu")
        self._half: torch.dtype | None = None
        self._lock = threading.Lock()
        config = self.module.config
        self.vision_config = getattr(config, "vision_config", config)

    @property
    def runtime(self) -> str:
        precision = str(self._half or torch.float32).removeprefix("torch.")
        return f"PyTorch {precision} on {self.device}"

    def accelerate(self, device: str) -> None:
        """Move to the device, and use 16 bits if it has the instructions and the vectors hold."""
        pixels = calibration.for_checking(self.preprocessing)
        with _named_errors(self.name):
            self.device = torch.device(device)
            self.module.to(self.device)
        if half := _half_precision(self.device):
            exact = self.embed_images(pixels)
            self._half = half
            if not agree(exact, self.embed_images(pixels)):
                self._half = None

    def embed_images(self, pixels: np.ndarray, threads: int | None = None) -> np.ndarray:
        step = _BATCH.get(self.device.type, 32)
        rows = []
        with self._running(threads):
            for start in range(0, len(pixels), step):
                planes = self.preprocessing.normalise(pixels[start : start + step])
                rows.append(self.forward(torch.from_numpy(planes).to(self.device)).float().cpu())
        return unit(torch.cat(rows).numpy())

    def embed_text(self, tokens: np.ndarray) -> np.ndarray:
        with self._running(None):
            ids = torch.from_numpy(tokens[None]).to(self.device)
            vector = self.module.get_text_features(input_ids=ids).pooler_output[0]
        return unit(vector.float().cpu().numpy())

    def trace(self, path: Path) -> None:
        """Write the image side as an ONNX graph, with PyTorch's own exporter."""
        example = torch.zeros(1, 3, *self.preprocessing.size[::-1])
        with warnings.catch_warnings(), torch.no_grad():
            warnings.simplefilter("ignore")  # they ask whether the trace is right, which is checked
            model = _Traced(self).eval()
            torch.onnx.export(model, (example,), str(path), input_names=["input"], dynamo=False)

    def forward(self, planes: torch.Tensor) -> torch.Tensor:
        """Return one vector for each image, from whatever the architecture offers."""
        trained = getattr(self.vision_config, "image_size", None)
        resized = isinstance(trained, int) and planes.shape[2:] != (trained, trained)
        patched = hasattr(self.vision_config, "patch_size")
        options = {"interpolate_pos_encoding": True} if resized and patched else {}
        if hasattr(self.module, "get_image_features"):
            return self.module.get_image_features(planes, **options).pooler_output
        output = self.module(pixel_values=planes, **options)
        pooler = getattr(self.module, "pooler", None)
        if pooler and any(isinstance(part, torch.nn.Linear) for part in pooler.modules()):
            return output.last_hidden_state[:, 0]  # most checkpoints leave that layer untrained
        if getattr(output, "pooler_output", None) is not None:
            return output.pooler_output.flatten(1)
        states = output.last_hidden_state
        return states.mean(dim=(2, 3) if states.ndim == 4 else 1)

    @contextmanager
    def _running(self, threads: int | None) -> Iterator[None]:
        half = torch.autocast(self.device.type, self._half, enabled=self._half is not None)
        with self._lock, _named_errors(self.name), torch.inference_mode(), half:
            before = torch.get_num_threads()
            torch.set_num_threads(threads or before)
            try:
                yield
            finally:
                torch.set_num_threads(before)


class _Traced(torch.nn.Module):
    def __init__(self, backend: TorchBackend) -> None:
        super().__init__()
        self.module, self._forward = backend.module, backend.forward

    def forward(self, planes: torch.Tensor) -> torch.Tensor:
        return self._forward(planes)


def read_preprocessing(name: str, folder: Path, side: int | None) -> Preprocessing:
    """Return the model's own preprocessing; `side` scales it to another input size."""
    with _named_errors(name):
        processor = AutoImageProcessor.from_pretrained(folder, backend="pil", **_LOCAL)
        image = calibration.landscape()
        theirs = processor(images=image, return_tensors="pt")["pixel_values"][0].numpy()
        steps = processor.to_dict()
        preprocessing = (
            _timm_preprocessing(steps["data_config"])
            if "data_config" in steps
            else _hf_preprocessing(steps)
        )
    ours = preprocessing.normalise(preprocessing.resize_and_crop(image))
    if ours.shape != theirs.shape or np.abs(ours - theirs).mean() > 0.01 * theirs.std():
        log.warning("%s has unusual preprocessing; the nearest is used: %s", name, preprocessing)
    return preprocessing.at_side(side)


def best_device(number: int) -> str:
    """Return a GPU if PyTorch sees one; `number` spreads processes over several."""
    if torch.cuda.is_available():
        return f"cuda:{number % torch.cuda.device_count()}"
    return "mps" if torch.backends.mps.is_available() else "cpu"


def _hf_preprocessing(steps: dict[str, Any]) -> Preprocessing:
    sides, crop = steps["size"], steps.get("crop_size")
    if resize := sides.get("shortest_edge"):
        size = (resize, resize)
        if steps.get("crop_pct"):  # ConvNeXt's rule, which ResNets share
            resize = int(resize / steps["crop_pct"]) if resize < 384 else size
    else:
        size = resize = (sides["width"], sides["height"])
    if steps.get("do_center_crop") and crop:
        size = (crop["width"], crop["height"])
    white = 1 / steps["rescale_factor"] if steps.get("do_rescale") else 1
    normalised = steps.get("do_normalize")
    mean, deviation = (
        _per_channel(values, white)
        for values in ((steps["image_mean"], steps["image_std"]) if normalised else (0.0, 1.0))
    )
    bgr = bool(steps.get("do_flip_channel_order"))
    return Preprocessing(size, resize, int(steps["resample"]), mean, deviation, bgr)


def _timm_preprocessing(steps: dict[str, Any]) -> Preprocessing:
    _, height, width = steps["input_size"]
    scaled = (int(width / steps["crop_pct"]), int(height / steps["crop_pct"]))
    resize = scaled if steps["crop_mode"] == "squash" else min(scaled)
    resample = Image.Resampling[steps["interpolation"].upper()].value
    mean, deviation = (_per_channel(steps[name], 255) for name in ("mean", "std"))
    return Preprocessing((width, height), resize, resample, mean, deviation, rounded=True)


def _per_channel(values: Any, white: float) -> tuple[float, ...]:
    return tuple(np.broadcast_to(np.multiply(values, white), 3).round(4).tolist())


def _half_precision(device: torch.device) -> torch.dtype | None:
    if device.type != "cpu":
        return torch.float16
    # Without these instructions bfloat16 is emulated, at a sixtieth of float32's speed.
    return torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else None


@contextmanager
def _named_errors(name: str) -> Iterator[None]:
    """Silence transformers' reports, and turn whatever a model raises into one line."""
    reports = transformers.utils.logging
    level, bars = reports.get_verbosity(), reports.is_progress_bar_enabled()
    reports.set_verbosity_error()
    reports.disable_progress_bar()
    try:
        yield
    except Exception as error:
        cause = " ".join(str(error).split()).split(". ")[0][:300] or repr(error)
        if "trust_remote_code" in str(error):
            cause = "it needs code of its own, which is never run"
        elif isinstance(error, ImportError) and "timm" in str(error):
            cause = "it needs timm: run pip install timm"
        raise MngsError(f"the model {name} cannot be used: {cause}") from None
    finally:
        reports.set_verbosity(level)
        if bars:
            reports.enable_progress_bar()
