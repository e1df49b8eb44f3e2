"""Copies of the same image: which file to keep, and which to drop. See docs/reference/cleaning.md.

    find_duplicates(index, similar=False, against=None, drop="redundant", ...) -> list[Group]
    collapse(index, hits) -> list[Hit]
    write_keep_list(index, groups, path) -> int

Stored thumbnails decide what is listed, so the sources may be offline. A copy is dropped only
after both files were read again.
"""

from mngs_core.curation.duplicates.collapse import collapse
from mngs_core.curation.duplicates.find import find_duplicates
from mngs_core.curation.duplicates.groups import Copy, Group
from mngs_core.curation.duplicates.keep_list import write_keep_list
from mngs_core.curation.duplicates.kinds import COMPANION, IDENTICAL, SIMILAR, VARIANT

__all__ = [
    "COMPANION",
    "IDENTICAL",
    "SIMILAR",
    "VARIANT",
    "Copy",
    "Group",
    "collapse",
    "find_duplicates",
    "write_keep_list",
]
