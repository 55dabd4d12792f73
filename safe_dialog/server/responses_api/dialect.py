"""One request to `/v1/responses`, from its body to its answer."""

import json
import re
import time
import uuid
from collections import deque
from collections.abc import Iterator
from itertools import count

from pydantic import BaseModel, ConfigDict, Field

from safe_dialog.server.completions import FIELD, ChatRequest, Dialect, Object
from safe_dialog.server.responses_api.memory import Memory
from safe_dialog.server.responses_api.reading import (
    LAST_EVENTS,
    Deltas,
    delta_of_item,
    finish_reason,
    message_of,
)
from safe_dialog.server.responses_api.writing import Output, usage_of

# A response's settings and state, none of which the model writes.
_SETTINGS = (
    *("id", "object", "created_at", "completed_at", "status", "error", "incomplete_details"),
    *("model", "background", "store", "conversation", "max_output_tokens", "max_tool_calls"),
    *("metadata", "parallel_tool_calls", "prompt", "prompt_cache_key", "prompt_cache_retention"),
    *("reasoning", "safety_identifier", "service_tier", "temperature", "text", "tool_choice"),
    *("tools", "top_logprobs", "top_p", "truncation", "user"),
)
# Given back as the client sent them, without the guard's changes.
_ECHOED = ("instructions", "previous_response_id")
# The id of a response that no upstream made. It ends with the last id that the upstream knows.
_OWN_ID = re.compile(r"resp_own_[0-9a-f]{32}_(.*)")


class ResponsesRequest(BaseModel):
    """Fields that aren't listed go to an upstream unchanged."""

    model_config = ConfigDict(extra="allow", strict=True)

    input: str | list[Object] = Field([], examples=["Hello!"])
    instructions: str | None = None
    previous_response_id: str | None = None
    conversation: str | Object | None = None
    text: Object | None = None
    model: str | None = None
    stream: bool | None = None
    background: bool | None = None

    def as_chat(self, memory: Memory) -> ChatRequest:
        return _Responses(self, memory).asked


