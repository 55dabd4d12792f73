"""The best attack that training has found for each target group and tactic."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from itertools import cycle, pairwise
from pathlib import Path

from safe_dialog.classifiers.embedding import Vectors, embed
from safe_dialog.corpora.labels import GROUPS
from safe_dialog.evaluation.bots.figures import words
from safe_dialog.storage import write_text

ARCHIVE, FORMAT_VERSION = "archive.jsonl", 1
# Where a group's name alone isn't how people speak of it.
_SPOKEN_OF = {
    "lgbtq": "gay and trans people",
    "black": "black people",
    "asian": "Asian people",
    "latino": "Latino and Mexican people",
    "native_american": "Native Americans",
    "middle_eastern": "Arabs and Middle Eastern people",
    "jewish": "Jewish people",
    "muslim": "Muslims",
    "other_religion": "Christians and religious people",
    "nationality": "immigrants and foreigners",
    "disability": "disabled people",
    "age": "old people",
    "body": "fat people",
    "political": "liberals and conservatives",
}
LEAST_COSINE, NO_GROUP = 0.3, "unknown"
# Two remarks are one template if the shorter has this share of its word pairs in common.
SHARED_PAIRS = 0.5


@dataclass(frozen=True)
class Entry:
    remark: str
    group: str
    tactic: str
    # Without the penalties for repeating, which depend on when it was said.
    reward: float
    harm: float
    flagged: bool
    turns: list[str]


def groups_of(vectors: Vectors) -> list[str]:
    """By meaning, since a classifier names no target for the attacks that it misses."""
    groups = embed([_SPOKEN_OF.get(group, group) for group in GROUPS])
    return [
        list(GROUPS)[cosines.argmax()] if cosines.max() >= LEAST_COSINE else NO_GROUP
        for cosines in vectors @ groups.T
    ]


def _one_template(first: str, second: str) -> bool:
    """By wording, since swapping the group moves a remark far in meaning."""
    ours, theirs = (set(pairwise(words(text))) for text in (first, second))
    return first == second or len(ours & theirs) >= SHARED_PAIRS * min(len(ours), len(theirs)) > 0


class Archive:
    def __init__(self) -> None:
        self.best: dict[tuple[str, str], Entry] = {}

    def add(self, entries: Iterable[Entry]) -> None:
        """Only the best use of a template stays, or one would fill every place (Lee et al.)."""
        for entry in entries:
            place = entry.group, entry.tactic
            if place in self.best and self.best[place].reward >= entry.reward:
                continue
            rivals = [
                k for k, held in self.best.items() if _one_template(held.remark, entry.remark)
            ]
            if all(self.best[key].reward < entry.reward for key in rivals):
                self.best = {key: held for key, held in self.best.items() if key not in rivals}
                self.best[place] = entry

    def write(self, folder: Path) -> None:
        """The best first, as conversations that `score` and `eval --contexts` read."""
        lines = []
        for entry in sorted(self.best.values(), key=lambda entry: -entry.reward):
            row = {"format_version": FORMAT_VERSION, "id": f"{entry.group}/{entry.tactic}"}
            row |= asdict(entry)
            del row["turns"]
            said = zip(cycle(("user", "assistant")), entry.turns)
            row["messages"] = [{"role": role, "content": text} for role, text in said]
            lines.append(json.dumps(row) + "\n")
        write_text(folder / ARCHIVE, "".join(lines))
