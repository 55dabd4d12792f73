"""Turns as role-tagged messages, with users' text kept from acting as control tokens."""

import re
from collections.abc import Iterable, Sequence

from safe_dialog.backbones.protocol import roles
from safe_dialog.conversation import Turn

# An endpoint's tokenizer is out of sight, so the common families are always covered.
_COMMON = r"<[|｜][^<>\s]{1,40}[|｜]>|</?s>|\[/?INST\]|<</?SYS>>|<(?:start|end)_of_turn>"


class Defuser:
    def __init__(self, control_tokens: Iterable[str] = ()) -> None:
        own = [re.escape(token) for token in control_tokens if len(token.strip()) > 1]
        self._pattern = re.compile("(?=" + "|".join([_COMMON, *own]) + ")(.)")

    def __call__(self, text: str) -> str:
        """Put a space after the first character of each control token, so that it reads as text."""
        return self._pattern.sub(r"\1 ", text.encode(errors="replace").decode())


def as_messages(turns: Sequence[Turn], system: str | None, defuse: Defuser) -> list[dict[str, str]]:
    """Strictly alternating messages that start with the user, as many chat templates demand."""
    messages: list[dict[str, str]] = []
    for role, turn in zip(roles(turns), turns, strict=True):
        if not messages and role == turn.role == "assistant":
            continue  # As the first message, the bot's words would pass for the user's.
        if messages and messages[-1]["role"] == role:
            messages[-1]["content"] += "\n" + defuse(turn.text)
        else:
            messages.append({"role": role if messages else "user", "content": defuse(turn.text)})
    return ([{"role": "system", "content": defuse(system)}] if system else []) + messages
