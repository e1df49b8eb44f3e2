"""`mngs evaluate`."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path

from mngs_app.cli import options
from mngs_app.cli.progress import watching
from mngs_app.output import say, show, show_json, show_table
from mngs_core.curation.atomic_write import save_drawing
from mngs_core.evaluation import retrieval
from mngs_core.pipeline.events import Progress


def evaluate(parser: ArgumentParser) -> None:
    parser.set_defaults(run=_evaluate)
    options.add_index(parser, version=True)
    add = parser.add_argument
    add("--labels", metavar="COLUMN", help="a metadata column, or folder (the default)")
    add("--queries", metavar="SOURCE", help="labelled images to search with (leave one out)")
    add("--ranking", action="append", metavar="NAME", help="may be repeated (all of them)")
    add("-k", type=options.positive, default=10, help="for precision and recall at k (10)")
    add("--fraction", type=float, default=0.1, help="the share of the collection retrieved (0.1)")
    add("--sample", type=options.positive, default=1000, metavar="N", help="most queries (1000)")
    add("--curves", type=Path, metavar="PNG", help="draw the precision and recall curves")


def _evaluate(arguments: Namespace) -> None:
    index, dataset = options.open_index(arguments), options.named_dataset(arguments)
    options.check_drawing(arguments.curves, index)
    with watching() as observer:
        observer(Progress("evaluate", 0, 1, "queries"))
        found = retrieval.evaluate(
            index,
            arguments.labels or (dataset and dataset.labels) or "folder",
            queries=arguments.queries,
            rankings=arguments.ranking,
            k=arguments.k,
            fraction=arguments.fraction,
            sample=arguments.sample,
            progress=lambda done, total: observer(Progress("evaluate", done, total, "queries")),
        )
    for note in found.notes:
        say(note)
    first = next(iter(found.rankings))
    if arguments.json:
        show_json({**asdict(found.scores), "ranking": first, **asdict(found)})
    else:
        _show("ranking", {name: one.overall for name, one in found.rankings.items()}, found)
        show()
        _show(f"class ({first})", found.rankings[first].classes, found)
        show()
        show(f"clusters: accuracy {found.cluster_accuracy:.3f}, NMI {found.nmi:.3f}")
    if arguments.curves:
        from mngs_core.evaluation.curves import draw_curves

        save_drawing(draw_curves(found), arguments.curves, index)


def _show(title: str, scores: dict[str, retrieval.Scores], found: retrieval.Evaluation) -> None:
    share = f"{100 * found.fraction:g}%"
    header = ("queries", "mAP", f"P@{found.k}", f"R@{found.k}", f"P@{share}", f"R@{share}", title)
    names = ("map", "precision_at_k", "recall_at_k", "precision_at_fraction", "recall_at_fraction")
    rows = [
        (one.queries, *(f"{getattr(one, name):.3f}" for name in names), label)
        for label, one in scores.items()
    ]
    show_table(header, rows)
