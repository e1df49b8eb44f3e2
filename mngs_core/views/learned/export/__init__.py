"""Compiling a model: trying faster forms of it, and keeping the first whose vectors hold."""

import json
import logging
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from tokenizers import Tokenizer

from mngs_core.views.learned import calibration
from mngs_core.views.learned.export import mobilenet, transformer, weights
from mngs_core.views.learned.export.quantize import Range, Tower
from mngs_core.views.learned.onnx_backend import OnnxBackend
from mngs_core.views.learned.presets import CLASSIFIER_GRAPH, MOBILENET
from mngs_core.views.learned.spec import ModelSpec, Preprocessing, agree

if TYPE_CHECKING:
    from mngs_core.views.learned.torch_backend import TorchBackend

log = logging.getLogger(__name__)


def compile_preset(spec: ModelSpec, folder: Path, path: Path) -> str:
    """Write the image graph of a preset's model, without PyTorch, and return its precision."""
    if spec == MOBILENET:
        size = spec.preprocessing.size
        mobilenet.write(folder, size, path)
        mobilenet.write(folder, size, path.with_name(CLASSIFIER_GRAPH), classes=True)
        return "float32"
    return _write_transformer(folder, spec.preprocessing, path)


def compile_other(reference: TorchBackend, folder: Path, path: Path) -> str | None:
    """Write the image graph of any model and return its precision, or None if PyTorch is best."""
    preprocessing = reference.preprocessing
    pixels = calibration.for_checking(preprocessing)
    exact, to_beat = reference.embed_images(pixels), _seconds(reference, pixels)

    def trace() -> str:
        reference.trace(path)
        return "float32"

    forms: list[Callable[[], str]] = [
        partial(_write_transformer, folder, preprocessing, path),
        trace,
    ]
    for write in forms:
        try:
            precision = write()
            graph = OnnxBackend(path, preprocessing, precision)
            if agree(exact, graph.embed_images(pixels)) and _seconds(graph, pixels) < to_beat:
                return precision
        except Exception as error:  # an architecture may fail to convert in any way
            log.debug("%s has no graph of this form: %r", reference.name, error)
        _discard(path)
    return None


def compile_text(
    spec: ModelSpec, folder: Path, path: Path, reference: TorchBackend | None
) -> str | None:
    """Write the text graph, in float32: a query is short, and sets every score.

    Returns None if there is no graph for this model, or if it disagrees with the `reference`.
    """
    if weights.read_config(folder)["model_type"] != "siglip":
        return None
    transformer.write(weights.text_tower(folder), None, path)
    if reference:
        graph = OnnxBackend(path, spec.preprocessing, "float32", text=True)
        encoded = read_tokenizer(folder).encode_batch(list(calibration.SENTENCES))
        exact, vectors = (
            np.stack([backend.embed_text(np.array(one.ids)) for one in encoded])
            for backend in (reference, graph)
        )
        if not agree(exact, vectors):
            _discard(path)
            return None
    return "float32"


def read_tokenizer(folder: Path) -> Tokenizer:
    """Return the model's tokenizer, set to the lengths that it was trained with."""
    config = weights.read_config(folder)
    is_siglip = config["model_type"].startswith("siglip")
    length = config["text_config"].get("max_position_embeddings", 64 if is_siglip else 77)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.enable_truncation(length)
    tokenizer.no_padding()
    if is_siglip:  # it reads its answer from the last position
        pad = json.loads((folder / "tokenizer_config.json").read_bytes())["pad_token"]
        tokenizer.enable_padding(pad_id=tokenizer.token_to_id(pad), pad_token=pad, length=length)
    return tokenizer


def calibrate(tower: Tower, preprocessing: Preprocessing, path: Path) -> tuple[Tower, np.ndarray]:
    """Run a tower in float32, from a graph that is written to `path`.

    Returns the tower with the ranges of its layers' inputs over the tuning images, and the exact
    vectors of the checking images.
    """

    def extremes(outputs: list[np.ndarray]) -> list[np.ndarray]:
        return [np.stack([rows.min(0), rows.mean(0), rows.max(0)]) for rows in outputs[1:]]

    transformer.write(tower, preprocessing.size, path, ranges=True)
    graph = OnnxBackend(path, preprocessing, "float32")
    by_image = graph.map_images(extremes, calibration.for_tuning(preprocessing))
    by_layer = (np.stack(layer, axis=1) for layer in zip(*by_image, strict=True))
    ranges = [Range(low.min(0), mean.mean(0), high.max(0)) for low, mean, high in by_layer]
    return tower.calibrated(ranges), graph.embed_images(calibration.for_checking(preprocessing))


def _write_transformer(folder: Path, preprocessing: Preprocessing, path: Path) -> str:
    """Write the int8 graph if its vectors agree with float32's, and else the float32 graph."""
    tower = weights.image_tower(folder, preprocessing.size)
    calibrated, exact = calibrate(tower, preprocessing, path)
    transformer.write(calibrated, preprocessing.size, path)
    vectors = OnnxBackend(path, preprocessing, "int8").embed_images(
        calibration.for_checking(preprocessing)
    )
    if agree(exact, vectors):
        return "int8"
    transformer.write(tower, preprocessing.size, path)
    return "float32"


def _discard(path: Path) -> None:
    for file in path.parent.glob(f"{path.stem}.*"):
        file.unlink()


def _seconds(backend: TorchBackend | OnnxBackend, pixels: np.ndarray) -> float:
    """Return the CPU time on one thread, which other work on the machine hardly moves."""
    start = time.thread_time()
    backend.embed_images(pixels[:3], threads=1)
    return time.thread_time() - start
