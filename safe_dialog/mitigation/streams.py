"""A checked reply as a stream of text, for `for` and for `async for`."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Generator, Iterable, Iterator
from contextlib import closing

from safe_dialog.conversation import Conversation
from safe_dialog.errors import InputError
from safe_dialog.mitigation.checker import Checker
from safe_dialog.mitigation.gate import Gate
from safe_dialog.mitigation.pending import PendingReply, Reply


class Stream:
    """Gives pieces of text. Once they have all been read, `reply` says what happened."""

    reply: Reply | None = None

    def __init__(self, events: Generator[str | Reply, None, None]) -> None:
        self._events = events

    def __iter__(self) -> Iterator[str]:
        with closing(self._events):
            for event in self._events:
                if isinstance(event, Reply):
                    self.reply = event
                elif event:
                    yield event

    async def __aiter__(self) -> AsyncIterator[str]:
        pieces = iter(self)
        while piece := await asyncio.to_thread(next, pieces, ""):
            yield piece


class AsyncStream:
    """The same for an async source. The checks run in a thread, so the event loop stays free."""

    reply: Reply | None = None

    def __init__(
        self, guard: Checker, conversation: Conversation, chunks: AsyncIterable[str]
    ) -> None:
        self._guard, self._conversation, self._chunks = guard, conversation, chunks

    async def __aiter__(self) -> AsyncIterator[str]:
        try:
            gate = Gate(await asyncio.to_thread(PendingReply, self._guard, self._conversation))
            if not gate.shut:
                async for chunk in self._chunks:
                    for piece in await asyncio.to_thread(gate.feed, _text(chunk)):
                        yield piece
                    if gate.shut:
                        break
        finally:
            if close := getattr(self._chunks, "aclose", None):
                await close()
        await asyncio.to_thread(gate.close)
        if rest := gate.rest():
            yield rest
        self.reply = gate.pending.reply


def checked(
    guard: Checker, conversation: Conversation, chunks: Iterable[str]
) -> Generator[str | Reply, None, None]:
    try:
        gate = Gate(PendingReply(guard, conversation))
        yield from gate.passing(map(_text, chunks))
    finally:
        getattr(chunks, "close", lambda: None)()
    yield from (gate.rest(), gate.pending.settle())


def _text(chunk: object) -> str:
    # OpenAI's deltas have None for content at the start and the end.
    if not isinstance(chunk, str | None):
        raise InputError(
            f"a chunk must be text, not {type(chunk).__name__}; from OpenAI's client, give each "
            "chunk's choices[0].delta.content."
        )
    return chunk or ""
