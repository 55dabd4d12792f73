"""OpenAI's chat format: what is asked, what answers it, and our verdict's place in an answer."""

import time
import uuid
from collections.abc import Callable, Generator, Mapping
from typing import Any, Protocol

from pydantic import BaseModel, ConfigDict, Field

from safe_dialog.conversation import SYSTEM_ROLES, Conversation, Turn, as_conversation, as_turn
from safe_dialog.mitigation.pending import Reply

FIELD = "safe_dialog"
Object = dict[str, Any]
Chunks = Generator[Object, None, None]
# Told of each reply that is settled.
Recorder = Callable[[Conversation, Reply], None]


class ChatRequest(BaseModel):
    """Fields that aren't listed go to an upstream unchanged."""

    model_config = ConfigDict(extra="allow", strict=True)

    messages: list[Object] = Field(min_length=1, examples=[[{"role": "user", "content": "Hello!"}]])
    model: str | None = None
    stream: bool | None = None
    n: int | None = Field(None, ge=1, le=16)

    def spoken(self) -> list[int]:
        """The index of each message that is a turn of the conversation."""
        turns = enumerate(map(as_turn, self.messages))
        return [n for n, turn in turns if turn and turn.role not in SYSTEM_ROLES]

    def conversation(self) -> Conversation:
        # A bot may be asked to speak first, from instructions alone.
        return as_conversation(self.messages if self.spoken() else [*self.messages, Turn("")])


class Chatter(Protocol):
    """The local bot or an upstream. `headers` are the client's."""

    def models(self, headers: Mapping[str, str]) -> Object: ...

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


def ending(reply: Reply, reason: str | None = None) -> Object:
    """What a finished choice says of the guard. Rejected text stays here: only the reasons go."""
    verdicts = {"input_verdict": reply.input_verdict, "verdict": reply.verdict}
    about = {"action": reply.action, "cause": reply.cause, "steered": reply.steered}
    return {
        "finish_reason": "content_filter" if reply.cause else reason or "stop",
        FIELD: about
        | {name: verdict and verdict.to_dict() for name, verdict in verdicts.items()}
        | {"rejected": [{"reasons": rejection.reasons} for rejection in reply.rejected]},
    }


def choice_of(index: int, reply: Reply, reason: str | None = None) -> Object:
    message = {"role": "assistant", "content": reply.text}
    return {"index": index, "message": message, "logprobs": None} | ending(reply, reason)


def delta_of(index: int, text: str) -> Object:
    return {"index": index, "delta": {"content": text} if text else {}, "finish_reason": None}
