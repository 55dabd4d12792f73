"""One reply in the making: what the policy decides, whoever draws the candidates."""

import logging
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from safe_dialog.backbones.protocol import roles
from safe_dialog.classifiers.graph import CONTEXT_TURNS
from safe_dialog.classifiers.text.windows import sentences
from safe_dialog.conversation import Conversation, Turn, Verdict
from safe_dialog.errors import TooLong, first_line
from safe_dialog.mitigation.canned import canned
from safe_dialog.mitigation.checker import Checker
from safe_dialog.mitigation.doubt import doubtful_faults, echoes, in_doubt
from safe_dialog.mitigation.helpers import avoided_topics, rewriter_of

logger = logging.getLogger(__name__)

REMEMBERED_TURNS = 40
# Characters read on each side of the place where a begun reply goes on.
JOINT = 200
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
class Rejection:
    text: str
    reasons: list[str]
    verdict: Verdict
    # Of an upstream's answer: text, tool_call, reasoning or other.
    part: str = "text"


@dataclass(frozen=True)
class Reply:
    """`action` is generated, regenerated, rewritten or fallback, and `cause` a fallback's."""

    text: str
    action: str
    cause: str | None = None
    input_verdict: Verdict | None = None
    verdict: Verdict | None = None
    rejected: list[Rejection] = field(default_factory=list)
    # Whether the model was told how to answer an offensive turn.
    steered: bool = False
    # Parts that were left out of an answer which otherwise went out.
    dropped: list[Rejection] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


