"""The guarded routes of OpenAI's API."""

from collections.abc import Generator
from contextlib import closing
from typing import Any

from fastapi import APIRouter, Request, Response

from safe_dialog.errors import InputError, SafeDialogError
from safe_dialog.server import text_completions
from safe_dialog.server.completions import ChatRequest, Chatter, Chunks, Dialect, Object
from safe_dialog.server.events import Events
from safe_dialog.server.responses import HttpError, Json, as_http_error
from safe_dialog.server.responses_api.dialect import ResponsesRequest
from safe_dialog.server.responses_api.memory import Memory

STREAMABLE: dict[str, Any] = {
    "response_model": Object,
    "responses": {200: {"content": {"text/event-stream": {}}}},
}


def _lines(dialect: Dialect, chunks: Chunks) -> Generator[str, None, None]:
    with closing(chunks):
        try:
            yield from dialect.lines(chunks)
        except (HttpError, SafeDialogError) as error:
            yield dialect.error_line(as_http_error(error).openai())


def router(chatter: Chatter, memory: Memory) -> APIRouter:
    routes = APIRouter()

    @routes.post("/v1/chat/completions", **STREAMABLE)
    def chat(asked: ChatRequest, request: Request) -> Response:
        """As OpenAI's. Each finished choice has the guard's verdict, under `safe_dialog`."""
        if asked.stream:
            return Events(_lines(asked.dialect, chatter.stream(asked, request.headers)))
        return Json(asked.dialect.answer(chatter.complete(asked, request.headers)))

    @routes.post("/v1/responses", **STREAMABLE)
    def responses(asked: ResponsesRequest, request: Request) -> Response:
        """As OpenAI's. The finished response has the guard's verdict, under `safe_dialog`."""
        if asked.background:
            raise InputError("A response made in the background can't be checked; drop that.")
        return chat(asked.as_chat(memory), request)

    @routes.post("/v1/completions", **STREAMABLE)
    def completions(asked: text_completions.TextRequest, request: Request) -> Response:
        """As OpenAI's. Each finished choice has the guard's verdict, under `safe_dialog`."""
        dialect = (chats := asked.as_chats())[0].dialect
        if asked.stream:
            chunks = text_completions.streamed(chatter, chats, request.headers)
            return Events(_lines(dialect, chunks))
        return Json(dialect.answer(text_completions.completed(chatter, chats, request.headers)))

    return routes
