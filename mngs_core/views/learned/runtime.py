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
from mngs_core.views.learned.binding import REVISION, Binding, agree

if TYPE_CHECKING:
    from tokenizers import Tokenizer

    from mngs_core.views.learned.stock import Stock

MAX_TEXT = 10_000

_PACKAGES = ("onnx", "onnxruntime", "torch", "transformers")
_DRIVERS = ("/dev/nvidiactl", "/dev/kfd")
_LOADING = threading.Lock()

log = logging.getLogger(__name__)


class Encoder(Protocol):
    @property
    def runtime(self) -> str:
        """Library, precision and device, for people."""

    def pictures(self, pixels: np.ndarray, threads: int | None = None) -> np.ndarray:
        """Unit vectors of one or more pictures that went through the recipe's `cut`."""

    def words(self, tokens: np.ndarray) -> np.ndarray: ...


def bind(model: str, side: int | None = None) -> Binding:
    """Bind a Hub name or an absolute folder as it is now, at its own input size or at `side`."""
    require_extra()
    revision = hub.current_revision(model)

    def inspect(_: Path) -> dict[str, Any]:
        from mngs_core.views.learned import samples, stock

        folder = hub.locate(model, revision)
        recipe = stock.read_recipe(model, folder, side)
        loaded = stock.Stock(model, folder, recipe)
        picture = recipe.cut(samples.landscape())[None]
        vector = loaded.pictures(picture)
        if not agree(vector, loaded.pictures(picture)):
            raise MngsError(f"the model {model} cannot be used: its vectors do not repeat")
        text = hasattr(loaded.module, "get_text_features") and (folder / "tokenizer.json").is_file()
        binding = Binding(model, revision, recipe, vector.shape[1], text)
        return {"width": binding.width, "signature": binding.signature}

    _, notes = cache.entry(f"binding-{REVISION}-{revision}-{side or 'own'}", inspect)
    binding = Binding.from_signature(model, **notes)
    assert binding, "the entry's name holds the release"
    return binding


def encoder(binding: Binding, *, bulk: bool = False) -> Encoder:
    """The model, ready to run. A GPU is worth its start-up only for `bulk` work."""
    require_extra()
    with _LOADING:
        if device := os.environ.get("MNGS_DEVICE"):
            return _encoder(binding, device)
        return (bulk and _on_gpu(binding)) or _encoder(binding, "cpu")


def embed_text(binding: Binding, words: str) -> np.ndarray:
    """The unit vector of some words, to compare with this binding's pictures by inner product."""
    if not binding.text:
        raise UsageError(f"the model {binding.model} does not read text")
    if not words.strip() or len(words) > MAX_TEXT:
        raise UsageError(f"a text query needs between 1 and {MAX_TEXT:,} characters")
    require_extra()
    with _LOADING:
        tokenizer, model = _reader(binding)
    # SigLIP and CLIP were trained on lower case; a lone surrogate is no text at all.
    plain = " ".join(words.encode(errors="replace").decode().lower().split())
    return model.words(np.array(tokenizer.encode(plain).ids))


def require_extra() -> None:
    if not all(map(find_spec, _PACKAGES)):
        raise MissingExtraError("a learned view", "learned")


@lru_cache(maxsize=8)
def _encoder(binding: Binding, device: str) -> Encoder:
    def make(folder: Path) -> dict[str, Any]:
        from mngs_core.views.learned.compiler import compile_pictures

        log.warning("preparing %s for this processor, once", binding.model)
        return {"precision": compile_pictures(_stock(binding), folder / "model.onnx")}

    if device == "cpu":
        folder, notes = cache.entry(f"pictures-{binding.key}-{cache.machine()}", make)
        if notes["precision"]:
            from mngs_core.views.learned.session import Session

            return Session(folder / "model.onnx", binding.recipe, notes["precision"])
    stock = _stock(binding)
    stock.accelerate(device)
    return stock


@lru_cache(maxsize=2)
def _reader(binding: Binding) -> tuple["Tokenizer", Encoder]:
    from tokenizers import Tokenizer

    from mngs_core.views.learned.session import Session

    def make(folder: Path) -> dict[str, Any]:
        from mngs_core.views.learned.compiler import compile_words, read_tokenizer

        log.warning("preparing %s for text queries, once", binding.model)
        stock = _stock(binding)
        tokenizer = read_tokenizer(stock, hub.locate(binding.model, binding.revision))
        tokenizer.save(str(folder / "tokenizer.json"))
        return {"precision": compile_words(stock, tokenizer, folder / "model.onnx")}

    folder, notes = cache.entry(f"words-{binding.key}-{cache.machine()}", make)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    if not notes["precision"]:
        return tokenizer, _stock(binding)
    return tokenizer, Session(folder / "model.onnx", binding.recipe, notes["precision"], words=True)


def _stock(binding: Binding) -> "Stock":
    folder = hub.locate(binding.model, binding.revision)
    from mngs_core.views.learned.stock import Stock

    return Stock(binding.model, folder, binding.recipe)


@lru_cache(maxsize=8)
def _on_gpu(binding: Binding) -> Encoder | None:
    try:
        return None if (device := _gpu()) == "cpu" else _encoder(binding, device)
    except MngsError as error:  # other workers may have filled its memory
        log.warning("using the processor instead of the GPU: %s", error)
        return None


def _gpu() -> str:
    # Asking PyTorch takes seconds, so first look for any sign of a driver.
    apple = (platform.system(), platform.machine()) == ("Darwin", "arm64")
    if not (apple or shutil.which("nvidia-smi") or any(map(os.path.exists, _DRIVERS))):
        return "cpu"
    from mngs_core.views.learned.stock import best_device

    return best_device(os.getpid())
