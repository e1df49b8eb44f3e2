"""`mngs clean`."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from typing import TYPE_CHECKING

from mngs_app.cli import options
from mngs_app.cli.duplicates import add_rules, rules_of
from mngs_app.output import format_bytes, say, show, show_json
from mngs_core.errors import UsageError

if TYPE_CHECKING:
    from mngs_core.curation.cleaning import Cleaned
    from mngs_core.index import Index


def clean(parser: ArgumentParser) -> None:
    parser.set_defaults(run=_clean)
    options.add_index(parser, version=True)
    action = parser.add_mutually_exclusive_group().add_argument
    action("--apply", action="store_true", help="move the files; without it, only show the plan")
    action("--undo", action="store_true", help="put back the files of every earlier clean")
    parser.add_argument(
        "--to", metavar="DIR", help="where the quarantine goes (default: SOURCE/.mngs-quarantine)"
    )
    add_rules(parser)


def _clean(arguments: Namespace) -> int:
    from mngs_core.curation.cleaning import undo_clean

    if arguments.undo and arguments.where:
        raise UsageError("--undo puts everything back, and takes no --where")
    index = options.open_index(arguments)
    result = undo_clean(index, to=arguments.to) if arguments.undo else _run(index, arguments)
    if arguments.json:
        show_json(asdict(result))
    else:
        for one in result.moved:
            kept = f"; kept: {one.kept}" if one.kept else ""
            show(f"back  {one.to}" if arguments.undo else f"move  {one.path}  ({one.why}{kept})")
        for other in result.left:
            show(f"leave {other.path}  ({other.reason})")
    (say if arguments.json else show)(_summary(result, arguments.undo))
    return int(any(one.failed for one in result.left))


def _run(index: Index, arguments: Namespace) -> Cleaned:
    from mngs_app.cli.progress import executing
    from mngs_core.curation.cleaning import clean

    with executing(arguments, index.location) as executor:
        rules = rules_of(arguments)
        return clean(index, apply=arguments.apply, to=arguments.to, executor=executor, **rules)


def _summary(result: Cleaned, undo: bool) -> str:
    count, size = len(result.moved), format_bytes(result.bytes)
    files, places = f"{count:,} {'file' if count == 1 else 'files'}", ", ".join(result.quarantines)
    left = f" Left {len(result.left):,}." if result.left else ""
    if not count:
        return f"Nothing {'to put back' if undo else 'to move'}.{left}"
    if undo:
        return f"Put back {files}.{left} Run `mngs index` to update the index."
    if not result.applied:
        return f"Would move {files}, which frees {size}.{left} Add --apply to do it."
    return (
        f"Moved {files} to {places}.{left} Deleting that frees {size}; until then "
        "`mngs clean --undo` puts them back. Run `mngs index` to update the index."
    )
