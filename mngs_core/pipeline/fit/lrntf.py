"""Fitting LRNTF on stored blocks: the tensor, its neighbour graph, the factors and k-means."""

from dataclasses import replace

import numpy as np

from mngs_core.models import neighbours
from mngs_core.models.lrntf import model as lrntf_model
from mngs_core.models.lrntf.inputs import IMAGE_SHAPE, image_rows
from mngs_core.models.neighbours import Neighbours
from mngs_core.pipeline.events import Notice, Progress
from mngs_core.pipeline.execution.block_matrix import RowBlocks, block_bounds
from mngs_core.pipeline.execution.executor import Executor
from mngs_core.pipeline.fit.sampling import Stored
from mngs_core.pipeline.state import RunState
from mngs_core.settings import Settings
from mngs_core.store.bundle import Bundle, fields_of
from mngs_core.store.runs import Workspace

_MNGS_ONLY = ("components", "solver", "graph_weight", "orthogonality_weight")


def build_knn_graph(run: RunState, executor: Executor) -> RunState:
    """Store the tensor, a block of flattened images at a time, and find their neighbours."""
    defaults = Settings()
    if idle := [x for x in _MNGS_ONLY if getattr(run.settings, x) != getattr(defaults, x)]:
        executor.observer(
            Notice(f"model lrntf does not use these settings of mngs: {', '.join(idle)}")
        )
    workspace, jobs = run.workspace, [(block,) for block in run.model.fit_set]
    tensor = [
        one.bundle
        for one in executor.map_checkpointed("fuse", workspace, _pictures, jobs, unit=None)
    ]
    starts = block_bounds(run.fitted)
    found = executor.map_checkpointed(
        "fuse", workspace, _nearest, [(one, tensor, starts) for one in tensor]
    )
    return replace(run, blocks={"X": tuple(tensor), "near": tuple(one.bundle for one in found)})


def factorize(run: RunState, executor: Executor) -> RunState:
    shape = (run.fitted, IMAGE_SHAPE[0] * IMAGE_SHAPE[1])
    rows = RowBlocks(executor, run.workspace, run.blocks["X"], shape)
    near = neighbours.stack([one.fields(run.storage, Neighbours) for one in run.blocks["near"]])
    model, history = lrntf_model.fit(
        rows,
        IMAGE_SHAPE,
        near,
        run.settings,
        progress=lambda done, total: executor.observer(Progress("factorize", done, total, "steps")),
    )
    pieces = {"tensor": model.to_arrays(), "factors": {"codes": model.codes, "history": history}}
    sizes = {"rank": model.rank, "components": model.n_clusters}
    return run.with_artifacts(pieces, **sizes, objective=float(history[-1]))


def _pictures(workspace: Workspace, block: Bundle) -> Stored:
    rows = image_rows(block.array(workspace.storage, "features"))
    return Stored(bundle=workspace.scratch({"values": rows}))


def _nearest(workspace: Workspace, own: Bundle, tensor: list[Bundle], starts: list[int]) -> Stored:
    storage, count = workspace.storage, lrntf_model.N_NEIGHBOURS + 1
    rows = np.asarray(own.array(storage, "values"))
    found = [
        neighbours.nearest(rows, block.array(storage, "values"), count, start)
        for block, start in zip(tensor, starts, strict=False)
    ]
    return Stored(bundle=workspace.scratch(fields_of(neighbours.merge(found, count))))
