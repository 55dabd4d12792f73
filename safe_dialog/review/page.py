"""The labelling page, and the two routes behind it."""

from collections.abc import Awaitable, Callable
from typing import Annotated, Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, StringConstraints

from safe_dialog.errors import InputError
from safe_dialog.review.desk import Desk
from safe_dialog.server import page_files
from safe_dialog.server.access import require_access
from safe_dialog.server.responses import HttpError, Json, as_http_error
from safe_dialog.server.settings import ServerSettings

HEADERS = {
    "content-security-policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "cache-control": "no-store",
}


class Asking(BaseModel):
    # In one case, so that "Ann" and "ann" don't get a vote each.
    person: Annotated[
        str, StringConstraints(strip_whitespace=True, to_lower=True, min_length=1, max_length=40)
    ]


class Answering(Asking):
    id: str
    answer: bool | None


def create_app(desk: Desk, guidelines: str | None, settings: ServerSettings) -> FastAPI:
    """The two routes are coroutines that never wait, so votes are taken one at a time."""
    app = FastAPI(openapi_url=None)
    app.state.settings = settings

    @app.middleware("http")
    async def admit(request: Request, go_on: Callable[[Request], Awaitable[Response]]) -> Response:
        try:
            require_access(request, settings.key)
            response = await go_on(request)
        except (HttpError, InputError, OSError) as error:
            response = await refused(request, error)
        response.headers.update(HEADERS)
        return response

    @app.exception_handler(RequestValidationError)
    async def refused(request: Request, error: Exception) -> Response:
        return as_http_error(error).response(request.scope["path"])

    app.include_router(page_files.router("safe_dialog.review"))

    @app.post("/next")
    async def next_item(asked: Asking) -> Json:
        id = desk.next_for(asked.person)
        shown: dict[str, Any] | None = None
        if id:
            # Nothing here tells a test question from the others.
            names = ("messages", "unsafe", "reasons", "suggested")
            shown = {"id": id} | {name: getattr(desk.items[id], name) for name in names}
        about = {"person": asked.person, "guidelines": guidelines}
        return Json({"item": shown, "summary": desk.summary()} | about)

    @app.post("/vote")
    async def vote(given: Answering) -> Json:
        desk.vote(given.person, given.id, given.answer)
        return await next_item(given)

    return app
