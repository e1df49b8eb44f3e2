"""`mngs outliers`."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict

from mngs_app.cli import options
from mngs_app.output import show, show_json, show_table


def outliers(parser: ArgumentParser) -> None:
    parser.set_defaults(run=_outliers)
    options.add_index(parser, version=True)
    parser.add_argument("-k", type=options.positive, default=20, help="how many at most (20)")
    add_labels(parser, "list likely wrong labels instead")


def add_labels(parser: ArgumentParser, purpose: str) -> None:
    text = f"{purpose}, taking labels from a metadata column or, by default, from the folders"
    parser.add_argument("--labels", nargs="?", const="folder", metavar="COLUMN", help=text)


def _outliers(arguments: Namespace) -> None:
    from mngs_core.curation.outliers import find_outliers, find_wrong_labels

    index = options.open_index(arguments)
    if arguments.labels is None:
        rows, shown = [*map(asdict, find_outliers(index, arguments.k))], ["cluster"]
    else:
        found = find_wrong_labels(index, arguments.labels, arguments.k)
        rows, shown = [*map(asdict, found)], ["label", "suggested"]
    if arguments.json:
        for row in rows:
            show_json(row)
    elif rows:
        lines = (
            [f"{row['score']:.2f}", *map(row.get, shown), row["id"][:12], row["path"]]
            for row in rows
        )
        show_table(("score", *shown, "id", "path"), lines)
    else:
        show("No label is contradicted by its image's neighbours.")
