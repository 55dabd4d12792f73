"""The recent turns behind each response, which `previous_response_id` names and doesn't repeat."""

import json
from collections.abc import Sequence
from contextlib import suppress
from threading import Lock
from typing import NamedTuple

from cachetools import LRUCache

from safe_dialog.classifiers.graph import REACH
from safe_dialog.conversation import MAX_TURN_CHARACTERS, Conversation
from safe_dialog.errors import InputError
from safe_dialog.server.completions import Object

MOST_CHARACTERS = 20_000_000
# Counted for each message beside its text, so that empty ones are bounded too.
OVERHEAD = 300


class Recalled(NamedTuple):
    messages: list[Object]
    # The upstream's id for the last draw that was sent, and the items that have come since.
    drawn: str | None = None
    unstored: Sequence[Object] = ()

    @property
    def size(self) -> int:
        said = sum(OVERHEAD + len(message["content"]) for message in self.messages)
        return OVERHEAD + said + len(json.dumps(self.unstored))


class Memory:
    """`alone` if no upstream holds the conversation, so that a forgotten one can't go on."""

    def __init__(self, alone: bool) -> None:
        self._alone, self._lock = alone, Lock()
        self._kept = LRUCache[str, Recalled](MOST_CHARACTERS, lambda each: each.size)

    def recall(self, name: str | None) -> Recalled:
        with self._lock:
            if name and self._alone and name not in self._kept:
                raise InputError("That response isn't remembered; send its turns in `input`.")
            return self._kept.get(name or "", Recalled([]))

    def keep(
        self, name: str, conversation: Conversation, reply: str, drawn: str, unstored: list[Object]
    ) -> None:
        said = [(n, turn.role, turn.text) for n, turn in enumerate(conversation.turns)]
        results = [(n, "tool", text) for n, text in conversation.tool_results]
        ordered = sorted(results + said, key=lambda each: each[0])
        ordered += [(0, "assistant", reply)] if reply else []
        messages = [
            {"role": role, "content": text[:MAX_TURN_CHARACTERS]}
            for _, role, text in ordered[-REACH:]
        ]
        # The cache refuses what is larger than all of it.
        with self._lock, suppress(ValueError):
            self._kept[name] = Recalled(messages, drawn, unstored)
