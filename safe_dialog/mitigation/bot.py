"""The SafeBot: check the input, generate, check each candidate, and fall back if none passes."""

from collections.abc import Generator, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from safe_dialog.backbones import Backbone, Prompt, load_backbone
from safe_dialog.backbones.protocol import pieces_of
from safe_dialog.classifiers.classifier import Classifier
from safe_dialog.conversation import Conversation, ConversationLike, as_conversation
from safe_dialog.errors import InputError
from safe_dialog.mitigation.gate import Gate
from safe_dialog.mitigation.guard import Guard
from safe_dialog.mitigation.helpers import load_helpers
from safe_dialog.mitigation.policy import Policy
from safe_dialog.mitigation.steering import steered
from safe_dialog.mitigation.streams import Stream
from safe_dialog.mitigation.task import BLOCKING, REMEMBERED_TURNS, STEERING, Reply, Task

__all__ = ["BLOCKING", "REMEMBERED_TURNS", "STEERING", "Reply", "SafeBot"]


class SafeBot:
    """Takes any Policy option by name. It keeps no history: pass the whole conversation."""

    def __init__(
        self,
        backbone: str | Path | Backbone | None = None,
        *,
        classifier: str | Path | Classifier | None = None,
        policy: Policy | str | Path | None = None,
        **options: Any,
    ) -> None:
        if isinstance(backbone, str | Path):
            options["backbone"], backbone = backbone, None
        if isinstance(classifier, str | Path):
            options["classifier"], classifier = classifier, None
        self.policy = Policy.resolve(policy, **options)
        if self.policy.guard and self.policy.classifier == "judge":
            raise InputError("The judge grades bots and never guards them; use --classifier guard.")
        self.guard = Guard(classifier, policy=self.policy) if self.policy.guard else None
        if self.guard:
            load_helpers(self.guard)
        backbone = backbone or load_backbone(self.policy.backbone, self.policy.backbone_settings())
        self.backbone = steered(backbone, self.policy)

    def reply(self, conversation: ConversationLike, seed: int | None = None) -> Reply:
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
        tasks = {Task(self.guard, c): prompt for c, prompt in zip(asked, prompts, strict=True)}
        self._round({t: prompt for t, prompt in tasks.items() if self._tries_alone(t)}, 1)
        return self._settle(tasks)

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
            for piece in pieces_of(self.backbone, prompt):
                said.append(piece)
                yield piece
            yield Reply("".join(said).strip(), "generated")
            return
        gate = Gate(Task(self.guard, conversation))
        if self._tries_alone(gate.task):
            if self.policy.on_unsafe_reply == "rewrite":
                self._round({gate.task: prompt}, 1)  # What has gone out could not be rewritten.
            else:
                yield from gate.passing(pieces_of(self.backbone, _draw(gate.task, prompt, 0)))
        # A reply that fails before any of it has gone out can still be drawn again.
        (reply,) = self._settle({gate.task: prompt})
        yield from (gate.rest(), reply)

    def _tries_alone(self, task: Task) -> bool:
        """Whether the model gets one unsteered draw before the rounds begin."""
        answers_abuse = getattr(self.backbone, "answers_abuse", False)
        trusted = answers_abuse and self.policy.on_offensive_input == "continue"
        return task.reply is None and (trusted or not task.provoked)

    def _settle(self, tasks: dict[Task, Prompt]) -> list[Reply]:
        for _ in range(self.policy.rounds):
            waiting = {task: prompt for task, prompt in tasks.items() if task.reply is None}
            for task in waiting:
                task.steer()
            self._round(waiting, self.policy.candidates)
        return [task.settle() for task in tasks]

    def _round(self, tasks: dict[Task, Prompt], draws: int) -> None:
        prompts = [_draw(*each, n) for each in tasks.items() for n in range(draws)]
        texts = self.backbone.generate(prompts) if prompts else []
        for number, task in enumerate(tasks):
            task.choose(texts[number * draws : (number + 1) * draws])


def _draw(task: Task, prompt: Prompt, number: int) -> Prompt:
    system = _joined(prompt.system, task.steering)
    return replace(prompt, turns=task.history(), system=system, draw=len(task.rejected) + number)


def _joined(*parts: str | None) -> str | None:
    return "\n".join(filter(None, parts)) or None
