"""Matrices stored as Zarr blocks, as the product operators that the solvers take."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from mngs_core.pipeline.execution.executor import Executor
from mngs_core.store.bundle import Bundle
from mngs_core.store.runs import Workspace

BLOCK_ROWS = 2048

# A block, whether it is used transposed, and the rows of the other factor that it meets.
Term = tuple[Bundle, bool, int, int]


def block_bounds(count: int) -> list[int]:
    """Equal blocks; an even number of them, where there are several, shares out better."""
    blocks = -(-count // BLOCK_ROWS)
    blocks += blocks % 2 if blocks > 1 else 0
    return [count * number // blocks for number in range(blocks + 1)]


def upper_triangle(blocks: int) -> list[tuple[int, int]]:
    """The blocks of a symmetric matrix that are stored; the cheap diagonal ones come last."""
    pairs = [(row, column) for row in range(blocks) for column in range(row, blocks)]
    return sorted(pairs, key=lambda pair: pair[0] == pair[1])


class BlockMatrix:
    """A product is one task for each strip of the result, which reads a block at a time."""

    def __init__(
        self,
        executor: Executor,
        workspace: Workspace,
        shape: tuple[int, int],
        strips: list[list[Term]],
    ) -> None:
        self.shape = shape
        self._executor, self._workspace, self._strips = executor, workspace, strips

    def __matmul__(self, other: np.ndarray) -> np.ndarray:
        return np.vstack(self._products(self._strips, other))

    def _products(self, strips: list[list[Term]], other: np.ndarray) -> list[np.ndarray]:
        workspace, other = self._workspace, np.asarray(other, np.float32)
        if not self._executor.is_distributed():
            return [_multiply(workspace, terms, other) for terms in strips]
        # Workers fetch the factor from storage, so that the scheduler carries no copy of it.
        factor = workspace.scratch({"values": other})
        jobs = [(workspace, terms, factor) for terms in strips]
        results = self._executor.map("factorize", _multiply, jobs, unit=None)
        workspace.storage.delete(factor.object_keys())
        return results


class SymmetricMatrix(BlockMatrix):
    """(N, N), from the blocks of `upper_triangle`."""

    def __init__(
        self, executor: Executor, workspace: Workspace, blocks: Sequence[Bundle], count: int
    ):
        spans = list(pairwise(block_bounds(count)))
        stored = dict(zip(upper_triangle(len(spans)), blocks, strict=True))
        strips = [
            [(stored[min(i, j), max(i, j)], j < i, *span) for j, span in enumerate(spans)]
            for i in range(len(spans))
        ]
        super().__init__(executor, workspace, (count, count), strips)


class RowBlocks(BlockMatrix):
    """(N, width), from blocks of whole rows."""

    def __init__(
        self,
        executor: Executor,
        workspace: Workspace,
        blocks: Sequence[Bundle],
        shape: tuple[int, int],
    ) -> None:
        super().__init__(
            executor, workspace, shape, [[(one, False, 0, shape[1])] for one in blocks]
        )
        spans = pairwise(block_bounds(shape[0]))
        terms = [[(one, True, *span)] for one, span in zip(blocks, spans, strict=True)]
        self.T = _Summed(executor, workspace, shape[::-1], terms)


class _Summed(BlockMatrix):
    def __matmul__(self, other: np.ndarray) -> np.ndarray:
        return np.sum(self._products(self._strips, other), axis=0)


def _multiply(workspace: Workspace, terms: list[Term], other: np.ndarray | Bundle) -> np.ndarray:
    storage = workspace.storage
    factor = other.array(storage, "values") if isinstance(other, Bundle) else other

    def product(block: Bundle, transposed: bool, start: int, stop: int) -> np.ndarray:
        values = block.array(storage, "values")
        return (values.T if transposed else values) @ factor[start:stop]

    total = product(*terms[0])
    for term in terms[1:]:
        total += product(*term)
    return total
