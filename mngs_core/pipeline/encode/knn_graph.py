"""Store the k-NN graph's lists for the parts that have none yet."""

import numpy as np

from mngs_core.pipeline.execution.executor import Executor
from mngs_core.pipeline.state import Modelled
from mngs_core.store.bundle import Bundle
from mngs_core.store.manifest import Model, Part
from mngs_core.store.runs import Workspace

TASK_ROWS = 8192
# Every task reads the whole IVF index, so their number must not grow with the collection.
MAX_TASKS = 48


def link_parts(
    run: Modelled, executor: Executor, parts: tuple[Part, ...], live_rows: Bundle
) -> tuple[Part, ...]:
    """`live_rows` holds the ``ids`` of the parts' rows, and whether each is ``live``."""
    size = max(TASK_ROWS, sum(part.rows for part in parts) // MAX_TASKS)
    spans = [
        (number, start, min(start + size, part.rows))
        for number, part in enumerate(parts)
        if not part.graph
        for start in range(0, part.rows, size)
    ]
    jobs = [(run.model, parts, live_rows, *span) for span in spans]
    blocks = executor.map_checkpointed("encode", run.workspace, _link, jobs, unit=None)
    by_part: dict[int, list[Bundle]] = {}
    for (number, _, _), block in zip(spans, blocks, strict=True):
        by_part.setdefault(number, []).append(block)
    joins = [(some,) for some in by_part.values()]
    joined = executor.map_checkpointed("encode", run.workspace, _join, joins, unit=None)
    graphs = dict(zip(by_part, joined, strict=True))
    return tuple(
        part.model_copy(update={"graph": part.graph or graphs[number]})
        for number, part in enumerate(parts)
    )


def _link(
    workspace: Workspace,
    model: Model,
    parts: tuple[Part, ...],
    live_rows: Bundle,
    number: int,
    start: int,
    stop: int,
) -> Bundle:
    from mngs_core.search.ann.ivf import IVFIndex
    from mngs_core.search.ann.knn_graph import keys_of

    storage = workspace.storage
    ivf, known = IVFIndex(storage, model, parts), live_rows.arrays(storage)
    first_row = sum(part.rows for part in parts[:number]) + start
    points = ivf.points(number, slice(start, stop))
    rows = ivf.nearest_rows(points, first_row, ivf.select(known["live"]))
    return workspace.scratch({"neighbours": keys_of(known["ids"])[rows]})


def _join(workspace: Workspace, blocks: list[Bundle]) -> Bundle:
    lists = np.vstack([block.array(workspace.storage, "neighbours") for block in blocks])
    return workspace.write("parts", {"neighbours": lists})
