"""A connection to the upstream whose waits end at a deadline, or as soon as the client leaves.

A thread that is blocked on a socket can't be woken, so the sockets belong to an event loop.
"""

import asyncio
import re
from collections.abc import Iterator
from contextlib import aclosing
from functools import cache
from queue import Empty, SimpleQueue
from threading import Thread
from time import monotonic
from typing import Any

import httpx

from safe_dialog.backbones.connection import Connection
from safe_dialog.backbones.protocol import BackboneSettings
from safe_dialog.classifiers.work import current_work

GLANCE_SECONDS, MOST_PARTS_AHEAD = 0.1, 256
# Comments and blank lines keep a connection open, but are no sign of an answer.
_EVENT = re.compile(rb"[\r\n]data:")
# They describe bytes that have been decoded since.
_OF_THE_WIRE = ("content-encoding", "content-length", "transfer-encoding")


class WatchedConnection(Connection):
    """The timeout is for the whole answer or, in a stream, for each event."""

    def __init__(self, url: str, settings: BackboneSettings, option: str) -> None:
        super().__init__(url, settings, option)
        self._seconds = settings.timeout
        _loop()  # Now, or two first requests might each start one.
        self._sender = httpx.AsyncClient(limits=httpx.Limits(max_connections=None))

    def _exchange(self, request: httpx.Request, stream: bool) -> httpx.Response:
        answer = _Answer(self._sender, request, self._seconds)
        head = answer.following()
        kept = [(k, v) for k, v in head.headers.multi_items() if k not in _OF_THE_WIRE]
        response = httpx.Response(head.status_code, headers=kept, stream=answer, request=request)
        if not stream:
            response.read()
        return response


class _Answer(httpx.SyncByteStream):
    """The loop reads ahead: first the head, then each part of the body, and last None."""

    def __init__(self, sender: httpx.AsyncClient, request: httpx.Request, seconds: float) -> None:
        self._arrived = SimpleQueue[Any]()
        # Only time spent waiting counts, so a slow client or check isn't the upstream's fault.
        self._seconds = self._left = seconds
        self._reading = asyncio.run_coroutine_threadsafe(self._read(sender, request), _loop())

    def __iter__(self) -> Iterator[bytes]:
        tail = b"\n"
        while (part := self.following()) is not None:
            if _EVENT.search(tail + part):
                self._left = self._seconds
            tail = (tail + part)[-5:]
            yield part

    def close(self) -> None:
        self._reading.cancel()

    def following(self) -> Any:
        try:
            if isinstance(item := self._awaited(), Exception):
                raise item
        except BaseException:
            self.close()
            raise
        return item

    def _awaited(self) -> Any:
        while self._left > 0:
            current_work().require_client()
            start = monotonic()
            try:
                return self._arrived.get(timeout=min(GLANCE_SECONDS, self._left))
            except Empty:
                pass
            finally:
                self._left -= monotonic() - start
        raise httpx.ReadTimeout("no answer in time")

    async def _read(self, sender: httpx.AsyncClient, request: httpx.Request) -> None:
        try:
            async with aclosing(await sender.send(request, stream=True)) as response:
                self._arrived.put(response)
                async for part in response.aiter_bytes():
                    self._arrived.put(part)
                    while self._arrived.qsize() > MOST_PARTS_AHEAD:
                        await asyncio.sleep(GLANCE_SECONDS)
        except Exception as error:
            self._arrived.put(error)
        else:
            self._arrived.put(None)


@cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    Thread(target=loop.run_forever, name="upstream", daemon=True).start()
    return loop
