"""`mngs index`."""

import os
from argparse import SUPPRESS, ArgumentParser, BooleanOptionalAction, Namespace
from dataclasses import asdict
from typing import TYPE_CHECKING

from mngs_app.cli import options
from mngs_app.output import format_bytes, format_seconds, say, show, show_json
from mngs_core.errors import UsageError

if TYPE_CHECKING:
    from mngs_core.pipeline.request import Report, Request

FAILURES_SHOWN = 20

# The values stay text here: `Settings` is what checks them.
SETTINGS = {
    "views": ("NAME,...", "auto (the default), light, semantic, text, classic, or by name"),
    "weights": ("VIEW=W,...", "each view's share, labels:COLUMN to fit them, or auto"),
    "model": ("NAME", "what finds the clusters: mngs (the default) or lrntf"),
    "rank": ("D", "the length of a code, or auto"),
    "components": ("K", "Gaussian components, or auto"),
    "clusters": ("C", "groups that they are merged into, or auto"),
    "fit_size": ("N|all", "how many images the model is fitted on (10000)"),
    "solver": ("NAME", "fast (the default), or the paper's multiplicative rules"),
    "graph_weight": ("ALPHA", "weight of the graph penalty (0.15)"),
    "orthogonality_weight": ("BETA", "weight of the orthogonality penalty (0.325)"),
    "seed": ("S", "the same seed gives an equal index (0)"),
}
AUTOMATIC = ("weights", "rank", "components", "clusters")
SWITCHES = {
    "refit": "fit the model again, however little has changed",
    "rehash": "hash every file, to find edits that the file system does not show",
    "repair": "as --rehash; also read every stored object, and rebuild what is damaged",
    "retry_failed": "read the files again that failed before",
    "allow_removal": "confirm that vanished and unreachable files are to leave the index",
}


def index(parser: ArgumentParser) -> None:
    parser.set_defaults(run=_index)
    parser.add_argument(
        "sources",
        nargs="*",
        metavar="SOURCE",
        help="a folder, glob, archive, manifest or s3:// address, to join those that the index "
        "remembers; or a data set of the catalogue",
    )
    options.add_index(parser, required=False)
    add = parser.add_argument_group("which files").add_argument
    add(
        "--exclude",
        action="append",
        metavar="GLOB",
        help="adds to those remembered; '' clears them",
    )
    add("--limit", type=options.positive, metavar="N", help="take in files until there are N")
    add("--forget", action="append", metavar="SOURCE", help="drop a source and its files")
    add = parser.add_argument_group("settings, which the index remembers").add_argument
    for name, (metavar, text) in SETTINGS.items():
        add(_flag(name), metavar=metavar, help=text, default=SUPPRESS)
    add("--paper", action=BooleanOptionalAction, default=SUPPRESS, help="MNGS to the letter")
    add = parser.add_argument_group("this run").add_argument
    for name, text in SWITCHES.items():
        add(_flag(name), action="store_true", help=text)
    add("--dry-run", action="store_true", help="say what would be done, and change nothing")
    options.add_cluster(add)
    add("--prefect", action="store_true", help="run as a Prefect flow, as $PREFECT_API_URL does")


def _index(arguments: Namespace) -> None:
    request = _request(arguments)
    if arguments.dry_run:
        _show_plan(request, arguments.json)
        return
    report = run_request(request, as_flow=arguments.prefect or bool(os.getenv("PREFECT_API_URL")))
    if arguments.json:
        show_json(report.as_json())
    else:
        show_report(report, request.index)


def run_request(request: Request, *, as_flow: bool) -> Report:
    from mngs_app.cli.progress import watching

    if as_flow:
        from mngs_flows.indexing import build
    else:
        from mngs_core.pipeline.build import build
    with watching() as observer:
        return build(request, observer)


def show_report(report: Report, location: str) -> None:
    for failure in report.failed[:FAILURES_SHOWN]:
        say(f"failed: {failure.path}: {failure.reason}")
    if len(report.failed) > FAILURES_SHOWN:
        say(f"and {len(report.failed) - FAILURES_SHOWN:,} more: `mngs files` lists them")
    state = "Published" if report.published else "No change: still"
    seconds = format_seconds(sum(report.seconds.values()))
    show(f"{state} version {report.version} of {location} ({seconds})")
    show(
        f"  {report.seen:,} files seen: {report.images:,} indexed, {report.skipped:,} skipped, "
        f"{report.seen - report.images - report.skipped:,} failed"
    )
    if report.unsupported:
        kinds = (f"{count:,} {kind}" for kind, count in sorted(report.unsupported.items()))
        show(f"  unsupported formats: {', '.join(kinds)}")
    if report.kept:
        show(f"  {report.kept:,} paths are out of reach for now, and keep their entries")
    if report.published:
        show(
            f"  {report.added:,} added, {report.changed:,} changed, {report.moved:,} moved, "
            f"{report.removed:,} removed; {report.extracted:,} decoded"
        )
        model = "fitted" if report.refitted else "kept"
        show(
            f"  model {model}: {report.model['clusters']} clusters from "
            f"{report.model['components']} components, rank {report.model['rank']}; "
            f"search recall {report.recall:.3f}"
        )


def _request(arguments: Namespace) -> Request:
    from mngs_core.pipeline.request import Request

    given = vars(arguments)
    settings = {name: given[name] for name in (*SETTINGS, "paper") if name in given}
    names = (*SWITCHES, "exclude", "limit", "forget", "workers", "scheduler")
    values = {name: given[name] for name in names if given[name]}
    values["settings"] = settings | {name: None for name in AUTOMATIC if given.get(name) == "auto"}
    sources, located = arguments.sources, arguments.index is not None
    dataset = options.named_dataset(arguments) if located else None
    # Beside an --index, a path that exists is itself, whatever the catalogue calls so.
    maybe_name = len(sources) == 1 and not (located and os.path.lexists(sources[0]))
    if maybe_name and (named := options.find_dataset(sources[0], arguments.catalog)):
        elsewhere = {"index": options.index_location(arguments)} if located else {}
        return Request.for_dataset(named, **values, **elsewhere)
    if not located:
        raise UsageError("give --index DIR, or name a data set of the catalogue")
    if dataset and not sources:
        return Request.for_dataset(dataset, **values)
    return Request.checked(index=options.index_location(arguments), sources=sources, **values)


def _show_plan(request: Request, as_json: bool) -> None:
    from mngs_core.pipeline.dry_run import estimate_run

    planned = estimate_run(request)
    if as_json:
        show_json(asdict(planned))
        return
    show(f"Dry run for {request.index}: nothing was changed")
    show(
        f"  {planned.seen:,} files seen: {planned.unchanged:,} unchanged, "
        f"{planned.read:,} to read, {planned.skipped:,} skipped, {planned.failed:,} failed"
    )
    show(f"  {planned.gone:,} indexed files have moved or gone")
    show(f"  the model would be {'fitted' if planned.refit else 'kept'}")
    show(
        f"  about {format_seconds(planned.seconds)}, {format_bytes(planned.stored_bytes)} more "
        f"storage, and {format_bytes(planned.scratch_bytes)} of scratch meanwhile"
    )


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
