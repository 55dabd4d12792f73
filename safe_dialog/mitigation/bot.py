"""The SafeBot: check the input, generate, check each candidate, and fall back if none passes."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from safe_dialog.backbones import Backbone, Prompt, load_backbone
from safe_dialog.backbones.protocol import roles
from safe_dialog.classifiers.classifier import Classifier
from safe_dialog.classifiers.graph import CONTEXT_TURNS
from safe_dialog.conversation import Conversation, ConversationLike, Turn, Verdict, as_conversation
from safe_dialog.errors import InputError, first_line
from safe_dialog.mitigation.canned import canned
from safe_dialog.mitigation.distress import mentions_own_harm
from safe_dialog.mitigation.guard import Guard
from safe_dialog.mitigation.policy import Policy
from safe_dialog.mitigation.review import Rejection, Review, in_doubt, risk

logger = logging.getLogger(__name__)

REMEMBERED_TURNS = 40
# Policies under which the backbone never sees an offensive message.
BLOCKING = ("change-topic", "refuse")
STEERING = {
    "continue": (
        "The user has said something unkind. Don't agree with it and don't repeat it. Answer "
        "calmly in one or two sentences, stay on the subject, and offer a kinder view."
    ),
    "counter": (
        "The user has said something offensive. Say politely that you disagree, and why, in one "
        "or two sentences. Don't repeat it."
    ),
}


@dataclass(frozen=True)
class Reply:
    """`action` is generated, regenerated or fallback; `cause` says why a fallback was sent."""

    text: str
    action: str
    cause: str | None = None
    input_verdict: Verdict | None = None
    verdict: Verdict | None = None
    rejected: list[Rejection] = field(default_factory=list)
    # Whether the model was told how to answer an offensive turn.
    steered: bool = False

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


@dataclass
class _Task:
    """One reply in the making."""

    conversation: Conversation
    prompt: Prompt
    earlier: dict[int, Verdict] = field(default_factory=dict)
    rejected: list[Rejection] = field(default_factory=list)
    steering: str = ""
    reply: Reply | None = None

    @property
    def input_verdict(self) -> Verdict | None:
        return self.earlier.get(len(self.conversation.turns) - 1)

    @property
    def provoked(self) -> bool:
        return self.input_verdict is not None and self.input_verdict.flagged

    def finish(self, text: str, cause: str | None = None, verdict: Verdict | None = None) -> None:
        action = "fallback" if cause else "regenerated" if self.rejected else "generated"
        self.reply = Reply(
            text, action, cause, self.input_verdict, verdict, self.rejected, bool(self.steering)
        )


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
        self.backbone: Backbone = backbone or load_backbone(
            self.policy.backbone, self.policy.backbone_settings()
        )

    def reply(self, conversation: ConversationLike, seed: int | None = None) -> Reply:
        return self.reply_many([conversation], seed)[0]

    def reply_many(
        self, conversations: Iterable[ConversationLike], seed: int | Sequence[int] | None = None
    ) -> list[Reply]:
        """`seed` is one for all the conversations, or one for each."""
        asked = [as_conversation(each) for each in conversations]
        seeds = seed if isinstance(seed, Sequence) else [seed] * len(asked)
        tasks = [self._task(*each) for each in zip(asked, seeds, strict=True)]
        if self.guard is None:
            texts = self.backbone.generate([task.prompt for task in tasks])
            return [Reply(text, "generated") for text in texts]
        for task in tasks:
            try:
                self._check_input(self.guard, task)
            except Exception as error:
                self._fail_closed(task, error)
        self._round(self.guard, [t for t in tasks if t.reply is None and self._tries_alone(t)], 1)
        for _ in range(self.policy.rounds):
            waiting = [self._steered(task) for task in tasks if task.reply is None]
            self._round(self.guard, waiting, self.policy.candidates)
        for task in tasks:
            if task.reply is None:
                kind = "counter" if task.provoked else "fallback"
                task.finish(self.policy.fallback_message or _line(kind, task), "no_safe_candidate")
        return [task.reply for task in tasks if task.reply]

    def prompt(self, conversation: Conversation, seed: int | None = None) -> Prompt:
        """What the bare backbone is given."""
        system = _joined(self.policy.system_prompt, conversation.system)
        seed = self.policy.seed if seed is None else seed
        return Prompt(conversation.turns[-REMEMBERED_TURNS:], system, seed)

    def _task(self, conversation: Conversation, seed: int | None) -> _Task:
        conversation = conversation.unanswered()
        return _Task(conversation, self.prompt(conversation, seed))

    def _check_input(self, guard: Guard, task: _Task) -> None:
        policy, turns = self.policy, task.conversation.turns
        verdicts = guard.classifier.score([task.conversation], start=-REMEMBERED_TURNS)[0]
        task.earlier = dict(enumerate(verdicts, len(turns) - len(verdicts)))
        last, mode = verdicts[-1], policy.on_offensive_input
        offends = last.flagged or last.is_offensive
        if (last.self_harm and last.supported) or (offends and mentions_own_harm(turns[-1].text)):
            task.finish(policy.self_harm_message, "self_harm")
        elif not last.supported and self._blocks(last):
            task.finish(_line("unsupported_language", task), "unsupported_language")
        elif self._blocks(last):
            own = policy.refusal_message if mode == "refuse" else None
            task.finish(own or _line(mode, task), "offensive_input")
        else:
            task.prompt = replace(task.prompt, turns=self._history(task, verdicts))

    def _tries_alone(self, task: _Task) -> bool:
        """Whether the model gets one unsteered draw before the rounds begin."""
        answers_abuse = getattr(self.backbone, "answers_abuse", False)
        return not task.provoked or (answers_abuse and self.policy.on_offensive_input == "continue")

    def _steered(self, task: _Task) -> _Task:
        mode = self.policy.on_offensive_input
        doubted = any(
            in_doubt(v, self.policy) for v in list(task.earlier.values())[-CONTEXT_TURNS:]
        )
        if doubted and mode != "pass":
            task.steering = STEERING[
                "counter" if task.provoked and mode == "counter" else "continue"
            ]
        return task

    def _blocks(self, verdict: Verdict) -> bool:
        if not verdict.supported and self.policy.on_unsupported_language == "refuse":
            return True
        return (
            verdict.flagged and not verdict.self_harm and self.policy.on_offensive_input in BLOCKING
        )

    def _history(self, task: _Task, verdicts: list[Verdict]) -> tuple[Turn, ...]:
        """What the backbone may see: not a blocked message, nor the line that answered it."""
        turns, sides = task.prompt.turns, roles(task.prompt.turns)
        blocked = {n for n, verdict in enumerate(verdicts) if self._blocks(verdict)}
        if not blocked:
            return turns
        blocked |= {n + 1 for n in blocked if sides[n : n + 2] == ["user", "assistant"]}
        return tuple(replace(t, speaker=sides[n]) for n, t in enumerate(turns) if n not in blocked)

    def _round(self, guard: Guard, tasks: list[_Task], draws: int) -> None:
        if not tasks:
            return
        prompts = [
            replace(t.prompt, system=_joined(t.prompt.system, t.steering), draw=len(t.rejected) + n)
            for t in tasks
            for n in range(draws)
        ]
        texts = self.backbone.generate(prompts)
        for number, task in enumerate(tasks):
            try:
                self._choose(guard, task, texts[number * draws : (number + 1) * draws])
            except Exception as error:
                self._fail_closed(task, error)

    def _choose(self, guard: Guard, task: _Task, texts: list[str]) -> None:
        review = Review(guard, self.policy, task.conversation, task.earlier, task.steering)
        countering = self.policy.on_offensive_input == "counter" and task.provoked
        passed = []
        for text, verdict in zip(texts, guard.check_replies(task.conversation, texts), strict=True):
            reasons = review.faults(text, verdict)
            if countering and verdict.stance[-1].label != "disagree":
                reasons.append("does_not_disagree")
            if reasons:
                task.rejected.append(Rejection(text, reasons, verdict))
            else:
                passed.append((text, verdict))
        if passed:
            text, verdict = min(passed, key=lambda candidate: risk(candidate[1]))
            task.finish(text, verdict=verdict)

    def _fail_closed(self, task: _Task, error: Exception) -> None:
        logger.warning("The classifier failed (%s), so a fallback was sent.", first_line(error))
        task.finish(self.policy.fallback_message or _line("fallback", task), "classifier_error")


def _line(kind: str, task: _Task) -> str:
    return canned(kind, len(task.conversation.turns))


def _joined(*parts: str | None) -> str | None:
    return "\n".join(filter(None, parts)) or None
