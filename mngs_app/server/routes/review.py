"""Reviewing the groups of copies. Decisions are marks; only `mngs clean` moves a file."""

import os
import shlex
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Query, Request

from mngs_app.server.duplicate_schemas import (
    CleaningPlan,
    ComparedFiles,
    GroupDecision,
    ReviewPage,
    Verdicts,
)
from mngs_app.server.responses import Json, page_of
from mngs_app.server.review import OPEN, Entry, Item, Review
from mngs_app.server.routes.marks import WRITES, written
from mngs_app.server.schemas import WAITING, Id, Limit, Number, Offset, Written
from mngs_app.server.service import snapshot_of
from mngs_app.server.snapshot import IndexSnapshot
from mngs_core.curation.browse import file_details, marked, properties_of
from mngs_core.curation.duplicates import COMPANION, SIMILAR
from mngs_core.curation.duplicates.folders import backup_signs
from mngs_core.curation.marks import Decision, add_marks
from mngs_core.errors import UsageError
from mngs_core.search.marks import CLEAR, DISTINCT, DROP, KEEP, REVIEWED
from mngs_core.store.arrow_ops import binary_paths

FILES_SHOWN = 6

router = APIRouter(tags=["duplicates"], responses=WAITING)


def _asked(
    request: Request, similar: bool = False, companions: bool = False
) -> tuple[IndexSnapshot, Review]:
    snapshot = snapshot_of(request)
    return snapshot, snapshot.review(similar, companions)


Asked = Annotated[tuple[IndexSnapshot, Review], Depends(_asked)]
Since = Annotated[Number | None, Query(description="Only those open at this `marks_revision`")]


@router.get("/api/review", response_model=ReviewPage)
def list_groups(asked: Asked, open_at: Since = None, offset: Offset = 0, limit: Limit = 24) -> Json:
    """The groups with their first files, and the review's progress. No mark moves a group."""
    snapshot, review = asked
    kinds = [one.kind for item in review.items if item.state != DISTINCT for one in item.files]
    related = kinds.count(SIMILAR) + kinds.count(COMPANION)

    def show(item: Item) -> dict[str, object]:
        files = [_file(snapshot, review, one) for one in item.files[:FILES_SHOWN]]
        return _group(snapshot, review, item) | {"files": files}

    return page_of(
        _listed(review, open_at),
        offset,
        limit,
        show,
        marks_revision=review.revision,
        groups=len(review.items),
        open=sum(item.state == OPEN for item in review.items),
        copies=len(kinds) - kinds.count(None) - related,
        related=related,
        dropped=len(review.dropped),
        dropped_bytes=review.dropped_bytes,
    )


@router.post("/api/review/ticks", response_model=Written, dependencies=WRITES)
def take_over_ticks(request: Request, ticks: Verdicts) -> Json:
    """Turn a keep-list's exceptions into marks. A drop counts only while a copy of it stays."""
    snapshot = snapshot_of(request)
    review, keep, drop = snapshot.review(False, False), set(ticks.keep), set(ticks.drop)
    kept, dropped, count = [], [], 0
    for item in review.items:
        paths = {one.path for one in item.files}
        staying = (paths & keep) | ({one.path for one in review.kept(item)} - drop)
        if item.state != DISTINCT and staying and (ticked := paths & (keep | drop)):
            kept += [one.file for one in item.files if one.path in staying]
            dropped += [one.file for one in item.files if one.path in ticked - staying]
            count += len(ticked)
    if not (kept or dropped):
        raise UsageError("none of these files has a copy any more")
    batch = add_marks(snapshot.index, [Decision(KEEP, kept), Decision(DROP, dropped)])
    return written(batch, count)


@router.get("/api/review/{id}", response_model=ComparedFiles)
def compare_files(
    asked: Asked, id: Id, open_at: Since = None, offset: Offset = 0, limit: Limit = 24
) -> Json:
    """The group that holds an image: all its files, with what there is to tell them apart."""
    snapshot, review = asked
    at = _position(snapshot, review, id)
    item = review.items[at]
    best = _facts(snapshot, review, item.best)

    def show(entry: Entry) -> dict[str, object]:
        facts = _facts(snapshot, review, entry)
        return facts | {"best_because": _advantages(best, facts) if entry.kind else []}

    def first_id(items: list[Item]) -> str | None:
        return next((one.files[0].id for one in items if _is_listed(one, open_at)), None)

    around = {
        "before": first_id(review.items[:at][::-1]),
        "after": first_id(review.items[at + 1 :]),
    }
    return page_of(item.files, offset, limit, show, group=_group(snapshot, review, item) | around)


@router.post("/api/review/{id}", response_model=Written, dependencies=WRITES)
def decide_group(asked: Asked, id: Id, decided: GroupDecision) -> Json:
    """Store a decision about the group that holds an image, as one batch of marks."""
    snapshot, review = asked
    item = review.items[_position(snapshot, review, id)]
    decisions = _decisions(snapshot, review, item, decided)
    files = {file for one in decisions for file in one.files}
    return written(add_marks(snapshot.index, decisions), len(files))


