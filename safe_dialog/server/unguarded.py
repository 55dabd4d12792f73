"""The routes that carry none of a model's words: the list of models, and embeddings."""

from urllib.parse import quote

from fastapi import APIRouter, Request, Response

from safe_dialog.server.completions import Object
from safe_dialog.server.events import Events
from safe_dialog.server.responses import HttpError, Json
from safe_dialog.server.upstream import Upstream


def upstreams_router(upstream: Upstream) -> APIRouter:
    routes = APIRouter()

    @routes.get("/v1/models", response_model=Object)
    def models(request: Request) -> Json:
        return Json(upstream.get("models", request.headers))

    @routes.get("/v1/models/{name:path}", response_model=Object)
    def model(name: str, request: Request) -> Json:
        # Dots would lead to the upstream's other routes.
        if not name or ".." in name.replace("\\", "/").split("/"):
            raise _no_such_model()
        return Json(upstream.get(f"models/{quote(name, safe='/:@')}", request.headers))

    @routes.post("/v1/embeddings", response_model=Object)
    def embeddings(body: Object, request: Request) -> Response:
        """Passed to the upstream and back, unchanged."""
        return Events(*upstream.forwarded("embeddings", body, request.headers))

    return routes


def local_router(served: str) -> APIRouter:
    routes = APIRouter()
    entry = {"id": served, "object": "model", "created": 0, "owned_by": "safe-dialog"}

    @routes.get("/v1/models", response_model=Object)
    def models() -> Json:
        return Json({"object": "list", "data": [entry]})

    @routes.get("/v1/models/{name:path}", response_model=Object)
    def model(name: str) -> Json:
        if name != served:
            raise _no_such_model()
        return Json(entry)

    return routes


def _no_such_model() -> HttpError:
    return HttpError(404, "There is no such model; /v1/models lists them.", "model_not_found")
