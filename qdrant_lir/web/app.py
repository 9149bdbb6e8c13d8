"""The HTTP routes, which delegate to `Index`."""

from itertools import islice
from pathlib import Path
from typing import Any, Literal

from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from starlette.exceptions import HTTPException

from qdrant_lir.background import BackgroundIndexer
from qdrant_lir.errors import InputError, LirError, UsageError
from qdrant_lir.index import Index
from qdrant_lir.readers.fields import DocumentMaker, Fields, NoFieldError
from qdrant_lir.records import Document, Hit, replace_surrogates
from qdrant_lir.version import VERSION
from qdrant_lir.web import bodies, sizes
from qdrant_lir.web.guard import Guard
from qdrant_lir.web.writes import WriteQueue

STATIC = Path(__file__).parent / "static"


def create_app(
    index: Index, key: str | None = None, indexer: BackgroundIndexer | None = None
) -> FastAPI:
    app = FastAPI(
        title="qdrant-lir",
        version=VERSION,
        docs_url=None,  # These two pages would load scripts from a CDN.
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        exception_handlers=dict.fromkeys(
            (LirError, RequestValidationError, HTTPException), _handle_error
        ),
    )
    app.router.dependencies.append(Depends(_reject_query_parameters))
    app.add_middleware(WriteQueue)
    app.add_middleware(Guard, key=key)  # The last one added is the first to see a request.

    def describe_indexing() -> dict[str, Any]:
        status = indexer and indexer.status
        return {"indexing": status.model_dump()} if status else {}

    @app.post("/search", response_model=bodies.Hits)
    def search(body: bodies.Search) -> JSONResponse:  # type: ignore[valid-type]
        request: Any = body
        if request.explain and request.query:
            max_hits = len(index) if request.by == "document" else request.limit
            sizes.check_match_count(request.query, min(request.limit, max_hits))
        sizes.check_context_size(request.limit, request.context)
        status = describe_indexing()  # first, so that "complete" is never claimed too early
        hits = index.search(**{name: getattr(request, name) for name in request.model_fields_set})
        return _respond_with_hits(hits, status)

    @app.post("/rerank", response_model=bodies.Hits)
    def rerank(body: bodies.Rerank) -> JSONResponse:
        return _respond_with_hits(index.rerank(**dict(body)), {})

    @app.post("/explain")
    def explain(body: bodies.Explain) -> list[bodies.Explanation]:
        sizes.check_heat_map_size(body.query, (passage.text for passage in body.passages))
        passages = [Document("shown", passage.text, passage.title) for passage in body.passages]
        return [
            bodies.Explanation(
                terms=found.terms,
                spans=found.spans,
                similarity=found.similarity.astype(float).round(3).tolist(),
                matches=found.matches,
            )
            for found in index.explain(body.query, passages)
        ]

    @app.post("/documents")
    def add(body: bodies.Add) -> dict[str, int]:
        report = index.add(_parse_documents(body.documents))
        return {
            name: getattr(report, name) for name in ("added", "changed", "retagged", "unchanged")
        }

    @app.delete("/documents/{id:path}")
    def delete_one(id: str) -> dict[str, int]:
        return {"deleted": index.delete([id])}

    @app.post("/documents/delete")
    def delete(body: bodies.Delete) -> dict[str, int]:
        return {"deleted": index.delete(body.ids, where=body.where, path=body.path)}

    @app.post("/documents/update")
    def update(body: bodies.Update) -> dict[str, int]:
        return {"updated": index.update_metadata(**dict(body))}

    @app.post("/list")
    def list_documents(body: bodies.List) -> dict[str, Any]:
        selectors: dict[str, Any] = {"where": body.where, "path": body.path}
        page = body.offset, body.offset + body.limit
        if body.count_by is not None:
            counts = islice(index.count_by(body.count_by, **selectors), *page)
            return {"counts": [{"value": value, "count": count} for value, count in counts]}
        found = [vars(listing) for listing in islice(index.list(**selectors), *page)]
        return {"documents": found, "total": index.count(**selectors)}

    @app.get("/info")
    def info() -> dict[str, Any]:
        return index.info() | describe_indexing()

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/", include_in_schema=False)
    @app.get("/page.{kind}", include_in_schema=False)
    def get_page(kind: Literal["html", "css", "js"] = "html") -> FileResponse:
        return FileResponse(STATIC / f"page.{kind}")

    return app


def _respond_with_hits(hits: list[Hit], status: dict[str, Any]) -> JSONResponse:
    return JSONResponse({"hits": [hit.as_dict() for hit in hits]} | status)


async def _reject_query_parameters(request: Request) -> None:
    """Raise UsageError for a query parameter, because the API reads arguments from the body."""
    if request.query_params and request.method != "GET":
        name = next(iter(request.query_params))
        raise UsageError(f'"{name[:80]}" is in the URL, where this route takes no arguments.')


def _parse_documents(records: list[dict[str, Any]]) -> list[Document]:
    """Convert `records` to documents. Raise InputError for an invalid one, before any write."""
    make_document = DocumentMaker(Fields(), source="")
    documents: dict[str, Document] = {}
    for number, record in enumerate(records):
        location = f"documents.{number}"
        try:
            document = make_document(record, location)
        except NoFieldError:
            raise InputError(f"{location}.text: Field required") from None
        except InputError as error:
            raise InputError(f"{location}: {error}") from None
        if (first := documents.setdefault(document.id, document)) != document:
            raise InputError(
                f"{location}.id: {first.location} has this id too. Make the ids unique."
            )
    return list(documents.values())


async def _handle_error(_: Request, error: Exception) -> JSONResponse:
    status, message = 422 if isinstance(error, UsageError | InputError) else 503, str(error)
    if isinstance(error, HTTPException):
        status, message = error.status_code, error.detail
    elif isinstance(error, RequestValidationError):
        problem = error.errors()[0]
        path = () if problem["type"] == "json_invalid" else problem["loc"][1:]
        status, message = 422, f"{'.'.join(map(str, path)) or 'body'}: {problem['msg']}"
        if not path:
            message += ". Send a JSON object, with Content-Type: application/json."
    return JSONResponse({"error": replace_surrogates(message)}, status)
