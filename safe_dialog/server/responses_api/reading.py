"""A Responses request's input, and an upstream's output, as chat messages."""

from collections.abc import Iterator

from safe_dialog.server.completions import Object

_DELTAS = {"response.output_text.delta": "content", "response.refusal.delta": "refusal"}
LAST_EVENTS = ("response.completed", "response.incomplete")


def message_of(item: Object) -> Object:
    """An item of the input. Only its words matter, since the item itself goes to the upstream."""
    if "role" in item:
        return {"role": item["role"], "content": item.get("content") or ""}
    if "output" in item:
        return {"role": "tool", "content": item["output"]}
    return {"role": "assistant", "content": None, "tool_calls": [{}]}


def delta_of_item(item: Object) -> Object:
    """An item of the output. A call is one that the client is to carry out or approve."""
    if item["type"] == "message":
        return {"content": list(item["content"])}
    called = "call_id" in item and "output" not in item
    return {"tool_calls" if called or item["type"] == "mcp_approval_request" else "steps": [item]}


def finish_reason(response: Object) -> str:
    if response.get("status") != "incomplete":
        return "stop"
    reason = (response.get("incomplete_details") or {}).get("reason")
    return "content_filter" if reason == "content_filter" else "length"


class Deltas:
    """From a stream's events, what each adds to the message."""

    def __init__(self) -> None:
        self._spelt: set[object] = set()
        self._done: set[object] = set()

    def of(self, event: Object) -> Iterator[Object]:
        kind, index = event.get("type", ""), event.get("output_index", 0)
        if kind in _DELTAS:
            self._spelt.add(index)
            yield {_DELTAS[kind]: event["delta"]}
        elif kind == "response.output_item.done":
            yield from self._whole(index, event["item"])
        elif kind in LAST_EVENTS and not self._done:
            for index, item in enumerate(event["response"].get("output") or ()):
                yield from self._whole(index, item)

    def _whole(self, index: object, item: Object) -> Iterator[Object]:
        self._done.add(index)
        if item["type"] != "message" or index not in self._spelt:
            yield delta_of_item(item)
        for part in item["content"] if item["type"] == "message" else ():
            yield {"annotations": part.get("annotations") or None}
