"""Search by upload, id, words and examples."""

from collections.abc import Callable, Sequence
from functools import partial

from anyio import to_thread
from fastapi import APIRouter, HTTPException, Request, UploadFile
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError

from mngs_app.server.auth import TOO_LARGE
from mngs_app.server.limits import MAX_COLLAPSED_OFFSET, MAX_K, MAX_SEARCH_OFFSET, MAX_UPLOAD_BYTES
from mngs_app.server.responses import IMMUTABLE, Jpeg, Json
from mngs_app.server.schemas import JSON_ERRORS, WAITING, Answer, Id, Search, Uploaded
from mngs_app.server.service import PIN, Service, Upload, service_of, snapshot_of
from mngs_app.server.snapshot import IndexSnapshot
from mngs_core import s3
from mngs_core.curation.browse import marked
from mngs_core.errors import MngsError, UsageError
from mngs_core.images.decode import Decoded, Preprocessor
from mngs_core.index import Index
from mngs_core.search.searcher import Hit
from mngs_core.store.segments import content_id

PLAIN_K = 20
_LONGEST_NAME = 1000
_PARAMETERS = {
    "parameters": [
        {"name": name, "in": "query", "description": schema.get("description"), "schema": schema}
        for name, schema in Search.model_json_schema()["properties"].items()
    ]
}

router = APIRouter(tags=["search"])


@router.get("/api/search", response_model=Answer, responses=WAITING, openapi_extra=_PARAMETERS)
async def search(request: Request) -> Json:
    """Search by an indexed image, by an earlier upload, by words, or by several examples."""
    service, snapshot, asked = service_of(request), snapshot_of(request), _parse_search(request)
    upload = _held(service, snapshot.index, asked.upload) if asked.upload else None
    # Handing a millisecond's work to a thread would cost half as much again.
    if _is_plain(asked) and not s3.is_s3(snapshot.index.location):
        return _answer(snapshot, asked, upload)
    return await to_thread.run_sync(_answer, snapshot, asked, upload, limiter=service.searching)


@router.post("/api/search", response_model=Answer, responses=WAITING, openapi_extra=_PARAMETERS)
async def search_by_upload(request: Request, image: UploadFile) -> Json:
    """Search by an image of your own. It is not kept."""
    service, snapshot, asked = service_of(request), snapshot_of(request), _parse_search(request)
    if asked.upload:
        raise UsageError("give an image or an earlier upload, not both")

    def answer() -> Json:
        return _answer(snapshot, asked, _describe(service, snapshot.index, image))

    return await to_thread.run_sync(answer, limiter=service.uploading)


@router.post("/api/uploads", response_model=Uploaded)
async def upload_image(request: Request, image: UploadFile) -> Json:
    """Hold an image's features and thumbnail in memory, so that an address can name it."""
    service, index = service_of(request), snapshot_of(request).index
    upload = await to_thread.run_sync(_describe, service, index, image, limiter=service.uploading)
    service.uploads.put(upload.key, upload)
    service.uploads.expire()
    return _uploaded(upload)


@router.get("/api/uploads/{key}", response_model=Uploaded)
async def describe_upload(request: Request, key: Id) -> Json:
    """The name of an upload that is still held."""
    return _uploaded(_held(service_of(request), snapshot_of(request).index, key))


@router.get("/api/uploads/{key}/preview", response_class=Jpeg, responses=JSON_ERRORS)
def get_upload_preview(request: Request, key: Id) -> Jpeg:
    """The thumbnail of an upload."""
    index = snapshot_of(request, strict=False).index
    preview = _held(service_of(request), index, key).preview
    return Jpeg(preview or index.thumbnail(key), headers=IMMUTABLE)


def _parse_search(request: Request) -> Search:
    """Parse the query string here: FastAPI's parsing would be half of the server's overhead."""
    given = request.query_params
    values = {**given, **{name: given.getlist(name) for name in ("like", "unlike")}}
    values.pop(PIN, None)
    try:
        return Search.model_validate(values)
    except ValidationError as error:
        raise RequestValidationError(error.errors()) from None


