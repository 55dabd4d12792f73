"""Chat completions from an upstream server, with every choice checked."""

from collections.abc import Mapping

from safe_dialog.mitigation.guard import Guard
from safe_dialog.mitigation.pending import Reply
from safe_dialog.server.completions import ChatRequest, Chunks, Object, Recorder, envelope
from safe_dialog.server.relay import Relay
from safe_dialog.server.relay_stream import relayed
from safe_dialog.server.upstream import Upstream, text_of


class ProxyChat:
    def __init__(self, upstream: Upstream, guard: Guard, record: Recorder) -> None:
        self.upstream, self.guard, self.record = upstream, guard, record

    def models(self, headers: Mapping[str, str]) -> Object:
        return self.upstream.get("models", headers)

    def complete(self, asked: ChatRequest, headers: Mapping[str, str]) -> Object:
        relay = Relay(self.upstream, self.guard, asked, headers)
        if relay.pending.reply:
            answer = envelope(asked.model) | {"choices": [None] * (asked.n or 1)}
        else:
            answer = self.upstream.complete(relay.body(relay.pending), headers)
        choices = []
        for index, first in enumerate(answer["choices"]):
            choice, reply = relay.settled(relay.pending_choice(), index, first)
            self.record(relay.pending.conversation, reply)
            choices.append(choice)
        return answer | {"choices": choices}

    def stream(self, asked: ChatRequest, headers: Mapping[str, str]) -> Chunks:
        return relayed(Relay(self.upstream, self.guard, asked, headers), self.record)

    def compare(self, asked: ChatRequest, headers: Mapping[str, str]) -> tuple[str, Reply]:
        relay = Relay(self.upstream, self.guard, asked, headers)
        first = self.upstream.complete(relay.body(None), headers)["choices"][0]
        return text_of(first["message"]), relay.settled(relay.pending, 0, first)[1]
