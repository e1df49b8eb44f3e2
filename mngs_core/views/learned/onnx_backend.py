"""Running a compiled graph. This is all that a query needs, and it never imports PyTorch."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime

from mngs_core.errors import CorruptionError
from mngs_core.views.learned.spec import Preprocessing, unit


class OnnxBackend:
    def __init__(
        self, path: Path, preprocessing: Preprocessing, precision: str, *, words: bool = False
    ) -> None:
        self.preprocessing, self.runtime = preprocessing, f"ONNX Runtime {precision} on cpu"
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # an image for each thread scales better
        options.log_severity_level = 4
        if words:  # rearranging the weights takes longer than a few sentences do
            options.add_session_config_entry("session.disable_prepacking", "1")
        try:
            self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        except Exception:  # its errors share no base class
            raise CorruptionError(
                f"the compiled model cannot be loaded: delete {path.parent} to have it made again"
            ) from None

    def pictures(self, pixels: np.ndarray, threads: int | None = None) -> np.ndarray:
        def vector(picture: np.ndarray) -> np.ndarray:
            return self._run(self.preprocessing.normalise(picture[None]))

        if threads == 1 or len(pixels) == 1:
            return np.stack([vector(picture) for picture in pixels])
        with ThreadPoolExecutor(threads or os.cpu_count()) as pool:
            return np.stack(list(pool.map(vector, pixels)))

    def words(self, tokens: np.ndarray) -> np.ndarray:
        return self._run(tokens)

    def _run(self, values: np.ndarray) -> np.ndarray:
        return unit(self._session.run(None, {"input": values})[0][0])
