"""Fit LRNTF on stored blocks: the tensor, its neighbour graph, the factors and k-means."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from mngs_core.models import neighbours
from mngs_core.models.lrntf import model as lrntf_model
from mngs_core.models.lrntf.inputs import IMAGE_SHAPE, image_rows
from mngs_core.models.neighbours import Neighbours
from mngs_core.pipeline.events import Notice, Progress
from mngs_core.pipeline.execution.block_matrix import RowBlocks, block_bounds
from mngs_core.pipeline.execution.executor import Executor
from mngs_core.pipeline.state import Modelled
from mngs_core.settings import Settings
from mngs_core.store.bundle import Bundle, fields_of
from mngs_core.store.runs import Workspace
from mngs_core.store.samples import sample_features

_MNGS_ONLY = ("components", "solver", "graph_weight", "orthogonality_weight")


@dataclass(frozen=True)
class LrntfBackend:
    tensor: list[Bundle]
    """Blocks of flattened images."""
    nearest: list[Bundle]
    """The `Neighbours` of each block."""

    @staticmethod
    def view_names(chosen: tuple[str, ...]) -> tuple[str, ...]:
        return (*(name for name in chosen if name != "pixels"), "pixels")

    @staticmethod
    def scratch_bytes(settings: Settings, n_fitted: int, width: int) -> int:
        return n_fitted * math.prod(IMAGE_SHAPE) * np.float32().itemsize

    @classmethod
    def fuse(cls, run: Modelled, executor: Executor) -> Self:
        defaults = Settings()
        if unused := [x for x in _MNGS_ONLY if getattr(run.settings, x) != getattr(defaults, x)]:
            names = ", ".join(unused)
            executor.observer(Notice(f"model lrntf does not use these settings of mngs: {names}"))
        workspace, blocks = run.workspace, [(block,) for block in run.model.fit_set]
        tensor = executor.map_checkpointed("fuse", workspace, _flatten, blocks, unit=None)
        jobs = [(block, tensor, block_bounds(run.fitted)) for block in tensor]
        return cls(tensor, executor.map_checkpointed("fuse", workspace, _nearest, jobs))

    def factorize(self, run: Modelled, executor: Executor) -> Modelled:
        def report(done: int, total: int) -> None:
            executor.observer(Progress("factorize", done, total, "steps"))

        rows = RowBlocks(executor, run.workspace, self.tensor, (run.fitted, math.prod(IMAGE_SHAPE)))
        near = neighbours.stack([one.fields(run.storage, Neighbours) for one in self.nearest])
        model, history = lrntf_model.fit(rows, IMAGE_SHAPE, near, run.settings, progress=report)
        factors = {"codes": model.codes, "history": history}
        pieces = {"tensor": model.to_arrays(), "factors": factors}
        sizes = {"rank": model.rank, "components": model.n_clusters}
        return run.with_artifacts(pieces, **sizes, objective=float(history[-1]))

    def mix(self, run: Modelled) -> Modelled:
        """LRNTF has no mixture: its components are k-means clusters, which `factorize` found."""
        return run

    def merge(self, run: Modelled) -> tuple[np.ndarray, None]:
        return np.arange(int(run.model.facts["components"])), None

    @staticmethod
    def restrict(run: Modelled, kept: np.ndarray) -> Modelled:
        pieces = {
            name: run.model.pieces[name].arrays(run.storage) for name in ("tensor", "factors")
        }
        for arrays in pieces.values():
            arrays["codes"] = arrays["codes"][kept]
        return run.with_artifacts(pieces)


def _flatten(workspace: Workspace, block: Bundle) -> Bundle:
    rows = image_rows(sample_features(workspace.storage, block))
    return workspace.scratch({"values": rows})


def _nearest(workspace: Workspace, own: Bundle, tensor: list[Bundle], starts: list[int]) -> Bundle:
    storage, count = workspace.storage, lrntf_model.N_NEIGHBOURS + 1
    rows = np.asarray(own.array(storage, "values"))
    found = [
        neighbours.nearest(rows, block.array(storage, "values"), count, start)
        for block, start in zip(tensor, starts, strict=False)
    ]
    return workspace.scratch(fields_of(neighbours.merge(found, count)))
