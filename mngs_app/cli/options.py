"""Options that several commands share, and finding the index that they name."""

import os
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from mngs_app.output import say
from mngs_core.errors import UsageError

if TYPE_CHECKING:
    from mngs_core.catalog import Dataset
    from mngs_core.index import Index

# Any such number fits 64 bits.
MAX_DIGITS = 18


def add_index(parser: ArgumentParser, *, version: bool = False, required: bool = True) -> None:
    parser.add_argument(
        "--index",
        required=required,
        metavar="DIR",
        help="the index: a folder, an s3:// address, or a data set of the catalogue",
    )
    if version:
        parser.add_argument("--version", type=positive, metavar="V", help="default: the newest")
    add_catalog(parser)
    add_json(parser)


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print only JSON on standard output")


def add_cluster(add: Callable[..., object]) -> None:
    """Add the cluster options. `add` is the ``add_argument`` of a parser or of a group."""
    add("--workers", type=positive, metavar="N", help="local Dask workers (one a core)")
    add("--scheduler", metavar="ADDRESS", help="use this Dask cluster")


def add_catalog(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--catalog",
        type=Path,
        metavar="FILE",
        help="default: $MNGS_CATALOG, or ./data_catalog.yaml",
    )


def positive(text: str) -> int:
    if not (text.isascii() and text.isdigit() and text.strip("0")):
        raise ArgumentTypeError(f"give a whole number of 1 or more, not {text!r}")
    if len(text) > MAX_DIGITS:
        raise ArgumentTypeError(f"give a number of at most {MAX_DIGITS} digits")
    return int(text)


def find_dataset(name: str, catalog: Path | None) -> Dataset | None:
    """Return the catalogue's entry of this name. A name with a slash is a path."""
    if "/" in name or "." in name[:1]:
        return None
    from mngs_core.catalog import find_catalog, load_catalog

    path = find_catalog(catalog)
    return load_catalog(path).datasets.get(name) if path else None


def named_dataset(arguments: Namespace) -> Dataset | None:
    """Return the data set that --index names, unless an index of that name is here."""
    from mngs_core.store.versions import MARKER

    if not arguments.index:
        raise UsageError("--index names no index")
    if os.path.exists(os.path.join(arguments.index, MARKER)):
        return None
    return find_dataset(arguments.index, arguments.catalog)


def index_location(arguments: Namespace) -> str:
    dataset = named_dataset(arguments)
    return dataset.index if dataset else arguments.index


def open_index(arguments: Namespace) -> Index:
    from mngs_core.index import Index

    index = Index.open(index_location(arguments), arguments.version)
    for hint in index.filter_hints(getattr(arguments, "where", None) or ""):
        say(f"mngs: {hint}")
    return index


def check_drawing(path: Path | None, index: Index) -> None:
    """Refuse a figure's path before the work that it is to show."""
    if path:
        from mngs_core.curation.atomic_write import check_output

        check_output(path, index, (".png",))
