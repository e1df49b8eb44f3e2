"""FAISS as an expert would set it up for an index's features: the baseline of `benchmarks.search`.

Every setup reduces the vectors by PCA, takes candidates from an index of the reduced ones, and
refines them on the whole vectors in float16. What is built is kept in a folder for the next run.
"""

import bisect
import itertools
import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import faiss
import numpy as np

from mngs_core import Index

K = 10
WIDTHS = (64, 128, 256)
KINDS = ("SQ8", "PQ", "PQ+SQ8", "HNSW")
# Lists to probe, or HNSW's efSearch: steps of about 12%.
EFFORTS = sorted({round(1.125**power) for power in range(60)})
# Candidates that are refined, as multiples of K.
REFINED = (1.5, 2, 2.5, 3, 4, 5, 6.5, 8, 10, 13, 16, 20, 26, 32, 45, 64)
# Fast-scan's candidates for each one that SQ8 passes on.
PRESELECTED = (2, 4, 8)
HNSW_LINKS = 32
# From this many lists, finding the nearest ones through a graph is tried too.
GRAPH_OF_LISTS_FROM = 2048
PCA_SAMPLE, OPQ_SAMPLE, TIMED_QUERIES = 16_384, 8192, 200


@dataclass(frozen=True)
class Setting:
    """One way to build and search, with the recall and the CPU seconds a query that it gave."""

    width: int
    kind: str
    graph_of_lists: bool = False
    preselected: int = 0
    effort: int = 1
    refined: float = 1
    recall: float = 0
    alone_s: float = math.inf
    in_batch_s: float = math.inf


