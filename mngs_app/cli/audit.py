"""`mngs audit`."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from mngs_app.cli import options
from mngs_app.output import say, show, show_json

if TYPE_CHECKING:
    from mngs_core.curation.audit import Findings
    from mngs_core.index import Index


def audit(parser: ArgumentParser) -> None:
    parser.set_defaults(run=_audit)
    options.add_index(parser, version=True)
    add = parser.add_argument
    add("--where", metavar="EXPR", help="report only on the files that pass this filter")
    add("--examples", type=options.positive, default=3, metavar="N", help="of each issue (3)")
    add_audit_options(parser)


def add_audit_options(parser: ArgumentParser) -> None:
    """Add the options that `audit` and `report` share."""
    parser.add_argument(
        "--labels",
        nargs="?",
        const="folder",
        metavar="COLUMN",
        help="take labels from a metadata column, or the folders (default: detect them)",
    )
    parser.add_argument(
        "--no-duplicates", action="store_true", help="skip the search for edited copies"
    )
    options.add_cluster(parser.add_mutually_exclusive_group().add_argument)


def run_audit(index: Index, arguments: Namespace, where: str | None = None) -> Findings:
    """Audit an index. Dask is loaded only if the search for copies has yet to be made."""
    from mngs_core.curation.audit.copies import has_stored_matches, stored_matches

    # A mistaken column or filter is refused before the slow part, unless the filter may need that.
    if arguments.labels not in (None, "label"):
        index.labels(arguments.labels)
    if where and "issue" not in where.lower():
        index.matches(where)
    if not (arguments.no_duplicates or has_stored_matches(index)):
        from mngs_app.cli.progress import executing

        with executing(arguments, index.location) as executor:
            stored_matches(index, executor)
    return index.audit(duplicates=not arguments.no_duplicates, labels=arguments.labels, where=where)


def _audit(arguments: Namespace) -> None:
    index = options.open_index(arguments)
    found = run_audit(index, arguments, arguments.where)
    if arguments.json:
        _show_files(index, found)
    else:
        _show_issues(index, found, arguments.examples)
    for line in found.summary():
        (say if arguments.json else show)(line)
    if failed := index.manifest.counts.failed:
        say(f"Files that could not be indexed: {failed:,}. `mngs files` lists them.")
    if found.flagged.any() and not arguments.json:
        show('List one issue with `mngs search --where "issue = NAME"`, or all with --json.')


def _show_files(index: Index, found: Findings) -> None:
    files = found.flagged.nonzero()[0]
    for file, entry in zip(files.tolist(), index.entries(files), strict=True):
        group = int(found.duplicate_group[file])
        show_json(
            {
                "path": entry.path,
                "id": entry.id,
                "issues": found.issues_of(file),
                "label": found.label[file],
                "suggested_label": found.suggested_label[file],
                "duplicate_group": group if group >= 0 else None,
                "outlier_score": float(found.outlier_score[file]),
            }
        )


def _show_issues(index: Index, found: Findings, examples: int) -> None:
    from mngs_core.curation.audit import ISSUES

    for issue, meaning in ISSUES.items():
        files = found.worst(issue)
        show(f"{issue:<14} {len(files):>9,}  {meaning}")
        for file, entry in zip(files, index.entries(files[:examples]), strict=False):
            remark = found.remark(issue, file)
            show(f"    {entry.path}{f'  ({remark})' if remark else ''}")
        if len(files) > examples:
            show(f"    and {len(files) - examples:,} more")
    show()
