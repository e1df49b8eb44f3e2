"""People's decisions: listing, adding and undoing marks."""

from collections import defaultdict
from typing import Annotated

import numpy as np
from fastapi import APIRouter, Depends, HTTPException, Query, Request

from mngs_app.server import tasks
from mngs_app.server.limits import MAX_LOOKUP_IDS, MAX_SELECTED
from mngs_app.server.responses import Json, page_of
from mngs_app.server.schemas import (
    WAITING,
    Id,
    Limit,
    MarkList,
    NewMarks,
    Offset,
    Page,
    Undo,
    Written,
)
from mngs_app.server.selection import selected_files
from mngs_app.server.service import require_writable, snapshot_of
from mngs_app.server.snapshot import IndexSnapshot
from mngs_core.curation import marks
from mngs_core.curation.marks import Batch, Decision
from mngs_core.errors import UsageError
from mngs_core.search.issues import WRONG_LABEL
from mngs_core.search.marks import LABEL
from mngs_core.store.marks import last_batch

ACCEPT = "accept"
WRITES = [Depends(require_writable)]

router = APIRouter(tags=["marks"])


@router.get("/api/marks", response_model=MarkList)
def list_marks(
    request: Request,
    id: Annotated[list[Id], Query(max_length=MAX_LOOKUP_IDS, default_factory=list)],
    kind: str | None = None,
    offset: Offset = 0,
    limit: Limit = 100,
) -> Json:
    """The marks that are in force on this version's images, by path."""
    snapshot, wanted = snapshot_of(request), tuple(id) or ""
    revision = snapshot.index.marks_revision
    found = [m for m in snapshot.marks() if m.id.startswith(wanted) and kind in (None, m.kind)]
    return page_of(found, offset, limit, marks_revision=revision)


@router.get("/api/marks/batches", response_model=Page[Batch])
def list_batches(request: Request, offset: Offset = 0, limit: Limit = 20) -> Json:
    """The batches in which marks were made or undone, newest first."""
    batches = marks.list_batches(snapshot_of(request).index)[::-1]
    return page_of(batches, offset, limit, lambda one: vars(one) | {"time": one.time.isoformat()})


@router.post("/api/marks", response_model=Written, responses=WAITING, dependencies=WRITES)
def add_marks(request: Request, new: NewMarks) -> Json:
    """Store marks as one batch, which is undone as one. If one is refused, none is stored."""
    snapshot, decisions, count = snapshot_of(request), [], 0
    for one in new.marks:
        files = selected_files(snapshot, one.selection)
        if (count := count + len(files)) > MAX_SELECTED:
            raise UsageError(
                f"a batch marks at most {MAX_SELECTED:,} files; for more, use `mngs mark --where`"
            )
        if one.kind == ACCEPT:
            decisions += _suggested_labels(snapshot, files, one.value)
        else:
            decisions.append(Decision(one.kind, files.tolist(), one.value))
    if not (marked := {file for decision in decisions for file in decision.files}):
        raise UsageError("the selection holds no file to which that mark applies")
    return written(marks.add_marks(snapshot.index, decisions), len(marked))


@router.post("/api/marks/undo", response_model=Written, dependencies=WRITES)
def undo_marks(request: Request, undo: Undo) -> Json:
    """Take a batch back. The undo is a batch too, so undoing it brings the marks back."""
    index = snapshot_of(request).index
    if not 0 < undo.batch <= last_batch(index.collection.storage):
        raise HTTPException(404, f"there is no batch {undo.batch} of marks")
    if undo.batch in index.collection.marks.undone:
        raise HTTPException(409, f"batch {undo.batch} has been undone already")
    return written(marks.write_undo(index, undo.batch), 0)


def written(batch: int, files: int) -> Json:
    return Json({"batch": batch, "marks_revision": batch, "files": files})


def _suggested_labels(
    snapshot: IndexSnapshot, files: np.ndarray, column: str | None
) -> list[Decision]:
    """Label files as the audit on show suggests. The search for copies does not change that."""
    audit = snapshot.jobs.finished(tasks.audit, column, True) or snapshot.audit(column, False)
    doubted, by_label = audit.issues[WRONG_LABEL], defaultdict(list)
    for at in np.flatnonzero(np.isin(doubted.files, files)):
        by_label[doubted.suggested[at]].append(int(doubted.files[at]))
    return [Decision(LABEL, some, label) for label, some in by_label.items()]
