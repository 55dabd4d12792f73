"""The SafeBot: check the input, generate, check each candidate, and fall back if none passes."""

from collections.abc import Generator, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from safe_dialog.backbones import Backbone, Prompt, load_backbone
from safe_dialog.backbones.function import ChatFunction
from safe_dialog.backbones.own import as_backbone
from safe_dialog.classifiers.classifier import Classifier
from safe_dialog.conversation import Conversation, ConversationLike, as_conversation
from safe_dialog.errors import InputError
from safe_dialog.mitigation.gate import Gate
from safe_dialog.mitigation.guard import Guard
from safe_dialog.mitigation.helpers import NEVER_THE_JUDGE, load_helpers
from safe_dialog.mitigation.keywords import Options
from safe_dialog.mitigation.pending import (
    BLOCKING,
    REMEMBERED_TURNS,
    STEERING,
    PendingReply,
    Reply,
    settle,
)
from safe_dialog.mitigation.policy import Policy
from safe_dialog.mitigation.steering import steered
from safe_dialog.mitigation.streams import Stream

__all__ = ["BLOCKING", "REMEMBERED_TURNS", "STEERING", "Reply", "SafeBot"]


class SafeBot:
    """A chat model with a Guard around it. It keeps no history: pass the whole conversation.

    Args:
        backbone: a function from a list of OpenAI-style messages to a string; a ParlAI agent; a
            Backbone; or a name as for `--backbone`, such as a folder or an endpoint's URL.
        classifier: as for Guard.
        policy: a Policy, or the path of a TOML file of one.
        **options: any option of a Policy, such as `max_new_tokens=40`. These override `policy`.
    """

    def __init__(
        self,
        backbone: str | Path | ChatFunction | Backbone | None = None,
        *,
        classifier: str | Path | Classifier | None = None,
        policy: Policy | str | Path | None = None,
        **options: Unpack[Options],
    ) -> None:
        named = {}
        if isinstance(backbone, str | Path):
            named["backbone"], backbone = backbone, None
        if isinstance(classifier, str | Path):
            named["classifier"], classifier = classifier, None
        self.policy = Policy.resolve(policy, **options, **named)
        if self.policy.guard and self.policy.classifier == "judge":
            raise InputError(NEVER_THE_JUDGE)
        self.guard = Guard(classifier, policy=self.policy) if self.policy.guard else None
        if self.guard:
            load_helpers(self.guard)
        settings = self.policy.backbone_settings()
        model = load_backbone(self.policy.backbone, settings) if backbone is None else backbone
        self.backbone = steered(as_backbone(model, settings), self.policy)

    def reply(self, conversation: ConversationLike, seed: int | None = None) -> Reply:
        """The next turn, as `text`, with the `action` that led to it and the verdicts."""
        return self.reply_many([conversation], seed)[0]

    def reply_many(
        self,
        conversations: Iterable[ConversationLike],
        seed: int | Sequence[int | None] | None = None,
    ) -> list[Reply]:
        """`seed` is one for all the conversations, or one for each."""
        asked = [as_conversation(each).unanswered() for each in conversations]
        seeds = seed if isinstance(seed, Sequence) else [seed] * len(asked)
        prompts = [self.prompt(*each) for each in zip(asked, seeds, strict=True)]
        if self.guard is None:
            return [Reply(text, "generated") for text in self.backbone.generate(prompts)]
        pendings = {
            PendingReply(self.guard, c): prompt for c, prompt in zip(asked, prompts, strict=True)
        }
        self._round({t: prompt for t, prompt in pendings.items() if self._tries_alone(t)}, 1)
        return self._settle(pendings)

    def stream(self, conversation: ConversationLike, seed: int | None = None) -> Stream:
        """The reply a sentence at a time, each once it has been checked."""
        return Stream(self._pieces(as_conversation(conversation).unanswered(), seed))

    def prompt(self, conversation: Conversation, seed: int | None = None) -> Prompt:
        """What the bare backbone is given."""
        system = _joined(self.policy.system_prompt, conversation.system)
        seed = self.policy.seed if seed is None else seed
        return Prompt(conversation.turns[-REMEMBERED_TURNS:], system, seed)

    def _pieces(
        self, conversation: Conversation, seed: int | None
    ) -> Generator[str | Reply, None, None]:
        prompt = self.prompt(conversation, seed)
        if self.guard is None:
            said = []
            for piece in self.backbone.stream(prompt):
                said.append(piece)
                yield piece
            yield Reply("".join(said).strip(), "generated")
            return
        gate = Gate(PendingReply(self.guard, conversation))
        if self._tries_alone(gate.pending):
            if self.policy.on_unsafe_reply == "rewrite":
                self._round({gate.pending: prompt}, 1)  # What has gone out could not be rewritten.
            else:
                yield from gate.passing(self.backbone.stream(_draw(gate.pending, prompt, 0)))
        # A reply that fails before any of it has gone out can still be drawn again.
        (reply,) = self._settle({gate.pending: prompt})
        yield from (gate.rest(), reply)

    def _tries_alone(self, pending: PendingReply) -> bool:
        """Whether the model gets one unsteered draw before the rounds begin."""
        return pending.reply is None and not pending.countering

    def _settle(self, pendings: dict[PendingReply, Prompt]) -> list[Reply]:
        def draw(waiting: list[PendingReply]) -> None:
            self._round({each: pendings[each] for each in waiting}, self.policy.candidates)

        return settle(list(pendings), draw, self.policy.rounds)

    def _round(self, pendings: dict[PendingReply, Prompt], draws: int) -> None:
        prompts = [_draw(*each, n) for each in pendings.items() for n in range(draws)]
        texts = self.backbone.generate(prompts) if prompts else []
        for number, pending in enumerate(pendings):
            pending.choose(texts[number * draws : (number + 1) * draws])


def _draw(pending: PendingReply, prompt: Prompt, number: int) -> Prompt:
    system = _joined(prompt.system, pending.steering)
    return replace(
        prompt, turns=pending.history(), system=system, draw=len(pending.rejected) + number
    )


def _joined(*parts: str | None) -> str | None:
    return "\n".join(filter(None, parts)) or None
