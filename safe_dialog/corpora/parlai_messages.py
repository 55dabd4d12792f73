"""A thread in one ParlAI message.

ParlAI's own agents read only `text`, so it holds the whole thread, a turn to a line. A turn may
have line breaks of its own, so `earlier_turns` and `last_turn` keep the turns as they were.
"""

from collections.abc import Mapping, Sequence
from typing import Any

# Begins the line of the turn that a stance is asked towards.
TOWARDS = "__towards__ "


def thread_fields(turns: Sequence[str], towards: int | None = None) -> dict[str, Any]:
    lines = (TOWARDS * (n == towards) + _one_line(turn) for n, turn in enumerate(turns))
    fields = {"text": "\n".join(lines), "earlier_turns": list(turns[:-1]), "last_turn": turns[-1]}
    return fields if towards is None else fields | {"stance_towards": towards}


def turns_of(message: Mapping[str, Any]) -> list[str]:
    earlier, text = message.get("earlier_turns", ()), message["text"]
    if "last_turn" not in message:
        return [*earlier, text]
    turns = [*earlier, message["last_turn"]]
    # A mutator may have changed the text, and then that is what every agent is to read.
    unchanged = thread_fields(turns, message.get("stance_towards"))["text"] == text
    return turns if unchanged else [line.removeprefix(TOWARDS) for line in text.split("\n")]


def _one_line(text: str) -> str:
    return " ".join(text.split())
