"""`mngs report`."""

from argparse import ArgumentParser, Namespace

from mngs_app.cli import options
from mngs_app.cli.audit import add_audit_options, run_audit
from mngs_app.output import format_bytes, show, show_json


def report(parser: ArgumentParser) -> None:
    parser.set_defaults(run=_report)
    add = parser.add_argument
    add("file", nargs="?", default="report.html", metavar="FILE", help="default: report.html")
    options.add_index(parser, version=True)
    add_audit_options(parser)


def _report(arguments: Namespace) -> None:
    from mngs_app.report import render
    from mngs_core.curation.atomic_write import check_output, replacing

    index = options.open_index(arguments)
    check_output(arguments.file, index, (".html", ".htm"))
    page = render(index, run_audit(index, arguments))
    with replacing(arguments.file, index) as file:
        size = file.write(page.encode())
    if arguments.json:
        show_json({"path": arguments.file, "bytes": size, "version": index.version})
    else:
        show(f"Wrote {arguments.file} ({format_bytes(size)})")
