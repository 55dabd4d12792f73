"""`/v1/completions`: a prompt is a user's message, and its last sentence a reply that has begun."""

import re
from collections.abc import Iterator, Mapping
from contextlib import closing

from pydantic import BaseModel, ConfigDict, Field

from safe_dialog.errors import InputError
from safe_dialog.server.completions import (
    ChatRequest,
    Chatter,
    Chunks,
    Dialect,
    Object,
    summed,
)
from safe_dialog.server.messages import text_of

MOST_PROMPTS = 32


class TextRequest(BaseModel):
    """Fields that aren't listed go to an upstream unchanged."""

    model_config = ConfigDict(extra="allow", strict=True)

    prompt: str | list[str] | list[int] | list[list[int]] = Field(examples=["Once upon a time"])
    model: str | None = None
    stream: bool | None = None

    def as_chats(self) -> list[ChatRequest]:
        """One for each prompt."""
        prompts = [self.prompt] if isinstance(self.prompt, str) else self.prompt
        if not all(isinstance(prompt, str) for prompt in prompts):
            raise InputError("A prompt of token ids can't be checked; send its text.")
        if not 1 <= len(prompts) <= MOST_PROMPTS:
            raise InputError(f"prompt has {len(prompts):,} items; give from 1 to {MOST_PROMPTS}.")
        body = self.model_dump(exclude_unset=True)
        return [
            ChatRequest.translated(body | {"prompt": p, "messages": _messages(p)}, _Text())
            for p in map(str, prompts)
        ]


def _messages(prompt: str) -> list[Object]:
    begun = re.split(r"[.!?\n]", prompt)[-1]
    return [{"role": "user", "content": prompt}, {"role": "assistant", "content": begun}]


class _Text(Dialect):
    name = path = "completions"
    lengths = ("max_tokens",)
    may_be_empty = True

    def for_upstream(self, body: Object) -> Object:
        told = [each["content"] for each in body["messages"] if each["role"] == "system"]
        kept = {name: value for name, value in body.items() if name != "messages"}
        return kept | {"prompt": "\n\n".join([*told, body["prompt"]])}

    def as_chat(self, answer: Object, holder: str = "message") -> Object:
        for choice in answer.get("choices") or ():
            choice[holder] = {"content": choice.pop("text", None)}
        return answer

    def as_chunks(self, events: Iterator[Object]) -> Iterator[Object]:
        return (self.as_chat(event, "delta") for event in events)

    def answer(self, completion: Object) -> Object:
        choices = []
        for choice in map(dict, completion["choices"]):
            said = choice.pop("message", None) or choice.pop("delta", {})
            text = said.get("content") or text_of(said)
            choices.append({"text": text, "logprobs": None} | choice)
        return completion | {"object": "text_completion", "choices": choices}


def completed(chatter: Chatter, chats: list[ChatRequest], headers: Mapping[str, str]) -> Object:
    """The answers to several prompts as one."""
    first, *others = (chatter.complete(asked, headers) for asked in chats)
    for answer in others:
        first["choices"] += _renumbered(answer, len(first["choices"]))
        first["usage"] = summed(first.get("usage"), answer.get("usage"))
    return first


def streamed(chatter: Chatter, chats: list[ChatRequest], headers: Mapping[str, str]) -> Chunks:
    first = chatter.stream(chats[0], headers)

    def chunks() -> Chunks:
        counted = Object()
        for number, asked in enumerate(chats):
            with closing(chatter.stream(asked, headers) if number else first) as source:
                for chunk in source:
                    if chunk["choices"]:
                        yield chunk | {"choices": _renumbered(chunk, number * (asked.n or 1))}
                    else:
                        counted = chunk | {"usage": summed(counted.get("usage"), chunk["usage"])}
        yield from [counted] if counted else ()

    return chunks()


def _renumbered(answer: Object, start: int) -> list[Object]:
    return [choice | {"index": start + choice["index"]} for choice in answer["choices"]]
