"""Give clusters to the subjects that the model lacks, and move their images into them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from mngs_core.encoding.encoders import open_encoder
from mngs_core.models.mngs import growth
from mngs_core.models.mngs.mixture import DirectionMixture
from mngs_core.models.mngs.tree import ClusterTree
from mngs_core.models.threads import one_thread
from mngs_core.pipeline.execution.executor import Executor
from mngs_core.pipeline.state import Modelled
from mngs_core.store.arrow_ops import index_in
from mngs_core.store.bundle import Bundle, Record, fields_of
from mngs_core.store.manifest import Model, Part
from mngs_core.store.runs import Workspace
from mngs_core.store.segments import id_array
from mngs_core.store.storage.base import Storage

MAX_EARLIER_ROWS = 50_000
"""An update looks for companions of its new images in the smallest parts, up to so many rows."""


class Grown(Record):
    pieces: dict[str, Bundle]
    facts: dict[str, int]


def add_new_subjects(
    run: Modelled, executor: Executor, kept: Sequence[Part], fresh: Sequence[Part]
) -> tuple[Modelled, list[Part], list[Part]]:
    """Return the run with any new clusters in its model, and the parts with their new labels."""
    if "tree" not in run.model.pieces or not growth.may_grow(run.settings) or not fresh:
        return run, list(kept), list(fresh)
    by_size = sorted(kept, key=lambda part: part.rows)
    earlier = by_size[: np.searchsorted(np.cumsum([p.rows for p in by_size]), MAX_EARLIER_ROWS)]
    job = (run.model, earlier, fresh, run.tables)
    [grown] = executor.map_checkpointed("encode", run.workspace, _grow, [job], unit=None)
    if not grown.pieces:
        return run, list(kept), list(fresh)
    update = {"pieces": run.model.pieces | grown.pieces, "facts": run.model.facts | grown.facts}
    model, first_new = run.model.model_copy(update=update), int(run.model.facts["components"])
    jobs = [(model, part, first_new, part in kept) for part in (*kept, *fresh)]
    parts = executor.map_checkpointed("encode", run.workspace, _relabel, jobs, unit=None)
    return replace(run, model=model), parts[: len(kept)], parts[len(kept) :]


@one_thread()
def _grow(
    workspace: Workspace,
    model: Model,
    earlier: Sequence[Part],
    fresh: Sequence[Part],
    tables: Bundle,
) -> Grown:
    storage = workspace.storage
    mixture = DirectionMixture(**model.pieces["mixture"].arrays(storage))
    found = [_misfits(storage, mixture, part) for part in fresh]
    if not (n_fresh := sum(len(codes) for _, codes in found)):
        return Grown(pieces={}, facts={})
    found += [_misfits(storage, mixture, part) for part in earlier]
    ids = pa.chunked_array([ids for ids, _ in found])
    live = index_in(ids, tables.table(storage, "contents", ("id",))["id"]) >= 0
    # In the order of their ids, so that the groups do not depend on how the work was divided.
    rows = np.flatnonzero(live)[np.argsort(id_array(ids)[live, 0])]
    before = growth.Clustering(
        mixture,
        model.pieces["tree"].fields(storage, ClusterTree),
        model.pieces["clusters"].array(storage, "cluster_of"),
    )
    after = growth.grow(before, np.vstack([codes for _, codes in found])[rows], rows < n_fresh)
    if after is before:
        return Grown(pieces={}, facts={})
    pieces = {
        "mixture": fields_of(after.mixture),
        "tree": fields_of(after.tree),
        "clusters": {"cluster_of": after.cluster_of},
    }
    return Grown(
        pieces={name: workspace.write("models", items) for name, items in pieces.items()},
        facts={"components": len(after.cluster_of), "clusters": len(set(after.cluster_of))},
    )


def _misfits(
    storage: Storage, mixture: DirectionMixture, part: Part
) -> tuple[pa.Array, np.ndarray]:
    """Return the ids and codes of a part's rows that are far from every component."""
    codes = part.bundle.array(storage, "codes").astype(np.float32)
    flags = growth.find_misfits(mixture, codes)
    ids = part.bundle.table(storage, "contents", ("id",))["id"]
    return ids.filter(flags).combine_chunks(), codes[flags]


def _relabel(workspace: Workspace, model: Model, part: Part, first_new: int, durable: bool) -> Part:
    """Write a part again, rows in the same order, if any of them belongs to a new component."""
    storage = workspace.storage
    encoder, arrays = open_encoder(storage, model), part.bundle.arrays(storage)
    components, densities = encoder.assign(arrays["codes"].astype(np.float32))
    if not (moved := components >= first_new).any():
        return part
    table = part.bundle.table(storage, "contents")
    new = {"cluster": encoder.cluster_of[components], "component": components}
    for name, values in {**new, "log_density": densities}.items():
        column = pa.array(np.where(moved, values, table[name].to_numpy()))
        table = table.set_column(table.schema.get_field_index(name), name, column)
    items = {"contents": table, **arrays}
    bundle = workspace.write("parts", items) if durable else workspace.scratch(items)
    return part.model_copy(update={"bundle": bundle})
