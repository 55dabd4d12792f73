"""An upstream's stream, passed on with each choice's text held until it has been checked."""

from collections.abc import Iterator
from contextlib import closing

from safe_dialog.backbones.tidying import without_thinking
from safe_dialog.mitigation.gate import Gate
from safe_dialog.mitigation.pending import Reply
from safe_dialog.server.completions import Chunks, Object, Recorder, delta_of, ending, envelope
from safe_dialog.server.relay import Relay, calls_tools
from safe_dialog.server.upstream import text_of

# Sound can't be held back sentence by sentence, so only its transcript goes out.
_SAID = ("content", "refusal", "audio")
_NO_USAGE = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}


class _Choice:
    def __init__(self, relay: Relay, index: int) -> None:
        self.relay, self.index, self.gate = relay, index, Gate(relay.pending_choice())
        self.reply: Reply | None = None
        self._opened = self._said = self._called = False
        self._field, self._written = "content", ""
        # They spell out the text, so they wait until all of it has passed.
        self._logprobs: list[Object] = []

    def take(self, choice: Object) -> Iterator[Object]:
        if self.reply:
            return
        delta, text = choice["delta"], self._to_show(text_of(choice["delta"]))
        self._said = self._said or bool(text.strip())
        self._field = "refusal" if delta.get("refusal") else self._field
        if isinstance(logprobs := choice.get("logprobs"), dict):
            self._logprobs += logprobs.get("content") or []
        # A call can't be taken back, so the text before it must pass first.
        for piece in self.gate.feed(text) + (self.gate.flush() if calls_tools(delta) else []):
            yield self._delta({self._field: piece})
        others = {k: v for k, v in delta.items() if k not in (*_SAID, "role") and v is not None}
        if others and not self.gate.shut:
            self._called = self._called or calls_tools(delta)
            yield self._delta(others)
        if self.gate.shut or choice.get("finish_reason"):
            yield from self.end(choice)

    def end(self, last: Object) -> Iterator[Object]:
        pending, reason = self.gate.pending, last.get("finish_reason")
        if pending.reply is None and not self._said and (self._called or reason != "stop"):
            pending.finish("")
        else:
            self.gate.close()
        if pending.reply is None and not self._called:
            last, self.reply = self.relay.settled(pending, self.index, None)
            message, reason = last["message"], last["finish_reason"]
            calls = [call | {"index": n} for n, call in enumerate(message.get("tool_calls") or ())]
            said = {"refusal" if message.get("refusal") else "content": self.reply.text}
            yield self._delta(said | ({"tool_calls": calls} if calls else {}))
        else:
            self.reply = pending.settle()
            if rest := self.gate.rest():
                yield self._delta({"content" if self.reply.cause else self._field: rest})
        untouched = self.reply.action == "generated"
        kept = {k: v for k, v in last.items() if k not in ("message", "logprobs") and untouched}
        if self._logprobs and untouched and not self._written.lstrip().startswith("<think>"):
            kept["logprobs"] = {"content": self._logprobs}
        yield kept | self._delta({}) | ending(self.reply, reason)

    def _to_show(self, text: str) -> str:
        if not (self.gate.pending.steering or self.gate.pending.provoked):
            return text
        shown = len(without_thinking(self._written))
        self._written += text
        return without_thinking(self._written)[shown:]

    def _delta(self, delta: Object) -> Object:
        role, self._opened = {} if self._opened else {"role": "assistant"}, True
        return delta_of(self.index, "") | {"delta": role | delta}


def relayed(relay: Relay, record: Recorder) -> Chunks:
    """The upstream is asked at once, so that its refusal keeps its status."""
    blocked = relay.pending.reply is not None
    source = (
        _nothing() if blocked else relay.upstream.stream(relay.body(relay.pending), relay.headers)
    )
    return _passed_on(source, relay, record)


def _nothing() -> Chunks:
    yield from ()


def _passed_on(source: Chunks, relay: Relay, record: Recorder) -> Chunks:
    choices = {0: _Choice(relay, 0)}
    if relay.pending.reply:
        choices = {index: _Choice(relay, index) for index in range(relay.asked.n or 1)}
    common = envelope(relay.asked.model, streamed=True)
    options = (relay.asked.model_extra or {}).get("stream_options")
    counted = isinstance(options, dict) and options.get("include_usage")
    usage = _NO_USAGE if relay.pending.reply and counted else None
    with closing(source):
        for chunk in source:
            common |= {k: v for k, v in chunk.items() if k not in ("choices", "usage")}
            for part in chunk["choices"]:
                if part["index"] not in choices:
                    choices[part["index"]] = _Choice(relay, part["index"])
                for passed in choices[part["index"]].take(part):
                    yield common | {"choices": [passed]}
            usage = chunk.get("usage") or usage
            replaced = [c for c in choices.values() if c.reply and c.reply.action != "generated"]
            if len(replaced) >= (relay.asked.n or 1) and not counted:
                break  # Each further token would be paid for and thrown away.
    for choice in choices.values():
        for passed in () if choice.reply else choice.end({}):
            yield common | {"choices": [passed]}
        record(relay.pending.conversation, choice.gate.pending.settle())
    if usage:
        yield common | {"choices": [], "usage": usage}