def _is_plain(asked: Search) -> bool:
    options = (asked.text, asked.like, asked.unlike, asked.where, asked.weights, asked.ranking)
    more = (asked.q, asked.upload, asked.collapse, asked.marks, asked.offset)
    return not (any(options) or any(more)) and asked.k <= PLAIN_K


def _describe(service: Service, index: Index, image: UploadFile) -> Upload:
    if (image.size or 0) > MAX_UPLOAD_BYTES:
        raise HTTPException(413, TOO_LARGE)
    data, thumbnail = image.file.read(), b""

    def decode(data: bytes, preprocessors: Sequence[Preprocessor]) -> Decoded:
        nonlocal thumbnail
        [decoded] = service.decoder.decode_many([data], preprocessors)
        if isinstance(decoded, MngsError):
            raise decoded
        thumbnail = decoded.thumbnail
        return decoded

    features = index.describe(data, decoder=decode)
    name = (image.filename or "")[:_LONGEST_NAME]
    return Upload(features.id or content_id(data).hex(), name, features, thumbnail)


def _held(service: Service, index: Index, key: str) -> Upload:
    upload = service.uploads.get(key)
    if upload is None or upload.features.views != index.manifest.views:
        raise HTTPException(404, "the server no longer holds that upload: send the image again")
    return upload


def _uploaded(upload: Upload) -> Json:
    preview = f"api/uploads/{upload.key}/preview"
    return Json({"upload": upload.key, "name": upload.name, "preview": preview})


def _answer(snapshot: IndexSnapshot, asked: Search, upload: Upload | None) -> Json:
    index, deepest = snapshot.index, MAX_COLLAPSED_OFFSET if asked.collapse else MAX_SEARCH_OFFSET
    if asked.offset > deepest:
        raise UsageError(f"offset: with collapse it is at most {deepest}")
    ids = [asked.id, *asked.like] if asked.id else asked.like
    where = snapshot.filter(asked.where, asked.q)
    find: Callable[[int], list[Hit]] = partial(
        index.search,
        None,
        like=[*([upload.features] if upload else []), *map(index.describe_id, ids)],
        unlike=[*map(index.describe_id, asked.unlike)],
        text=asked.text,
        where=where,
        weights=asked.weights,
        ranking=asked.ranking,
        min_score=asked.min_score,
        collapse=asked.collapse,
    )
    if asked.offset:  # each later page needs the searches of the earlier ones
        search = repr(asked.model_dump(exclude={"offset"})), upload and upload.key
        find = partial(_once, find, snapshot.searches(*search, where and index.marks_revision))
    hits, end = _page(find, asked.offset, asked.k), asked.offset + asked.k
    results: Sequence[object] = hits
    if asked.marks:
        marks = index.collection.marks
        results = [vars(hit) | marked(marks, hit.id) for hit in hits]
    has_more = len(hits) == asked.k
    answer = {
        "query": (upload and upload.name) or (f"id:{ids[0]}" if ids else asked.text or ""),
        "results": results,
        "next": end if has_more and end <= deepest else None,
        "truncated": has_more and end > deepest,
        "hints": snapshot.hints(asked.where, asked.q),
    }
    return Json(answer, headers={"Index-Version": str(index.version)})


def _once(find: Callable[[int], list[Hit]], known: dict[int, list[Hit]], depth: int) -> list[Hit]:
    if depth not in known:
        known[depth] = find(depth)
    return known[depth]


def _page(find: Callable[[int], list[Hit]], offset: int, k: int) -> list[Hit]:
    """Return one page of hits, such that pages of one size neither repeat nor skip a hit.

    A deeper search has more candidates, and may order its first hits differently. So the list
    grows by doubling, and hits that are listed keep their places.
    """
    listed: dict[str, Hit] = {}
    depth = k
    while True:
        hits = find(depth)
        for hit in hits:
            listed.setdefault(hit.id, hit)
        if len(hits) < depth or len(listed) >= offset + k:
            return list(listed.values())[offset : offset + k]
        depth = min(2 * depth, MAX_SEARCH_OFFSET + MAX_K)