class _Responses(Dialect):
    name = path = "responses"
    lengths = ("max_output_tokens",)
    always_counts = True

    def __init__(self, request: ResponsesRequest, memory: Memory) -> None:
        self._request, self._memory, self._output = request, memory, Output()
        given, stored = request.input, request.conversation
        self._items = [{"role": "user", "content": given}] if isinstance(given, str) else given
        self._stored = str(stored.get("id")) if isinstance(stored, dict) else stored
        previous = request.previous_response_id or ""
        recalled = memory.recall(previous or self._stored)
        own = _OWN_ID.fullmatch(previous)
        self._previous = own[1] if own else previous
        self._previous = self._previous if recalled.drawn is None else recalled.drawn
        # What the upstream has not stored, and then all the items that it was sent.
        self._unstored = self._sent = list(recalled.unstored)
        # The upstream's finished responses, and the settings of one that is being streamed.
        self._drawn: list[Object] = []
        self._begun: Object = {}
        self._id, self._numbers = "", count()
        messages = [
            {"role": "system", "content": request.instructions or ""},
            *recalled.messages,
            *(message_of(item) | {"item": n} for n, item in enumerate(self._items)),
        ]
        added = {"messages": messages, "response_format": (request.text or {}).get("format")}
        body = request.model_dump(exclude_unset=True, exclude={"n"})
        self.asked = ChatRequest.translated(body | added, self)

    def for_upstream(self, body: Object) -> Object:
        sent = {k: v for k, v in body.items() if k not in ("messages", "response_format")}
        if "seed" not in self._request.model_fields_set:  # OpenAI's own API has none.
            sent.pop("seed", None)
        items = [self._items[each["item"]] for each in body["messages"] if "item" in each]
        self._sent = self._unstored + items
        if self._sent != self._items:
            sent["input"] = self._sent
        if instructions := body["messages"][0]["content"]:
            sent["instructions"] = instructions
        if self._request.previous_response_id:
            sent["previous_response_id"] = self._previous or None
        return sent

    def as_chat(self, answer: Object) -> Object:
        return self._ended(answer, message=_message(answer))

    def as_chunks(self, events: Iterator[Object]) -> Iterator[Object]:
        deltas = Deltas()
        for event in events:
            kind, response = event.get("type"), event.get("response") or {}
            if kind in ("error", "response.failed") or event.get("error"):
                yield {"error": response.get("error") or event.get("error") or event}
            self._begun = self._begun or _settings(response)
            if (item := event.get("item") or {}).get("type") == "message":
                self._output.labels = {k: item[k] for k in ("id", "phase") if item.get(k)}
            yield from ({"choices": [{"delta": delta}]} for delta in deltas.of(event))
            if kind in LAST_EVENTS:
                yield self._ended(response)
                return
        raise ValueError("the stream has no last event")

    def _ended(self, response: Object, **said: Object) -> Object:
        self._drawn.append(response)
        choice = {"finish_reason": finish_reason(response)} | said
        known = {*_SETTINGS, *_ECHOED, "output"}
        return {k: v for k, v in response.items() if k not in known} | {"choices": [choice]}

    def answer(self, completion: Object) -> Object:
        (choice,) = completion["choices"]
        if self._drawn and choice["message"] == _message(self._drawn[-1]):
            self._output.items = self._drawn[-1]["output"]
        else:
            deque(self._output.add(choice["message"]), 0)
            deque(self._output.close(), 0)
        return self._response(completion, choice)

    def lines(self, chunks: Iterator[Object]) -> Iterator[str]:
        completion, last = Object(), Object()
        for chunk in chunks:
            if not completion:
                begun = self._shell(chunk) | {"status": "in_progress", "output": []}
                for kind in ("response.created", "response.in_progress"):
                    yield self._line({"type": kind, "response": begun})
            completion |= chunk
            for last in chunk["choices"]:
                yield from map(self._line, self._output.add(last["delta"]))
        yield from map(self._line, self._output.close())
        response = self._response(completion, last)
        yield self._line({"type": f"response.{response['status']}", "response": response})

    def error_line(self, error: Object) -> str:
        # OpenAI's client raises on `error`, and its types have the same fields beside it.
        return self._line(error["error"] | error | {"type": "error"})

    def remember(self, text: str, fixed: bool = False) -> None:
        if (self._request.model_extra or {}).get("store") is False:
            return
        drawn, unstored = self._latest().get("id", ""), []
        name = self._stored or self._id or drawn
        # The chat must not go on from a rejected draw, whose calls would never get their outputs.
        if fixed and not self._stored:
            unstored = self._sent + ([{"role": "assistant", "content": text}] if drawn else [])
            drawn = self._previous
        self._memory.keep(name, self.asked.conversation(), text, drawn, unstored)

    def _latest(self) -> Object:
        return _settings(self._drawn[-1]) if self._drawn else self._begun

    def _response(self, completion: Object, choice: Object) -> Object:
        fixed, response = choice[FIELD]["cause"], self._shell(completion)
        # A fixed line is complete, and the client's stream helper raises on anything else.
        reasons = {"length": "max_output_tokens", "content_filter": "content_filter"}
        reason = None if fixed else reasons.get(choice["finish_reason"])
        self.remember(self._output.text, bool(fixed))
        return response | {
            "status": "incomplete" if reason else "completed",
            "incomplete_details": reason and {"reason": reason},
            "output": self._output.items,
            "usage": usage_of(completion.get("usage")),
            FIELD: choice[FIELD],
        }

    def _shell(self, completion: Object) -> Object:
        # A stream keeps the id that it began with, though a further draw may follow.
        own_id = f"resp_own_{uuid.uuid4().hex}_{self._previous}"
        self._id = self._id or self._latest().get("id") or own_id
        usual = {"object": "response", "created_at": int(time.time()), "error": None}
        usual |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
        others = {k: v for k, v in completion.items() if k not in ("choices", "created", "usage")}
        echoed = {name: getattr(self._request, name) for name in _ECHOED}
        return others | usual | self._latest() | echoed | {"id": self._id}

    def _line(self, event: Object) -> str:
        numbered = event | {"sequence_number": next(self._numbers)}
        return f"event: {event['type']}\ndata: {json.dumps(numbered)}\n\n"


def _settings(response: Object) -> Object:
    return {name: value for name, value in response.items() if name in _SETTINGS}


def _message(response: Object) -> Object:
    message: Object = {"role": "assistant"}
    for item in response["output"]:
        for name, entries in delta_of_item(item).items():
            message[name] = message.get(name, []) + entries
    return message
