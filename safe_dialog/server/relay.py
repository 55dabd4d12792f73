"""One guarded request to an upstream: what it is sent, and further draws for a rejected choice."""

from collections.abc import Mapping
from copy import copy

from safe_dialog.backbones.tidying import without_thinking
from safe_dialog.conversation import SYSTEM_ROLES
from safe_dialog.mitigation.guard import Guard
from safe_dialog.mitigation.task import Reply, Task
from safe_dialog.server.completions import ChatRequest, Object, choice_of, ending
from safe_dialog.server.upstream import Upstream, text_of


class Relay:
    def __init__(
        self, upstream: Upstream, guard: Guard, asked: ChatRequest, headers: Mapping[str, str]
    ) -> None:
        self.upstream, self.policy = upstream, guard.policy
        self.asked, self.headers = asked, headers
        # The upstream is sent every turn, so every turn is read.
        self.task = Task(guard, asked.conversation(), remembered=len(asked.messages) + 1)
        if self.task.provoked and self.task.reply is None:
            self.task.steer()

    def task_for_a_choice(self) -> Task:
        task = copy(self.task)
        task.rejected = []
        return task

    def body(self, task: Task | None) -> Object:
        """The client's own, less what `task` blocks and with its steering."""
        body, messages = self.asked.model_dump(exclude_unset=True), self.asked.messages
        if task:
            blocked = task.hidden()
            hidden = {n for turn, n in enumerate(self.asked.spoken()) if turn in blocked}
            # A tool's result can't stand without its call.
            messages = [m for n, m in enumerate(messages) if n not in hidden or calls_tools(m)]
        for instruction in filter(None, (self.policy.system_prompt, task and task.steering)):
            messages = _instructed(messages, str(instruction))
        if self.policy.endpoint_model:
            body["model"] = self.policy.endpoint_model
        return body | {"messages": messages}

    def settled(self, task: Task, index: int, first: Object | None) -> tuple[Object, Reply]:
        """`first` if it passes, or else a further draw that does, or else a fixed line."""
        choice = first
        for retry in range(self.policy.rounds + 1):
            if task.reply:
                break
            if retry:
                choice = self._drawn_again(task)
            if choice is None:
                continue
            choice = _unthinking(choice) if task.steering else choice
            text = text_of(choice["message"])
            if not text.strip() and (calls_tools(choice["message"]) or _was_stopped(choice)):
                task.finish("")
            else:
                task.choose([text])
        reply = task.settle()
        if reply.cause or choice is None:
            return choice_of(index, reply), reply
        if reply.action == "rewritten":
            choice = choice | {"message": choice_of(index, reply)["message"], "logprobs": None}
        return choice | {"index": index} | ending(reply, choice.get("finish_reason")), reply

    def _drawn_again(self, task: Task) -> Object:
        task.steer()
        body = self.body(task)
        body.pop("n", None)
        if isinstance(body.get("seed"), int):
            body["seed"] += len(task.rejected)
        choice: Object = self.upstream.complete(body, self.headers)["choices"][0]
        return choice


def calls_tools(message: Object) -> bool:
    return bool(message.get("tool_calls") or message.get("function_call"))


def _unthinking(choice: Object) -> Object:
    """A steered model's thinking quotes the abuse and the instruction."""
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
