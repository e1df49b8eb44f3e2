"""Our int8 graph of DINOv2-small against those of ONNX Runtime's own dynamic quantiser.

    python -m benchmarks.quantizers PHOTOS... [--images N]

Cosines are to the float32 graph. Times are the least CPU time of one image, on one thread.
"""

import argparse
import functools
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from onnxruntime.quantization import QuantType, quantize_dynamic

from benchmarks.measure import show_table, timed
from benchmarks.photos import find_photos
from mngs_core.images.decode import decode
from mngs_core.views.learned import export, hub
from mngs_core.views.learned.export import transformer, weights
from mngs_core.views.learned.onnx_backend import OnnxBackend
from mngs_core.views.learned.presets import DINOV2

THEIRS = {
    "ONNX Runtime, int8 by channel": {"weight_type": QuantType.QInt8},
    "the same, in 7 bits": {"weight_type": QuantType.QInt8, "reduce_range": True},
    "ONNX Runtime, uint8 by channel": {"weight_type": QuantType.QUInt8},
}


def graphs(scratch: Path) -> Iterator[tuple[str, Path]]:
    folder, size = hub.locate(DINOV2.model, DINOV2.revision), DINOV2.preprocessing.size
    exact, path = scratch / "exact.onnx", scratch / "model.onnx"
    transformer.write(weights.image_tower(folder, size), size, exact)
    yield "float32", exact
    yield f"mngs, {export.compile_preset(DINOV2, folder, path)}", path
    for title, options in THEIRS.items():
        model = onnx.load(exact)
        for node in model.graph.node:
            node.name = node.output[0]
        # It turns each Gemm into a MatMul. The patches and the pooling stay in float32, as ours do.
        others = [node.name for node in model.graph.node if node.op_type == "MatMul"]
        options = options | {"extra_options": {"DefaultTensorType": onnx.TensorProto.FLOAT}}
        quantize_dynamic(model, path, ["MatMul"], True, nodes_to_exclude=others, **options)
        yield title, path


def compare(pixels: np.ndarray, scratch: Path) -> Iterator[list[str]]:
    exact = None
    for title, path in graphs(scratch):
        backend = OnnxBackend(path, DINOV2.preprocessing, title)
        vectors = backend.embed_images(pixels, 1)
        exact = vectors if exact is None else exact
        seconds, _ = timed(functools.partial(backend.embed_images, pixels[:1]), 8)
        cosines = np.vecdot(vectors, exact)
        yield [title, f"{1000 * seconds:.0f}", f"{cosines.mean():.4f}", f"{cosines.min():.4f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photos", type=Path, nargs="+")
    parser.add_argument("--images", type=int, default=40)
    given = parser.parse_args()
    paths = np.random.default_rng(0).permutation(find_photos(given.photos))[: given.images]
    images = [decode(path.read_bytes(), preprocessors=[DINOV2.preprocessing]) for path in paths]
    with tempfile.TemporaryDirectory() as scratch:
        rows = compare(np.stack([image.inputs[0] for image in images]), Path(scratch))
        show_table(("graph", "ms", "mean cosine", "least"), rows)


if __name__ == "__main__":
    main()
