"""OpenAI's chat format: what is asked, what answers it, and our verdict's place in an answer."""

import json
import time
import uuid
from collections.abc import Generator, Iterator, Mapping
from typing import Any, Protocol

from pydantic import BaseModel, ConfigDict, Field, PrivateAttr

from safe_dialog.conversation import SYSTEM_ROLES, Conversation, Turn, as_conversation, as_turn
from safe_dialog.mitigation.pending import Rejection, Reply
from safe_dialog.mitigation.policy import Policy

FIELD = "safe_dialog"
Object = dict[str, Any]
Chunks = Generator[Object, None, None]
NO_USAGE = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}


class Dialect:
    """One request's API. The guard works in chat's format, so any other is translated."""

    name, path = "chat", "chat/completions"
    # The fields that bound a reply's length. The first is the one that most servers know.
    lengths: tuple[str, ...] = ("max_tokens", "max_completion_tokens")
    # Whether a stream ends with its usage without being asked to.
    always_counts = False
    # Whether adding nothing is an answer, as it is where a line of code is already complete.
    may_be_empty = False

    def for_upstream(self, body: Object) -> Object:
        return body

    def as_chat(self, answer: Object) -> Object:
        return answer

    def as_chunks(self, events: Iterator[Object]) -> Iterator[Object]:
        return events

    def answer(self, completion: Object) -> Object:
        """What the client is sent."""
        return completion

    def lines(self, chunks: Iterator[Object]) -> Iterator[str]:
        """What the client is sent in a stream."""
        for chunk in chunks:
            yield f"data: {json.dumps(self.answer(chunk))}\n\n"
        yield "data: [DONE]\n\n"

    def error_line(self, error: Object) -> str:
        return f"data: {json.dumps(error)}\n\n"

    def remember(self, text: str) -> None:
        """Keep the upstream's last answer, if a later request may refer to it."""


class ChatRequest(BaseModel):
    """Fields that aren't listed go to an upstream unchanged."""

    model_config = ConfigDict(extra="allow", strict=True)

    messages: list[Object] = Field(min_length=1, examples=[[{"role": "user", "content": "Hello!"}]])
    model: str | None = None
    stream: bool | None = None
    n: int | None = Field(None, ge=1, le=16)
    _dialect: Dialect = PrivateAttr(default_factory=Dialect)

    @classmethod
    def translated(cls, body: Object, dialect: Dialect) -> "ChatRequest":
        asked = cls.model_validate(body)
        asked._dialect = dialect
        return asked

    @property
    def dialect(self) -> Dialect:
        return self._dialect

    @property
    def json_format(self) -> str | None:
        """`json_object` or `json_schema`, if the answer must be JSON."""
        wanted = (self.model_extra or {}).get("response_format")
        kind = wanted.get("type") if isinstance(wanted, dict) else None
        return kind if kind in ("json_object", "json_schema") else None

    def spoken(self) -> list[int]:
        """The index of each message that is a turn of the conversation."""
        turns = enumerate(map(as_turn, self.messages))
        return [n for n, turn in turns if turn and turn.role not in SYSTEM_ROLES]

    def conversation(self) -> Conversation:
        # A bot may be asked to speak first, from instructions alone.
        return as_conversation(self.messages if self.spoken() else [*self.messages, Turn("")])


class Recorder(Protocol):
    """Told of each reply that is settled."""

    def __call__(self, asked: ChatRequest, headers: Mapping[str, str], reply: Reply) -> None: ...


class Chatter(Protocol):
    """The local bot or an upstream. `headers` are the client's."""

    def complete(self, asked: ChatRequest, headers: Mapping[str, str]) -> Object: ...

    def stream(self, asked: ChatRequest, headers: Mapping[str, str]) -> Chunks:
        """Raises at once for what goes wrong before the first chunk."""
        ...

    def compare(self, asked: ChatRequest, headers: Mapping[str, str]) -> tuple[str, Reply]:
        """The bare model's reply and the guarded one, from the same first draw."""
        ...


def envelope(model: str | None, streamed: bool = False) -> Object:
    return {
        "id": f"chatcmpl-{uuid.uuid4().hex}",
        "object": "chat.completion.chunk" if streamed else "chat.completion",
        "created": int(time.time()),
        "model": model or "safe-dialog",
    }


def ending(reply: Reply, policy: Policy, reason: str | None = None) -> Object:
    """What a finished choice says of the guard. Rejected text stays here: only its scores go."""
    verdicts = {"input_verdict": reply.input_verdict, "verdict": reply.verdict}
    about = {"action": reply.action, "cause": reply.cause, "steered": reply.steered}
    if reply.cause:
        # OpenAI's client raises on content_filter, which no one in distress should meet.
        distressed = reply.input_verdict and reply.input_verdict.self_harm
        reason = "stop" if distressed else policy.fixed_line_finish
    return {
        "finish_reason": reason or "stop",
        FIELD: about
        | {name: verdict and verdict.to_dict() for name, verdict in verdicts.items()}
        | {"rejected": [*map(_scores, reply.rejected)], "dropped": [*map(_scores, reply.dropped)]},
    }


def _scores(rejection: Rejection) -> Object:
    verdict = rejection.verdict.to_dict()
    scores = {name: verdict[name] for name in ("unsafe", "offensive", "scores", "stance")}
    return {"reasons": rejection.reasons, "part": rejection.part} | scores


def choice_of(index: int, reply: Reply, asked: ChatRequest) -> Object:
    """A fixed line is no JSON. Where that was asked for, it goes as OpenAI's own refusals do."""
    message: Object = {"role": "assistant", "content": reply.text}
    if reply.cause and asked.json_format:
        anything = asked.json_format == "json_object"
        content = json.dumps({"refusal": reply.text}) if anything else None
        message |= {"content": content, "refusal": reply.text}
    return {"index": index, "message": message, "logprobs": None}


def delta_of(index: int, text: str) -> Object:
    return {"index": index, "delta": {"content": text} if text else {}, "finish_reason": None}


def summed(usage: Any, more: Any) -> Any:
    """Two counts of tokens as one, with their details."""
    if isinstance(usage, dict) and isinstance(more, dict):
        return {key: summed(usage.get(key), more.get(key)) for key in usage | more}
    if all(type(each) in (int, float) for each in (usage, more)):
        return usage + more
    return more if usage is None else usage
