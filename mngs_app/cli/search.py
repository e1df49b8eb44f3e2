"""`mngs search`."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from mngs_app.cli import options
from mngs_app.cli.output import say, show, show_json, show_table
from mngs_core.errors import DamagedError, MngsError, UsageError

if TYPE_CHECKING:
    from mngs_core.search.index import Hit

ID_PREFIX = "id:"


def search(parser: ArgumentParser) -> None:
    parser.set_defaults(run=_search)
    add = parser.add_argument
    add("queries", nargs="+", metavar="QUERY", help="an image file, or id:ID of an indexed image")
    options.add_index(parser, version=True)
    add("-k", type=options.positive, default=10, help="hits for each query (10)")
    add("--ranking", metavar="NAME", help="fused (the default), cluster or paper")
    add("--exact", action="store_true", help="score every image instead of a shortlist")
    add("--sheet", type=Path, metavar="PNG", help="also draw the hits on a contact sheet")


def _search(arguments: Namespace) -> int:
    """A query that cannot be read fails alone, and keeps its line among the others."""
    index, status, answers = options.open_index(arguments), 0, []
    for query in arguments.queries:
        try:
            is_id = query.startswith(ID_PREFIX)
            features = (
                index.describe_id(query[len(ID_PREFIX) :]) if is_id else index.describe(query)
            )
        except MngsError as error:
            if len(arguments.queries) == 1 or isinstance(error, DamagedError | UsageError):
                raise
            say(f"mngs: {error}")
            if arguments.json:
                show_json({"query": query, "results": [], "error": str(error)})
            status = 1
            continue
        hits = index.search(features, arguments.k, ranking=arguments.ranking, exact=arguments.exact)
        answers.append((query, hits))
        if arguments.json:
            show_json({"query": query, "results": [asdict(hit) for hit in hits]})
        else:
            show_hits(query, hits)
    if arguments.sheet:
        from mngs_app.sheet import draw_hits

        draw_hits(index, answers, arguments.sheet)
    return status


def show_hits(query: str, hits: "list[Hit]") -> None:
    show(f"Like {query}:")
    rows = [
        (place, f"{hit.score:.3f}", hit.cluster, hit.id[:12], hit.path + _copies(hit))
        for place, hit in enumerate(hits, 1)
    ]
    show_table(("#", "score", "cluster", "id", "path"), rows)


def _copies(hit: "Hit") -> str:
    return f"  (and {len(hit.other_paths):,} identical)" if hit.other_paths else ""
