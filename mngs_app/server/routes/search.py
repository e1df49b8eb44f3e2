"""Search by upload, id, words and examples."""

from collections.abc import Callable, Sequence
from functools import partial

from anyio import to_thread
from fastapi import APIRouter, HTTPException, Request, UploadFile
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError

from mngs_app.server.auth import TOO_LARGE
from mngs_app.server.limits import MAX_UPLOAD_BYTES
from mngs_app.server.responses import Json
from mngs_app.server.schemas import Answer, Search
from mngs_app.server.service import service_of
from mngs_core import s3
from mngs_core.errors import MngsError
from mngs_core.images.decode import Decoded, Preprocessor
from mngs_core.images.isolation import IsolatedDecoder
from mngs_core.index import Index
from mngs_core.search.query import Features
from mngs_core.search.searcher import Hit

PLAIN_K = 20
_PARAMETERS = {
    "parameters": [
        {"name": name, "in": "query", "description": schema.get("description"), "schema": schema}
        for name, schema in Search.model_json_schema()["properties"].items()
    ]
}

router = APIRouter(tags=["search"])


@router.get("/api/search", response_model=Answer, openapi_extra=_PARAMETERS)
async def search(request: Request) -> Json:
    """Search by an indexed image, by words, or by several examples."""
    service, asked = service_of(request), _parse_search(request)
    index = service.watcher.index
    # Handing a millisecond's work to a thread would cost half as much again.
    if _is_plain(asked) and not s3.is_s3(index.location):
        return _answer(index, asked)
    return await to_thread.run_sync(_answer, index, asked, limiter=service.searching)


@router.post("/api/search", response_model=Answer, openapi_extra=_PARAMETERS)
async def search_by_upload(request: Request, image: UploadFile) -> Json:
    """Search by an image of your own. It is not kept."""
    if (image.size or 0) > MAX_UPLOAD_BYTES:
        raise HTTPException(413, TOO_LARGE)
    service, asked = service_of(request), _parse_search(request)
    index = service.watcher.index

    def answer() -> Json:
        features = _describe_upload(index, image.file.read(), service.decoder)
        return _answer(index, asked, [features], image.filename)

    return await to_thread.run_sync(answer, limiter=service.uploading)


def _parse_search(request: Request) -> Search:
    """Parse the query string here: FastAPI's parsing would be half of the server's overhead."""
    given = request.query_params
    lists = {name: given.getlist(name) for name in ("like", "unlike")}
    try:
        return Search.model_validate({**given, **lists})
    except ValidationError as error:
        raise RequestValidationError(error.errors()) from None


def _is_plain(asked: Search) -> bool:
    options = (asked.text, asked.like, asked.unlike, asked.where, asked.weights, asked.ranking)
    return not (any(options) or asked.collapse or asked.offset) and asked.k <= PLAIN_K


def _describe_upload(index: Index, data: bytes, decoder: IsolatedDecoder) -> Features:
    def decode(data: bytes, preprocessors: Sequence[Preprocessor]) -> Decoded:
        [decoded] = decoder.decode_many([data], preprocessors)
        if isinstance(decoded, MngsError):
            raise decoded
        return decoded

    return index.describe(data, decoder=decode)


def _answer(
    index: Index, asked: Search, uploads: Sequence[Features] = (), name: str | None = None
) -> Json:
    ids = [asked.id, *asked.like] if asked.id else asked.like
    find = partial(
        index.search,
        None,
        like=[*uploads, *map(index.describe_id, ids)],
        unlike=[*map(index.describe_id, asked.unlike)],
        text=asked.text,
        where=asked.where,
        weights=asked.weights,
        ranking=asked.ranking,
        min_score=asked.min_score,
        collapse=asked.collapse,
    )
    title = name or (f"id:{ids[0]}" if ids else asked.text or "")
    hits = _page(find, asked.offset, asked.k)
    return Json({"query": title, "results": hits}, headers={"Index-Version": str(index.version)})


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
        depth *= 2
