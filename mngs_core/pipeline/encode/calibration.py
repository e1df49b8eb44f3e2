"""Choose the IVF search parameters by measuring recall on validation queries.

The queries' exact answers come from `encode`, which has every content in memory once anyway.
Candidates are scored exactly, so an answer is found whenever it is among them.
"""

import numpy as np
import pyarrow as pa

from mngs_core.pipeline.execution.executor import Executor
from mngs_core.pipeline.state import Modelled
from mngs_core.store.arrow_ops import index_in
from mngs_core.store.bundle import Bundle
from mngs_core.store.manifest import Effort, Model, Part, Tuning
from mngs_core.store.runs import Workspace
from mngs_core.store.storage.base import Storage

N_QUERIES = 512
# The query itself, ten answers, one more to see a tie, and some for later removals.
ANSWERS = 16
PROMISED_RECALL, AIMED_RECALL = 0.982, 0.99
MIN_SCANNED = 4096
SCORED = np.array([32, 40, 48, 56, 64, 80, 96, 128, 192, 256, 384, 512, 1024])
# Scoring one candidate takes as long as scanning this many int8 codes.
SCANS_PER_SCORE = 150
# And the steps through the graph, as long as this many for each candidate.
SCANS_PER_EXPANSION = 20
TIE = 1e-5


def read_queries(storage: Storage, model: Model) -> np.ndarray:
    return model.pieces["probes"].array(storage, "features")


def best_answers(scores: np.ndarray, keys: np.ndarray) -> dict[str, np.ndarray]:
    """Each query's best scores, falling, with their keys: the first 8 bytes of the ids."""
    keys = np.broadcast_to(keys, scores.shape)
    count = min(ANSWERS, scores.shape[1])
    best = np.argpartition(-scores, count - 1, axis=1)[:, :count]
    best = np.take_along_axis(best, np.argsort(-np.take_along_axis(scores, best, 1), 1), 1)
    return {
        "scores": np.take_along_axis(scores, best, 1),
        "keys": np.take_along_axis(keys, best, 1),
    }


def tune(
    run: Modelled,
    executor: Executor,
    parts: tuple[Part, ...],
    live_rows: Bundle,
    answers: list[Bundle],
) -> Tuning:
    earlier = None if run.refit or not run.baseline.base else run.baseline.base.tuning
    job = (run.model, parts, live_rows, answers, earlier)
    return executor.map_checkpointed("encode", run.workspace, _tune, [job], unit=None)[0]


def _tune(
    workspace: Workspace,
    model: Model,
    parts: tuple[Part, ...],
    live_rows: Bundle,
    fresh: list[Bundle],
    earlier: Tuning | None,
) -> Tuning:
    storage = workspace.storage
    ids, live = live_rows.array(storage, "ids"), live_rows.array(storage, "live")
    answers = _merge_answers(storage, fresh, earlier, ids[live, 0])
    validation = _Validation(storage, model, parts, live, ids, answers)
    choosing, checking = validation.queries[::2], validation.queries[1::2]
    effort = earlier.effort if earlier else validation.cheapest(choosing)
    if not effort.scanned_with_graph:
        effort = validation.with_graph(choosing, effort)
    recall = validation.recall(checking, effort)
    if recall < PROMISED_RECALL and earlier:
        effort = validation.with_graph(choosing, validation.cheapest(choosing))
        recall = validation.recall(checking, effort)
    stored = workspace.write("parts", answers)
    return Tuning(effort=effort, recall=round(recall, 4), probes=stored)


def _merge_answers(
    storage: Storage, fresh: list[Bundle], earlier: Tuning | None, live_keys: np.ndarray
) -> dict[str, np.ndarray]:
    merged = None
    floor: float | np.ndarray = -np.inf
    if earlier:
        merged = earlier.probes.arrays(storage)
        if merged["scores"].shape[1] == ANSWERS:
            # Below its last answer, a query's ranking of the earlier contents is unknown.
            floor = np.where(np.isfinite(merged["scores"]), merged["scores"], np.inf).min(1)[
                :, None
            ]
        alive = index_in(pa.array(merged["keys"].ravel()), pa.array(live_keys)) >= 0
        alive = alive.reshape(merged["keys"].shape)
        merged["scores"] = np.where(alive, merged["scores"], np.float32(-np.inf))
        merged["keys"] = merged["keys"] * alive
    for bundle in fresh:
        more = bundle.arrays(storage)
        more["scores"] = np.where(more["scores"] >= floor, more["scores"], np.float32(-np.inf))
        if merged:
            more = {name: np.hstack([merged[name], more[name]]) for name in more}
        merged = best_answers(**more)
    assert merged is not None, "a refit encodes at least one content"
    return best_answers(**merged)


