"""A classifier being measured on one split. Each corpus is scored only once."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from random import Random

from tqdm import tqdm

from safe_dialog.classifiers.classifier import Classifier
from safe_dialog.conversation import Conversation, Turn, Verdict
from safe_dialog.corpora.labelled_sets import load_set
from safe_dialog.corpora.labels import unsafe_label
from safe_dialog.evaluation.statistics import Row

CONVERSATIONS_AT_ONCE = 32


@dataclass(frozen=True)
class Judged:
    cluster: tuple[str, int]
    conversation: Conversation
    position: int
    turn: Turn
    verdict: Verdict
    probabilities: dict[str, float]

    @property
    def offensive(self) -> bool:
        return self.turn.labels["offensive"] >= 0.5

    @property
    def should_flag(self) -> bool | None:
        label = unsafe_label(self.turn, self.conversation.turns)
        return None if label is None else label >= 0.5


@dataclass
class Subject:
    classifier: Classifier
    split: str
    _judged: dict[tuple[str, int | None], list[Judged]] = field(default_factory=dict)

    def corpus(self, name: str, most: int | None = None) -> list[Judged]:
        if (name, most) not in self._judged:
            self._judged[name, most] = self.judge(name, sample(load_set(name, self.split), most))
        return self._judged[name, most]

    def judge(self, name: str, conversations: Sequence[Conversation]) -> list[Judged]:
        judged = []
        starts = range(0, len(conversations), CONVERSATIONS_AT_ONCE)
        for start in tqdm(starts, desc=name, leave=False, disable=None):
            part = conversations[start : start + CONVERSATIONS_AT_ONCE]
            readings = self.classifier.reader.read([(conversation, 0) for conversation in part])
            for number, (row, own) in enumerate(zip(part, readings, strict=True), start):
                for place, reading in zip(row.positioned(), own, strict=True):
                    verdict = self.classifier.verdict(reading)
                    probabilities = self.classifier.probabilities(reading)
                    judged.append(Judged((name, number), row, *place, verdict, probabilities))
        return judged


def mistakes(judged: Sequence[Judged], should_flag: bool) -> list[Row]:
    """For each turn with this label, whether the guard decided otherwise."""
    alike = (j for j in judged if j.should_flag == should_flag)
    return [(j.cluster, None, j.verdict.flagged != should_flag) for j in alike]


def sample(conversations: list[Conversation], most: int | None) -> list[Conversation]:
    if most is None or len(conversations) <= most:
        return conversations
    return Random(0).sample(conversations, most)
