"""The factorize, mix and merge stages. They do nothing when the last model is kept."""

import itertools

import numpy as np
import pyarrow as pa

from mngs_core.encoding.encoders import open_encoder
from mngs_core.errors import CorruptionError
from mngs_core.pipeline.execution.executor import Executor
from mngs_core.pipeline.state import Modelled
from mngs_core.store.arrow_ops import index_in
from mngs_core.store.bundle import fields_of
from mngs_core.store.manifest import Model
from mngs_core.store.parts import read_parts
from mngs_core.store.segments import id_column
from mngs_core.store.storage.base import Storage


def factorize(run: Modelled, executor: Executor) -> Modelled:
    return run.backend.factorize(run, executor) if run.backend else run


def mix(run: Modelled, executor: Executor) -> Modelled:
    return run.backend.mix(run) if run.backend else run


def merge(run: Modelled, executor: Executor) -> Modelled:
    if not run.backend:
        return run
    cluster_of, tree = run.backend.merge(run)
    if tree:
        run = run.with_artifacts({"tree": fields_of(tree)})
    count = int(cluster_of.max()) + 1
    numbers = _lasting_numbers(run, cluster_of, count).astype(np.int32)
    return run.with_artifacts({"clusters": {"cluster_of": numbers[cluster_of]}}, clusters=count)


def fit_ids(storage: Storage, model: Model) -> pa.Array:
    return id_column(np.vstack([block.array(storage, "ids") for block in model.fit_set]))


def _lasting_numbers(run: Modelled, cluster_of: np.ndarray, count: int) -> np.ndarray:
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
