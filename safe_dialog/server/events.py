"""A streamed answer, whose source is closed however the stream ends."""

from collections.abc import Generator, Mapping

from anyio import CancelScope, to_thread
from fastapi.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

# The second keeps nginx from gathering the stream into one piece.
UNBUFFERED = {"cache-control": "no-cache", "x-accel-buffering": "no"}
EVENTS = UNBUFFERED | {"content-type": "text/event-stream; charset=utf-8"}


class Events(StreamingResponse):
    def __init__(
        self,
        pieces: Generator[str | bytes, None, None],
        status: int = 200,
        headers: Mapping[str, str] = EVENTS,
    ) -> None:
        self._pieces = pieces
        super().__init__(pieces, status, headers)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            # A client that has left must not keep the model or the upstream writing.
            with CancelScope(shield=True):
                await to_thread.run_sync(self._pieces.close)
