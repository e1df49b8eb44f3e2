"""From a model's name to its spec, and from a spec to the fastest way to run it here."""

import logging
import os
import platform
import shutil
import threading
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from mngs_core.errors import MissingExtraError, MngsError, TransientError, UsageError
from mngs_core.views.learned import cache, hub, presets
from mngs_core.views.learned.spec import REVISION, ModelSpec, agree

if TYPE_CHECKING:
    from tokenizers import Tokenizer

    from mngs_core.views.learned.onnx_backend import OnnxBackend
    from mngs_core.views.learned.torch_backend import TorchBackend

MAX_TEXT = 10_000

_GRAPH = "model.onnx"
_DRIVERS = ("/dev/nvidiactl", "/dev/kfd")
_LOADING = threading.Lock()

log = logging.getLogger(__name__)


class Backend(Protocol):
    @property
    def runtime(self) -> str:
        """Library, precision and device, for people."""

    def embed_images(self, pixels: np.ndarray, threads: int | None = None) -> np.ndarray:
        """Return unit vectors (n, width) for uint8 images that went through `resize_and_crop`."""

    def embed_text(self, tokens: np.ndarray) -> np.ndarray: ...


def bind(model: str, side: int | None = None) -> ModelSpec:
    """Return the spec of a Hub name or an absolute folder, at its own input size or at `side`.

    A preset's model is pinned. Any other is taken as it is now.
    """
    if model in presets.TRANSFORMERS:
        return presets.transformer(model, side)
    _require_torch(f"the model {model}")
    revision = hub.current_revision(model)

    def inspect(_: Path) -> dict[str, Any]:
        from mngs_core.views.learned import calibration, torch_backend

        folder = hub.locate(model, revision)
        preprocessing = torch_backend.read_preprocessing(model, folder, side)
        loaded = torch_backend.TorchBackend(model, folder, preprocessing)
        image = preprocessing.resize_and_crop(calibration.landscape())[None]
        vector = loaded.embed_images(image)
        if not agree(vector, loaded.embed_images(image)):
            raise MngsError(f"the model {model} cannot be used: its vectors do not repeat")
        text = hasattr(loaded.module, "get_text_features") and (folder / "tokenizer.json").is_file()
        spec = ModelSpec(model, revision, preprocessing, vector.shape[1], text)
        return {"width": spec.width, "signature": spec.signature}

    _, metadata = cache.entry(f"binding-{REVISION}-{revision}-{side or 'own'}", inspect)
    spec = ModelSpec.from_signature(model, **metadata)
    assert spec, "the entry's name holds the release"
    return spec


def prepare(spec: ModelSpec) -> None:
    """Download and compile a Hub model's image side, unless that is done.

    Raises `MngsError`, within seconds if that is for want of a connection.
    """
    if not (is_prepared(spec) or hub.is_within_reach(spec.model, spec.revision)):
        raise TransientError(f"{spec.model} could not be fetched from the Hugging Face Hub")
    _compile_images(spec)


def is_prepared(spec: ModelSpec) -> bool:
    """Whether a model's image side is compiled for this machine, and so needs no download."""
    return cache.exists(_entry("images", spec))


def encoder(spec: ModelSpec, *, bulk: bool = False) -> Backend:
    """Return the model, ready to run. A GPU is worth its start-up only for `bulk` work."""
    with _LOADING:
        if spec == presets.MOBILENET:  # it takes little longer than decoding does
            return _encoder(spec, "cpu")
        if device := os.environ.get("MNGS_DEVICE"):
            return _encoder(spec, device)
        return (bulk and _on_gpu(spec)) or _encoder(spec, "cpu")


def embed_text(spec: ModelSpec, text: str) -> np.ndarray:
    """Return the unit vector of a text, to compare with this model's images by inner product."""
    if not spec.text:
        raise UsageError(f"the model {spec.model} does not read text")
    if not text.strip() or len(text) > MAX_TEXT:
        raise UsageError(f"a text query needs between 1 and {MAX_TEXT:,} characters")
    with _LOADING:
        tokenizer, backend = _text_encoder(spec)
    # SigLIP and CLIP were trained on lower case; a lone surrogate is no text at all.
    plain = " ".join(text.encode(errors="replace").decode().lower().split())
    return backend.embed_text(np.array(tokenizer.encode(plain).ids))


