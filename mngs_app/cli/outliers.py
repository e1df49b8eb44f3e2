"""`mngs outliers`."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from mngs_app.cli import options
from mngs_app.output import say, show, show_json, show_table

if TYPE_CHECKING:
    from mngs_core.index import Index


def outliers(parser: ArgumentParser) -> None:
    parser.set_defaults(run=_outliers)
    options.add_index(parser, version=True)
    add = parser.add_argument
    add("-k", type=options.positive, default=20, help="how many at most (20)")
    add("--where", metavar="EXPR", help="list only the files that pass this filter")
    add(
        "--labels",
        nargs="?",
        const="folder",
        metavar="COLUMN",
        help="list likely wrong labels instead, from a metadata column or, by default, the folders",
    )


def _outliers(arguments: Namespace) -> None:
    listing = _list_outliers if arguments.labels is None else _list_labels
    summary = listing(options.open_index(arguments), arguments)
    (say if arguments.json else show)(summary)


def _list_outliers(index: Index, arguments: Namespace) -> str:
    from mngs_core.curation.outliers import rank_outliers

    found, flagged = rank_outliers(index, arguments.k, arguments.where)
    if arguments.json:
        for one in found:
            show_json(vars(one))
    elif found:
        lines = (
            (f"{one.score:.2f}", one.cluster, ", ".join(one.reasons), one.id[:12], one.path)
            for one in found
        )
        show_table(("score", "cluster", "why", "id", "path"), lines)
    if flagged > len(found):
        return _cut(len(found), flagged, "outliers")
    if not found:
        return "No image is left to list."
    return f"Shown are the {len(found):,} strangest images. Outliers among them: {flagged:,}."


def _list_labels(index: Index, arguments: Namespace) -> str:
    from mngs_core.curation.outliers import find_wrong_labels

    every = find_wrong_labels(index, arguments.labels, None, where=arguments.where)
    found = every[: arguments.k]
    if arguments.json:
        for one in found:
            show_json(vars(one))
    elif found:
        lines = ((f"{o.score:.2f}", o.label, o.suggested, o.id[:12], o.path) for o in found)
        show_table(("score", "label", "suggested", "id", "path"), lines)
    if len(every) > len(found):
        return _cut(len(found), len(every), "doubtful labels")
    return f"Doubtful labels in all: {len(every):,}." if every else "No label is in doubt."


def _cut(shown: int, count: int, what: str) -> str:
    return f"Shown are {shown:,} of {count:,} {what}; -k {count} lists them all."
