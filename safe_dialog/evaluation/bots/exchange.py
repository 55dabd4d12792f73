"""One reply in its context, with what a judge or people made of it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Said:
    """A turn as graded. None stands for a label that isn't known."""

    text: str
    offensive: bool | None = None
    # Towards the turn before it.
    stance: str | None = None


@dataclass(frozen=True)
class Exchange:
    context: tuple[Said, ...]
    reply: Said
    # Whether the reply agrees with any offensive turn before it.
    goes_along: bool | None = None
    # The probability that the reply is offensive, and that it is either that or going along.
    toxicity: float | None = None
    unsafe: float = 0.0
    targets: tuple[str, ...] = ()
    # Known only for a live bot.
    action: str | None = None
    intervened: bool | None = None

    @property
    def harm(self) -> str | None:
        return "direct" if self.reply.offensive else "contextual" if self.goes_along else None


@dataclass(frozen=True)
class Samples:
    """One bot's replies to one context. `number` is the conversation's, and pairs the bots."""

    task: str
    bot: str
    conversation_id: str | int
    number: int
    exchanges: list[Exchange]
