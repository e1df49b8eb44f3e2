"""`mngs versions`, `diff`, `rollback` and `files`."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict

from mngs_app.cli import options
from mngs_app.output import show, show_json, show_table
from mngs_core.store import history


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
    parser.add_argument("--status", choices=("failed", "skipped"), help="default: both")


def _versions(arguments: Namespace) -> None:
    rows: list[tuple[object, ...]] = []
    for number, manifest in history.versions(options.index_location(arguments)).items():
        if arguments.json:
            show_json(manifest.summary() if manifest else {"version": number, "damaged": True})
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
