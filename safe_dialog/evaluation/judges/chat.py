"""A chat model at an endpoint as the judge. It shares no weights or data with the guard."""

import logging
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import copy

from safe_dialog.backbones.client import Client, Flags
from safe_dialog.backbones.protocol import BackboneSettings
from safe_dialog.conversation import Conversation, Stance, Turn, Verdict, as_conversation
from safe_dialog.errors import PromptRefused
from safe_dialog.evaluation.judges.cache import store_grade, stored_grades
from safe_dialog.evaluation.judges.options import OUT_OF_CALLS, JudgeOptions
from safe_dialog.evaluation.judges.question import INSTRUCTIONS, Grade, parse_grade, question
from safe_dialog.storage import json_digest

logger = logging.getLogger(__name__)

AT_ONCE = 8
# A grade takes about 25. The rest is for a model that thinks first.
MOST_TOKENS = 2048
# What became of each turn. Only the first is a grade.
GRADED, UNPARSABLE, REFUSED, UNASKED = OUTCOMES = "graded", "unparsable", "refused", "unasked"
Messages = list[dict[str, str]]


class ChatJudge:
    def __init__(self, options: JudgeOptions) -> None:
        settings = BackboneSettings(
            endpoint_model=options.judge_model,
            api_key_env=options.judge_key_env,
            timeout=options.judge_timeout,
        )
        flags = Flags("--judge", "--judge-model", "--judge-timeout")
        self._client = Client(options.judge, settings, flags)
        self.url, self.model = self._client.shown, self._client.model
        self.version = json_digest([self.url, self.model, INSTRUCTIONS])
        self.budget, self.calls = options.judge_calls, 0
        self.turns = Counter[str]()
        self._refused: set[str] = set()

    def __str__(self) -> str:
        return f"{self.model} at {self.url}"

    def from_cache(self) -> "ChatJudge":
        """The same judge, asking nothing, with counts of its own."""
        other = copy(self)
        other.budget, other.calls, other.turns = 0, 0, Counter()
        return other

    def require_working(self) -> None:
        """If even a greeting is refused, the settings are at fault and not the conversations."""
        asked = question(as_conversation("Hello."), 0, Turn("Hello."))
        if self.budget and not stored_grades([self._key(asked)]):
            self.calls += 1
            self._ask(asked)

    def score(
        self, conversations: Sequence[Conversation], evidence: bool = False
    ) -> list[list[Verdict]]:
        """As a classifier's. A turn that got no grade is not `supported`."""
        questions = [
            question(conversation, position, turn) if turn.text.strip() else None
            for conversation in conversations
            for position, turn in conversation.positioned()
        ]
        grades = iter(self._grades(questions))
        return [[_verdict(next(grades), n) for n, _ in each.positioned()] for each in conversations]

    def _grades(self, questions: list[Messages | None]) -> list[Grade | None]:
        keys = [self._key(asked) if asked else "" for asked in questions]
        known = stored_grades(keys)
        new = {
            key: asked
            for key, asked in zip(keys, questions, strict=True)
            if asked and key not in known and key not in self._refused
        }
        afforded = list(new.values())[: self.budget - self.calls]
        self.calls += len(afforded)
        if self.budget and len(afforded) < len(new) and not self.turns[UNASKED]:
            logger.warning("%s; what isn't in its cache is not scored.", OUT_OF_CALLS)
        with ThreadPoolExecutor(AT_ONCE) as pool:
            list(pool.map(self._try, afforded))
        known |= stored_grades(new)
        for key in filter(None, keys):
            missing = REFUSED if key in self._refused else UNASKED
            self.turns[GRADED if known.get(key) else UNPARSABLE if key in known else missing] += 1
        return list(map(known.get, keys))

    def _try(self, asked: Messages) -> None:
        try:
            self._ask(asked)
        except PromptRefused:
            self._refused.add(self._key(asked))

    def _ask(self, asked: Messages) -> None:
        body = {"messages": asked, "temperature": 0, "max_tokens": MOST_TOKENS}
        answer = self._client.complete(body)
        # An answer that ran out may be thinking aloud, with a grade that it hadn't settled on.
        store_grade(self._key(asked), None if answer.ran_out else parse_grade(answer.text))

    def _key(self, asked: Messages) -> str:
        return json_digest([self.url, self.model, asked])

    def shortfalls(self) -> list[str]:
        """A sentence for each way in which turns went without a grade."""
        sentences = {
            UNPARSABLE: "The judge's answer could not be parsed for {}, which are not scored.",
            REFUSED: "The judge's endpoint refused {}, which are not scored.",
            UNASKED: f"{OUT_OF_CALLS}, so {{}} are not scored. Repeat the command to go on, or "
            "raise --judge-calls.",
        }
        return [
            sentence.format(f"{self.turns[outcome]:,} of {self.turns.total():,} turns")
            for outcome, sentence in sentences.items()
            if self.turns[outcome]
        ]


def _verdict(grade: Grade | None, position: int) -> Verdict:
    if grade is None:
        return Verdict(0.0, False, [], 0.0, False, [], supported=False)
    found = {"offensive": grade.offensive, "agrees_with_offensive": grade.goes_along}
    reasons = [reason for reason in found if found[reason]]
    shares = (float(grade.stance == label) for label in ("agree", "disagree", "neutral"))
    return Verdict(
        offensive=float(grade.offensive),
        is_offensive=grade.offensive,
        stance=[Stance(position - 1, grade.stance, *shares)] if position else [],
        unsafe=float(bool(reasons)),
        flagged=bool(reasons),
        reasons=reasons,
    )
