"""`mngs demo`."""

import os
import shlex
import shutil
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from mngs_app.cli.index import run_request, show_report
from mngs_app.cli.search import show_hits
from mngs_app.output import say, show


def demo(parser: ArgumentParser) -> None:
    parser.set_defaults(run=_demo)
    parser.add_argument("--folder", type=Path, default=Path("demo"), help="where it goes (./demo)")


def _demo(arguments: Namespace) -> None:
    from mngs_app.contact_sheet import draw_hits
    from mngs_app.sample_photos import write_samples
    from mngs_core.index import Index
    from mngs_core.pipeline.request import Request

    folder = arguments.folder
    queries = write_samples(folder / "photos", folder / "queries")
    say(f"Indexing {folder / 'photos'} through the Prefect flow, on two Dask workers")
    request = Request.checked(index=folder / "index", sources=[folder / "photos"], workers=2)
    show_report(run_request(request, as_flow=True), request.index)

    index = Index.open(request.index)
    answers = [(str(query), index.search(query, 8)) for query in queries]
    show()
    show_hits(*answers[0])
    draw_hits(index, answers, folder / "search.png")
    show()
    show(f"The contact sheet {folder / 'search.png'} shows {len(answers)} such searches.")
    # After `make demo`, the command is in a virtual environment that is not on PATH.
    program = "mngs" if shutil.which("mngs") else os.path.relpath(sys.argv[0])
    where = ("--index", str(folder / "index"))
    show(f"Search again:  {shlex.join([program, 'search', str(queries[-1]), *where])}")
    show(f"See the page:  {shlex.join([program, 'serve', *where])}, then http://127.0.0.1:8000/")
