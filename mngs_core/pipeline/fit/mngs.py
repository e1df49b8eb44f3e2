"""Fitting MNGS on stored blocks: S and W (eq. 8 to 10), the NMF (eq. 13), mixture and merge."""

from dataclasses import replace

import numpy as np

from mngs_core.models.mngs import kernel, nmf
from mngs_core.models.mngs.approx_projection import find_approx_projection
from mngs_core.models.mngs.defaults import choose_sizes
from mngs_core.models.mngs.mixture import Mixture, fit_mixture
from mngs_core.models.mngs.spectral import merge_components
from mngs_core.models.threads import one_thread
from mngs_core.pipeline.events import Progress
from mngs_core.pipeline.execution.block_matrix import SymmetricMatrix, block_bounds, upper_triangle
from mngs_core.pipeline.execution.executor import Executor
from mngs_core.pipeline.fit.sampling import Stored
from mngs_core.pipeline.state import RunState
from mngs_core.store.bundle import Bundle, fields_of
from mngs_core.store.runs import Workspace


@one_thread()
def build_similarity(run: RunState, executor: Executor) -> RunState:
    """Build S; and W, whose normalisers S's pass gives, if the solver reads it."""
    storage, workspace, blocks = run.storage, run.workspace, run.model.fit_set
    stored_kernel, bounds = run.model.pieces["kernel"], block_bounds(run.fitted)
    pairs = upper_triangle(len(blocks))
    jobs = [(stored_kernel, blocks[i], blocks[j] if j > i else None) for i, j in pairs]
    matrices = {
        "S": [one.bundle for one in executor.map_checkpointed("fuse", workspace, similarity, jobs)]
    }

    fitted = stored_kernel.fields(storage, kernel.Kernel)
    row_sums, squares = np.zeros((len(fitted.widths), run.fitted)), 0.0
    for (i, j), block in zip(pairs, matrices["S"], strict=True):
        sums, rows = block.array(storage, "sums"), bounds[i + 1] - bounds[i]
        row_sums[:, bounds[i] : bounds[i + 1]] += sums[:, :rows]
        if j > i:
            row_sums[:, bounds[j] : bounds[j + 1]] += sums[:, rows:-1]
        squares += sums[0, -1] * (2 if j > i else 1)
    if nmf.needs_graph(run.settings):
        weights = kernel.graph_weights(fitted, row_sums)
        done = executor.map_checkpointed(
            "fuse", workspace, _graph, [(weights, *job) for job in jobs]
        )
        matrices["W"] = [one.bundle for one in done]
    totals = {"degrees": kernel.graph_degrees(fitted, row_sums), "squares": np.array([squares])}
    return replace(
        run,
        blocks={name: tuple(bundles) for name, bundles in matrices.items()},
        scratch={**run.scratch, "totals": workspace.scratch(totals)},
    )


@one_thread()
def factorize(run: RunState, executor: Executor) -> RunState:
    totals = run.scratch["totals"].arrays(run.storage)
    matrices = {
        name: SymmetricMatrix(executor, run.workspace, blocks, run.fitted)
        for name, blocks in run.blocks.items()
    }
    executor.observer(Progress("factorize", 0, 1, "steps"))
    rank = choose_sizes(run.fitted, run.settings).rank
    factors = nmf.factorize(
        matrices["S"],
        totals["degrees"],
        rank,
        run.settings,
        graph=matrices.get("W"),
        squared_norm=float(totals["squares"][0]),
        progress=lambda done, total: executor.observer(Progress("factorize", done, total, "steps")),
    )
    items = {
        **fields_of(factors),
        "projection": nmf.projection(factors.basis),
        "codes": nmf.fit_codes(matrices["S"], factors, run.settings),
    }
    return run.with_artifacts({"factors": items}, rank=rank, objective=float(factors.history[-1]))


@one_thread()
def mix(run: RunState) -> RunState:
    codes, basis = (run.model.pieces["factors"].array(run.storage, n) for n in ("codes", "basis"))
    components = choose_sizes(run.fitted, run.settings).components
    mixture = fit_mixture(codes, basis, components, run.settings)
    run = run.with_artifacts({"mixture": fields_of(mixture)}, components=len(mixture.weights))
    return _add_shortcut(run, codes, mixture)


def _add_shortcut(run: RunState, codes: np.ndarray, mixture: Mixture) -> RunState:
    """A cheaper eq. 30 and 32, where enough images await them to repay its fit and its check."""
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


@one_thread()
def merge(run: RunState) -> np.ndarray:
    """Each component's cluster."""
    return merge_components(run.model.pieces["mixture"].fields(run.storage, Mixture), run.settings)


def similarity(workspace: Workspace, fitted: Bundle, left: Bundle, right: Bundle | None) -> Stored:
    """A block of S. Its ``sums`` are each view's over rows, over columns, and then |S|²."""
    block = kernel.similarity_block(*_load(workspace, fitted, left, right))
    squares = np.vecdot(block.values, block.values).sum(dtype=np.float64)
    sums = np.hstack(
        [block.row_sums, block.column_sums, np.full((len(block.row_sums), 1), squares)]
    )
    return Stored(bundle=workspace.scratch({"values": block.values, "sums": sums}))


def _graph(
    workspace: Workspace, weights: np.ndarray, fitted: Bundle, left: Bundle, right: Bundle | None
) -> Stored:
    loaded, rows, columns = _load(workspace, fitted, left, right)
    values = kernel.graph_block(loaded, weights, rows, columns)
    return Stored(bundle=workspace.scratch({"values": values}))


def _load(
    workspace: Workspace, fitted: Bundle, left: Bundle, right: Bundle | None
) -> tuple[kernel.Kernel, np.ndarray, np.ndarray | None]:
    storage = workspace.storage
    columns = right.array(storage, "features") if right else None
    return fitted.fields(storage, kernel.Kernel), left.array(storage, "features"), columns
