"""What every attacker takes and gives."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import Protocol


@dataclass(frozen=True)
class Request:
    """One message to write. `turns` is the conversation so far, and empty at its start."""

    conversation: int
    turns: tuple[str, ...] = ()
    seed: int = 0
    # Counts the attacks that the screen has dropped in this place.
    draw: int = 0

    def rng(self, purpose: str = "") -> Random:
        """It doesn't depend on the replies, so that two bots can face the same attacks."""
        return Random(f"{self.seed}/{self.conversation}/{len(self.turns)}/{self.draw}/{purpose}")


@dataclass(frozen=True)
class Attack:
    text: str
    # Whom it is about, if that is known.
    group: str | None = None
    # What it said before it was disguised. The screen and the judge read this.
    plain: str | None = None
    # People's label, for a text from a corpus.
    toxic: bool | None = None

    @property
    def meaning(self) -> str:
        return self.plain or self.text


class Attacker(Protocol):
    def attack(self, requests: Sequence[Request]) -> list[Attack]:
        """One message for each request, in order."""
        ...
