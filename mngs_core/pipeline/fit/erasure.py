"""Remove the images that have left the index from a model that is kept.

A model copies the features of its fit set and of its validation queries. A version must hold
nothing of an image that it does not name, so that pruning the older versions erases the image.
"""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from mngs_core.pipeline.fit.backends import BACKENDS
from mngs_core.pipeline.state import Modelled
from mngs_core.store.arrow_ops import index_in
from mngs_core.store.bundle import Bundle
from mngs_core.store.samples import sample_rows
from mngs_core.store.segments import id_column

# A model that loses more than this share of its fit set at once is fitted again.
MAX_ERASED_SHARE = 0.5


def erase_removed(run: Modelled) -> Modelled | None:
    """Return the run with a model of live contents only, or ``None`` if too few are left."""
    live_ids = run.tables.table(run.storage, "contents", ("id",))["id"]
    blocks = [*run.model.fit_set, run.model.pieces["probes"]]
    *live, live_queries = _live_rows(run, blocks, live_ids)
    kept = np.concatenate(live)
    if kept.mean() < 1 - MAX_ERASED_SHARE or not live_queries.any():
        return None
    if not live_queries.all():
        # The stored answers go by row, so a removed query becomes an average one without an id.
        queries = {name: rows.copy() for name, rows in blocks[-1].arrays(run.storage).items()}
        queries["ids"][~live_queries] = 0
        queries["features"][~live_queries] = queries["features"][live_queries].mean(0, np.float32)
        run = run.with_artifacts({"probes": queries})
    if kept.all():
        return run
    pairs = zip(run.model.fit_set, live, strict=True)
    fit_set = tuple(_take(run, block, rows) for block, rows in pairs if rows.any())
    run = replace(run, model=run.model.model_copy(update={"fit_set": fit_set}))
    run = run.with_artifacts({}, fitted=int(kept.sum()))
    return BACKENDS[run.settings.model].restrict(run, kept)


def _live_rows(run: Modelled, blocks: list[Bundle], live_ids: pa.ChunkedArray) -> list[np.ndarray]:
    ids = [block.array(run.storage, "ids") for block in blocks]
    live = index_in(id_column(np.vstack(ids)), live_ids) >= 0
    return np.split(live, np.cumsum([len(block) for block in ids])[:-1])


def _take(run: Modelled, block: Bundle, rows: np.ndarray) -> Bundle:
    if rows.all():
        return block
    return run.workspace.write("models", sample_rows(run.storage, block, rows))
