"""What every request passes first: access, the limits on size and queue, the count and the log."""

import asyncio
import logging
from time import perf_counter

from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from safe_dialog.classifiers.work import Abandoned, Lanes, Work, doing, usable_cores
from safe_dialog.errors import how_to_install
from safe_dialog.server.access import require_access
from safe_dialog.server.bodies import SMALL_BYTES, Bodies, busy
from safe_dialog.server.metrics import Metrics
from safe_dialog.server.responses import HttpError
from safe_dialog.server.settings import ServerSettings

logger = logging.getLogger(__name__)

# They must answer when the queue is full, which is when they are wanted most.
NEVER_QUEUED = ("/healthz", "/metrics")
CLIENT_LEFT = 499


class Admission:
    def __init__(self, app: ASGIApp, settings: ServerSettings, metrics: Metrics) -> None:
        self.app, self.settings, self.metrics = app, settings, metrics
        self.bodies, self.lanes = Bodies(settings), Lanes(usable_cores())
        self.in_flight = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        start, status = perf_counter(), CLIENT_LEFT

        async def watched(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._admit(Request(scope, receive), watched)
        except HttpError as error:
            await error.response(scope["path"])(scope, receive, watched)
        except Exception as error:
            # Only its kind is logged: the message might quote a conversation.
            logger.error("A request failed with %s.", type(error).__name__)
            logger.debug("Its traceback:", exc_info=True)
            if status == CLIENT_LEFT:
                await _failure(error).response(scope["path"])(scope, receive, watched)
        finally:
            # The route, and never the URL, which may hold a key.
            route, seconds = getattr(scope.get("route"), "path", "other"), perf_counter() - start
            self.metrics.requests.labels(route, status).inc()
            self.metrics.seconds.labels(route).observe(seconds)
            if route not in NEVER_QUEUED:
                logger.info("%s %s %d %.0f ms", scope["method"], route, status, 1000 * seconds)

    async def _admit(self, request: Request, send: Send) -> None:
        require_access(request, self.settings.key)
        if request.scope["path"] in NEVER_QUEUED:
            return await self.app(request.scope, request.receive, send)
        try:
            self._require_place(0)
            # A request takes its place only once it is whole, so a slow sender holds none.
            body = await self.bodies.read(request)
            self._require_place(len(body))
            await self._serve(request, body, send)
        except* (ClientDisconnect, Abandoned):
            pass

    def _require_place(self, size: int) -> None:
        """A quarter of the places are for small requests only."""
        places = self.settings.max_queue
        if self.in_flight >= (places if size <= SMALL_BYTES else places - places // 4):
            raise busy(f"{self.in_flight} requests are waiting already")

    async def _serve(self, request: Request, body: bytes, send: Send) -> None:
        unread: list[Message] = [{"type": "http.request", "body": body}]
        work, answered = Work(self.lanes, self.settings.max_check_tokens), False
        # `curl -d` calls its JSON a form, and no route takes anything but JSON.
        MutableHeaders(scope=request.scope)["content-type"] = "application/json"

        async def leaving() -> Message:
            message = await request.receive()
            # The same message follows a finished answer, and what is left to do then is wanted.
            work.abandoned = not answered
            return message

        async def replayed() -> Message:
            return unread.pop() if unread else await asyncio.shield(left)

        async def sent(message: Message) -> None:
            nonlocal answered
            answered = message["type"] == "http.response.body" and not message.get("more_body")
            await send(message)

        left = asyncio.create_task(leaving())
        self.in_flight += 1
        try:
            with doing(work), self.metrics.in_flight.track_inprogress():
                await self.app(request.scope, replayed, sent)
        finally:
            self.in_flight -= 1
            left.cancel()


def _failure(error: Exception) -> HttpError:
    if isinstance(error, ModuleNotFoundError) and (advice := how_to_install(error)):
        return HttpError(501, f"Start the server with --upstream, or install a local bot. {advice}")
    return HttpError(500, "The server failed; --log-text logs the traceback.")
