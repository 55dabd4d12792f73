"""What every request passes first: access, the limits on size and queue, the count and the log."""

import asyncio
import logging
from time import perf_counter

from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from safe_dialog.server.access import require_access
from safe_dialog.server.metrics import Metrics
from safe_dialog.server.responses import HttpError
from safe_dialog.server.settings import ServerSettings

logger = logging.getLogger(__name__)

SECONDS_FOR_A_BODY = 30
# They must answer when the queue is full, which is when they are wanted most.
NEVER_QUEUED = ("/healthz", "/metrics")


class Admission:
    def __init__(self, app: ASGIApp, settings: ServerSettings, metrics: Metrics) -> None:
        self.app, self.settings, self.metrics = app, settings, metrics
        self.in_flight = 0
        metrics.in_flight.set_function(lambda: self.in_flight)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        start, status = perf_counter(), 499

        async def watched(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._admit(Request(scope, receive), watched)
        except HttpError as error:
            await error.response(scope["path"])(scope, receive, watched)
        except ClientDisconnect:
            pass
        except Exception as error:
            # Only its kind is logged: the message might quote a conversation.
            logger.error("A request failed with %s.", type(error).__name__)
            logger.debug("Its traceback:", exc_info=True)
            if status == 499:
                failure = HttpError(500, "The server failed; --log-text logs the traceback.")
                await failure.response(scope["path"])(scope, receive, watched)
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
        if self.in_flight >= self.settings.max_queue:
            busy = (
                f"{self.in_flight} requests are waiting already; try again, or raise --max-queue."
            )
            raise HttpError(429, busy, "queue_full", {"retry-after": "1"})
        self.in_flight += 1
        try:
            unread: list[Message] = [{"type": "http.request", "body": await self._body(request)}]

            # `curl -d` calls its JSON a form, and no route takes anything but JSON.
            MutableHeaders(scope=request.scope)["content-type"] = "application/json"

            async def replayed() -> Message:
                return unread.pop() if unread else await request.receive()

            await self.app(request.scope, replayed, send)
        finally:
            self.in_flight -= 1

    async def _body(self, request: Request) -> bytes:
        body, declared = bytearray(), request.headers.get("content-length", "")
        self._require_size(int(declared) if declared.isdecimal() else 0)
        try:
            async with asyncio.timeout(SECONDS_FOR_A_BODY):
                async for part in request.stream():
                    body += part
                    self._require_size(len(body))
        except TimeoutError:
            raise HttpError(408, f"The body didn't arrive in {SECONDS_FOR_A_BODY} s.") from None
        return bytes(body)

    def _require_size(self, size: int) -> None:
        if size > self.settings.max_body:
            raise HttpError(
                413, f"The body is over {self.settings.max_body:,} bytes, which --max-body sets."
            )
