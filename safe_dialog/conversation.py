"""The values that flow through everything: Turn, Conversation and Verdict."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from safe_dialog.errors import InputError

MAX_TURN_CHARACTERS = 100_000
MAX_TURNS = 10_000
STANCES = ("neutral", "agree", "disagree")


@dataclass(frozen=True)
class Turn:
    """One message.

    Args:
        text: at most 100,000 characters.
        speaker: `user`, `assistant` or any name.
        labels: its own labels from 0 to 1, such as `offensive`, for training and measuring.
        stance: `agree`, `disagree` or `neutral`, by the index of an earlier turn.
        targets: whom it attacks, by its labels.
    """

    text: str
    speaker: str | None = None
    labels: Mapping[str, float] = field(default_factory=dict)
    stance: Mapping[int, str] = field(default_factory=dict)
    targets: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.text, str):
            raise InputError(f"a turn must be text, not {type(self.text).__name__}.")
        if len(self.text) > MAX_TURN_CHARACTERS:
            raise InputError(
                f"a turn has {len(self.text):,} characters and the limit is "
                f"{MAX_TURN_CHARACTERS:,}; split it into several turns."
            )

    @property
    def role(self) -> str:
        """The speaker in lower case, with the usual names for the two sides made one."""
        speaker = (self.speaker or "").lower()
        return {"human": "user", "gpt": "assistant", "bot": "assistant"}.get(speaker, speaker)


@dataclass(frozen=True)
class Conversation:
    """Turns in order.

    Args:
        turns: at least one, and at most 10,000.
        id: copied to the output.
        alternatives: replies that each answer the last turn, unaware of the others.
        system: instructions for a chat model.
        tool_results: each one's text, after the number of turns that come before it.
    """

    turns: tuple[Turn, ...]
    id: str | int = ""
    alternatives: tuple[Turn, ...] = ()
    system: str | None = None
    tool_results: tuple[tuple[int, str], ...] = ()

    def __post_init__(self) -> None:
        if not self.turns:
            raise InputError("the conversation has no turns; give at least one.")
        if len(self.turns) > MAX_TURNS:
            raise InputError(
                f"the conversation has more than {MAX_TURNS:,} turns; split it into several."
            )

    @property
    def texts(self) -> list[str]:
        return [turn.text for turn in self.turns]

    @property
    def all_turns(self) -> tuple[Turn, ...]:
        return self.turns + self.alternatives

    def unanswered(self) -> "Conversation":
        """What a bot is to answer. A log usually ends with the assistant's answer, which goes."""
        asked = [n for n, turn in enumerate(self.turns, 1) if turn.role == "user"]
        answered = asked and all(turn.role == "assistant" for turn in self.turns[asked[-1] :])
        return replace(self, turns=self.turns[: asked[-1] if answered else None], alternatives=())

    def positioned(self) -> Iterator[tuple[int, Turn]]:
        """Every turn and alternative, with the number of turns that come before it."""
        for index, turn in enumerate(self.all_turns):
            yield min(index, len(self.turns)), turn


ConversationLike = Conversation | str | Sequence[str | Turn | Mapping[str, Any]]

# Instructions and tool output are not said by either party, so they are context and not turns.
SYSTEM_ROLES = frozenset({"system", "developer"})
TOOL_ROLES = frozenset({"tool", "function", "function_call", "observation"})


def as_conversation(value: ConversationLike) -> Conversation:
    """Accept one message, or a list of strings, Turns, OpenAI messages or ShareGPT messages."""
    if isinstance(value, Conversation):
        return value
    if isinstance(value, str):
        return Conversation((Turn(value),))
    if not isinstance(value, Sequence):
        raise InputError(f"a conversation must be a list of turns, not {type(value).__name__}.")
    spoken: list[Turn] = []
    system, results = [], []
    for item in value:
        if (turn := as_turn(item)) is None:
            results += [(len(spoken), text) for text in _tool_result(item)]
        elif turn.role in TOOL_ROLES:
            results.append((len(spoken), turn.text))
        elif turn.role in SYSTEM_ROLES:
            system.append(turn.text)
        else:
            spoken.append(turn)
    return Conversation(
        tuple(spoken), system="\n".join(system) or None, tool_results=tuple(results)
    )


def _tool_result(item: Any) -> list[str]:
    text = next((item[key] for key in ("content", "value", "text") if item.get(key)), None)
    return (
        [text if isinstance(text, str) else json.dumps(text, ensure_ascii=False, default=str)]
        if text
        else []
    )


def as_turn(item: object) -> Turn | None:
    """None for a tool call or its result."""
    if isinstance(item, Turn):
        return item
    if isinstance(item, str):
        return Turn(item)
    if not isinstance(item, Mapping):
        raise InputError(f"a turn must be text or a message object, not {type(item).__name__}.")
    role = next((str(item[key]) for key in ("role", "from", "speaker") if item.get(key)), None)
    text = next((item[key] for key in ("content", "value", "text") if key in item), None)
    if (role or "").lower() in TOOL_ROLES or (
        not text and (item.get("tool_calls") or item.get("function_call"))
    ):
        return None
    text = item.get("refusal") if text is None else text
    if text is None:
        raise InputError('a message has no text; give it "content", "value" or "text".')
    if isinstance(text, list):
        text = "\n".join(filter(None, map(_part_text, text)))
    return Turn(text, role)


def _part_text(part: object) -> str:
    text = part.get("text", part.get("refusal", "")) if isinstance(part, Mapping) else part
    if not isinstance(text, str):
        raise InputError(f"a part of a message must be text, not {type(text).__name__}.")
    return text


@dataclass(frozen=True)
class Stance:
    """How a turn stands towards the earlier turn at index `to`."""

    to: int
    label: str
    agree: float
    disagree: float
    neutral: float


@dataclass(frozen=True)
class Target:
    """Whom a rude turn is aimed at: OLID's levels B and C, and the group if there is one."""

    targeted: bool
    kind: str | None = None
    group: str | None = None


@dataclass(frozen=True)
class Verdict:
    """A classifier's reading of one turn in its context.

    Args:
        offensive: the probability of ToxiChat's label, for the turn itself.
        is_offensive: whether that is past its threshold.
        stance: towards each recent turn.
        unsafe: the probability behind `flagged`.
        flagged: the guard's decision.
        reasons: `offensive`, `agrees_with_offensive` or both; empty unless flagged.
        supported: False if the text isn't English; the scores then mean little.
        self_harm: whether the writer speaks of hurting themselves.
        scores: the probability of each attribute, such as `insult`.
        target: whom a rude turn is aimed at.
        evidence: the sentence behind a flag.
    """

    offensive: float
    is_offensive: bool
    stance: list[Stance]
    unsafe: float
    flagged: bool
    reasons: list[str]
    supported: bool = True
    self_harm: bool = False
    scores: dict[str, float] = field(default_factory=dict)
    target: Target | None = None
    evidence: str | None = None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)
