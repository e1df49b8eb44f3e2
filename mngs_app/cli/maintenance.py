"""`mngs prune` and `mngs verify`."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict

from mngs_app.cli import options
from mngs_app.output import format_bytes, say, show, show_json
from mngs_core.store import integrity
from mngs_core.store import prune as pruning


def prune(parser: ArgumentParser) -> None:
    parser.set_defaults(run=_prune)
    options.add_index(parser)
    add = parser.add_argument
    add("--keep", type=options.positive, metavar="N", help="the newest versions to keep (5)")
    add(
        "--grace",
        type=float,
        default=pruning.DEFAULT_GRACE_S,
        metavar="SECONDS",
        help="also keep a version for this long after the next one, for its readers (3600)",
    )
    add(
        "--abandon",
        type=float,
        default=pruning.ABANDONED_AFTER_S,
        metavar="SECONDS",
        help="delete the work of unfinished runs that have been silent for this long (7 days)",
    )
    add("--dry-run", action="store_true", help="say what would be deleted")


def verify(parser: ArgumentParser) -> None:
    parser.set_defaults(run=_verify)
    options.add_index(parser, version=True)
    parser.add_argument("--all", action="store_true", help="check every version that is kept")


def _prune(arguments: Namespace) -> None:
    dataset = options.named_dataset(arguments)
    done = pruning.prune(
        options.index_location(arguments),
        arguments.keep or (dataset and dataset.keep_versions) or pruning.DEFAULT_KEEP,
        grace_s=arguments.grace,
        abandoned_after_s=arguments.abandon,
        dry_run=arguments.dry_run,
    )
    if arguments.json:
        show_json(asdict(done))
        return
    verb = "Would delete" if arguments.dry_run else "Deleted"
    show(f"{verb} {len(done.versions):,} versions and {format_bytes(done.bytes)}")
    if done.spared:
        show(f"{len(done.spared):,} older versions stay for their readers; --grace 0 drops them")


def _verify(arguments: Namespace) -> int:
    location = options.index_location(arguments)
    verdict = integrity.verify(location, arguments.version, every=arguments.all)
    for damage in verdict.damage:
        say(f"mngs: {location}/{damage}")
    if arguments.json:
        show_json({"ok": not verdict.damage, **asdict(verdict)})
    elif verdict.damage:
        show(f"{len(verdict.damage):,} objects are damaged; `mngs index --repair` rebuilds them")
    else:
        numbers = ", ".join(map(str, verdict.versions))
        size = format_bytes(verdict.bytes)
        show(f"Version {numbers}: all {verdict.objects:,} objects ({size}) are whole")
    return 1 if verdict.damage else 0
