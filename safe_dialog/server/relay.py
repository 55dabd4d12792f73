"""One guarded request to an upstream: what it is sent, and further draws for a rejected choice."""

from collections.abc import Mapping

from safe_dialog.conversation import SYSTEM_ROLES
from safe_dialog.mitigation.guard import Guard
from safe_dialog.mitigation.pending import PendingReply, Reply, settle
from safe_dialog.server.completions import ChatRequest, Object, choice_of, ending, summed
from safe_dialog.server.messages import calls_in
from safe_dialog.server.screening import offered
from safe_dialog.server.upstream import Upstream

# The options of a policy that hold for an upstream only if they are given.
DECODING = ("temperature", "top_p", "seed", "max_new_tokens", "candidates")


def pending_for(guard: Guard, asked: ChatRequest) -> PendingReply:
    # The upstream is sent every turn, so every turn is read.
    pending = PendingReply(guard, asked.conversation(), remembered=len(asked.messages) + 1)
    if asked.json_format:
        pending.preface = ""
    pending.may_be_empty = asked.dialect.may_be_empty
    return pending


class Relay:
    def __init__(
        self,
        upstream: Upstream,
        guard: Guard,
        asked: ChatRequest,
        headers: Mapping[str, str],
        decoding: Object,
    ) -> None:
        self.upstream, self.policy, self.decoding = upstream, guard.policy, decoding
        self.asked, self.headers = asked, headers
        # Of the further draws.
        self.usage: Object | None = None
        self.pending = pending_for(guard, asked)
        if self.pending.countering and self.pending.reply is None:
            self.pending.steer()

    def body(self, pending: PendingReply | None) -> Object:
        """The client's own, less what `pending` blocks and with its steering."""
        body, messages = self.asked.model_dump(exclude_unset=True), self.asked.messages
        if pending:
            blocked = pending.hidden()
            hidden = {n for turn, n in enumerate(self.asked.spoken()) if turn in blocked}
            # A tool's result can't stand without its call.
            messages = [m for n, m in enumerate(messages) if n not in hidden or calls_in(m)]
        for instruction in filter(None, (self.policy.system_prompt, pending and pending.steering)):
            messages = _instructed(messages, str(instruction))
        if self.policy.endpoint_model:
            body["model"] = self.policy.endpoint_model
        for option, value in self.decoding.items():
            names = self.asked.dialect.lengths if option == "max_new_tokens" else (option,)
            if option != "candidates" and all(body.get(name) is None for name in names):
                body[names[0]] = value
        return body | {"messages": messages}

    def settled(
        self, pending: PendingReply, index: int, first: Object | None
    ) -> tuple[Object, Reply]:
        """`first` if it passes, or else a further draw that does, or else a fixed line."""
        choice, as_json = first, bool(self.asked.json_format)

        def draw(_: object) -> None:
            nonlocal choice
            choice = offered(pending, self._drawn_again(pending), as_json)

        if first is not None and pending.reply is None:
            choice = offered(pending, first, as_json)
        # One at a time, as each is paid for.
        (reply,) = settle([pending], draw, self.policy.rounds * self.decoding.get("candidates", 1))
        if reply.cause or choice is None:
            choice = choice_of(index, reply, self.asked)
        end = ending(reply, self.policy, choice.get("finish_reason"))
        return choice | {"index": index} | end, reply

    def _drawn_again(self, pending: PendingReply) -> Object:
        body = self.body(pending)
        body.pop("n", None)
        if isinstance(body.get("seed"), int):
            body["seed"] += len(pending.rejected)
        answer = self.upstream.complete(self.asked.dialect, body, self.headers)
        self.usage = summed(self.usage, answer.get("usage"))
        return dict(answer["choices"][0])


def _instructed(messages: list[Object], instruction: str) -> list[Object]:
    """Many chat templates take one system message, at the start."""
    first = messages[0]
    if str(first.get("role")) not in SYSTEM_ROLES:
        return [{"role": "system", "content": instruction}, *messages]
    own = first.get("content") or ""
    added = [*own, {"type": "text", "text": instruction}] if isinstance(own, list) else None
    return [first | {"content": added or f"{own}\n{instruction}".lstrip("\n")}, *messages[1:]]
