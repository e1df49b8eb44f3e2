"""Hand an index over to other tools: as a table, as NumPy arrays or as a Zarr group."""

import os
from collections.abc import Mapping

import numpy as np

from mngs_core.curation.atomic_write import check_ending, check_output, replacing
from mngs_core.curation.audit import find_issues
from mngs_core.curation.export import writers
from mngs_core.curation.export.arrays import best_vectors, read_vectors
from mngs_core.curation.export.diverse import diverse_files, parse_share
from mngs_core.curation.export.table import table_blocks
from mngs_core.curation.tables import TABLES
from mngs_core.errors import UsageError
from mngs_core.executor import SerialExecutor
from mngs_core.search.searcher import Searcher
from mngs_core.store.storage.base import Location

ENDINGS = (*TABLES, ".npz", ".npy", ".zarr")


def export(
    index: Searcher,
    path: Location,
    *,
    vectors: str | None = None,
    mask: np.ndarray | None = None,
    split: str | Mapping[str, float] | None = None,
    diverse: str | float | None = None,
    similarity: bool = False,
    duplicates: bool = True,
    executor: SerialExecutor | None = None,
) -> int:
    """Write a row for each of `index.paths()`, or for those that `mask` flags, and count them.

    The name's ending chooses the format. `vectors` is the name of one view, ``codes`` (the
    model's), ``features`` (all views side by side) or ``none``. The default is the best learned
    view, else the codes; for CSV it is none. `split`, such as ``{"train": 0.8, "test": 0.2}``, adds
    each file's split. `diverse` is the share of the files to keep, chosen to cover them all.
    `similarity` adds the matrix S to a Zarr group. Without `duplicates`, a table's issues and the
    diverse subset know only identical copies, which saves the search for edited ones.
    """
    from mngs_core.curation.export.splits import parse_split, split_files

    ending, executor = check_ending(path, ENDINGS), executor or SerialExecutor()
    shares = None if split is None else parse_split(split)
    share = None if diverse is None else parse_share(diverse)
    mask = np.ones(len(index), bool) if mask is None else np.asarray(mask)
    if mask.dtype != bool or mask.shape != (len(index),):
        raise UsageError(f"a mask holds one boolean for each of the {len(index)} files")
    vectors = _checked_vectors(index, ending, vectors, bool(shares), similarity)
    if ending == ".zarr":
        from mngs_core.curation.export.zarr_group import check_zarr, write_zarr

        check_zarr(path, index, round(mask.sum() * (share or 1)), similarity)
    else:
        check_output(path, index)

    if share or ending in TABLES:
        findings = find_issues(index, duplicates=duplicates, executor=executor)
        mask = diverse_files(index, findings, mask, share) if share else mask
    splits = split_files(index, shares, mask, executor) if shares else None
    rows = index.collection.rows_of_files[mask]
    if ending == ".zarr":
        columns = _array_columns(index, mask, splits) | {
            "codes": read_vectors(index, "codes", rows)
        }
        write_zarr(path, index, rows, columns, similarity, executor)
        return len(rows)
    with replacing(path, index) as file:
        if ending == ".npy":
            writers.write_npy(file, index, vectors, rows)
        elif ending == ".npz":
            writers.write_npz(file, index, vectors, rows, _array_columns(index, mask, splits))
        else:
            write = writers.write_csv if ending == ".csv" else writers.write_parquet
            write(file, table_blocks(index, findings, mask, vectors, splits))
    return len(rows)


def _checked_vectors(
    index: Searcher, ending: str, vectors: str | None, split: bool, similarity: bool
) -> str:
    """Return the vectors to write, and refuse what the format cannot hold."""
    if similarity and ending != ".zarr":
        raise UsageError("only a .zarr export holds the similarity matrix")
    if vectors and ending == ".zarr":
        raise UsageError("a .zarr export holds the codes and every view: name no vectors")
    if ending == ".npy" and (split or vectors == "none"):
        raise UsageError("a .npy file holds only vectors: for anything else, write .npz")
    vectors = vectors or ("none" if ending == ".csv" else best_vectors(index))
    if vectors != "none":
        read_vectors(index, vectors, np.empty(0, int))
    return vectors


def _array_columns(
    index: Searcher, mask: np.ndarray, splits: np.ndarray | None
) -> dict[str, np.ndarray]:
    collection = index.collection
    rows = collection.rows_of_files[mask]
    columns = {
        "path": np.array([*map(os.fsdecode, collection.addresses.filter(mask).to_pylist())], str),
        "id": np.array([*map(collection.id_of, rows)], "U32"),
        "cluster": collection.clusters[rows].astype(np.int32),
    }
    return columns if splits is None else columns | {"split": splits[mask]}
