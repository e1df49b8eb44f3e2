"""Index a collection of images, search it by example and see its groups."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mngs_core.curation.cleaning import clean as clean
    from mngs_core.curation.cleaning import undo_clean as undo_clean
    from mngs_core.curation.duplicates import find_duplicates as find_duplicates
    from mngs_core.curation.duplicates import write_keep_list as write_keep_list
    from mngs_core.curation.export import export as export
    from mngs_core.curation.marks import export_marks as export_marks
    from mngs_core.curation.marks import import_marks as import_marks
    from mngs_core.curation.marks import list_marks as list_marks
    from mngs_core.curation.marks import mark as mark
    from mngs_core.curation.marks import undo_marks as undo_marks
    from mngs_core.curation.outliers import find_outliers as find_outliers
    from mngs_core.curation.outliers import find_wrong_labels as find_wrong_labels
    from mngs_core.errors import MngsError as MngsError
    from mngs_core.evaluation.retrieval import evaluate as evaluate
    from mngs_core.index import Index as Index
    from mngs_core.models.lrntf.estimator import LRNTF as LRNTF
    from mngs_core.models.mngs.estimator import MNGS as MNGS
    from mngs_core.pipeline.build import build_index as build_index
    from mngs_core.store.history import diff as diff
    from mngs_core.store.history import left_out as left_out
    from mngs_core.store.history import rollback as rollback
    from mngs_core.store.history import versions as versions
    from mngs_core.store.integrity import verify as verify
    from mngs_core.store.prune import prune as prune

__version__ = "0.1.0"

# Each name loads on first use: a search should not wait for scikit-learn or Dask.
_HOMES = {
    "Index": "index",
    "LRNTF": "models.lrntf.estimator",
    "MNGS": "models.mngs.estimator",
    "MngsError": "errors",
    "build_index": "pipeline.build",
    "clean": "curation.cleaning",
    "diff": "store.history",
    "evaluate": "evaluation.retrieval",
    "export": "curation.export",
    "export_marks": "curation.marks",
    "find_duplicates": "curation.duplicates",
    "find_outliers": "curation.outliers",
    "find_wrong_labels": "curation.outliers",
    "import_marks": "curation.marks",
    "left_out": "store.history",
    "list_marks": "curation.marks",
    "mark": "curation.marks",
    "prune": "store.prune",
    "rollback": "store.history",
    "undo_clean": "curation.cleaning",
    "undo_marks": "curation.marks",
    "verify": "store.integrity",
    "versions": "store.history",
    "write_keep_list": "curation.duplicates",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
