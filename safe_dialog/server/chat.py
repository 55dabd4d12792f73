"""`/v1/chat/completions` and `/v1/models`."""

import json
from collections.abc import Generator
from contextlib import closing

from anyio import CancelScope, to_thread
from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from safe_dialog.errors import SafeDialogError
from safe_dialog.server.completions import ChatRequest, Chatter, Chunks, Object
from safe_dialog.server.responses import HttpError, Json, as_http_error


class _Events(StreamingResponse):
    def __init__(self, chunks: Chunks) -> None:
        self._lines = _lines(chunks)
        # The second header keeps nginx from gathering the stream into one piece.
        headers = {"cache-control": "no-cache", "x-accel-buffering": "no"}
        super().__init__(self._lines, headers=headers, media_type="text/event-stream")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            # A client that has left must not keep the model or the upstream writing.
            with CancelScope(shield=True):
                await to_thread.run_sync(self._lines.close)


def _lines(chunks: Chunks) -> Generator[str, None, None]:
    with closing(chunks):
        try:
            for chunk in chunks:
                yield f"data: {json.dumps(chunk)}\n\n"
        except (HttpError, SafeDialogError) as error:
            yield f"data: {json.dumps(as_http_error(error).openai())}\n\n"
        else:
            yield "data: [DONE]\n\n"


def router(chatter: Chatter) -> APIRouter:
    routes = APIRouter()

    @routes.get("/v1/models", response_model=Object)
    def models(request: Request) -> Json:
        return Json(chatter.models(request.headers))

    @routes.post(
        "/v1/chat/completions",
        response_model=Object,
        responses={200: {"content": {"text/event-stream": {}}}},
    )
    def chat(asked: ChatRequest, request: Request) -> Response:
        """As OpenAI's. Each finished choice has the guard's verdict, under `safe_dialog`."""
        if asked.stream:
            return _Events(chatter.stream(asked, request.headers))
        return Json(chatter.complete(asked, request.headers))

    return routes
