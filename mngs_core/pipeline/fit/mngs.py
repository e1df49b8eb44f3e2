"""Fit MNGS on stored blocks: S and W (eq. 8 to 10), the NMF (eq. 13), mixture and merge."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mngs_core.models.mngs import first_order, fit, kernel, nmf
from mngs_core.models.mngs.components import ComponentGraph
from mngs_core.models.mngs.mixture import mixture_from_arrays
from mngs_core.models.mngs.tree import ClusterTree
from mngs_core.models.threads import one_thread
from mngs_core.pipeline.events import Progress
from mngs_core.pipeline.execution.block_matrix import (
    BLOCK_ROWS,
    RowBlocks,
    SymmetricMatrix,
    block_bounds,
    upper_triangle,
)
from mngs_core.pipeline.execution.executor import Executor
from mngs_core.pipeline.state import Modelled
from mngs_core.settings import Settings
from mngs_core.store.bundle import Bundle, fields_of
from mngs_core.store.runs import Workspace
from mngs_core.store.samples import sample_features


@dataclass(frozen=True)
class MngsBackend:
    blocks: list[Bundle]
    """Those of S, in the order of `upper_triangle`; without `degrees`, the expanded rows."""
    graph: list[Bundle] | None = None
    """Those of W, if the solver reads it."""
    degrees: Bundle | None = None
    """The ``values`` of W's row sums."""
    squared_norm: float = 0.0
    """|S|²."""
    component_graph: Bundle | None = None
    """What `mix` hands to `merge`, except under the paper's settings."""

    @staticmethod
    def view_names(chosen: tuple[str, ...]) -> tuple[str, ...]:
        return chosen

    @staticmethod
    def scratch_bytes(settings: Settings, n_fitted: int, width: int) -> int:
        if first_order.applies(width, n_fitted, settings):
            return 4 * n_fitted * width
        triangle = 2 * n_fitted * (n_fitted + min(n_fitted, BLOCK_ROWS))
        return triangle * (2 if nmf.needs_graph(settings) else 1)

    @classmethod
    @one_thread()
    def fuse(cls, run: Modelled, executor: Executor) -> Self:
        """Expand the fit set's rows; or build S, and then W, whose normalisers that pass gives."""
        storage, workspace, blocks = run.storage, run.workspace, run.model.fit_set
        stored_kernel, bounds = run.model.pieces["kernel"], block_bounds(run.fitted)
        fitted = stored_kernel.fields(storage, kernel.Kernel)
        if first_order.applies(first_order.expanded_width(fitted), run.fitted, run.settings):
            singles = [(stored_kernel, block) for block in blocks]
            return cls(executor.map_checkpointed("fuse", workspace, _expand, singles))
        pairs = upper_triangle(len(blocks))
        jobs = [(stored_kernel, blocks[i], blocks[j] if j > i else None) for i, j in pairs]
        S, W = executor.map_checkpointed("fuse", workspace, similarity, jobs), None

        row_sums, squares = np.zeros((len(fitted.widths), run.fitted)), 0.0
        for (i, j), block in zip(pairs, S, strict=True):
            sums, rows = block.array(storage, "sums"), bounds[i + 1] - bounds[i]
            row_sums[:, bounds[i] : bounds[i + 1]] += sums[:, :rows]
            if j > i:
                row_sums[:, bounds[j] : bounds[j + 1]] += sums[:, rows:-1]
            squares += sums[0, -1] * (2 if j > i else 1)
        if nmf.needs_graph(run.settings):
            weights = kernel.graph_weights(fitted, row_sums)
            W = executor.map_checkpointed("fuse", workspace, _graph, [(weights, *j) for j in jobs])
        degrees = workspace.scratch({"values": kernel.graph_degrees(fitted, row_sums)})
        return cls(S, W, degrees, float(squares))

    @one_thread()
    def factorize(self, run: Modelled, executor: Executor) -> Modelled:
        def report(done: int, total: int) -> None:
            executor.observer(Progress("factorize", done, total, "steps"))

        report(0, 1)
        workspace, n = run.workspace, run.fitted
        if self.degrees is None:
            fitted = run.model.pieces["kernel"].fields(run.storage, kernel.Kernel)
            shape = n, first_order.expanded_width(fitted)
            rows = RowBlocks(executor, workspace, self.blocks, shape)
            factors, code_map = first_order.fit_factors(fitted, rows, run.settings, report)
            run = run.with_artifacts({"code_map": {"values": code_map}})
        else:
            factors = nmf.fit_factors(
                SymmetricMatrix(executor, workspace, self.blocks, n),
                self.degrees.array(run.storage, "values"),
                run.settings,
                graph=SymmetricMatrix(executor, workspace, self.graph, n) if self.graph else None,
                squared_norm=self.squared_norm,
                progress=report,
            )
        facts = {"rank": len(factors.projection), "objective": float(factors.history[-1])}
        return run.with_artifacts({"factors": fields_of(factors)}, **facts)

    @one_thread()
    def mix(self, run: Modelled) -> Modelled:
        factors = run.model.pieces["factors"]
        codes, basis = factors.array(run.storage, "codes"), factors.array(run.storage, "basis")
        mixture, graph = fit.mix(codes, basis, run.settings)
        if graph:
            stored = run.workspace.scratch(fields_of(graph))
            run = replace(run, backend=replace(self, component_graph=stored))
        return run.with_artifacts({"mixture": fields_of(mixture)}, components=len(mixture.weights))

    @one_thread()
    def merge(self, run: Modelled) -> tuple[np.ndarray, ClusterTree | None]:
        mixture = mixture_from_arrays(run.model.pieces["mixture"].arrays(run.storage))
        stored = self.component_graph
        graph = stored.fields(run.storage, ComponentGraph) if stored else None
        return fit.merge(mixture, graph, run.settings)

    @staticmethod
    @one_thread()
    def restrict(run: Modelled, kept: np.ndarray) -> Modelled:
        """Solve eq. 31 on the kept rows of B. S is of low rank, so the codes barely change."""
        pieces = dict(run.model.pieces)
        factors = pieces["factors"].arrays(run.storage)
        factors |= {name: factors[name][kept] for name in ("basis", "coefficients", "codes")}
        factors["projection"] = nmf.projection(factors["basis"])
        pieces.pop("shortcut", None)  # version 0.1.0 stored a row of it for each image
        run = replace(run, model=run.model.model_copy(update={"pieces": pieces}))
        return run.with_artifacts({"factors": factors})


