"""`mngs duplicates`."""

import os
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from mngs_app.cli import options
from mngs_app.output import say, show, show_json

if TYPE_CHECKING:
    from mngs_core.curation.duplicates import Group


def duplicates(parser: ArgumentParser) -> None:
    parser.set_defaults(run=_duplicates)
    options.add_index(parser, version=True)
    add = parser.add_argument
    add("--against", metavar="OTHER", help="list what the index holds of another index or source")
    add("--similar", action="store_true", help="also list other shots of a scene, such as bursts")
    add("--companions", action="store_true", help="also list JPEGs as copies of their RAW files")
    add("--keep-list", metavar="FILE", help="write the files that stay: .csv or .parquet")
    add_rules(parser)


def add_rules(parser: ArgumentParser) -> None:
    """Add the options that `duplicates` and `clean` share."""
    add = parser.add_argument
    add(
        "--drop",
        choices=("redundant", "variants"),
        default="redundant",
        help="redundant (default): copies that hold nothing of their own; variants: edits too",
    )
    folders: dict[str, Any] = {"action": "append", "default": [], "metavar": "FOLDER"}
    add("--prefer", **folders, help="keep this folder's file of a group; repeat, best first")
    add("--avoid", **folders, help="keep this folder's file only after all others, as for a backup")
    add(
        "--folder-labels",
        action=BooleanOptionalAction,
        help="whether folders' names are labels, which no drop may lose (default: detect it)",
    )
    add("--where", metavar="EXPR", help="look only at the files that pass this filter")
    options.add_cluster(parser.add_mutually_exclusive_group().add_argument)


def rules_of(arguments: Namespace) -> dict[str, Any]:
    """Return the options of `add_rules` as arguments of `find_duplicates`."""
    names = "drop", "prefer", "avoid", "folder_labels", "where"
    return {name: getattr(arguments, name) for name in names}


def _duplicates(arguments: Namespace) -> None:
    from mngs_app.cli.progress import executing
    from mngs_core.curation.atomic_write import check_output
    from mngs_core.curation.duplicates import find_duplicates, write_keep_list
    from mngs_core.curation.tables import TABLES
    from mngs_core.pipeline.duplicates import opened_or_indexed

    index, other = options.open_index(arguments), None
    if arguments.keep_list is not None:
        check_output(arguments.keep_list, index, TABLES)
    with ExitStack() as stack:
        with executing(arguments, index.location) as executor:
            if arguments.against is not None:
                other = stack.enter_context(opened_or_indexed(_other_location(arguments), executor))
                executor.check(other.location)
            kinds = {"similar": arguments.similar, "companions": arguments.companions}
            groups = find_duplicates(
                index, against=other, executor=executor, **kinds, **rules_of(arguments)
            )
        # Before the groups are printed: a reader such as `head` may stop that at any line.
        if arguments.keep_list is not None:
            count = write_keep_list(index, groups, arguments.keep_list, against=other)
            say(f"Wrote the {count:,} files to keep to {arguments.keep_list}")
    for group in groups:
        if arguments.json:
            show_json({**vars(group), "copies": [vars(copy) for copy in group.copies]})
        else:
            show(f"{'in the index' if other else 'keep':<21} {group.keep}")
            for copy in group.copies:
                action = "drop" if copy.drop else "stay"
                show(f"  {action} {copy.kind:<9} {copy.score:.2f} {copy.path}  ({copy.why})")
    (say if arguments.json else show)(_summary(groups, len(other or index), other is not None))


def _other_location(arguments: Namespace) -> str:
    name = arguments.against
    known = name and not os.path.lexists(name) and options.find_dataset(name, arguments.catalog)
    return known.index if known else name


def _summary(groups: Sequence[Group], files: int, across: bool) -> str:
    kinds = Counter(copy.kind for group in groups for copy in group.copies)
    detail = ", ".join(f"{count:,} {kind}" for kind, count in kinds.most_common())
    count, detail = kinds.total(), detail and f" ({detail})"
    dropped = sum(copy.drop for group in groups for copy in group.copies)
    verdict = f"Of those, {dropped:,} can be dropped"
    if across:
        return f"{count:,} of the {files:,} other files match the index{detail}. {verdict}."
    if not groups:
        return f"No copies among {files:,} {'file' if files == 1 else 'files'}."
    return f"{count:,} of {files:,} files are copies{detail}. {verdict}. Nothing was deleted."
