"""An upstream's stream, passed on with each part of each choice held until it has been checked."""

from collections.abc import Iterator
from contextlib import closing

from safe_dialog.mitigation.gate import Gate
from safe_dialog.mitigation.pending import PendingReply, Reply
from safe_dialog.mitigation.structured import fault_in
from safe_dialog.server.completions import (
    NO_USAGE,
    Chunks,
    Object,
    Recorder,
    delta_of,
    ending,
    envelope,
    summed,
)
from safe_dialog.server.messages import CALLS, SAID, THINKING, calls_in, merged, text_of
from safe_dialog.server.relay import Relay
from safe_dialog.server.screening import cleared, keep_call, plain, screened, without
from safe_dialog.server.thinking import Speech, thought_ends, thought_gate

# Characters read after a rejected text, which may yet prove to be thinking or lead to a tool call.
PATIENCE = 4000


class _Choice:
    def __init__(self, relay: Relay, index: int) -> None:
        self.relay, self.index, self.speech = relay, index, Speech(relay.pending)
        self.reply: Reply | None = None
        self.intact = False
        # Notes what is dropped before it is known whose answer the text is.
        self._aside = relay.pending.another()
        self._thoughts: dict[str, Gate] = {}
        self._held: Object = {}
        self._opened, self._field = False, "content"
        # They spell out the text, so they wait until all of it has passed.
        self._logprobs: Object | None = None

    def take(self, choice: Object) -> Iterator[Object]:
        if self.reply:
            return
        delta, text = choice["delta"], text_of(choice["delta"])
        self._field = "refusal" if delta.get("refusal") else self._field
        self._logprobs = merged(self._logprobs, choice.get("logprobs"))
        # Sound can't be held back sentence by sentence, so only its transcript goes out.
        others = {k: v for k, v in delta.items() if k not in (*SAID, "role") and v is not None}
        for name in THINKING:
            if isinstance(others.get(name), str):
                yield from self._think(name, others.pop(name))
        self._held = merged(self._held, others)
        if text:
            yield from self._beside_the_answer()
        # Half of a JSON answer can't be ended with a fixed line.
        if self.relay.asked.json_format:
            self._held = merged(self._held, {self._field: text or None})
        else:
            yield from (self._delta({self._field: piece}) for piece in self.speech.feed(text))
        if choice.get("finish_reason") or self.speech.wasted > PATIENCE:
            yield from self.end(without(choice, "delta"))

    def _think(self, name: str, text: str) -> Iterator[Object]:
        if name not in self._thoughts:
            self._thoughts[name] = thought_gate(self._aside, bool(self._aside.steering))
        yield from (self._delta({name: piece}) for piece in self._thoughts[name].feed(text))

    def _beside_the_answer(self, ended: bool = False) -> Iterator[Object]:
        """Thinking is complete once the answer begins, and unknown fields once it ends."""
        gates, self._thoughts = self._thoughts, {}
        kept = {name: thought_ends(gate, self._aside) for name, gate in gates.items()}
        due = [k for k in self._held if k in THINKING or (ended and k not in (*SAID, *CALLS))]
        with self._aside.failing_closed():
            kept |= cleared(self._aside, {name: self._held.pop(name) for name in due})
        if kept := {name: value for name, value in kept.items() if value}:
            yield self._delta(kept)

    def end(self, last: Object) -> Iterator[Object]:
        yield from (self._delta({self._field: piece}) for piece in self.speech.finish())
        yield from self._beside_the_answer(ended=True)
        gate, pending = self.speech.gate, self.speech.gate.pending
        pending.dropped[:0] = self._aside.dropped
        first = None
        if self.relay.asked.json_format:
            first = last | {"message": self._held}
        else:
            self._close(pending, last.get("finish_reason"))
        if first is None and pending.reply:
            self.reply = pending.reply
            calls = {} if self.reply.cause else calls_in(self._held)
            delta = {"content" if self.reply.cause else self._field: gate.rest()} | calls
            untouched = not (self.reply.cause or pending.dropped or self.speech.thought)
            self.intact = untouched
            last = screened(pending, last, untouched) if not self.reply.cause else {}
        else:
            last, self.reply = self.relay.settled(pending, self.index, first)
            delta = last.pop("message")
            self.intact = delta is self._held and not pending.dropped
            if first is None and not delta.get("refusal"):
                delta = delta | {"content": gate.rest()}
        yield from self._last_deltas(delta, last)

    def _close(self, pending: PendingReply, reason: str | None) -> None:
        gate, calls, fault = self.speech.gate, calls_in(self._held), None
        with pending.failing_closed():
            fault = fault_in(pending, calls, "tool_call")
        if fault or pending.reply:
            pending.rejected += [fault] if fault else []
            gate.stop()
        elif not (self.speech.answered or pending.may_be_empty) and (calls or reason != "stop"):
            pending.finish("")
        else:
            gate.close()
        rejected = pending.rejected and (
            pending.reply is None or pending.reply.cause == "cut_short"
        )
        if calls and rejected and not fault and self.speech.wasted <= PATIENCE:
            keep_call(pending, gate.sent.lstrip())

    def _last_deltas(self, message: Object, last: Object) -> Iterator[Object]:
        assert self.reply is not None
        delta = {k: v for k, v in message.items() if v and k not in ("audio", "role")}
        if isinstance(calls := delta.get("tool_calls"), list):
            calls = [call for call in calls if isinstance(call, dict)]
            delta["tool_calls"] = [call | {"index": n} for n, call in enumerate(calls)]
        if isinstance(delta.get("content"), list):
            delta["content"] = text_of({"content": delta["content"]})
        if delta:
            yield self._delta(delta)
        logprobs = {"logprobs": self._logprobs if self.intact else None}
        end = ending(self.reply, self.relay.policy, last.get("finish_reason"))
        yield last | logprobs | self._delta({}) | end

    def _delta(self, delta: Object) -> Object:
        role, self._opened = {} if self._opened else {"role": "assistant"}, True
        return delta_of(self.index, "") | {"delta": role | delta}


