"""Fit MNGS on stored blocks: S and W (eq. 8 to 10), the NMF (eq. 13), mixture and merge."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mngs_core.models.mngs import fit, kernel, nmf
from mngs_core.models.mngs.approx_projection import find_approx_projection
from mngs_core.models.mngs.components import ComponentGraph
from mngs_core.models.mngs.mixture import Mixture, mixture_from_arrays
from mngs_core.models.mngs.tree import ClusterTree
from mngs_core.models.threads import one_thread
from mngs_core.pipeline.events import Progress
from mngs_core.pipeline.execution.block_matrix import (
    BLOCK_ROWS,
    SymmetricMatrix,
    block_bounds,
    upper_triangle,
)
from mngs_core.pipeline.execution.executor import Executor
from mngs_core.pipeline.state import Modelled
from mngs_core.settings import Settings
from mngs_core.store.bundle import Bundle, fields_of
from mngs_core.store.runs import Workspace


@dataclass(frozen=True)
class MngsBackend:
    similarity: list[Bundle]
    """The blocks of S, in the order of `upper_triangle`."""
    graph: list[Bundle] | None
    """Those of W, if the solver reads it."""
    degrees: Bundle
    """The ``values`` of W's row sums."""
    squared_norm: float
    """|S|²."""
    component_graph: Bundle | None = None
    """What `mix` hands to `merge`, except under the paper's settings."""

    @staticmethod
    def view_names(chosen: tuple[str, ...]) -> tuple[str, ...]:
        return chosen

    @staticmethod
    def scratch_bytes(settings: Settings, n_fitted: int) -> int:
        triangle = 2 * n_fitted * (n_fitted + min(n_fitted, BLOCK_ROWS))
        return triangle * (2 if nmf.needs_graph(settings) else 1)

    @classmethod
    @one_thread()
    def fuse(cls, run: Modelled, executor: Executor) -> Self:
        """Build S, and then W, whose normalisers the pass over S gives."""
        storage, workspace, blocks = run.storage, run.workspace, run.model.fit_set
        stored_kernel, bounds = run.model.pieces["kernel"], block_bounds(run.fitted)
        pairs = upper_triangle(len(blocks))
        jobs = [(stored_kernel, blocks[i], blocks[j] if j > i else None) for i, j in pairs]
        S, W = executor.map_checkpointed("fuse", workspace, similarity, jobs), None

        fitted = stored_kernel.fields(storage, kernel.Kernel)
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

        S = SymmetricMatrix(executor, run.workspace, self.similarity, run.fitted)
        W = SymmetricMatrix(executor, run.workspace, self.graph, run.fitted) if self.graph else None
        degrees = self.degrees.array(run.storage, "values")
        report(0, 1)
        factors = nmf.fit_factors(
            S, degrees, run.settings, graph=W, squared_norm=self.squared_norm, progress=report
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
        run = run.with_artifacts({"mixture": fields_of(mixture)}, components=len(mixture.weights))
        return _add_approx_projection(run, codes, mixture)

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
        was_approximated = pieces.pop("shortcut", None)
        run = replace(run, model=run.model.model_copy(update={"pieces": pieces}))
        run = run.with_artifacts({"factors": factors})
        mixture = mixture_from_arrays(pieces["mixture"].arrays(run.storage))
        return _add_approx_projection(run, factors["codes"], mixture) if was_approximated else run


def _add_approx_projection(run: Modelled, codes: np.ndarray, mixture: Mixture) -> Modelled:
    """Fit a cheaper eq. 30 and 32, if enough images are outside the fit set to repay that."""
    storage, model = run.storage, run.model
    if run.settings.paper or len(model.fit_set) < 2 or model.population < 2 * run.fitted:
        return run
    found = find_approx_projection(
        model.pieces["kernel"].fields(storage, kernel.Kernel),
        [block.array(storage, "features") for block in model.fit_set],
        model.pieces["factors"].array(storage, "projection"),
        codes,
        lambda some: mixture.assign(some)[0],
    )
    if found is None:
        return run
    return run.with_artifacts({"shortcut": fields_of(found[0])}, shortcut_agreement=found[1])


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
    columns = right.array(storage, "features") if right else None
    return fitted.fields(storage, kernel.Kernel), left.array(storage, "features"), columns
