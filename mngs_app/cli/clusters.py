"""`mngs clusters`."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path

from mngs_app.cli import options
from mngs_app.output import show, show_json, show_table
from mngs_core.errors import MngsError


def clusters(parser: ArgumentParser) -> None:
    parser.set_defaults(run=_clusters)
    options.add_index(parser, version=True)
    add = parser.add_argument
    add("--examples", type=options.positive, metavar="N", help="typical images of each (3)")
    add("--members", type=int, metavar="C", help="list every file of cluster C instead")
    add("--sheet", type=Path, metavar="PNG", help="also draw the examples on a contact sheet")


def _clusters(arguments: Namespace) -> None:
    index = options.open_index(arguments)
    options.check_drawing(arguments.sheet, index)
    if arguments.members is not None:
        labelled = zip(index.paths(), index.cluster_labels().tolist(), strict=True)
        paths = sorted(path for path, label in labelled if label == arguments.members)
        if not paths:
            raise MngsError(f"version {index.version} has no cluster {arguments.members}")
        for path in paths:
            if arguments.json:
                show_json({"path": path, "cluster": arguments.members})
            else:
                show(path)
        return
    found = index.clusters(arguments.examples or (10 if arguments.sheet else 3))
    if arguments.json:
        for cluster in found:
            show_json(asdict(cluster))
    else:
        rows: list[tuple[object, ...]] = []
        for cluster in found:
            first, *others = (example.path for example in cluster.examples)
            rows.append((cluster.cluster, f"{cluster.size:,}", len(cluster.components), first))
            rows.extend(("", "", "", path) for path in others)
        show_table(("cluster", "images", "components", "typical images"), rows)
    if arguments.sheet:
        from mngs_app.contact_sheet import draw_clusters

        draw_clusters(index, found, arguments.sheet)