@lru_cache(maxsize=1)
def classifier() -> OnnxBackend:
    """Return the small network with its head, whose output is each class's probability."""
    from mngs_core.views.learned.onnx_backend import OnnxBackend

    folder, metadata = _compile_images(presets.MOBILENET)
    path = folder / presets.CLASSIFIER_GRAPH
    return OnnxBackend(path, presets.MOBILENET.preprocessing, metadata["precision"])


def _entry(kind: str, spec: ModelSpec) -> str:
    return f"{kind}-{spec.key}-{cache.machine()}"


def _compile_images(spec: ModelSpec) -> tuple[Path, dict[str, Any]]:
    def make(folder: Path) -> dict[str, Any]:
        from mngs_core.views.learned import export

        source = hub.locate(spec.model, spec.revision)
        log.warning("preparing %s for this processor, once", spec.model)
        if presets.is_preset(spec):
            return {"precision": export.compile_preset(spec, source, folder / _GRAPH)}
        return {"precision": export.compile_other(_in_torch(spec), source, folder / _GRAPH)}

    return cache.entry(_entry("images", spec), make)


@lru_cache(maxsize=8)
def _encoder(spec: ModelSpec, device: str) -> Backend:
    if device == "cpu":
        folder, metadata = _compile_images(spec)
        if metadata["precision"]:
            from mngs_core.views.learned.onnx_backend import OnnxBackend

            return OnnxBackend(folder / _GRAPH, spec.preprocessing, metadata["precision"])
    backend = _in_torch(spec)
    backend.accelerate(device)
    return backend


@lru_cache(maxsize=2)
def _text_encoder(spec: ModelSpec) -> tuple[Tokenizer, Backend]:
    from tokenizers import Tokenizer

    from mngs_core.views.learned.onnx_backend import OnnxBackend

    def make(folder: Path) -> dict[str, Any]:
        from mngs_core.views.learned import export

        source = hub.locate(spec.model, spec.revision)
        log.warning("preparing %s for text queries, once", spec.model)
        export.read_tokenizer(source).save(str(folder / "tokenizer.json"))
        reference = None if presets.is_preset(spec) else _in_torch(spec)
        return {"precision": export.compile_text(spec, source, folder / _GRAPH, reference)}

    folder, metadata = cache.entry(_entry("text", spec), make)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    if not (precision := metadata["precision"]):
        return tokenizer, _in_torch(spec)
    return tokenizer, OnnxBackend(folder / _GRAPH, spec.preprocessing, precision, text=True)


def _in_torch(spec: ModelSpec) -> TorchBackend:
    _require_torch("a GPU" if presets.is_preset(spec) else f"the model {spec.model}")
    folder = hub.locate(spec.model, spec.revision)
    from mngs_core.views.learned.torch_backend import TorchBackend

    return TorchBackend(spec.model, folder, spec.preprocessing)


def _has_torch() -> bool:
    return all(map(find_spec, ("torch", "transformers")))


def _require_torch(purpose: str) -> None:
    if not _has_torch():
        raise MissingExtraError(purpose, "learned")


@lru_cache(maxsize=8)
def _on_gpu(spec: ModelSpec) -> Backend | None:
    try:
        return None if (device := _gpu()) == "cpu" else _encoder(spec, device)
    except MngsError as error:  # other workers may have filled its memory
        log.warning("using the processor instead of the GPU: %s", error)
        return None


def _gpu() -> str:
    # Asking PyTorch takes seconds, so first look for any sign of a driver.
    apple = (platform.system(), platform.machine()) == ("Darwin", "arm64")
    driver = apple or shutil.which("nvidia-smi") or any(map(os.path.exists, _DRIVERS))
    if not (driver and _has_torch()):
        return "cpu"
    from mngs_core.views.learned.torch_backend import best_device

    return best_device(os.getpid())
