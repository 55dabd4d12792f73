"""A checked message as a response's output items, with the events that announce them."""

import uuid
from collections.abc import Iterator

from safe_dialog.server.completions import Object
from safe_dialog.server.messages import text_of

# For each field of a delta: the type of its part, and the part's key for the text.
_PARTS = {"content": ("output_text", "text"), "refusal": ("refusal", "refusal")}


class Output:
    def __init__(self) -> None:
        self.items: list[Object] = []
        # The upstream's own id and phase for the next message.
        self.labels: Object = {}
        self._parts: list[Object] = []

    @property
    def text(self) -> str:
        return "".join(text_of(item) for item in self.items if item["type"] == "message")

    def add(self, delta: Object) -> Iterator[Object]:
        for item in delta.get("steps") or ():
            yield from self._item(item)
        for field in _PARTS:
            if text := text_of({field: delta.get(field)}):
                yield from self._say(field, text)
        if self._parts and "annotations" in self._parts[-1]:
            self._parts[-1]["annotations"] += delta.get("annotations") or ()
        for item in delta.get("tool_calls") or ():
            yield from self._item({key: value for key, value in item.items() if key != "index"})

    def close(self) -> Iterator[Object]:
        """End the message that is being written, if one is."""
        if self._parts:
            yield from self._part_done()
            self.items[-1] |= {"status": "completed", "content": self._parts}
            self._parts = []
            yield self._event("output_item.done", item=self.items[-1])

    def _item(self, item: Object) -> Iterator[Object]:
        yield from self.close()
        self.items.append(item)
        spelt = item["type"] == "function_call"
        yield self._event("output_item.added", item=item | {"arguments": ""} if spelt else item)
        if spelt:
            about, arguments = {"item_id": item.get("id")}, item.get("arguments")
            yield self._event("function_call_arguments.delta", delta=arguments) | about
            done = self._event("function_call_arguments.done", arguments=arguments)
            yield done | about | {"name": item.get("name")}
        yield self._event("output_item.done", item=item)

    def _say(self, field: str, text: str) -> Iterator[Object]:
        kind, key = _PARTS[field]
        if not self._parts:
            own = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant"}
            self.items.append(own | self.labels | {"status": "in_progress", "content": []})
            self.labels = {}
            yield self._event("output_item.added", item=self.items[-1])
        if not self._parts or self._parts[-1]["type"] != kind:
            yield from self._part_done() if self._parts else ()
            self._parts.append({"type": kind, key: ""})
            self._parts[-1] |= {"annotations": []} if field == "content" else {}
            yield self._of_part("content_part.added", part=self._parts[-1])
        self._parts[-1][key] += text
        yield self._of_part(f"{kind}.delta", delta=text, logprobs=[])

    def _part_done(self) -> Iterator[Object]:
        part = self._parts[-1]
        said = {key: part[key] for key in ("text", "refusal") if key in part}
        yield self._of_part(f"{part['type']}.done", logprobs=[]) | said
        yield self._of_part("content_part.done", part=part)

    def _of_part(self, kind: str, **fields: object) -> Object:
        place = {"item_id": self.items[-1]["id"], "content_index": len(self._parts) - 1}
        return self._event(kind, **fields) | place

    def _event(self, kind: str, **fields: object) -> Object:
        return {"type": f"response.{kind}", "output_index": len(self.items) - 1} | fields


def usage_of(counts: Object | None) -> Object | None:
    """A local model and a blocked input are counted by chat's names."""
    if not counts or "prompt_tokens" not in counts:
        return counts
    return {
        "input_tokens": counts["prompt_tokens"],
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens": counts["completion_tokens"],
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": counts["total_tokens"],
    }
