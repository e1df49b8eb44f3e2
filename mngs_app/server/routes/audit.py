"""The audit, and the ranked lists of outliers and wrong labels."""

from itertools import islice

import numpy as np
from fastapi import APIRouter, Request

from mngs_app.server import tasks
from mngs_app.server.audit import OPEN, STATES
from mngs_app.server.responses import Json, page_of
from mngs_app.server.schemas import WAITING, AuditSummary, Finding, Id, Issues, Limit, Offset, Page
from mngs_app.server.service import snapshot_of
from mngs_core.curation.browse import marked
from mngs_core.curation.outliers import Outlier, WrongLabel
from mngs_core.search.issues import ISSUES, issue_named
from mngs_core.search.labels import FOLDER

EXAMPLES, CLASSES_SHOWN = 6, 100

router = APIRouter(tags=["audit"], responses=WAITING)


@router.get("/api/audit", response_model=AuditSummary)
def describe_audit(
    request: Request, labels: str | None = None, duplicates: bool = True, refresh: bool = False
) -> Json:
    """The number of findings of each issue. `refresh` judges again under the newest marks."""
    snapshot = snapshot_of(request)
    audit, index = snapshot.audit(labels, duplicates, refresh), snapshot.index
    marks, issues = index.collection.marks, []
    for issue, listed in audit.issues.items():
        still_open = listed.files[audit.states(issue, index.collection, marks) == OPEN]
        counts = {"total": len(listed.files), "open": len(still_open)}
        examples = [image.id for image in index.entries(still_open[:EXAMPLES])]
        issues.append({"issue": issue, "meaning": ISSUES[issue], **counts, "examples": examples})
    classes = dict(islice(audit.classes.items(), CLASSES_SHOWN))
    about = {"files": len(index), "flagged": audit.flagged, "notes": audit.notes}
    return Json({**about, "issues": issues, "classes": classes})


@router.get("/api/audit/{issue}", response_model=Page[Finding])
def list_findings(
    request: Request,
    issue: str,
    labels: str | None = None,
    duplicates: bool = True,
    open: bool = False,
    offset: Offset = 0,
    limit: Limit = 60,
) -> Json:
    """The files that have one issue, the worst first. A mark changes a state, but no position."""
    snapshot, issue = snapshot_of(request), issue_named(issue)
    audit, index = snapshot.audit(labels, duplicates), snapshot.index
    marks, listed = index.collection.marks, audit.issues[issue]
    images, states = index.entries(listed.files), audit.states(issue, index.collection, marks)

    def show(at: int) -> dict[str, object]:
        image, group = images[at], int(listed.groups[at])
        own = marked(marks, image.id)
        return vars(image) | {
            "label": listed.labels[at],
            "suggested": listed.suggested[at],
            "group": group if group >= 0 else None,
            "state": STATES[states[at]],
            "marked_label": own["label"],
            "tags": own["tags"],
        }

    still_open = np.flatnonzero(states == OPEN).tolist()
    shown = still_open if open else range(len(states))
    return page_of(shown, offset, limit, show, open=len(still_open))


@router.get("/api/images/{id}/issues", response_model=Issues)
def list_issues_of_image(request: Request, id: Id) -> Json:
    """An image's open findings. It never waits: they are null until the audit has been made."""
    snapshot = snapshot_of(request)
    collection = snapshot.index.collection
    files, marks = collection.files_of(collection.row_of(id)), collection.marks
    if not (ready := snapshot.audit_so_far()):
        return Json({"issues": None})
    audit, found = ready[0], []
    for issue, listed in audit.issues.items():
        own = np.isin(listed.files, files)
        if own.any() and OPEN in audit.states(issue, collection, marks)[own]:
            found.append(issue)
    return Json({"issues": found})


@router.get("/api/outliers", response_model=Page[Outlier])
def list_outliers(request: Request, offset: Offset = 0, limit: Limit = 60) -> Json:
    """The images that fit in least, highest score first."""
    snapshot = snapshot_of(request)
    found = snapshot.jobs.result(tasks.outliers, revision=snapshot.index.marks_revision)
    return page_of(found, offset, limit)


@router.get("/api/wrong-labels", response_model=Page[WrongLabel])
def list_wrong_labels(
    request: Request, column: str = FOLDER, offset: Offset = 0, limit: Limit = 60
) -> Json:
    """Files whose neighbours mostly have another label, the clearest first."""
    snapshot = snapshot_of(request)
    snapshot.check_label_column(column)
    found = snapshot.jobs.result(tasks.wrong_labels, column, revision=snapshot.index.marks_revision)
    return page_of(found, offset, limit)