class TunedFaiss:
    """Its vectors are the views over their bandwidths and by their weights, under plain L2."""

    def __init__(self, index: Index, cache: Path) -> None:
        self._index, self.cache, fusion = index, cache, index.ranker.fusion
        self._scale = np.repeat(np.sqrt(fusion.weights), fusion.widths)
        self._used = np.flatnonzero(self._scale)
        self._loaded: dict[str, Any] = {}
        self.whole = self.cached("whole", self._build_whole)
        self._count = self.whole.ntotal
        self._lists = 2 ** round(math.log2(3 * math.sqrt(self._count)))

    def vectors(self, features: np.ndarray) -> np.ndarray:
        offsets = self._index.ranker.fusion.offsets(features)
        offsets *= self._scale
        return offsets.take(self._used, axis=1)

    def exact(self, queries: np.ndarray) -> np.ndarray:
        heap = faiss.ResultHeap(len(queries), K)
        for start, block in self._blocks():
            distances, rows = faiss.knn(queries, block, K)
            heap.add_result(distances, rows + start)
        heap.finalize()
        return heap.I

    def describe(self, setting: Setting) -> str:
        """Return the setting in the words of FAISS's index factory."""
        width, lists = setting.width, f"IVF{self._lists}{'_HNSW32' * setting.graph_of_lists}"
        fast_scan = f"OPQ{width // 2},{lists},PQ{width // 2}x4fs"
        middle = {
            "SQ8": f"{lists},SQ8",
            "PQ": fast_scan,
            "PQ+SQ8": f"{fast_scan},Refine(SQ8) x{setting.preselected}",
            "HNSW": f"HNSW{HNSW_LINKS},SQ8",
        }[setting.kind]
        effort = f"{'efSearch' if setting.kind == 'HNSW' else 'nprobe'} {setting.effort}"
        return f"PCA{width},{middle}, {effort}, {round(K * setting.refined)} refined"

    def assemble(self, setting: Setting) -> faiss.IndexRefine:
        """Return the whole index. It shares its parts, so only the latest one may be used."""
        width, kind = setting.width, setting.kind
        axes = self._axes[:width]
        if kind == "HNSW":
            inner = self.cached(f"hnsw-{width}", self._build_hnsw, width)
            inner.hnsw.efSearch = setting.effort
        else:
            fast_scan = kind != "SQ8"
            inner = self.cached(f"ivf-{kind[:2]}-{width}", self._build_ivf, width, fast_scan)
            axes = (
                self.cached(f"axes-opq-{width}", np.matmul, self._rotation(width), axes)
                if fast_scan
                else axes
            )
            coarse = self._coarse(width, fast_scan, setting.graph_of_lists)
            if setting.graph_of_lists:
                coarse.hnsw.efSearch = max(2 * setting.effort, 32)
            inner.own_fields, inner.quantizer, inner.nprobe = False, coarse, setting.effort
        if setting.preselected:
            inner = faiss.IndexRefine(inner, self.cached(f"sq8-{width}", self._build_sq8, width))
            inner.k_factor = setting.preselected
        transform = faiss.LinearTransform(len(self._used), width)
        faiss.copy_array_to_vector(axes.ravel(), transform.A)
        transform.is_trained = True
        whole = faiss.IndexRefine(faiss.IndexPreTransform(transform, inner), self.whole)
        whole.k_factor = setting.refined
        return whole

    def setups(self, widths: Sequence[int], kinds: Sequence[str]) -> Iterator[Setting]:
        for width, kind in itertools.product(widths, kinds):
            graphs = range(1 + (kind != "HNSW" and self._lists >= GRAPH_OF_LISTS_FROM))
            for graph, more in itertools.product(graphs, PRESELECTED if "+" in kind else [0]):
                yield Setting(width, kind, bool(graph), more)

    def tune(
        self, setup: Setting, queries: np.ndarray, wanted: np.ndarray, recall: float
    ) -> list[Setting]:
        """Return the least effort that reaches `recall` at each depth of refinement, timed."""
        outer = self.assemble(setup)
        transform = faiss.downcast_index(outer.base_index).chain.at(0)
        reduced = transform.apply(queries)

        def reached(effort: int, refined: float) -> float:
            whole = self.assemble(replace(setup, effort=effort))
            inner = faiss.downcast_index(whole.base_index).index
            rows = inner.search(reduced, round(K * refined))[1]
            return float((rows[:, None] == wanted[:, :, None]).any(axis=2).mean())

        found: list[Setting] = []
        efforts = [one for one in EFFORTS if one <= self._lists // 4]
        for refined in REFINED:
            if reached(efforts[-1], refined) < recall:
                continue
            least = bisect.bisect_left(efforts[:-1], recall, key=lambda e: reached(e, refined))
            efforts = efforts[: least + 1]
            setting = replace(setup, effort=efforts[-1], refined=refined)
            found.append(self._timed(setting, queries, reached(efforts[-1], refined)))
            if found[-1].alone_s > 1.15 * min(one.alone_s for one in found):
                break
        return found

    def _timed(self, setting: Setting, queries: np.ndarray, recall: float) -> Setting:
        whole, threads = self.assemble(setting), faiss.omp_get_max_threads()
        faiss.omp_set_num_threads(1)
        started = time.thread_time()
        whole.search(queries[-TIMED_QUERIES:], K)
        middle = time.thread_time()
        for query in queries[:TIMED_QUERIES, None]:
            whole.search(query, K)
        alone, in_batch = np.array([time.thread_time() - middle, middle - started]) / TIMED_QUERIES
        faiss.omp_set_num_threads(threads)
        return replace(setting, recall=recall, alone_s=alone, in_batch_s=in_batch)

    def cached(self, name: str, build: Callable[..., Any], *arguments: Any) -> Any:
        """Return a FAISS index or an array from the cache, where it is put if it is missing."""
        if name not in self._loaded:
            self._loaded[name] = self._read_or_build(name, build, *arguments)
        return self._loaded[name]

    def _read_or_build(self, name: str, build: Callable[..., Any], *arguments: Any) -> Any:
        self.cache.mkdir(parents=True, exist_ok=True)
        array, index = (self.cache / f"{name}.{suffix}" for suffix in ("npy", "faiss"))
        if array.exists():
            return np.load(array, mmap_mode="r")
        if index.exists():
            return faiss.read_index(str(index))
        built, draft = build(*arguments), self.cache / "draft.npy"
        if isinstance(built, np.ndarray):
            np.save(draft, built)
        else:
            faiss.write_index(built, str(draft))
        draft.rename(array if isinstance(built, np.ndarray) else index)
        return built

    def _build_whole(self) -> faiss.Index:
        collection = self._index.collection
        rows = np.flatnonzero(collection.live)
        whole = faiss.IndexScalarQuantizer(len(self._used), faiss.ScalarQuantizer.QT_fp16)
        whole.codes.resize(len(rows) * whole.code_size)
        whole.codes.clear()  # keeps the room, so that growing does not double the memory
        for _, features in collection.feature_blocks(rows):
            whole.add(self.vectors(features))
        return whole

    def _blocks(self, size: int = 4096) -> Iterator[tuple[int, np.ndarray]]:
        for start in range(0, self._count, size):
            yield start, self.whole.reconstruct_n(start, min(size, self._count - start))

    def _sample(self, size: int) -> np.ndarray:
        return np.sort(np.random.default_rng(0).permutation(self._count)[:size])

    @property
    def _axes(self) -> np.ndarray:
        return self.cached("axes", self._fit_axes)

    def _fit_axes(self) -> np.ndarray:
        sample = self.whole.reconstruct_batch(self._sample(PCA_SAMPLE))
        sample -= sample.mean(axis=0)
        return np.ascontiguousarray(np.linalg.eigh(sample.T @ sample)[1].T[::-1][: max(WIDTHS)])

    def _reduce(self) -> np.ndarray:
        return np.vstack([block @ self._axes.T for _, block in self._blocks()])

    def _reduced(self, width: int, rotated: bool = False) -> np.ndarray:
        points = self.cached("reduced", self._reduce)[:, :width]
        return points @ self._rotation(width).T if rotated else np.ascontiguousarray(points)

    def _rotation(self, width: int) -> np.ndarray:
        return self.cached(f"opq-{width}", self._fit_rotation, width)

    def _fit_rotation(self, width: int) -> np.ndarray:
        opq, codebook = (
            faiss.OPQMatrix(width, width // 2),
            faiss.ProductQuantizer(width, width // 2, 4),
        )
        opq.pq, opq.niter = codebook, 10
        opq.train(self._reduced(width)[self._sample(OPQ_SAMPLE)])
        return faiss.vector_to_array(opq.A).reshape(width, width)

    def _fit_centres(self, width: int) -> np.ndarray:
        means = faiss.Kmeans(width, self._lists, niter=8, min_points_per_centroid=1)
        means.train(self._reduced(width)[self._sample(40 * self._lists)])
        return means.centroids

    def _coarse(self, width: int, rotated: bool, graph: bool) -> faiss.Index:
        name = f"coarse-{width}{'-opq' * rotated}{'-hnsw' * graph}"
        return self.cached(name, self._build_coarse, width, rotated, graph)

    def _build_coarse(self, width: int, rotated: bool, graph: bool) -> faiss.Index:
        centres = self.cached(f"centres-{width}", self._fit_centres, width)
        coarse = faiss.index_factory(width, "HNSW32" if graph else "Flat")
        coarse.add(centres @ self._rotation(width).T if rotated else centres)
        return coarse

    def _assign(self, width: int) -> np.ndarray:
        return self._coarse(width, False, False).assign(self._reduced(width), 1).ravel()

    def _build_ivf(self, width: int, fast_scan: bool) -> faiss.Index:
        points, coarse = self._reduced(width, fast_scan), self._coarse(width, fast_scan, False)
        if fast_scan:
            ivf = faiss.IndexIVFPQ(coarse, width, self._lists, width // 2, 4)
        else:
            ivf = faiss.IndexIVFScalarQuantizer(
                coarse, width, self._lists, faiss.ScalarQuantizer.QT_8bit
            )
        # Without residuals, a query's tables are computed once and not for each list.
        ivf.by_residual = False
        ivf.train(points[self._sample(PCA_SAMPLE)])
        lists = np.array(self.cached(f"lists-{width}", self._assign, width))
        ivf.add_core(len(points), faiss.swig_ptr(points), None, faiss.swig_ptr(lists))
        if not fast_scan:
            return ivf
        packed = faiss.IndexIVFPQFastScan(ivf)
        packed.orig_invlists = None
        return packed

    def _build_sq8(self, width: int) -> faiss.Index:
        return _filled(faiss.index_factory(width, "SQ8"), self._reduced(width, rotated=True))

    def _build_hnsw(self, width: int) -> faiss.Index:
        return _filled(faiss.index_factory(width, f"HNSW{HNSW_LINKS},SQ8"), self._reduced(width))


def _filled(index: faiss.Index, points: np.ndarray) -> faiss.Index:
    index.train(points)
    index.add(points)
    return index
