"""Moving dropped files into a quarantine, and back. See docs/reference/cleaning.md.

    clean(index, apply=False, to=None, drop="redundant", ...) -> Cleaned
    undo_clean(index, to=None) -> Cleaned

Nothing is deleted or overwritten. The journal is durable before the first move, and what has been
moved is read from the disk itself, so a run may be killed at any moment.
"""

from mngs_core.curation.cleaning.apply import clean
from mngs_core.curation.cleaning.results import Cleaned, Left, Moved
from mngs_core.curation.cleaning.undo import undo_clean

__all__ = ["Cleaned", "Left", "Moved", "clean", "undo_clean"]
