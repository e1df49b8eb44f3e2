"""Blockwise S and W against the dense formulas of eq. 8 to 10."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform

from mngs_core.pipeline.execution import block_matrix
from mngs_core.pipeline.execution.executor import Executor
from mngs_core.pipeline.request import Request
from mngs_core.pipeline.stages import STAGES
from mngs_core.pipeline.state import RunState
from mngs_core.store.samples import sample_features


def test_stored_blocks_equal_the_dense_formulas(small_index, tmp_path, monkeypatch):
    monkeypatch.setattr(block_matrix, "BLOCK_ROWS", 33)
    monkeypatch.setattr("mngs_core.pipeline.fit.fit_set.kernel.MEDIAN_ROWS", 60)
    settings = {"solver": "multiplicative"}
    run = RunState(
        Request(index=tmp_path / "index", sources=[small_index.photos], settings=settings)
    )
    with Executor() as executor:
        for stage in STAGES[:3]:
            run = stage(run, executor)
        identity = np.eye(120, dtype=np.float32)
        S, W = (
            block_matrix.SymmetricMatrix(executor, run.workspace, blocks, 120) @ identity
            for blocks in (run.backend.blocks, run.backend.graph)
        )
    assert len(run.backend.blocks) == 10  # one triangle of 4 x 4

    features = np.vstack([sample_features(run.storage, block) for block in run.model.fit_set])
    bounds = np.cumsum([view.width for view in run.baseline.views])[:-1]
    kernels = []
    for view in np.split(features.astype(np.float64), bounds, axis=1):
        bandwidth = np.median(pdist(view[:60]))
        kernels.append(np.exp(-(squareform(pdist(view)) ** 2) / (2 * bandwidth**2)))
    graph = np.mean([(kernel - identity) / (kernel.sum() - 120) for kernel in kernels], axis=0)
    assert pytest.approx(np.mean(kernels, axis=0), abs=1e-5) == S
    assert pytest.approx(graph, rel=1e-4) == W
    degrees = run.backend.degrees.array(run.storage, "values")
    assert degrees == pytest.approx(graph.sum(axis=1), rel=1e-4)
    assert run.backend.squared_norm == pytest.approx(np.square(S).sum(), rel=1e-4)
