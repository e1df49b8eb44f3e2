"""The factorize, mix and merge stages. They pass when the last model still serves."""

import itertools

import numpy as np
import pyarrow as pa

from mngs_core.encoding.encoders import open_encoder
from mngs_core.errors import CorruptionError
from mngs_core.pipeline.execution.executor import Executor
from mngs_core.pipeline.fit import lrntf as fit_lrntf
from mngs_core.pipeline.fit import mngs as fit_mngs
from mngs_core.pipeline.state import RunState
from mngs_core.store.arrow_ops import index_in
from mngs_core.store.manifest import Model
from mngs_core.store.parts import read_parts
from mngs_core.store.segments import id_column
from mngs_core.store.storage.base import Storage


def factorize(run: RunState, executor: Executor) -> RunState:
    if not run.refit:
        return run
    return (fit_lrntf if run.settings.model == "lrntf" else fit_mngs).factorize(run, executor)


def mix(run: RunState, executor: Executor) -> RunState:
    """LRNTF has no mixture: k-means on its codes is part of its fit."""
    return fit_mngs.mix(run) if run.refit and run.settings.model == "mngs" else run


def merge(run: RunState, executor: Executor) -> RunState:
    if not run.refit:
        return run
    components = int(run.model.facts["components"])
    cluster_of = fit_mngs.merge(run) if run.settings.model == "mngs" else np.arange(components)
    count = int(cluster_of.max()) + 1
    numbers = _lasting_numbers(run, cluster_of, count).astype(np.int32)
    return run.with_artifacts({"clusters": {"cluster_of": numbers[cluster_of]}}, clusters=count)


def fit_ids(storage: Storage, model: Model) -> pa.Array:
    return id_column(np.vstack([block.array(storage, "ids") for block in model.fit_set]))


def _lasting_numbers(run: RunState, cluster_of: np.ndarray, count: int) -> np.ndarray:
    """Give each new cluster the number of the old one that it shares most with, where it can."""
    storage, base = run.storage, run.baseline.base
    if base is None:
        return np.arange(count)
    try:
        before = read_parts(storage, base.parts, ("id", "cluster"))
    except CorruptionError:
        return np.arange(count)
    from scipy.optimize import linear_sum_assignment

    codes = run.model.pieces["factors"].array(storage, "codes")
    now = cluster_of[open_encoder(storage, run.model).assign(codes)[0]]
    rows, old = index_in(fit_ids(storage, run.model), before["id"]), before["cluster"].to_numpy()
    shared = np.zeros((count, old.max() + 1), np.int64)
    np.add.at(shared, (now[rows >= 0], old[rows[rows >= 0]]), 1)
    pairs = zip(*linear_sum_assignment(shared, maximize=True), strict=True)
    kept = {int(new): int(number) for new, number in pairs if shared[new, number]}
    taken = set(kept.values())
    free = (number for number in itertools.count() if number not in taken)
    return np.array([kept[new] if new in kept else next(free) for new in range(count)])