class _Validation:
    def __init__(
        self,
        storage: Storage,
        model: Model,
        parts: tuple[Part, ...],
        live: np.ndarray,
        ids: np.ndarray,
        answers: dict[str, np.ndarray],
    ) -> None:
        from mngs_core.search.ann.ivf import IVFIndex
        from mngs_core.search.ann.knn_graph import KnnGraph

        self._ivf = ivf = IVFIndex(storage, model, parts)
        self._selection, self._keys = ivf.select(live), ids[:, 0]
        self._graph = KnnGraph(storage, parts, ids)
        weights = ivf.fusion.weights[None].copy()
        queries = read_queries(storage, model).astype(np.float32)
        self._points = ivf.project(queries[:, None], np.ones(1, np.float32), weights)
        own = model.pieces["probes"].array(storage, "ids")[:, 0]
        self._wanted = []
        for key, scores, found in zip(own, answers["scores"], answers["keys"], strict=True):
            others = (found != key) & np.isfinite(scores)
            scores, found = scores[others], found[others]
            # Of contents that tie for the last places, any is as right as another.
            clear = scores[:10] > (scores[10] + TIE if len(scores) > 10 else -np.inf)
            self._wanted.append(found[:10][clear])
        self.queries = np.flatnonzero(own)  # an erased query has the id 0

    def recall(self, queries: np.ndarray, effort: Effort) -> float:
        """Return the recall of a search without a filter."""
        scanned, scored = effort.scanned_with_graph or effort.scanned, np.array([effort.scored])
        return float(self._recalls(queries, scanned, scored, bool(effort.scanned_with_graph))[0])

    def _recalls(
        self, queries: np.ndarray, scanned: int, scored: np.ndarray, with_graph: bool = False
    ) -> np.ndarray:
        """The share of the queries' answers among the best `scored` of `scanned` codes."""
        from mngs_core.search.ann.ivf import count_expanded

        ranks: list[int] = []
        count = min(int(scored[-1]), scanned)
        points, graph = self._points[queries], self._graph if with_graph else None
        expanded = count_expanded(count)
        found = self._ivf.search(points, self._selection, scanned, count, None, graph, expanded)
        for query, rows in zip(queries, found, strict=True):
            matches = self._keys[rows[rows >= 0]] == self._wanted[query][:, None]
            ranks.extend(np.where(matches.any(axis=1), matches.argmax(axis=1), scored[-1]))
        if not ranks:
            return np.ones(len(scored))
        return (np.array(ranks)[:, None] < scored).mean(axis=0)

    def cheapest(self, queries: np.ndarray) -> Effort:
        """Return the cheapest parameters that reach the aimed recall, or else the dearest."""
        best, least = None, np.inf
        scanned, total = MIN_SCANNED, self._selection.count
        while scanned < least:
            enough = SCORED[self._recalls(queries, scanned, SCORED) >= AIMED_RECALL]
            if len(enough) and (cost := scanned + SCANS_PER_SCORE * enough[0]) < least:
                best, least = Effort(scanned=scanned, scored=int(enough[0])), cost
            if scanned >= total or len(self._selection.list_sizes) == 1:
                break
            scanned = scanned * 4 // 3
        return best or Effort(scanned=scanned, scored=int(SCORED[-1]))

    def with_graph(self, queries: np.ndarray, effort: Effort) -> Effort:
        """Add the shortest scan that the graph brings to the aimed recall, if that is cheaper."""
        scanned = MIN_SCANNED // 2
        while scanned + SCANS_PER_EXPANSION * effort.scored < effort.scanned:
            trial = effort.model_copy(update={"scanned_with_graph": scanned})
            if len(self._selection.list_sizes) > 1 and self.recall(queries, trial) >= AIMED_RECALL:
                return trial
            scanned = scanned * 5 // 4
        return effort
