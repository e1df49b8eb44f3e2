"""`mngs fetch`."""

from argparse import ArgumentParser, Namespace

from mngs_app.output import show
from mngs_core.settings import AUTO, Settings


def fetch(parser: ArgumentParser) -> None:
    parser.set_defaults(run=_fetch)
    parser.add_argument(
        "--views", default=AUTO, metavar="NAME,...", help="as for mngs index; auto by default"
    )


def _fetch(arguments: Namespace) -> None:
    from mngs_core.encoding.features import fetch_models

    for spec in fetch_models(Settings().changed({"views": arguments.views}).views):
        show(f"{spec.model} is ready, at revision {spec.revision[:12]}")
