"""Running a compiled graph. This is all that a query needs, and it never imports PyTorch."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime

from mngs_core.errors import CorruptionError
from mngs_core.views.learned.spec import Preprocessing, unit


class OnnxBackend:
    def __init__(
        self, path: Path, preprocessing: Preprocessing, precision: str, *, text: bool = False
    ) -> None:
        self.preprocessing, self.runtime = preprocessing, f"ONNX Runtime {precision} on cpu"
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # an image for each thread scales better
        options.log_severity_level = 4
        if text:  # rearranging the weights takes longer than a few sentences do
            options.add_session_config_entry("session.disable_prepacking", "1")
        try:
            self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        except Exception:  # its errors share no base class
            raise CorruptionError(
                f"the compiled model cannot be loaded: delete {path.parent} to have it made again"
            ) from None

    def embed_images(self, pixels: np.ndarray, threads: int | None = None) -> np.ndarray:
        return unit(np.stack(self.map_images(lambda outputs: outputs[0][0], pixels, threads)))

    def embed_text(self, tokens: np.ndarray) -> np.ndarray:
        return unit(self._session.run(None, {"input": tokens})[0][0])

    def map_images[Result](
        self,
        reduce: Callable[[list[np.ndarray]], Result],
        pixels: np.ndarray,
        threads: int | None = None,
    ) -> list[Result]:
        """Return what `reduce` makes of the graph's outputs for each image.

        `pixels` is uint8 (n, height, width, 3). By default every core is used.
        """

        def run(image: np.ndarray) -> Result:
            planes = self.preprocessing.normalise(image[None])
            return reduce(self._session.run(None, {"input": planes}))

        if threads == 1 or len(pixels) == 1:
            return [run(image) for image in pixels]
        from mngs_core.executor import usable_cores

        with ThreadPoolExecutor(threads or usable_cores()) as pool:
            return list(pool.map(run, pixels))
