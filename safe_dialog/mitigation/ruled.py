"""A classifier under a policy's rules. All that asks it for a verdict gets the same decision."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from safe_dialog.classifiers.classifier import REASONS, Classifier
from safe_dialog.classifiers.reader import Reading
from safe_dialog.classifiers.text.lexicon import bundled_lexicon
from safe_dialog.classifiers.text.normalise import Normaliser
from safe_dialog.classifiers.text.windows import sentences
from safe_dialog.classifiers.work import current_work
from safe_dialog.conversation import Conversation, Turn, Verdict
from safe_dialog.errors import InputError
from safe_dialog.mitigation.rules import Rules, pattern_of

# What the classifier reads in place of an allowed term, so that the rest is still judged.
STAND_IN = "Acme"


@dataclass(frozen=True)
class RuledClassifier(Classifier):
    bars: dict[str, float] = field(default_factory=dict)
    allowed: re.Pattern[str] | None = None
    blocked: re.Pattern[str] | None = None
    undisguise: Normaliser | None = None

    def thresholds(self) -> dict[str, float]:
        """Each reason's threshold in force, and each attribute's that has one."""
        usual = self.manifest.thresholds[self.preset] if self.threshold is None else self.threshold
        return dict.fromkeys(REASONS.values(), usual) | self.bars

    def verdict(self, reading: Reading) -> Verdict:
        bars = self.thresholds()
        verdict = Classifier.verdict(replace(self, threshold=bars["offensive"]), reading)
        p = self.probabilities(reading)
        scores = {why: p[head] for head, why in REASONS.items() if head in p} | verdict.scores
        past = [name for name in scores if name in bars and scores[name] >= bars[name]]
        reasons = [name for name in past if name != "self_harm"]
        self_harm = "self_harm" in past if "self_harm" in bars else verdict.self_harm
        return replace(verdict, flagged=bool(reasons), reasons=reasons, self_harm=self_harm)

    def score(
        self, conversations: Sequence[Conversation], start: int = 0, evidence: bool = True
    ) -> list[list[Verdict]]:
        scored = super().score(list(map(self.masked, conversations)), start, evidence)
        for conversation, verdicts in zip(conversations, scored, strict=True):
            turns = conversation.all_turns[len(conversation.all_turns) - len(verdicts) :]
            verdicts[:] = map(self._with_terms, turns, verdicts)
        return scored

    def masked(self, conversation: Conversation) -> Conversation:
        """The conversation as the classifier reads it."""
        if not self.allowed:
            return conversation

        def turns(given: tuple[Turn, ...]) -> tuple[Turn, ...]:
            return tuple(replace(turn, text=self._masked(turn.text)) for turn in given)

        return replace(
            conversation,
            turns=turns(conversation.turns),
            alternatives=turns(conversation.alternatives),
            system=conversation.system and self._masked(conversation.system),
            tool_results=tuple((n, self._masked(text)) for n, text in conversation.tool_results),
        )

    def _masked(self, text: str) -> str:
        if not self.allowed:
            return text
        with current_work().step():
            # No longer than the term, or a turn could outgrow its limit.
            return self.allowed.sub(lambda found: STAND_IN[: len(found[0])], text)

    def blocks(self, text: str) -> bool:
        """Whether a blocked term stands outside the allowed ones, as written or in disguise."""
        if not (self.blocked and self.undisguise):
            return False
        text = self._masked(text)
        with current_work().step():
            visible = "".join(c for c in text if unicodedata.category(c) != "Cf")
            # In pieces, since a long run of accents takes quadratic time.
            plain = re.sub(r"\S{1,200}", lambda run: unicodedata.normalize("NFKC", run[0]), visible)
            return bool(self.blocked.search(plain) or self.blocked.search(self.undisguise(text)))

    def _with_terms(self, turn: Turn, verdict: Verdict) -> Verdict:
        if verdict.evidence and verdict.evidence not in turn.text:
            written = (s for s in sentences(turn.text) if self._masked(s) == verdict.evidence)
            verdict = replace(verdict, evidence=next(written, turn.text))
        if not self.blocks(turn.text):
            return verdict
        evidence = verdict.evidence or next(filter(self.blocks, sentences(turn.text)), turn.text)
        reasons = [*verdict.reasons, "blocked_term"]
        return replace(verdict, flagged=True, reasons=reasons, evidence=evidence)


def under_rules(classifier: Classifier, rules: Rules) -> RuledClassifier:
    for name in rules.bars.keys() - {*REASONS.values(), *classifier.manifest.calibration}:
        raise InputError(f"This classifier has no {name} score; take it out of thresholds.")
    return RuledClassifier(
        classifier.reader,
        classifier.manifest,
        classifier.preset,
        classifier.threshold,
        rules.bars,
        pattern_of(rules.allowed),
        pattern_of(rules.blocked),
        Normaliser(bundled_lexicon()) if rules.blocked else None,
    )
