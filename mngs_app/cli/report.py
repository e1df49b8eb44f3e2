"""`mngs report`."""

from argparse import ArgumentParser, Namespace

from mngs_app.cli import options
from mngs_app.cli.outliers import add_labels
from mngs_app.output import format_bytes, show, show_json


def report(parser: ArgumentParser) -> None:
    parser.set_defaults(run=_report)
    add = parser.add_argument
    add("file", nargs="?", default="report.html", metavar="FILE", help="default: report.html")
    options.add_index(parser, version=True)
    add_labels(parser, "also show likely wrong labels")
    add("--no-duplicates", action="store_true", help="leave out the slowest section")


def _report(arguments: Namespace) -> None:
    from mngs_app.cli.progress import watching
    from mngs_app.report import render
    from mngs_core.curation.atomic_write import check_output, replacing
    from mngs_core.curation.outliers import find_wrong_labels
    from mngs_core.pipeline.duplicates import spread_duplicates
    from mngs_core.pipeline.execution.executor import Executor

    index, groups, doubts = options.open_index(arguments), None, None
    check_output(arguments.file, index, (".html", ".htm"))
    if arguments.labels is not None:
        doubts = find_wrong_labels(index, arguments.labels, 24)
    if not arguments.no_duplicates:
        with watching() as observer, Executor(observer=observer) as executor:
            groups = spread_duplicates(index, executor)
    with replacing(arguments.file, index) as file:
        size = file.write(render(index, groups, doubts).encode())
    if arguments.json:
        show_json({"path": arguments.file, "bytes": size, "version": index.version})
    else:
        show(f"Wrote {arguments.file} ({format_bytes(size)})")
