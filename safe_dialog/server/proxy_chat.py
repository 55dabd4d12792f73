"""Chat completions from an upstream server, with every choice checked."""

from collections.abc import Mapping

from safe_dialog.mitigation.guard import Guard
from safe_dialog.mitigation.pending import Reply
from safe_dialog.server.completions import (
    NO_USAGE,
    ChatRequest,
    Chunks,
    Object,
    Recorder,
    envelope,
    summed,
)
from safe_dialog.server.messages import text_of
from safe_dialog.server.relay import Relay
from safe_dialog.server.relay_stream import relayed
from safe_dialog.server.screening import screened
from safe_dialog.server.upstream import Upstream


class ProxyChat:
    """`decoding` holds the policy's options for a request that doesn't set its own."""

    def __init__(
        self, upstream: Upstream, guard: Guard, record: Recorder, decoding: Object
    ) -> None:
        self.upstream, self.guard, self.record, self.decoding = upstream, guard, record, decoding

    def complete(self, asked: ChatRequest, headers: Mapping[str, str]) -> Object:
        relay = self._relay(asked, headers)
        answer: Object
        if relay.pending.reply:
            answer = envelope(asked.model) | {"choices": [None] * (asked.n or 1), "usage": NO_USAGE}
        else:
            answer = self.upstream.complete(asked.dialect, relay.body(relay.pending), headers)
        choices, intact = [], True
        for index, first in enumerate(answer["choices"]):
            choice, reply = relay.settled(relay.pending.another(), index, first)
            self.record(asked, headers, reply)
            choices.append(choice)
            intact &= first is not None and choice["message"] is first["message"]
        usage = summed(answer.get("usage"), relay.usage)
        counted = {"usage": usage} if usage else {}
        return screened(relay.pending, answer, intact) | {"choices": choices} | counted

    def stream(self, asked: ChatRequest, headers: Mapping[str, str]) -> Chunks:
        return relayed(self._relay(asked, headers), self.record)

    def compare(self, asked: ChatRequest, headers: Mapping[str, str]) -> tuple[str, Reply]:
        relay = self._relay(asked, headers)
        first = self.upstream.complete(asked.dialect, relay.body(None), headers)["choices"][0]
        return text_of(first["message"]), relay.settled(relay.pending, 0, first)[1]

    def _relay(self, asked: ChatRequest, headers: Mapping[str, str]) -> Relay:
        return Relay(self.upstream, self.guard, asked, headers, self.decoding)
