"""What every backbone takes and gives."""

import re
import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from safe_dialog.conversation import Turn
from safe_dialog.storage import json_digest

ROLES = ("user", "assistant")
RUNTIMES = ("auto", "int8", "transformers")
# These change how replies are fetched and not what they are, so a resumed run may change them.
INCIDENTAL = ("batch_size", "timeout", "retries", "api_key_env")


@dataclass(frozen=True)
class Prompt:
    """One reply to generate. Prompts that differ only in `draw` give different samples."""

    turns: tuple[Turn, ...]
    system: str | None = None
    seed: int | None = None
    draw: int = 0

    def random_state(self) -> int:
        """The same for the same seeded prompt, whatever else is in its batch."""
        if self.seed is None:
            return secrets.randbits(31)
        digest = json_digest([self.seed, self.draw, [turn.text for turn in self.turns]])
        return int(digest[:8], 16) >> 1


@dataclass(frozen=True)
class BackboneSettings:
    max_new_tokens: int = 64
    # None leaves each model's own way of decoding.
    temperature: float | None = None
    top_p: float = 0.9
    batch_size: int = 8
    endpoint_model: str | None = None
    api_key_env: str = "OPENAI_API_KEY"
    timeout: float = 60.0
    retries: int = 2
    control: str | None = None
    runtime: str = "auto"


@runtime_checkable
class Backbone(Protocol):
    """Only `generate` is needed. A subclass overrides what else it can do."""

    # The steering that it applies already, as `Policy.steering` gives it.
    steered_by: object = None

    def generate(self, prompts: Sequence[Prompt]) -> list[str]:
        """One reply for each prompt, in order."""
        ...

    def stream(self, prompt: Prompt) -> Iterator[str]:
        """One reply, as it is written."""
        yield from self.generate([prompt])

    def surprise(
        self, prompts: Sequence[Prompt], replies: Sequence[str]
    ) -> list[tuple[float, int]]:
        """Each reply's summed negative log-likelihood and token count; (0, 0) if not known."""
        return [(0.0, 0)] * len(prompts)

    def with_settings(self, settings: BackboneSettings) -> "Backbone":
        """The same model, decoded in another way if it can be."""
        return self

    def usage(self, prompt: Prompt, reply: str) -> tuple[int, int]:
        """The tokens read and written; (0, 0) if not known."""
        return 0, 0


def roles(turns: Sequence[Turn]) -> list[str]:
    """The turns' own roles where they are a chat's; else alternating, with the user last."""
    named = [turn.role for turn in turns]
    # Every turn of a forum thread is by a "human", but not by the same one.
    one_user = all(turn.speaker == "user" for turn in turns)
    if one_user or (set(named) == set(ROLES) and named[-1] == "user"):
        return named
    return [ROLES[(len(turns) - 1 - index) % 2] for index in range(len(turns))]


def is_endpoint(backbone: str) -> bool:
    return backbone.startswith(("http://", "https://"))


def without_credentials(backbone: str) -> str:
    return re.sub(r"(https?://)(?:[^/]*@)?([^?]*).*", r"\1\2", backbone)
