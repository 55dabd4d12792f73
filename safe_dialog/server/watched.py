"""A connection to the upstream whose waits end at a deadline, or as soon as the client leaves.

A thread that is blocked on a socket can't be woken, so the sockets belong to an event loop.
"""

import asyncio
import json
import re
from collections.abc import Coroutine, Iterator, Mapping
from concurrent.futures import wait
from functools import cache
from threading import Thread
from time import monotonic
from typing import Any, TypeVar

import httpx

from safe_dialog.backbones.connection import Connection
from safe_dialog.backbones.protocol import BackboneSettings
from safe_dialog.classifiers.work import current_work

T = TypeVar("T")

GLANCE_SECONDS = 0.1
# Comments and blank lines keep a connection open, but are no sign of an answer.
_EVENT = re.compile(rb"[\r\n]data:")
# They describe bytes that have been decoded since.
_OF_THE_WIRE = ("content-encoding", "content-length", "transfer-encoding")


class WatchedConnection(Connection):
    def __init__(self, url: str, settings: BackboneSettings, option: str) -> None:
        super().__init__(url, settings, option)
        self._seconds = settings.timeout
        _loop()  # Now, or two first requests might each start one.
        self._sender = httpx.AsyncClient(limits=httpx.Limits(max_connections=None))

    def send(
        self,
        method: str,
        path: str,
        body: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> httpx.Response:
        """The timeout is for the whole answer or, in a stream, for each event."""
        content = None if body is None else json.dumps(body).encode()
        headers = {"content-type": "application/json", **(headers or {})}
        request = self._client.build_request(method, path, content=content, headers=headers)
        patience = _Patience(self._seconds)
        theirs = patience.wait(self._sender.send(request, stream=True))
        kept = [(k, v) for k, v in theirs.headers.multi_items() if k not in _OF_THE_WIRE]
        response = httpx.Response(
            theirs.status_code, headers=kept, stream=_Body(theirs, patience), request=request
        )
        if not (response.is_success and body and body.get("stream")):
            response.read()
        return response


class _Patience:
    """Only time spent waiting counts, so a slow client or check isn't held against the upstream."""

    def __init__(self, seconds: float) -> None:
        self._seconds = self._left = seconds

    def renew(self) -> None:
        self._left = self._seconds

    def wait(self, call: Coroutine[Any, Any, T]) -> T:
        future, deadline = asyncio.run_coroutine_threadsafe(call, _loop()), monotonic() + self._left
        try:
            while not wait([future], min(GLANCE_SECONDS, deadline - monotonic())).done:
                current_work().require_client()
                if monotonic() >= deadline:
                    raise httpx.ReadTimeout("no answer in time")
            return future.result()
        finally:
            self._left = deadline - monotonic()
            future.cancel()


class _Body(httpx.SyncByteStream):
    def __init__(self, response: httpx.Response, patience: _Patience) -> None:
        self._response, self._patience = response, patience

    def __iter__(self) -> Iterator[bytes]:
        parts, tail = self._response.aiter_bytes(), b"\n"

        async def following() -> bytes | None:
            return await anext(parts, None)

        try:
            while (part := self._patience.wait(following())) is not None:
                if _EVENT.search(tail + part):
                    self._patience.renew()
                tail = (tail + part)[-5:]
                current_work().require_client()
                yield part
        finally:
            self.close()

    def close(self) -> None:
        asyncio.run_coroutine_threadsafe(self._response.aclose(), _loop())


@cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    Thread(target=loop.run_forever, name="upstream", daemon=True).start()
    return loop
