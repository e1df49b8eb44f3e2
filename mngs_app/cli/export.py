"""`mngs export`."""

from argparse import ArgumentParser, Namespace

from mngs_app.cli import options
from mngs_app.output import show, show_json


def export(parser: ArgumentParser) -> None:
    parser.set_defaults(run=_export)
    add = parser.add_argument
    add("file", metavar="FILE", help="its ending chooses the format: .parquet, .csv, .npz or .npy")
    options.add_index(parser, version=True)
    add("--vectors", metavar="NAME", help="a view (by default the best), codes, features or none")
    add("--where", metavar="EXPR", help='only some files: "folder = trips and width > 800"')


def _export(arguments: Namespace) -> None:
    from mngs_core.curation.export import export

    index = options.open_index(arguments)
    mask = None if arguments.where is None else index.matches(arguments.where)
    rows = export(index, arguments.file, vectors=arguments.vectors, mask=mask)
    if arguments.json:
        show_json({"path": arguments.file, "rows": rows, "version": index.version})
    else:
        show(f"Wrote {rows:,} rows of version {index.version} to {arguments.file}")
