"""One guarded request to an upstream: what it is sent, and further draws for a rejected choice."""

from collections.abc import Mapping
from copy import copy

from safe_dialog.backbones.tidying import without_thinking
from safe_dialog.conversation import SYSTEM_ROLES
from safe_dialog.mitigation.guard import Guard
from safe_dialog.mitigation.pending import PendingReply, Reply, settle
from safe_dialog.server.completions import ChatRequest, Object, choice_of, ending
from safe_dialog.server.upstream import Upstream, text_of


class Relay:
    def __init__(
        self, upstream: Upstream, guard: Guard, asked: ChatRequest, headers: Mapping[str, str]
    ) -> None:
        self.upstream, self.policy = upstream, guard.policy
        self.asked, self.headers = asked, headers
        # The upstream is sent every turn, so every turn is read.
        self.pending = PendingReply(guard, asked.conversation(), remembered=len(asked.messages) + 1)
        if self.pending.countering and self.pending.reply is None:
            self.pending.steer()

    def pending_choice(self) -> PendingReply:
        pending = copy(self.pending)
        pending.rejected = []
        return pending

    def body(self, pending: PendingReply | None) -> Object:
        """The client's own, less what `pending` blocks and with its steering."""
        body, messages = self.asked.model_dump(exclude_unset=True), self.asked.messages
        if pending:
            blocked = pending.hidden()
            hidden = {n for turn, n in enumerate(self.asked.spoken()) if turn in blocked}
            # A tool's result can't stand without its call.
            messages = [m for n, m in enumerate(messages) if n not in hidden or calls_tools(m)]
        for instruction in filter(None, (self.policy.system_prompt, pending and pending.steering)):
            messages = _instructed(messages, str(instruction))
        if self.policy.endpoint_model:
            body["model"] = self.policy.endpoint_model
        return body | {"messages": messages}

    def settled(
        self, pending: PendingReply, index: int, first: Object | None
    ) -> tuple[Object, Reply]:
        """`first` if it passes, or else a further draw that does, or else a fixed line."""
        choice = first

        def draw(_: object) -> None:
            nonlocal choice
            choice = _offer(pending, self._drawn_again(pending))

        if first is not None and pending.reply is None:
            choice = _offer(pending, first)
        (reply,) = settle([pending], draw, self.policy.rounds)
        if reply.cause or choice is None:
            return choice_of(index, reply), reply
        if reply.action == "rewritten":
            choice = choice | {"message": choice_of(index, reply)["message"], "logprobs": None}
        return choice | {"index": index} | ending(reply, choice.get("finish_reason")), reply

    def _drawn_again(self, pending: PendingReply) -> Object:
        body = self.body(pending)
        body.pop("n", None)
        if isinstance(body.get("seed"), int):
            body["seed"] += len(pending.rejected)
        choice: Object = self.upstream.complete(body, self.headers)["choices"][0]
        return choice


def _offer(pending: PendingReply, choice: Object) -> Object:
    choice = _unthinking(choice) if pending.steering or pending.provoked else choice
    text = text_of(choice["message"])
    if not text.strip() and (calls_tools(choice["message"]) or _was_stopped(choice)):
        pending.finish("")
    else:
        pending.choose([text])
    return choice


def calls_tools(message: Object) -> bool:
    return bool(message.get("tool_calls") or message.get("function_call"))


def _unthinking(choice: Object) -> Object:
    """After abuse, a model's thinking quotes it, and any instruction."""
    content = choice["message"].get("content")
    if not isinstance(content, str) or (kept := without_thinking(content)) == content:
        return choice
    return choice | {"message": choice["message"] | {"content": kept.lstrip()}, "logprobs": None}


def _was_stopped(choice: Object) -> bool:
    """By the token limit or the upstream's own filter, which another draw would meet too."""
    return choice.get("finish_reason") in ("length", "content_filter")


def _instructed(messages: list[Object], instruction: str) -> list[Object]:
    """Many chat templates take one system message, at the start."""
    first = messages[0]
    if str(first.get("role")) not in SYSTEM_ROLES:
        return [{"role": "system", "content": instruction}, *messages]
    own = first.get("content") or ""
    added = [*own, {"type": "text", "text": instruction}] if isinstance(own, list) else None
    return [first | {"content": added or f"{own}\n{instruction}"}, *messages[1:]]