@router.get("/api/cleaning", response_model=CleaningPlan)
def plan_cleaning(request: Request) -> Json:
    """What `mngs clean` would move now. Nothing is moved."""
    from mngs_core.curation.cleaning import clean

    snapshot = snapshot_of(request)
    index = snapshot.index
    plan = clean(index, groups=snapshot.duplicates(index.marks_revision, False, False))
    dropped = snapshot.review(False, False).dropped
    unmoved = sum(one.path in dropped for one in plan.left)
    command = f"mngs clean --index {shlex.quote(index.location)} --version {index.version}"
    sizes = {"files": len(plan.moved), "bytes": plan.bytes, "unmoved": unmoved}
    return Json({**sizes, "command": command})


def _decisions(
    snapshot: IndexSnapshot, review: Review, item: Item, decided: GroupDecision
) -> list[Decision]:
    files, kept = ([one.file for one in some] for some in (item.files, review.kept(item)))
    images = list({one.id: one.file for one in item.files}.values())
    match decided.decision:
        case "reviewed":  # Marked keep, what stays now also stays beside a better copy to come.
            return [Decision(KEEP, kept), Decision(REVIEWED, images)]
        case "keep_all":
            return [Decision(KEEP, files), Decision(REVIEWED, images)]
        case "reopen":
            return [Decision(CLEAR, images, kind) for kind in (REVIEWED, DISTINCT)]
        case "distinct":
            if len(images) < 2:
                raise UsageError("these files have the same bytes: keep them all instead")
            verdicts = snapshot.index.collection.marks.verdicts
            marked_drop = [file for file in files if verdicts.get(file) == DROP]
            return [Decision(CLEAR, marked_drop, DROP), Decision(DISTINCT, images)]
    if not (chosen := [one.file for one in item.files if one.path == decided.path]):
        raise UsageError("path: give one of the group's files")
    if decided.decision == KEEP:  # Marked alone, it would take the place of a file that stays.
        return [Decision(KEEP, sorted({*kept, *chosen}))]
    if item.state == DISTINCT or set(kept) <= set(chosen):
        raise HTTPException(409, "one file of each group stays: tick another one first")
    return [Decision(DROP, chosen)]


def _position(snapshot: IndexSnapshot, review: Review, id: str) -> int:
    collection = snapshot.index.collection
    if (at := review.positions.get(collection.id_of(collection.row_of(id)))) is None:
        raise HTTPException(404, "that image has no copy")
    return at


def _is_listed(item: Item, open_at: int | None) -> bool:
    return open_at is None or item.state == OPEN or item.settled_at > open_at


def _listed(review: Review, open_at: int | None) -> list[Item]:
    return [item for item in review.items if _is_listed(item, open_at)]


def _group(snapshot: IndexSnapshot, review: Review, item: Item) -> dict[str, object]:
    dropped = [one.file for one in item.files if one.path in review.dropped]
    return {
        "id": item.files[0].id,
        "state": item.state,
        "file_count": len(item.files),
        "image_count": len({one.id for one in item.files}),
        "kept": len(item.files) - len(dropped),
        "dropped_bytes": int(snapshot.index.column("size").to_numpy()[dropped].sum()),
    }


def _file(snapshot: IndexSnapshot, review: Review, entry: Entry) -> dict[str, Any]:
    collection, (file, path, id, kind, score) = snapshot.index.collection, entry
    row = collection.rows_of_files[file]
    return {
        "path": path,
        "id": id,
        "kind": kind,
        "score": score,
        "keep": path not in review.dropped,
        "why": review.dropped.get(path) or review.staying.get(path),
        "size": collection.files["size"][file].as_py(),
        **{name: collection.contents[name][row].as_py() for name in ("width", "height", "format")},
    }


def _facts(snapshot: IndexSnapshot, review: Review, entry: Entry) -> dict[str, Any]:
    collection = snapshot.index.collection
    marks, file = collection.marks, file_details(collection, entry.file)
    return {
        **_file(snapshot, review, entry),
        **marked(marks, entry.id),
        "verdict": marks.verdicts.get(entry.file),
        "modified": file.modified,
        "metadata": file.metadata,
        "properties": properties_of(collection, [entry.file]),
    }


def _advantages(best: dict[str, Any], other: dict[str, Any]) -> list[str]:
    """Return the plain facts that speak for the best file. The choice also weighs the pixels."""
    signs = backup_signs(binary_paths([best["path"], other["path"]]))
    is_identical = best["id"] == other["id"]
    dated = ["captured" in one["properties"] for one in (best, other)]
    pixels = [one["width"] * one["height"] for one in (best, other)]
    times = [one["modified"] for one in (best, other)]
    facts = {
        "is marked keep": best["verdict"] == KEEP != other["verdict"],
        "is no link": os.path.islink(other["path"]) and not os.path.islink(best["path"]),
        "is the RAW file": best["format"] == "RAW" != other["format"],
        "has more pixels": pixels[0] > pixels[1],
        "has a capture date": dated == [True, False],
        "has more bytes": pixels[0] == pixels[1] and best["size"] > other["size"],
        "is not named like a backup": signs[0] < signs[1],
        "has more metadata": len(best["metadata"]) > len(other["metadata"]),
        "is older": all(times) and times[0] < times[1],
        "has a shorter path": is_identical and len(best["path"]) < len(other["path"]),
    }
    return [words for words, holds in facts.items() if holds]