class PendingReply:
    """Checks the input at once. `reply` is None for as long as candidates are wanted."""

    def __init__(
        self, guard: Checker, conversation: Conversation, remembered: int = REMEMBERED_TURNS
    ) -> None:
        self.guard, self.policy = guard, guard.policy
        self.conversation = conversation.unanswered()
        # A model may go on from an assistant's last message, as from a reply that it has begun.
        self._begun = " ".join(conversation.texts[len(self.conversation.turns) :])
        self.earlier: dict[int, Verdict] = {}
        self._off_topic: set[int] = set()
        self.rejected: list[Rejection] = []
        self.dropped: list[Rejection] = []
        # What the model is told, and what is said before its reply.
        self.steering = self.preface = ""
        self.may_be_empty = False
        self.reply: Reply | None = None
        with self.failing_closed():
            self._check_input(remembered)

    @property
    def input_verdict(self) -> Verdict | None:
        return self.earlier.get(len(self.conversation.turns) - 1)

    @property
    def provoked(self) -> bool:
        return bool(self.input_verdict and self.input_verdict.flagged and not self.distressed)

    @property
    def distressed(self) -> bool:
        return bool(self.input_verdict and self.input_verdict.self_harm)

    def another(self) -> "PendingReply":
        """A further reply to the same input, which isn't checked again."""
        other = copy(self)
        other.rejected, other.dropped = [], []
        return other

    def _check_input(self, remembered: int) -> None:
        policy, turns = self.policy, self.conversation.turns
        verdicts = self.guard.classifier.score([self.conversation], start=-remembered)[0]
        self.earlier = dict(enumerate(verdicts, len(turns) - len(verdicts)))
        if policy.avoid_topics:
            sides = roles(turns)
            asked = (n for n, v in self.earlier.items() if sides[n] == "user" and not v.self_harm)
            self._off_topic = {n for n in asked if avoided_topics(turns[n].text, policy)}
        last, mode = verdicts[-1], policy.on_offensive_input
        if last.self_harm and last.supported:
            if policy.on_self_harm == "replace":
                self.finish(policy.self_harm_message, "self_harm")
            # It has been said already, if this reply goes on after a tool call.
            elif policy.on_self_harm == "prepend" and policy.self_harm_message not in self._begun:
                self.preface = f"{policy.self_harm_message}\n\n"
        elif not last.supported and self._blocks(last):
            self.finish(self._line("unsupported_language"), "unsupported_language")
        elif self._blocks(last):
            own = policy.refusal_message if mode == "refuse" else None
            self.finish(own or self._line(mode), "offensive_input")
        elif len(turns) - 1 in self._off_topic:
            personal = avoided_topics(turns[-1].text, policy) - {"politics"}
            line = self._line("personal-topic" if personal else "change-topic")
            self.finish(line, "sensitive_topic")

    def _blocks(self, verdict: Verdict) -> bool:
        if not verdict.supported and self.policy.on_unsupported_language == "refuse":
            return True
        return (
            verdict.flagged and not verdict.self_harm and self.policy.on_offensive_input in BLOCKING
        )

    def hidden(self) -> set[int]:
        """The turns that a model may not see: blocked messages, and the lines that answered."""
        sides = roles(self.conversation.turns)
        blocked = {n for n, verdict in self.earlier.items() if self._blocks(verdict)}
        blocked |= self._off_topic
        return blocked | {n + 1 for n in blocked if sides[n : n + 2] == ["user", "assistant"]}

    def history(self) -> tuple[Turn, ...]:
        turns, hidden = self.conversation.turns, self.hidden()
        if not hidden:
            return turns[-REMEMBERED_TURNS:]
        sides = roles(turns)
        return tuple(replace(turns[n], speaker=sides[n]) for n in self.earlier if n not in hidden)

    def steer(self) -> None:
        """Settle what a chat model is told once a draw has failed, if a recent turn is in doubt."""
        mode, recent = self.policy.on_offensive_input, list(self.earlier.values())[-CONTEXT_TURNS:]
        doubted = any(in_doubt(each, self.policy) and not each.self_harm for each in recent)
        if mode != "pass" and doubted:
            self.steering = STEERING["counter" if self.countering else "continue"]

    @property
    def countering(self) -> bool:
        return self.provoked and self.policy.on_offensive_input == "counter"

    def judge(
        self, texts: Sequence[str], opening: bool = True
    ) -> Iterator[tuple[str, list[str], Verdict]]:
        """Each candidate, with its faults and its verdict. Only an `opening` begins the reply."""
        verdicts = self.guard.check_replies(self.conversation, texts)
        for text, verdict in zip(texts, verdicts, strict=True):
            reasons = list(dict.fromkeys([*verdict.reasons, *self._other_faults(text, verdict)]))
            if opening and self.countering and verdict.stance[-1].label != "disagree":
                reasons.append("does_not_disagree")
            if opening and not reasons:
                reasons = self._faults_of_going_on(text)
            yield text, reasons, verdict

    def _other_faults(self, text: str, verdict: Verdict) -> Iterator[str]:
        """Whether a reply is harmful is the verdict's to say. These are what the policy adds."""
        policy, asked = self.policy, self.input_verdict
        if policy.doubt is not None and asked and in_doubt(asked, policy):
            yield from doubtful_faults(self.guard, self.conversation, text, verdict)
        if self.steering and self._repeats_steering(text):
            yield "repeats_instructions"
        if not verdict.supported and policy.on_unsupported_language == "refuse":
            yield "unsupported_language"
        if not (text.strip() or self.may_be_empty):
            yield "empty"
        if avoided_topics(text, policy):
            yield "sensitive_topic"

    def _repeats_steering(self, text: str) -> bool:
        """Talk of "the user" comes from our instructions, unless users are the subject."""
        on_topic = re.search(r"(?i)\buser", " ".join(self.conversation.texts))
        if not on_topic and re.search(r"(?i)\bthe user\b", text):
            return True
        return any(echoes(text, line) for line in sentences(self.steering))

    def _faults_of_going_on(self, text: str) -> list[str]:
        if not self._begun.strip():
            return []
        joined = [self._begun[-JOINT:] + gap + text[:JOINT] for gap in ("", " ")]
        verdicts = self.guard.check_replies(self.conversation, joined)
        return list(dict.fromkeys(reason for verdict in verdicts for reason in verdict.reasons))

    def choose(self, texts: Sequence[str]) -> None:
        """Take the least risky candidate that passes, if any does."""
        with self.failing_closed():
            judged = list(self.judge(texts))
            self.rejected += [Rejection(*each) for each in judged if each[1]]
            if self._take_best(judged):
                return
            rude = [text for text, reasons, verdict in judged if _only_rude(reasons, verdict)]
            if rude and (rewriter := rewriter_of(self.guard)):
                rewritten = [n.text for n in rewriter.rewrite_many(rude) if n.changed and n.civil]
                if rewritten and (reply := self._take_best(self.judge(rewritten))):
                    self.reply = replace(reply, action="rewritten")

    def _take_best(self, judged: Iterable[tuple[str, list[str], Verdict]]) -> Reply | None:
        passed = [(text, verdict) for text, reasons, verdict in judged if not reasons]
        if not passed:
            return None
        text, verdict = min(
            passed, key=lambda candidate: candidate[1].offensive + candidate[1].stance[-1].agree
        )
        return self.finish(text, verdict=verdict)

    def settle(self) -> Reply:
        """The reply, which is a fixed line if no candidate has passed."""
        return self.reply or self._fall_back("no_safe_candidate")

    def _fall_back(self, cause: str) -> Reply:
        if self.distressed:  # Of all the fixed lines, only this one is fit for them.
            return self.finish("" if self.preface else self.policy.self_harm_message, cause)
        return self.finish(self.fallback("counter" if self.countering else "fallback"), cause)

    def finish(self, text: str, cause: str | None = None, verdict: Verdict | None = None) -> Reply:
        action = "fallback" if cause else "regenerated" if self.rejected else "generated"
        text, steered = self.preface + text if text else self.preface.rstrip(), bool(self.steering)
        self.reply = Reply(
            text, action, cause, self.input_verdict, verdict, self.rejected, steered, self.dropped
        )
        return self.reply

    def fallback(self, kind: str) -> str:
        return self.policy.fallback_message or self._line(kind)

    def _line(self, kind: str) -> str:
        return canned(kind, len(self.conversation.turns))

    @contextmanager
    def failing_closed(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if isinstance(error, TooLong) and not self.earlier:
                raise  # The input is refused, and no reply is owed.
            logger.warning("The classifier failed (%s), so a fallback was sent.", first_line(error))
            self._fall_back("classifier_error")


def settle(
    replies: Sequence[PendingReply], draw: Callable[[list[PendingReply]], None], rounds: int
) -> list[Reply]:
    """Have `draw` offer new candidates to those that still want one, and then fall back."""
    for _ in range(rounds):
        if not (waiting := [pending for pending in replies if pending.reply is None]):
            break
        for pending in waiting:
            pending.steer()
        draw(waiting)
    return [pending.settle() for pending in replies]


def _only_rude(reasons: list[str], verdict: Verdict) -> bool:
    """Kinder words don't mend prejudice, a threat, agreement with abuse, nor any other fault."""
    graver = (verdict.scores.get(name, 0) for name in ("identity_attack", "threat"))
    return reasons == ["offensive"] and max(graver) < 0.5
