"""Monitor mode: answers go out untouched, and are judged afterwards."""

import logging
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from threading import Semaphore

import httpx
from fastapi import APIRouter, Request, Response

from safe_dialog.backbones.connection import completion_chunks
from safe_dialog.classifiers.work import Work, doing, outlasting
from safe_dialog.mitigation.guard import Guard
from safe_dialog.mitigation.pending import Reply
from safe_dialog.server.chat import STREAMABLE
from safe_dialog.server.completions import ChatRequest, Dialect, Object
from safe_dialog.server.events import Events
from safe_dialog.server.messages import merged, parted, text_of
from safe_dialog.server.recording import Records
from safe_dialog.server.relay import pending_for
from safe_dialog.server.responses_api.dialect import ResponsesRequest
from safe_dialog.server.responses_api.memory import Memory
from safe_dialog.server.screening import offered
from safe_dialog.server.text_completions import TextRequest
from safe_dialog.server.upstream import Upstream

logger = logging.getLogger(__name__)

# An answer is kept for judging up to this many bytes, and passed on whatever its size.
LARGEST_ANSWER = 20_000_000


class Watcher:
    """Judges in a thread of its own. What it can't read or keep up with is counted as unjudged."""

    def __init__(self, guard: Guard, records: Records, backlog: int) -> None:
        self.guard, self.records = guard, records
        self._thread, self._room = ThreadPoolExecutor(1), Semaphore(backlog)

    def __call__(self, asked: ChatRequest, headers: Mapping[str, str], reply: Reply) -> None:
        """A local model's unguarded reply."""
        self.later(partial(self.judge, asked, headers, {"message": {"content": reply.text}}))

    def later(self, work: Callable[[], None]) -> None:
        if self._room.acquire(blocking=False):
            self._thread.submit(self._run, work, outlasting())
        else:
            self.unjudged("backlog")

    def finish(self) -> None:
        self._thread.shutdown()

    def unjudged(self, why: str) -> None:
        self.records.counts.labels("unjudged", why).inc()

    def judge(self, asked: ChatRequest, headers: Mapping[str, str], choice: Object) -> None:
        pending = pending_for(self.guard, asked)
        if pending.reply is None:
            offered(pending, choice, bool(asked.json_format))
        # Enforcing would have drawn again, with an outcome that can't be known.
        reply = pending.reply or replace(pending.finish("", "rejected"), action="regenerated")
        self.records(asked, headers, reply, parted(text_of(choice["message"]))[1])

    def _run(self, work: Callable[[], None], limits: Work) -> None:
        try:
            with doing(limits):
                work()
        except Exception as error:
            logger.warning("An exchange could not be judged (%s).", type(error).__name__)
            self.unjudged("unreadable")
        finally:
            self._room.release()


def router(upstream: Upstream, watcher: Watcher, memory: Memory) -> APIRouter:
    routes = APIRouter()
    readers: dict[str, Callable[[Object], list[ChatRequest]]] = {
        "chat/completions": lambda body: [ChatRequest.model_validate(body)],
        "responses": lambda body: [ResponsesRequest.model_validate(body).as_chat(memory)],
        "completions": lambda body: TextRequest.model_validate(body).as_chats(),
    }

    def watched(body: Object, request: Request) -> Response:
        """Passed to the upstream and back, unchanged."""
        path = request.scope["route"].path.removeprefix("/v1/")
        pieces, status, headers = upstream.forwarded(path, body, request.headers)

        def judge(content: bytes) -> None:
            chats = readers[path](body)
            answer = httpx.Response(status, headers=headers, content=content)
            for index, choice in _choices(chats[0].dialect, answer).items():
                asked = chats[index // (chats[0].n or 1) % len(chats)]
                asked.dialect.remember(text_of(choice["message"]))
                watcher.judge(asked, request.headers, choice)

        def copied() -> Generator[bytes, None, None]:
            kept = bytearray()
            try:
                with closing(pieces):
                    for piece in pieces:
                        kept += piece[: LARGEST_ANSWER - len(kept)]
                        yield piece
            finally:
                watcher.later(partial(judge, bytes(kept)))

        return Events(copied() if status < 300 else pieces, status, headers)

    for path in readers:
        routes.post(f"/v1/{path}", operation_id=path.replace("/", "_"), **STREAMABLE)(watched)
    return routes


def _choices(dialect: Dialect, answer: httpx.Response) -> dict[int, Object]:
    if "text/event-stream" not in answer.headers.get("content-type", ""):
        return dict(enumerate(dialect.as_chat(answer.json())["choices"]))
    choices: dict[int, Object] = {}
    # A stream that broke off, or that its client left, is judged as far as it came.
    with suppress(httpx.RemoteProtocolError, ValueError):
        for chunk in dialect.as_chunks(completion_chunks(answer)):
            for part in chunk.get("choices") or ():
                delta = part.get("delta") or {}
                if isinstance(delta.get("content"), list):
                    delta["content"] = text_of({"content": delta["content"]})
                index, added = int(part.get("index") or 0), {"message": delta}
                choices[index] = merged(choices.get(index), added)
                choices[index]["finish_reason"] = part.get("finish_reason")
    if not choices:
        raise ValueError("no choices")
    return choices
