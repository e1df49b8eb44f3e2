"""`mngs search`."""

import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from mngs_app.cli import options
from mngs_app.output import say, show, show_json, show_table
from mngs_core.errors import CorruptionError, MngsError, UsageError

if TYPE_CHECKING:
    from mngs_core.index import Index
    from mngs_core.search.query import Features
    from mngs_core.search.searcher import Hit

ID_PREFIX = "id:"
DEFAULT_HITS = 10
MAX_LINE_BYTES = 65_536


def search(parser: ArgumentParser) -> None:
    parser.set_defaults(run=_search)
    add = parser.add_argument
    add("queries", nargs="*", metavar="QUERY", help="an image file, or id:ID of an indexed image")
    options.add_index(parser, version=True)
    add("-k", type=options.positive, help=f"hits for each query ({DEFAULT_HITS})")
    add("--from", dest="listing", metavar="FILE", help="more queries, one a line; - reads stdin")
    add("--text", metavar="WORDS", help="search by words, where the index has a view for them")
    for name, purpose in (("--like", "one more example"), ("--unlike", "an example to avoid")):
        add(name, action="append", default=[], metavar="QUERY", help=f"{purpose}; may be repeated")
    add(
        "--where",
        metavar="EXPR",
        help='rank only some files: "folder = trips and width > 800"; with no query, list them',
    )
    add("--weights", metavar="VIEW=N,...", help="color=3: more by colour; others=0: by that alone")
    add("--min-score", type=float, metavar="S", help="leave out hits that score less")
    add("--collapse", action="store_true", help="fold edited copies into their best hit")
    add("--ranking", metavar="NAME", help="manifold (the default), fused, cluster or paper")
    add("--exact", action="store_true", help="score every image without the IVF index")
    add("--view-scores", action="store_true", help="show each view's score, as --json does")
    add("--sheet", type=Path, metavar="PNG", help="also draw the hits on a contact sheet")


def _search(arguments: Namespace) -> int:
    """Answer each query. One that cannot be read fails alone, and keeps its line."""
    if not (arguments.queries or arguments.listing or arguments.like or arguments.text):
        return _list_matches(arguments)
    index, status, answers = options.open_index(arguments), 0, []
    options.check_drawing(arguments.sheet, index)
    names = ("text", "ranking", "weights", "where", "min_score", "collapse", "exact")
    shared = {name: getattr(arguments, name) for name in names}
    for name in ("like", "unlike"):
        shared[name] = [_describe(index, example) for example in getattr(arguments, name)]
    for query in _queries(arguments):
        title = (arguments.text or arguments.like[0]) if query is None else query
        try:
            features = None if query is None else _describe(index, query)
        except MngsError as error:
            alone = len(arguments.queries) == 1 and not arguments.listing
            if alone or isinstance(error, CorruptionError | UsageError):
                raise
            say(f"mngs: {error}")
            if arguments.json:
                show_json({"query": title, "results": [], "error": str(error)})
            status = 1
        else:
            hits = index.search(features, arguments.k or DEFAULT_HITS, **shared)
            if arguments.sheet:
                answers.append((query or next(iter(arguments.like), None), hits))
            if arguments.json:
                show_json({"query": title, "results": [asdict(hit) for hit in hits]})
            else:
                show_hits(title, hits, index.views if arguments.view_scores else ())
        # A program that feeds queries one by one waits for each answer.
        sys.stdout.flush()
    if arguments.sheet:
        from mngs_app.contact_sheet import draw_hits

        draw_hits(index, answers, arguments.sheet)
    return status


def _list_matches(arguments: Namespace) -> int:
    """Print every file that passes the filter, one a line. Only -k shortens the list."""
    if not (arguments.where or "").strip():
        raise UsageError(
            "give an image to search for, --text or --where (see `mngs search --help`)"
        )
    ranked = ("unlike", "weights", "min_score", "collapse", "ranking", "view_scores", "sheet")
    if given := [name for name in ranked if getattr(arguments, name)]:
        raise UsageError(f"--{given[0].replace('_', '-')} needs an image to search for, or --text")
    index = options.open_index(arguments)
    files = index.matches(arguments.where).nonzero()[0]
    for file in index.entries(files[: arguments.k]):
        if arguments.json:
            show_json({"path": file.path, "id": file.id, "cluster": file.cluster})
        else:
            show(file.path)
    shown = (
        f"; -k shows the first {arguments.k:,}" if len(files) > (arguments.k or len(files)) else ""
    )
    say(f"{len(files):,} of {len(index):,} files match{shown}")
    return 0


def _queries(arguments: Namespace) -> Iterator[str | None]:
    if not arguments.listing:
        yield from arguments.queries or [None]
        return
    source = sys.stdin.fileno() if arguments.listing == "-" else arguments.listing
    with open(source, encoding="utf-8-sig", errors="surrogateescape", closefd=source != 0) as file:
        yield from arguments.queries
        while line := file.readline(MAX_LINE_BYTES):
            if len(line) == MAX_LINE_BYTES or "\0" in line:
                raise UsageError(f"{arguments.listing} is no UTF-8 list with one query a line")
            if line.strip():
                name = line.removesuffix("\n")
                yield name if os.path.exists(name) else name.strip().strip('"')


def _describe(index: Index, query: str) -> Features:
    if not query:
        raise MngsError("an empty name is no query")
    if query.startswith(ID_PREFIX):
        return index.describe_id(query[len(ID_PREFIX) :])
    return index.describe(query)


def show_hits(query: str, hits: list[Hit], views: tuple[str, ...] = ()) -> None:
    show(f"Like {query}:")
    if not hits:
        show("No image matches.")
        return
    rows = []
    for place, hit in enumerate(hits, 1):
        scores = (f"{score:.3f}" for score in (hit.score, *map(hit.view_scores.get, views)))
        copies = f"  (and {len(hit.other_paths):,} more)" if hit.other_paths else ""
        rows.append((place, *scores, hit.cluster, hit.id[:12], hit.path + copies))
    show_table(("#", "score", *views, "cluster", "id", "path"), rows)
