"""The scan stage: list the sources, and note which files have to be read."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from mngs_core.pipeline.crew import Crew
from mngs_core.pipeline.footing import earlier_files, find_footing, read_stock
from mngs_core.pipeline.guard import check_fit, check_losses, check_not_empty
from mngs_core.pipeline.ledger import is_unchanged, with_tally
from mngs_core.pipeline.run import Run
from mngs_core.pipeline.survey import PENDING, Surveyor
from mngs_core.store.files import count_status, is_status
from mngs_core.store.runs import open_workspace
from mngs_core.store.segments import id_array


def scan(run: Run, crew: Crew) -> Run:
    """Nothing is written unless something has changed."""
    run, earlier, stock, files = look(run, crew)
    footing, request = run.footing, run.request
    if not is_status(files, PENDING).any() and is_unchanged(run, earlier, files):
        return replace(with_tally(run, earlier, files), finished=True)
    needed = footing.base.bundles() if footing.base else ()
    workspace = open_workspace(run.storage, [one.location for one in run.sources], needed)
    workspace = replace(workspace, trusting=not request.repair)
    ids = id_array(stock["id"])
    ids = ids[np.argsort(ids[:, 0])]
    scratch = {
        "scanned": workspace.scratch({"files": files}),
        "known": workspace.scratch({"ids": np.ascontiguousarray(ids.T)}),
    }
    if request.scheduler:
        crew.check(request.index, [source.root for source in run.sources])
    return replace(run, workspace=workspace, scratch=scratch)


def look(run: Run, crew: Crew) -> tuple[Run, pa.Table, pa.Table, pa.Table]:
    """The run with its footing and sources; the earlier files, the stock and the files now."""
    storage = run.storage
    footing = find_footing(storage, run.request, crew.observer)
    earlier, stock = earlier_files(storage, footing), read_stock(storage, footing)
    survey = Surveyor(run.request, footing, earlier, stock, crew).survey()
    run = replace(
        run,
        footing=footing,
        sources=survey.sources,
        vanished=survey.vanished,
        out_of_reach=survey.out_of_reach,
    )
    unread = count_status(survey.files, PENDING)
    check_losses(run, earlier, survey.files, unread)
    if not unread:
        check_not_empty(run, survey.files)
    if run.request.refit or not footing.model_serves:
        check_fit(run, unread + count_status(survey.files, "indexed"))
    return run, earlier, stock, survey.files
