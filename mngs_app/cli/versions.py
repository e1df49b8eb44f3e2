"""`mngs versions`, `diff`, `rollback` and `files`."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from typing import Any

from mngs_app.cli import options
from mngs_app.output import format_seconds, show, show_json, show_table
from mngs_core.errors import MngsError
from mngs_core.store import history
from mngs_core.store.outcomes import RunHistory, read_history
from mngs_core.store.storage import open_storage
from mngs_core.store.versions import newest_version


def versions(parser: ArgumentParser) -> None:
    parser.set_defaults(run=_versions)
    options.add_index(parser)


def diff(parser: ArgumentParser) -> None:
    parser.set_defaults(run=_diff)
    parser.add_argument("old", type=options.positive, metavar="A")
    parser.add_argument("new", type=options.positive, metavar="B")
    options.add_index(parser)


def rollback(parser: ArgumentParser) -> None:
    parser.set_defaults(run=_rollback)
    parser.add_argument("target", type=options.positive, metavar="V")
    options.add_index(parser)


def files(parser: ArgumentParser) -> None:
    parser.set_defaults(run=_files)
    options.add_index(parser, version=True)
    parser.add_argument(
        "--status", choices=("failed", "skipped", "unreachable"), help="default: all"
    )


def _versions(arguments: Namespace) -> None:
    rows: list[tuple[object, ...]] = []
    storage = open_storage(options.index_location(arguments))
    runs = read_history(storage)
    if runs.last_failure and not newest_version(storage):
        raise MngsError(f"{storage.location} has no version yet: {runs.last_failure.error}")
    found = history.versions(storage.location)
    health = runs.summary(max((one.created for one in found.values() if one), default=None))
    health["error"] = runs.last_failure and runs.last_failure.error
    for number, manifest in found.items():
        if arguments.json:
            line = manifest.summary() if manifest else {"version": number, "damaged": True}
            show_json(line | {"runs": health} if number == max(found) else line)
        elif manifest is None:
            rows.append((number, "", "", "", "", "its manifest is damaged"))
        else:
            counts = manifest.counts
            names = ("added", "changed", "moved", "removed")
            notes = [f"{getattr(counts, name):,} {name}" for name in names if getattr(counts, name)]
            notes += [f"repeats version {manifest.restores}"] if manifest.restores else []
            created = f"{manifest.created.astimezone():%Y-%m-%d %H:%M:%S}"
            recall = f"{manifest.tuning.recall:.3f}"
            rows.append(
                (number, created, f"{counts.images:,}", counts.failed, recall, ", ".join(notes))
            )
    if rows:
        show_table(("version", "created", "images", "failed", "recall", "changes"), rows)
        _show_runs(runs, health)


def _show_runs(runs: RunHistory, health: dict[str, Any]) -> None:
    age = format_seconds(health["staleness_seconds"])
    if success := runs.last_success:
        show(f"Last success: {success.finished.astimezone():%Y-%m-%d %H:%M:%S}, {age} ago")
    if failure := runs.last_failure:
        mended = "" if health["failing"] else ", since mended"
        when = f"{failure.finished.astimezone():%Y-%m-%d %H:%M:%S}"
        show(f"Last failure: {when}{mended}: {failure.error}")
    if health["stale"]:
        show(f"Stale: no scheduled update has succeeded for {age}")
    if count := health["unreachable"]:
        show(f"Incomplete: {count:,} files or folders were out of reach; see `mngs files`")


def _diff(arguments: Namespace) -> None:
    found = history.diff(options.index_location(arguments), arguments.old, arguments.new)
    if arguments.json:
        show_json(
            {**asdict(found), "moved": [{"from": old, "to": new} for old, new in found.moved]}
        )
        return
    changes = {
        "added": found.added,
        "changed": found.changed,
        "moved": [f"{old} -> {new}" for old, new in found.moved],
        "removed": found.removed,
    }
    for name, paths in changes.items():
        for path in paths:
            show(f"{name:<8} {path}")
    counts = ", ".join(f"{len(paths):,} {name}" for name, paths in changes.items())
    show(f"{counts}; {'another' if found.refitted else 'the same'} model")


def _rollback(arguments: Namespace) -> None:
    manifest = history.rollback(options.index_location(arguments), arguments.target)
    if arguments.json:
        show_json(manifest.summary())
    else:
        show(f"Published version {manifest.version}, which repeats version {manifest.restores}")


def _files(arguments: Namespace) -> None:
    for file in history.left_out(options.index_location(arguments), arguments.version):
        if arguments.status in (None, file.status):
            if arguments.json:
                show_json(asdict(file))
            else:
                show(f"{file.status:<8} {file.path}: {file.reason}")
