"""A person's decisions about images. See docs/reference/marks.md.

    mark(index, paths, keep=True) -> int                 the number of the new batch
    add_marks(index, [Decision(kind, files, value), ...]) -> int
    undo_marks(index, batch=None) -> int
    list_marks(index) -> list[Mark]
    export_marks(index, path), import_marks(index, path) -> int

`index.collection.marks` holds those in force.
"""

from mngs_core.curation.marks.listing import Batch, Mark, list_batches, list_marks
from mngs_core.curation.marks.paths import find_files
from mngs_core.curation.marks.transfer import export_marks, import_marks
from mngs_core.curation.marks.writing import Decision, add_marks, mark, undo_marks, write_undo

__all__ = [
    "Batch",
    "Decision",
    "Mark",
    "add_marks",
    "export_marks",
    "find_files",
    "import_marks",
    "list_batches",
    "list_marks",
    "mark",
    "undo_marks",
    "write_undo",
]