def _expand(workspace: Workspace, fitted: Bundle, block: Bundle) -> Bundle:
    loaded, features, _ = _load(workspace, fitted, block, None)
    return workspace.scratch({"values": first_order.expand(loaded, features)})


def similarity(workspace: Workspace, fitted: Bundle, left: Bundle, right: Bundle | None) -> Bundle:
    """Store a block of S. Its ``sums`` are each view's over rows, over columns, and then |S|²."""
    block = kernel.similarity_block(*_load(workspace, fitted, left, right))
    squares = np.full((len(block.row_sums), 1), block.squared_norm)
    sums = np.hstack([block.row_sums, block.column_sums, squares])
    return workspace.scratch({"values": block.values, "sums": sums})


def _graph(
    workspace: Workspace, weights: np.ndarray, fitted: Bundle, left: Bundle, right: Bundle | None
) -> Bundle:
    loaded, rows, columns = _load(workspace, fitted, left, right)
    values = kernel.graph_block(loaded, weights, rows, columns)
    return workspace.scratch({"values": values})


def _load(
    workspace: Workspace, fitted: Bundle, left: Bundle, right: Bundle | None
) -> tuple[kernel.Kernel, np.ndarray, np.ndarray | None]:
    storage = workspace.storage
    columns = sample_features(storage, right) if right else None
    return fitted.fields(storage, kernel.Kernel), sample_features(storage, left), columns
