"""`mngs mark` and `mngs marks`."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING, Any

from mngs_app.cli import options
from mngs_app.output import show, show_json, show_table
from mngs_core.errors import UsageError

if TYPE_CHECKING:
    from mngs_core.index import Index

_MARKS = "keep", "drop", "distinct", "label", "tag", "untag", "dismiss", "reviewed", "clear"


def mark(parser: ArgumentParser) -> None:
    parser.set_defaults(run=_mark)
    add = parser.add_argument
    add("paths", nargs="*", metavar="PATH", help="indexed files, folders of them, or ids")
    options.add_index(parser, version=True)
    add("--where", metavar="EXPR", help="in place of paths: the files that pass this filter")
    verdict = parser.add_mutually_exclusive_group().add_argument
    verdict("--keep", action="store_true", help="never drop these files")
    verdict("--drop", action="store_true", help="drop these files, even if they have no copy")
    add("--distinct", action="store_true", help="none of these images is a copy of another")
    add("--label", metavar="L", help="their label, in place of the metadata's or the folder's")
    several: dict[str, Any] = {"action": "append", "default": []}
    add("--tag", metavar="T", **several, help="add a tag")
    add("--untag", metavar="T", **several, help="remove a tag")
    add("--dismiss", metavar="ISSUE", **several, help="this finding is false for these images")
    add("--reviewed", action="store_true", help="this group of copies needs no further review")
    add("--clear", action="store_true", help="remove all their marks")


def _mark(arguments: Namespace) -> None:
    from mngs_core.curation import marks

    if bool(arguments.paths) == bool(arguments.where):
        raise UsageError("name the files to mark, or give --where, but not both")
    index, paths = options.open_index(arguments), arguments.paths
    if arguments.where:
        passing = index.matches(arguments.where).nonzero()[0].tolist()
        if not (paths := [index.collection.path_of(file) for file in passing]):
            raise UsageError("no file passes the filter, so nothing was marked")
    number = marks.mark(index, paths, **{name: getattr(arguments, name) for name in _MARKS})
    [counts] = (one.counts for one in marks.list_batches(index) if one.batch == number)
    if arguments.json:
        show_json({"batch": number, "counts": counts})
    else:
        show(f"Marked {_counted(counts)}. `mngs marks --undo {number}` takes it back.")


def marks(parser: ArgumentParser) -> None:
    parser.set_defaults(run=_marks)
    options.add_index(parser, version=True)
    add = parser.add_mutually_exclusive_group().add_argument
    add("--export", metavar="FILE", help="write them to a .csv, .json, .jsonl or .parquet file")
    add(
        "--import", metavar="FILE", dest="source", help="add those of an export, or path,label rows"
    )
    add("--history", action="store_true", help="list the batches in which they were made")
    add(
        "--undo",
        nargs="?",
        const=0,
        type=options.positive,
        metavar="BATCH",
        help="take a batch back (default: the newest)",
    )


def _marks(arguments: Namespace) -> None:
    from mngs_core.curation import marks

    index = options.open_index(arguments)
    if arguments.export is not None:
        count = marks.export_marks(index, arguments.export)
        result, text = {"exported": count}, f"Wrote {count:,} marks to {arguments.export}"
    elif arguments.source is not None:
        count = marks.import_marks(index, arguments.source)
        result, text = {"imported": count}, f"Added {count:,} marks from {arguments.source}"
    elif arguments.undo is not None:
        batch = marks.undo_marks(index, arguments.undo or None)
        result, text = {"undone": batch}, f"Undid batch {batch}."
    else:
        (_show_history if arguments.history else _show_marks)(index, arguments.json)
        return
    show_json(result) if arguments.json else show(text)


def _show_marks(index: Index, as_json: bool) -> None:
    from mngs_core.curation.marks import list_marks

    found = list_marks(index)
    if as_json:
        for one in found:
            show_json(vars(one))
    elif found:
        show_table(("mark", "value", "path"), ((m.kind, m.value or "", m.path) for m in found))
    else:
        show("No image is marked.")


def _show_history(index: Index, as_json: bool) -> None:
    from mngs_core.curation.marks import list_batches

    rows = []
    for one in list_batches(index):
        time = one.time.isoformat(timespec="seconds")
        what = f"undo of batch {one.undoes}" if one.undoes else _counted(one.counts)
        rows.append((one.batch, time, what + " (undone)" * one.undone))
        if as_json:
            show_json(vars(one) | {"time": time})
    if not as_json:
        show_table(("batch", "time", "marks"), rows)


def _counted(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {kind}" for kind, count in counts.items())
