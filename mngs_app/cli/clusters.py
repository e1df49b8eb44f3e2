"""`mngs clusters`."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path

from mngs_app.cli import options
from mngs_app.output import say, show, show_json, show_table
from mngs_core.errors import MngsError


def clusters(parser: ArgumentParser) -> None:
    parser.set_defaults(run=_clusters)
    options.add_index(parser, version=True)
    add = parser.add_argument
    cut = parser.add_mutually_exclusive_group().add_argument
    cut("--level", type=int, metavar="N", help="coarser or finer groups; 0 is the coarsest")
    cut("--clusters", type=options.positive, metavar="C", help="cut the tree into C groups")
    add("--examples", type=options.positive, metavar="N", help="typical images of each (3)")
    add("--members", type=int, metavar="C", help="list every file of cluster C instead")
    add("--sheet", type=Path, metavar="PNG", help="also draw the examples on a contact sheet")


def _clusters(arguments: Namespace) -> None:
    index = options.open_index(arguments)
    options.check_drawing(arguments.sheet, index)
    cut = {"level": arguments.level, "count": arguments.clusters}
    if arguments.members is not None:
        labelled = zip(index.paths(), index.cluster_labels(**cut).tolist(), strict=True)
        paths = sorted(path for path, label in labelled if label == arguments.members)
        if not paths:
            raise MngsError(f"version {index.version} has no cluster {arguments.members}")
        for path in paths:
            if arguments.json:
                show_json({"path": path, "cluster": arguments.members})
            else:
                show(path)
        return
    found = index.clusters(arguments.examples or (10 if arguments.sheet else 3), **cut)
    if arguments.json:
        for cluster in found:
            show_json(asdict(cluster))
    else:
        rows: list[tuple[object, ...]] = []
        for cluster in found:
            first, *others = (example.path for example in cluster.examples)
            name = cluster.title if cluster.named_by else ""
            parent = "" if cluster.parent is None else cluster.parent
            rows.append((cluster.cluster, name, f"{cluster.size:,}", parent, first))
            rows.extend(("", "", "", "", path) for path in others)
        show_table(("cluster", "name", "images", "parent", "typical images"), rows)
        if len(sizes := index.cluster_levels()) > 1:
            levels = ", ".join(f"{level}: {size:,}" for level, size in enumerate(sizes))
            say(f"clusters at each --level: {levels}; the index's own is {index.cluster_level}")
    if arguments.sheet:
        from mngs_app.contact_sheet import draw_clusters

        draw_clusters(index, found, arguments.sheet)