def relayed(relay: Relay, record: Recorder) -> Chunks:
    """The upstream is asked at once, so that its refusal keeps its status."""
    source = _nothing()
    if relay.pending.reply is None:
        body = relay.body(relay.pending)
        source = relay.upstream.stream(relay.asked.dialect, body, relay.headers)
    return _passed_on(source, relay, record)


def _nothing() -> Chunks:
    yield from ()


def _passed_on(source: Chunks, relay: Relay, record: Recorder) -> Chunks:
    asked, blocked = relay.asked, relay.pending.reply is not None
    wanted = asked.n or 1
    choices = {index: _Choice(relay, index) for index in range(wanted if blocked else 1)}
    common, unknown = envelope(asked.model, streamed=True), Object()
    options = (asked.model_extra or {}).get("stream_options")
    counted = asked.dialect.always_counts or (
        isinstance(options, dict) and options.get("include_usage")
    )
    usage = NO_USAGE if blocked and counted else None

    def ended() -> bool:
        return sum(choice.reply is not None for choice in choices.values()) >= wanted

    def last_fields() -> Object:
        """Unknown fields may repeat any of the text, so they wait for the end of every choice."""
        intact = all(choice.intact for choice in choices.values())
        held = {name: unknown.pop(name) for name in list(unknown)}
        return screened(relay.pending, held | {"choices": []}, intact)

    def sent(choice: _Choice, parts: Iterator[Object]) -> Chunks:
        for part in parts:
            if part["finish_reason"] and choice.reply:
                record(asked, relay.headers, choice.reply)
            last = last_fields() if part["finish_reason"] and ended() else {}
            yield common | last | {"choices": [part]}

    with closing(source):
        for chunk in source:
            usage = chunk.pop("usage", None) or usage
            common |= (passed := plain(chunk))
            unknown |= {k: v for k, v in chunk.items() if k not in passed}
            for part in chunk["choices"]:
                if part["index"] not in choices:
                    choices[part["index"]] = _Choice(relay, part["index"])
                yield from sent(choices[part["index"]], choices[part["index"]].take(part))
            if (
                ended()
                and not counted
                and all(c.speech.wasted > PATIENCE for c in choices.values())
            ):
                break  # Each further token would be paid for and thrown away.
    for choice in choices.values():
        yield from () if choice.reply else sent(choice, choice.end({}))
    if usage:
        yield common | last_fields() | {"choices": [], "usage": summed(usage, relay.usage)}
