"""Copies of the same image, and which one to keep. See docs/reference/duplicates.md.

    find_duplicates(index, similar=False, companions=False, against=None) -> list[Group]
    collapse(index, hits) -> list[Hit]
    write_keep_list(index, groups, path) -> int

Stored thumbnails decide, so the sources may be offline; they are read only for a closer look at
pages and at suspected enlargements. Nothing is ever deleted.
`mngs_core.pipeline.duplicates` spreads the same work over workers.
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
