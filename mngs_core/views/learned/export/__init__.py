"""Trying faster forms of a model, and keeping the first that is both right and quicker."""

import json
import logging
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from tokenizers import Tokenizer

from mngs_core.views.learned import calibration
from mngs_core.views.learned.export import graph, trace
from mngs_core.views.learned.onnx_backend import OnnxBackend
from mngs_core.views.learned.spec import agree
from mngs_core.views.learned.torch_backend import TorchBackend

log = logging.getLogger(__name__)


def compile_pictures(stock: TorchBackend, path: Path) -> str | None:
    """Write a graph and return its precision, or None if transformers itself is best."""
    pixels = calibration.for_checking(stock.preprocessing)
    exact = stock.pictures(pixels)
    forms: list[tuple[str, Callable[[], None]]] = [("float32", partial(_trace, stock, path))]
    if layers := trace.picture_tower(stock, calibration.for_tuning(stock.preprocessing)):
        write = partial(graph.write, layers, stock.preprocessing.size, path)
        forms[:0] = [
            ("int8", partial(write, integer=True)),
            ("float32", partial(write, integer=False)),
        ]
    to_beat = _seconds(stock, pixels)
    for precision, make in forms:
        try:
            make()
            session = OnnxBackend(path, stock.preprocessing, precision)
            if agree(exact, session.pictures(pixels)) and _seconds(session, pixels) < to_beat:
                return precision
        except Exception as error:  # an architecture may fail to convert in any way
            log.debug("%s has no %s graph: %r", stock.name, precision, error)
        _discard(path)
    return None


def compile_words(stock: TorchBackend, tokenizer: Tokenizer, path: Path) -> str | None:
    """The same for the text side, in float32: a query is short, and sets every score."""
    sentences = [np.array(tokenizer.encode(words).ids) for words in calibration.SENTENCES]
    if tokenizer.padding is None or not (layers := trace.word_tower(stock, sentences[0])):
        return None
    graph.write(layers, None, path, integer=False)
    session = OnnxBackend(path, stock.preprocessing, "float32", words=True)
    exact, vectors = (np.stack([*map(model.words, sentences)]) for model in (stock, session))
    if agree(exact, vectors):
        return "float32"
    _discard(path)
    return None


def read_tokenizer(stock: TorchBackend, folder: Path) -> Tokenizer:
    """The model's tokenizer, set to the lengths that it was trained with."""
    config = stock.module.config
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    length = config.text_config.max_position_embeddings
    tokenizer.enable_truncation(length)
    tokenizer.no_padding()
    if config.model_type.startswith("siglip"):  # it reads its answer from the last position
        pad = json.loads((folder / "tokenizer_config.json").read_bytes())["pad_token"]
        tokenizer.enable_padding(pad_id=tokenizer.token_to_id(pad), pad_token=pad, length=length)
    return tokenizer


class _Traced(torch.nn.Module):
    def __init__(self, stock: TorchBackend) -> None:
        super().__init__()
        self.module, self._forward = stock.module, stock.forward

    def forward(self, planes: torch.Tensor) -> torch.Tensor:
        return self._forward(planes)


def _trace(stock: TorchBackend, path: Path) -> None:
    example = torch.zeros(1, 3, *stock.preprocessing.size[::-1])
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")  # they ask whether the trace is right, which is checked
        model = _Traced(stock).eval()
        torch.onnx.export(model, (example,), str(path), input_names=["input"], dynamo=False)


def _discard(path: Path) -> None:
    for file in path.parent.glob(f"{path.stem}.*"):
        file.unlink()


def _seconds(model: TorchBackend | OnnxBackend, pixels: np.ndarray) -> float:
    """CPU time on one thread, which other work on the machine hardly moves."""
    start = time.thread_time()
    model.pictures(pixels[:3], threads=1)
    return time.thread_time() - start
