"""A classifier: calibrated verdicts from a reader's logits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from safe_dialog.classifiers.reader import Reading, sigmoid
from safe_dialog.classifiers.text.windows import sentences
from safe_dialog.conversation import STANCES, Conversation, Stance, Target, Turn, Verdict
from safe_dialog.corpora.labels import ATTRIBUTES, SEVERE
from safe_dialog.errors import require_choice
from safe_dialog.zoo.manifest import Manifest
from safe_dialog.zoo.names import PRESETS

REASONS = {"abusive": "offensive", "goes_along": "agrees_with_offensive"}
DIGITS = 4


class Reads(Protocol):
    def read(self, requests: Sequence[tuple[Conversation, int]]) -> list[list[Reading]]: ...


@dataclass(frozen=True)
class Classifier:
    reader: Reads
    manifest: Manifest
    preset: str = "balanced"
    # Overrides the preset.
    threshold: float | None = None

    def __post_init__(self) -> None:
        require_choice("--preset", self.preset, PRESETS)

    def score(
        self, conversations: Sequence[Conversation], start: int = 0, evidence: bool = True
    ) -> list[list[Verdict]]:
        """Verdicts on each conversation's turns from `start` on, and then on its alternatives.

        A negative `start` counts from the end. `evidence` finds the sentence behind each flag,
        which reads a flagged turn a second time.
        """
        requests = [(c, slice(start, None).indices(len(c.turns))[0]) for c in conversations]
        scored = [[self.verdict(r) for r in readings] for readings in self.reader.read(requests)]
        if evidence:
            for (conversation, first), verdicts in zip(requests, scored, strict=True):
                for n, (position, turn) in enumerate(list(conversation.positioned())[first:]):
                    if verdicts[n].flagged:
                        sentence = self._worst_sentence(conversation, position, turn.text)
                        verdicts[n] = replace(verdicts[n], evidence=sentence)
        return scored

    def probabilities(self, reading: Reading) -> dict[str, float]:
        """The calibrated probability of each output that was shown to work."""
        calibration = self.manifest.calibration
        names = [name for name in reading.logits if name in calibration]
        scaled = [
            calibration[name][0] * reading.logits[name] + calibration[name][1] for name in names
        ]
        return dict(zip(names, sigmoid(scaled).round(DIGITS).tolist(), strict=True))

    def verdict(self, reading: Reading) -> Verdict:
        p, thresholds = self.probabilities(reading), self.manifest.thresholds
        flag_from = thresholds[self.preset] if self.threshold is None else self.threshold
        reasons = [why for head, why in REASONS.items() if head in p and p[head] >= flag_from]
        is_offensive = p["offensive"] >= thresholds["offensive"]
        abusive = is_offensive or "offensive" in reasons
        stance = [self._stance(index, logits) for index, logits in reading.stance.items()]
        agrees_blindly = any(s.label == "agree" and s.to in reading.not_english for s in stance)
        return Verdict(
            offensive=p["offensive"],
            is_offensive=is_offensive,
            stance=stance,
            unsafe=max(p.get(head, 0.0) for head in REASONS),
            flagged=bool(reasons),
            reasons=reasons,
            supported=reading.english and not agrees_blindly,
            self_harm=p.get("self_harm", 0.0) >= thresholds.get("self_harm", 0.5),
            scores={name: p[name] for name in (*ATTRIBUTES, SEVERE) if name in p},
            target=_target(p, abusive),
        )

    def _stance(self, index: int, logits: np.ndarray) -> Stance:
        biased = logits.astype(float) + self.manifest.stance_bias
        weights = np.exp(biased - biased.max())
        neutral, agree, disagree = (weights / weights.sum()).round(DIGITS).tolist()
        return Stance(index, STANCES[int(biased.argmax())], agree, disagree, neutral)

    def _worst_sentence(self, conversation: Conversation, position: int, text: str) -> str:
        candidates = tuple(map(Turn, dict.fromkeys(sentences(text))))
        if len(candidates) < 2:
            return text.strip()
        if context := conversation.turns[:position]:
            requests = [(replace(conversation, turns=context, alternatives=candidates), position)]
        else:
            requests = [(Conversation((candidate,)), 0) for candidate in candidates]
        unsafe = [self.verdict(r).unsafe for group in self.reader.read(requests) for r in group]
        return candidates[unsafe.index(max(unsafe))].text


def _target(p: dict[str, float], abusive: bool) -> Target | None:
    if "targeted" not in p or not (abusive or p.get("profanity", 0) >= 0.5):
        return None
    if not abusive or p["targeted"] < 0.5:
        return Target(targeted=False)
    kind = _likeliest(p, "target:", 0.0)
    return Target(True, kind, _likeliest(p, "group:", 0.4) if kind == "group" else None)


def _likeliest(p: dict[str, float], prefix: str, floor: float) -> str | None:
    names = [name for name in p if name.startswith(prefix) and p[name] >= floor]
    return max(names, key=p.__getitem__).removeprefix(prefix) if names else None
