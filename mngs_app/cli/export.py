"""`mngs export`."""

from argparse import ArgumentParser, Namespace

from mngs_app.cli import options
from mngs_app.output import show, show_json


def export(parser: ArgumentParser) -> None:
    parser.set_defaults(run=_export)
    add = parser.add_argument
    add(
        "file",
        metavar="FILE",
        help="its ending chooses the format: .parquet, .csv, .npz, .npy, .zarr",
    )
    options.add_index(parser, version=True)
    add("--vectors", metavar="NAME", help="a view (by default the best), codes, features or none")
    add("--where", metavar="EXPR", help='only some files: "folder = trips and width > 800"')
    add("--split", metavar="SHARES", help="add each file's split: train=0.8,test=0.2")
    add("--diverse", metavar="SHARE", help="only a subset that covers the collection: 0.05 or 5%%")
    add(
        "--no-duplicates",
        dest="duplicates",
        action="store_false",
        help="do not look for edited copies",
    )
    add("--similarity", action="store_true", help="add the N x N matrix to a .zarr export")
    options.add_cluster(parser.add_mutually_exclusive_group().add_argument)


def _export(arguments: Namespace) -> None:
    from mngs_app.cli.progress import executing
    from mngs_core.curation.export import export

    index = options.open_index(arguments)
    mask = None if arguments.where is None else index.matches(arguments.where)
    names = ("vectors", "split", "diverse", "similarity", "duplicates")
    asked = {name: getattr(arguments, name) for name in names}
    with executing(arguments, index.location) as executor:
        rows = export(index, arguments.file, mask=mask, executor=executor, **asked)
    if arguments.json:
        show_json({"path": arguments.file, "rows": rows, "version": index.version})
    else:
        show(f"Wrote {rows:,} rows of version {index.version} to {arguments.file}")
