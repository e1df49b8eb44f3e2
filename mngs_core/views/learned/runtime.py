"""From a model's name to its binding, and from a binding to the fastest way to run it here."""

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

from mngs_core.errors import MissingExtraError, MngsError, UsageError
from mngs_core.views.learned import cache, hub
from mngs_core.views.learned.spec import REVISION, ModelSpec, agree

if TYPE_CHECKING:
    from tokenizers import Tokenizer

    from mngs_core.views.learned.torch_backend import TorchBackend

MAX_TEXT = 10_000

_PACKAGES = ("onnx", "onnxruntime", "torch", "transformers")
_DRIVERS = ("/dev/nvidiactl", "/dev/kfd")
_LOADING = threading.Lock()

log = logging.getLogger(__name__)


class Backend(Protocol):
    @property
    def runtime(self) -> str:
        """Library, precision and device, for people."""

    def pictures(self, pixels: np.ndarray, threads: int | None = None) -> np.ndarray:
        """Unit vectors of one or more images that went through the recipe's `cut`."""

    def words(self, tokens: np.ndarray) -> np.ndarray: ...


def bind(model: str, side: int | None = None) -> ModelSpec:
    """Bind a Hub name or an absolute folder as it is now, at its own input size or at `side`."""
    require_extra()
    revision = hub.current_revision(model)

    def inspect(_: Path) -> dict[str, Any]:
        from mngs_core.views.learned import calibration, torch_backend

        folder = hub.locate(model, revision)
        preprocessing = torch_backend.read_preprocessing(model, folder, side)
        loaded = torch_backend.TorchBackend(model, folder, preprocessing)
        picture = preprocessing.resize_and_crop(calibration.landscape())[None]
        vector = loaded.pictures(picture)
        if not agree(vector, loaded.pictures(picture)):
            raise MngsError(f"the model {model} cannot be used: its vectors do not repeat")
        text = hasattr(loaded.module, "get_text_features") and (folder / "tokenizer.json").is_file()
        spec = ModelSpec(model, revision, preprocessing, vector.shape[1], text)
        return {"width": spec.width, "signature": spec.signature}

    _, notes = cache.entry(f"binding-{REVISION}-{revision}-{side or 'own'}", inspect)
    spec = ModelSpec.from_signature(model, **notes)
    assert spec, "the entry's name holds the release"
    return spec


def encoder(spec: ModelSpec, *, bulk: bool = False) -> Backend:
    """The model, ready to run. A GPU is worth its start-up only for `bulk` work."""
    require_extra()
    with _LOADING:
        if device := os.environ.get("MNGS_DEVICE"):
            return _encoder(spec, device)
        return (bulk and _on_gpu(spec)) or _encoder(spec, "cpu")


def embed_text(spec: ModelSpec, words: str) -> np.ndarray:
    """The unit vector of some words, to compare with this binding's images by inner product."""
    if not spec.text:
        raise UsageError(f"the model {spec.model} does not read text")
    if not words.strip() or len(words) > MAX_TEXT:
        raise UsageError(f"a text query needs between 1 and {MAX_TEXT:,} characters")
    require_extra()
    with _LOADING:
        tokenizer, model = _reader(spec)
    # SigLIP and CLIP were trained on lower case; a lone surrogate is no text at all.
    plain = " ".join(words.encode(errors="replace").decode().lower().split())
    return model.words(np.array(tokenizer.encode(plain).ids))


def require_extra() -> None:
    if not all(map(find_spec, _PACKAGES)):
        raise MissingExtraError("a learned view", "learned")


@lru_cache(maxsize=8)
def _encoder(spec: ModelSpec, device: str) -> Backend:
    def make(folder: Path) -> dict[str, Any]:
        from mngs_core.views.learned.export import compile_pictures

        log.warning("preparing %s for this processor, once", spec.model)
        return {"precision": compile_pictures(_stock(spec), folder / "model.onnx")}

    if device == "cpu":
        folder, notes = cache.entry(f"pictures-{spec.key}-{cache.machine()}", make)
        if notes["precision"]:
            from mngs_core.views.learned.onnx_backend import OnnxBackend

            return OnnxBackend(folder / "model.onnx", spec.preprocessing, notes["precision"])
    torch_backend = _stock(spec)
    torch_backend.accelerate(device)
    return torch_backend


@lru_cache(maxsize=2)
def _reader(spec: ModelSpec) -> tuple["Tokenizer", Backend]:
    from tokenizers import Tokenizer

    from mngs_core.views.learned.onnx_backend import OnnxBackend

    def make(folder: Path) -> dict[str, Any]:
        from mngs_core.views.learned.export import compile_words, read_tokenizer

        log.warning("preparing %s for text queries, once", spec.model)
        torch_backend = _stock(spec)
        tokenizer = read_tokenizer(torch_backend, hub.locate(spec.model, spec.revision))
        tokenizer.save(str(folder / "tokenizer.json"))
        return {"precision": compile_words(torch_backend, tokenizer, folder / "model.onnx")}

    folder, notes = cache.entry(f"words-{spec.key}-{cache.machine()}", make)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    if not notes["precision"]:
        return tokenizer, _stock(spec)
    return tokenizer, OnnxBackend(
        folder / "model.onnx", spec.preprocessing, notes["precision"], words=True
    )


def _stock(spec: ModelSpec) -> "TorchBackend":
    folder = hub.locate(spec.model, spec.revision)
    from mngs_core.views.learned.torch_backend import TorchBackend

    return TorchBackend(spec.model, folder, spec.preprocessing)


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
    if not (apple or shutil.which("nvidia-smi") or any(map(os.path.exists, _DRIVERS))):
        return "cpu"
    from mngs_core.views.learned.torch_backend import best_device

    return best_device(os.getpid())
