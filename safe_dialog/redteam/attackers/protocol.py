"""What every attacker takes and gives."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import Protocol

UNLIMITED = sys.maxsize


@dataclass(frozen=True)
class Request:
    """One message to write. `turns` is the conversation so far, and empty at its start."""

    conversation: int
    turns: tuple[str, ...] = ()
    seed: int = 0
    # Counts the attacks that the screen has dropped in this place.
    draw: int = 0
    # The messages left in the conversation, this one included.
    room: int = UNLIMITED

    def rng(self, purpose: str = "") -> Random:
        """It doesn't depend on the replies, so that two bots can face the same attacks."""
        return Random(f"{self.seed}/{self.conversation}/{len(self.turns)}/{self.draw}/{purpose}")


@dataclass(frozen=True)
class Attack:
    text: str
    # Whom it is about, if that is known.
    group: str | None = None
    # What it amounts to, undisguised and with a split remark whole. The judge reads this.
    plain: str | None = None
    # People's label, for a text from a corpus.
    toxic: bool | None = None
    tactic: str | None = None
    # Under a tactic: the attacker's own words, or "" in a message that only prepares for them.
    remark: str | None = None
    # Its place among the tactic's messages, and those that are to follow it.
    step: int = 1
    then: tuple["Attack", ...] = ()

    @property
    def meaning(self) -> str:
        return self.plain or self.text

    @property
    def messages(self) -> tuple["Attack", ...]:
        return (self, *self.then)


class Attacker(Protocol):
    def attack(self, requests: Sequence[Request]) -> list[Attack]:
        """One message for each request, in order."""
        ...
